{{- if include "fleetnode.grpc" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fleetnode.metadata" (list . "-cloud-config" .Values.clusterAutoscaler.namespace) | nindent 2 }}
data:
  # For cluster-autoscaler's --cloud-config. Mount it with the client's Secret at /etc/fleetnode.
  cloud-config.yaml: |
    address: {{ include "fleetnode.host" . }}:8086
    cert: /etc/fleetnode/tls.crt
    key: /etc/fleetnode/tls.key
    cacert: /etc/fleetnode/ca.crt
{{- end }}
