{{/* Names, labels, and which parts of the chart are on. A switch yields "true" or nothing. */}}

{{/* Short enough for every suffix, and fit for a Service and for --name. */}}
{{- define "fleetnode.name" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- $name := contains "fleetnode" $release | ternary $release (print $release "-fleetnode") -}}
{{- .Values.fullnameOverride | default ($name | trunc 50 | trimAll "-") -}}
{{- end -}}

{{/* For cluster-wide objects, since two namespaces may hold releases of one name. */}}
{{- define "fleetnode.clusterName" -}}
{{ include "fleetnode.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "fleetnode.host" -}}
{{ include "fleetnode.clusterName" . }}.svc
{{- end -}}

{{- define "fleetnode.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "fleetnode.name" .) }}
{{- end -}}

{{- define "fleetnode.tlsSecret" -}}
{{ .Values.tls.secretName | default (print (include "fleetnode.name" .) "-tls") }}
{{- end -}}

{{- define "fleetnode.instanceLabels" -}}
app.kubernetes.io/name: fleetnode
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The uninstall's pod must not match: it waits until no pod does. */}}
{{- define "fleetnode.selector" -}}
{{ include "fleetnode.instanceLabels" . }}
app.kubernetes.io/component: service
{{- end -}}

{{- define "fleetnode.labels" -}}
{{ include "fleetnode.instanceLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metadata of an object. Takes (list . SUFFIX), or (list . SUFFIX NAMESPACE). */}}
{{- define "fleetnode.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "fleetnode.name" $root) (index . 1) | quote }}
namespace: {{ slice . 2 | first | default $root.Release.Namespace | quote }}
labels:
  {{- include "fleetnode.labels" $root | nindent 2 }}
{{- end -}}

{{- define "fleetnode.clusterMetadata" -}}
name: {{ include "fleetnode.clusterName" . }}
labels:
  {{- include "fleetnode.labels" . | nindent 2 }}
{{- end -}}

{{- define "fleetnode.grpc" -}}
{{ if eq .Values.mode "plugin" }}true{{ end }}
{{- end -}}

{{/* A dry run must not change or refuse anyone's objects. */}}
{{- define "fleetnode.webhook" -}}
{{ if and .Values.fleetScalers.webhook.enabled (not .Values.dryRun) }}true{{ end }}
{{- end -}}

{{- define "fleetnode.tls" -}}
{{ or (include "fleetnode.grpc" .) (include "fleetnode.webhook" .) }}
{{- end -}}

{{/* Rendered with no cluster to look at: `helm template`, Argo CD. */}}
{{- define "fleetnode.offline" -}}
{{ if not (lookup "v1" "Namespace" "" "kube-system") }}true{{ end }}
{{- end -}}

{{/* The variables of the service that is installed now, as a JSON object. */}}
{{- define "fleetnode.liveEnv" -}}
{{- $env := dict -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (include "fleetnode.name" .) -}}
{{- range dig "spec" "template" "spec" "containers" list $live -}}
  {{- range .env }}{{ $_ := set $env .name .value }}{{ end -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}

{{/*
The hook in which `release` runs, if any. A dry run could not undo what a live installation did, so
the upgrade to one releases first, while the account may still write.
*/}}
{{- define "fleetnode.releaseHook" -}}
{{- if not .Values.uninstall.release -}}
{{- else if not .Values.dryRun -}}
  pre-delete
{{- else if .Release.IsUpgrade -}}
  {{- $live := include "fleetnode.liveEnv" . | fromJson -}}
  {{- if or (include "fleetnode.offline" .) (and $live (not $live.FLEETNODE_DRY_RUN)) }}pre-upgrade{{ end -}}
{{- end -}}
{{- end -}}

{{/* The annotations of a hook that is deleted once it has run. Takes (list EVENTS WEIGHT). */}}
{{- define "fleetnode.hook" -}}
annotations:
  helm.sh/hook: {{ first . }}
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
