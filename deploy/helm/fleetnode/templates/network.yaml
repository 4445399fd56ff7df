apiVersion: v1
kind: Service
metadata:
  {{- include "fleetnode.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "fleetnode.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8087, targetPort: http}
    {{- if include "fleetnode.grpc" . }}
    - {name: grpc, port: 8086, targetPort: grpc, appProtocol: tls}
    {{- end }}
    {{- if include "fleetnode.webhook" . }}
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
    {{- end }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fleetnode.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleetnode.instanceLabels" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 8087}]
      {{- with .httpFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if include "fleetnode.grpc" $ }}
    - ports: [{port: 8086}]
      from:
        # A standby forwards calls to the leader.
        - podSelector:
            matchLabels:
              {{- include "fleetnode.selector" $ | nindent 14 }}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote $.Values.clusterAutoscaler.namespace }}
          {{- with $.Values.clusterAutoscaler.podLabels }}
          podSelector:
            matchLabels:
              {{- toYaml . | nindent 14 }}
          {{- end }}
    {{- end }}
    {{- if include "fleetnode.webhook" $ }}
    # The API server is no pod, so no selector can name it.
    - ports: [{port: 8443}]
    {{- end }}
  {{- with .egress }}
  egress:
    {{- if include "fleetnode.grpc" $ }}
    - ports: [{port: 8086}]
      to:
        - podSelector:
            matchLabels:
              {{- include "fleetnode.selector" $ | nindent 14 }}
    {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
