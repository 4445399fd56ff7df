{{- $name := include "fleetnode.name" . }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "fleetnode.metadata" (list $ "") | fromYaml | merge (dict "labels" (deepCopy .labels)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fleetnode.instanceLabels" $ | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: 30s}
{{- end }}
{{- if .prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fleetnode.metadata" (list $ "") | fromYaml | merge (dict "labels" (deepCopy .labels)) | toYaml | nindent 2 }}
spec:
  {{- $own := printf "job=%q, namespace=%q" $name $.Release.Namespace }}
  {{- $rules := $.Files.Get "files/alerts.yaml" | replace "job=\"fleetnode\"" $own | fromYaml }}
  groups:
    {{- range $rules.groups }}
    {{- if or (ne .name "fleetnode-plugin") (and (include "fleetnode.grpc" $) (not $.Values.dryRun)) }}
    {{- toYaml (list .) | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleetnode.metadata" (list $ "-dashboard" .dashboardNamespace) | fromYaml | merge (dict "labels" (deepCopy .dashboardLabels)) | toYaml | nindent 2 }}
data:
  fleetnode.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
