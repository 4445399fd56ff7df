{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "fleetnode.clusterMetadata" . | nindent 2 }}
description: fleetnode is scheduled first, but never preempts a pod, which might hold a session.
value: 1000000000
preemptionPolicy: Never
{{- end }}
{{- if .Values.podDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleetnode.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleetnode.selector" . | nindent 6 }}
{{- end }}
