{{- if include "fleetnode.webhook" . }}
{{- $bundle := b64enc .Values.tls.caBundle }}
{{- if and (eq .Values.tls.source "helm") (include "fleetnode.offline" .) }}
{{- /* The certificates' Job fills it in. */}}
{{- $bundle = "" }}
{{- else if eq .Values.tls.source "helm" }}
{{- include "fleetnode.certificates" . }}
{{- $bundle = get .certificates "ca.crt" }}
{{- end }}
{{- range $kind, $path := dict "Mutating" "mutate" "Validating" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  {{- include "fleetnode.clusterMetadata" $ | nindent 2 }}
  {{- if eq $.Values.tls.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ include "fleetnode.name" $ }}-tls
  {{- end }}
webhooks:
  - name: {{ $path }}.fleetscalers.fleetnode.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    failurePolicy: {{ $.Values.fleetScalers.webhook.failurePolicy }}
    rules:
      - {apiGroups: [fleetnode.dev], apiVersions: [v1alpha1], resources: [fleetscalers], operations: [CREATE, UPDATE], scope: Namespaced}
    # A finalizer must come off even while no replica answers.
    matchConditions:
      - name: spec-changed
        expression: oldObject == null || object.spec != oldObject.spec
    clientConfig:
      service:
        name: {{ include "fleetnode.name" $ | quote }}
        namespace: {{ quote $.Release.Namespace }}
        path: /{{ $path }}
      {{- if and $bundle (ne $.Values.tls.source "cert-manager") }}
      caBundle: {{ $bundle }}
      {{- end }}
{{- end }}
{{- end }}
