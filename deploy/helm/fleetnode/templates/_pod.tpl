{{/* What the service's pods and the Jobs' pods have in common. */}}

{{- define "fleetnode.pod" -}}
serviceAccountName: {{ include "fleetnode.serviceAccount" . | quote }}
priorityClassName: {{ .Values.priorityClassName | default (include "fleetnode.clusterName" .) | quote }}
{{ include "fleetnode.anyPod" . }}
{{- end -}}

{{/* Takes (list . COMPONENT). */}}
{{- define "fleetnode.jobPodMetadata" -}}
{{- $root := first . -}}
labels:
  {{- $labels := set (include "fleetnode.instanceLabels" $root | fromYaml) "app.kubernetes.io/component" (last .) }}
  {{- merge $labels $root.Values.podLabels | toYaml | nindent 2 }}
{{- with $root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* It names no other object of the chart, so a pod can have it before the install. */}}
{{- define "fleetnode.anyPod" -}}
automountServiceAccountToken: true
# A Service named fleetnode would add FLEETNODE_* variables, the prefix of the flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "fleetnode.container" -}}
{{- $image := .Values.image -}}
{{- $version := empty $image.digest | ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest) -}}
image: {{ print $image.repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end -}}

{{/* Variables rather than arguments, so that `kubectl exec ... fleetnode doctor` needs no flags. */}}
{{- define "fleetnode.env" -}}
{{- $env := dict "FLEETNODE_NAME" (include "fleetnode.name" .) "FLEETNODE_NAMESPACE" .Release.Namespace -}}
{{- $_ := set $env "FLEETNODE_MODE" .Values.mode -}}
{{- with .Values.groups.tags -}}
  {{- $_ := set $env "FLEETNODE_NODE_GROUP_AUTO_DISCOVERY" (print "asg:tag=" (join "," .)) -}}
{{- end -}}
{{- with .Values.groups.nodes -}}
  {{- $_ := set $env "FLEETNODE_NODES" (join " " .) -}}
{{- end -}}
{{- with .Values.aws.region -}}
  {{- $_ := set $env "AWS_REGION" . -}}
{{- end -}}
{{- if .Values.dryRun -}}
  {{- $_ := set $env "FLEETNODE_DRY_RUN" "true" -}}
{{- end -}}
{{- with .Values.retire -}}
  {{- $_ := set $env "FLEETNODE_RETIRE" (join "," .) -}}
{{- end -}}
{{- with .Values.interruptionQueue -}}
  {{- $_ := set $env "FLEETNODE_INTERRUPTION_QUEUE" . -}}
{{- end -}}
{{- if .Values.prepull -}}
  {{- $_ := set $env "FLEETNODE_PREPULL" "true" -}}
{{- end -}}
{{- if not .Values.fleetScalers.enabled -}}
  {{- $_ := set $env "FLEETNODE_FLEET_SCALERS" "false" -}}
{{- end -}}
{{- $tuning := dict "forecast" "FORECAST" "bootTime" "BOOT_TIME" "hold" "HOLD" "maxGrowth" "MAX_GROWTH" "maxNodesTotal" "MAX_NODES_TOTAL" -}}
{{- range $key, $variable := $tuning -}}
  {{- /* JSON keeps 0, and writes a large number without an exponent. YAML reads a bare off as false. */ -}}
  {{- $text := get $.Values $key | toJson | trimAll "\"" | replace "false" "off" -}}
  {{- if not (has $text (list "" "null")) -}}
    {{- $_ := set $env (print "FLEETNODE_" $variable) $text -}}
  {{- end -}}
{{- end -}}
{{- $list := list -}}
{{- range $name, $value := $env -}}
  {{- /* The kubelet expands $(NAME), and turns $$ into $. */ -}}
  {{- $list = append $list (dict "name" $name "value" (replace "$" "$$" $value)) -}}
{{- end -}}
{{- concat $list .Values.extraEnv | toYaml -}}
{{- end -}}
