{{- /*
The Job runs as the service's account, since the IAM role is tied to that name. The right to stop
the Deployment exists only while the Job does.
*/}}
{{- define "fleetnode.hook" -}}
{{ include "fleetnode.metadata" (list (first .) "-release") }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if include "fleetnode.releases" . }}
{{- $name := include "fleetnode.name" . }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetnode.hook" (list . 0) | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ quote $name }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetnode.hook" (list . 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-release}
subjects:
  - {kind: ServiceAccount, name: {{ include "fleetnode.serviceAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "fleetnode.hook" (list . 2) | nindent 2 }}
spec:
  backoffLimit: 2
  # Helm gives up after 5 minutes, and the Job must not go on without it.
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        {{- $labels := set (include "fleetnode.instanceLabels" . | fromYaml) "app.kubernetes.io/component" "release" }}
        {{- merge $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "fleetnode.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: release
          {{- include "fleetnode.container" . | nindent 10 }}
          args: [release, --stop-deployment={{ $name }}]
          env:
            {{- include "fleetnode.env" . | nindent 12 }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
