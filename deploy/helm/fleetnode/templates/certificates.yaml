{{- if and (include "fleetnode.tls" .) (eq .Values.tls.source "helm") (not (include "fleetnode.offline" .)) }}
{{- include "fleetnode.certificates" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "fleetnode.metadata" (list . "-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml .certificates | nindent 2 }}
{{- if include "fleetnode.grpc" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "fleetnode.metadata" (list . "-client" .Values.clusterAutoscaler.namespace) | nindent 2 }}
type: kubernetes.io/tls
data:
  ca.crt: {{ get .certificates "ca.crt" }}
  tls.crt: {{ get .certificates "client.crt" }}
  tls.key: {{ get .certificates "client.key" }}
{{- end }}
{{- end }}
