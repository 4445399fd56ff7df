{{- /*
The Job runs as the service's account, since the IAM role is tied to that name. The rights to stop
the Deployment and to lift taints and marks exist only while the Job does.
*/}}
{{- $when := include "fleetnode.releaseHook" . }}
{{- if $when }}
{{- $name := include "fleetnode.name" . }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetnode.metadata" (list . "-release") | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 0) | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ quote $name }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetnode.metadata" (list . "-release") | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-release}
subjects:
  - {kind: ServiceAccount, name: {{ include "fleetnode.serviceAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fleetnode.clusterName" . }}.release
  {{- include "fleetnode.hook" (list $when 0) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [patch]}
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [patch]}
  {{- if or .Values.prepull (include "fleetnode.liveEnv" . | fromJson).FLEETNODE_PREPULL }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "fleetnode.clusterName" . }}.release
  {{- include "fleetnode.hook" (list $when 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "fleetnode.clusterName" . }}.release}
subjects:
  - {kind: ServiceAccount, name: {{ include "fleetnode.serviceAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "fleetnode.metadata" (list . "-release") | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 2) | nindent 2 }}
spec:
  backoffLimit: 2
  # Helm gives up after 5 minutes, and the Job must not go on without it.
  activeDeadlineSeconds: 280
  template:
    metadata:
      {{- include "fleetnode.jobPodMetadata" (list . "release") | nindent 6 }}
    spec:
      {{- include "fleetnode.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: release
          {{- include "fleetnode.container" . | nindent 10 }}
          args: [release, --stop-deployment={{ $name }}]
          env:
            {{- $live := set (deepCopy .Values) "dryRun" false }}
            {{- include "fleetnode.env" (dict "Values" $live "Release" .Release) | nindent 12 }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
