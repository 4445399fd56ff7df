{{- /* What the schema cannot refuse, or not in plain words. It renders nothing. */ -}}
{{- $tls := .Values.tls -}}
{{- if not .Values.image.repository -}}
  {{- fail "set image.repository to where you pushed the image that the Dockerfile builds" -}}
{{- end -}}
{{- if not (or .Values.groups.tags .Values.groups.nodes) -}}
  {{- fail "no groups are chosen; set groups.tags (KEY or KEY=VALUE) or groups.nodes (MIN:MAX:NAME)" -}}
{{- end -}}
{{- range .Values.groups.nodes -}}
  {{- $parts := splitList ":" . -}}
  {{- if gt (atoi (index $parts 0)) (atoi (index $parts 1)) -}}
    {{- fail (printf "groups.nodes has %q, whose min is above its max" .) -}}
  {{- end -}}
{{- end -}}
{{- if not (regexMatch "^[a-z]" (include "fleetnode.name" .)) -}}
  {{- fail "a Service's name starts with a letter; rename the release, or set fullnameOverride" -}}
{{- end -}}

{{- /* The uninstall would not know of these, and would release the wrong things, or lack the rights. */ -}}
{{- $owned := "mode|dry-run|retire|prepull|name|namespace|nodes|node-group-auto-discovery" -}}
{{- range .Values.extraArgs -}}
  {{- if regexMatch (printf "^--(%s)(=|$)" $owned) . -}}
    {{- fail (printf "extraArgs has %s; use the values mode, dryRun, retire, prepull, groups and fullnameOverride" .) -}}
  {{- end -}}
{{- end -}}
{{- range .Values.extraEnv -}}
  {{- if regexMatch (printf "^FLEETNODE_(%s)$" (upper $owned | replace "-" "_")) .name -}}
    {{- fail (printf "extraEnv has %s; use the values mode, dryRun, retire, prepull, groups and fullnameOverride" .name) -}}
  {{- end -}}
{{- end -}}

{{- if and .Values.aws.roleArn (not .Values.serviceAccount.create) -}}
  {{- fail "aws.roleArn needs serviceAccount.create; annotate your own service account instead" -}}
{{- end -}}
{{- if and .Values.fleetScalers.webhook.enabled (not .Values.fleetScalers.enabled) -}}
  {{- fail "fleetScalers.webhook.enabled needs fleetScalers.enabled" -}}
{{- end -}}

{{- if ne (eq $tls.source "secret") (not (empty $tls.secretName)) -}}
  {{- fail "tls.source=secret and tls.secretName go together" -}}
{{- end -}}
{{- if and $tls.issuerRef (ne $tls.source "cert-manager") -}}
  {{- fail "tls.issuerRef needs tls.source=cert-manager" -}}
{{- end -}}
{{- if and (eq $tls.source "secret") (include "fleetnode.webhook" .) (not $tls.caBundle) -}}
  {{- fail "the webhook needs tls.caBundle, the PEM of the authority that signed tls.secretName" -}}
{{- end -}}
{{- $apart := and (include "fleetnode.grpc" .) (ne .Values.clusterAutoscaler.namespace .Release.Namespace) -}}
{{- if and $apart (eq $tls.source "cert-manager") (eq ($tls.issuerRef.kind | default "Issuer") "Issuer") -}}
  {{- fail "an Issuer cannot issue into clusterAutoscaler.namespace; install there, or name a ClusterIssuer in tls.issuerRef" -}}
{{- end -}}
