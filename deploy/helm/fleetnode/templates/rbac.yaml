{{- $name := include "fleetnode.name" . -}}
{{- $writes := not .Values.dryRun -}}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fleetnode.serviceAccount" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "fleetnode.labels" . | nindent 4 }}
  {{- $annotations := deepCopy .Values.serviceAccount.annotations }}
  {{- with .Values.aws.roleArn }}
  {{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fleetnode.clusterMetadata" . | nindent 2 }}
rules:
  # What a plan is made from.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges, namespaces, persistentvolumes, persistentvolumeclaims, podtemplates], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [agones.dev], resources: [fleets, gameserversets, gameservers], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.agones.dev], resources: [fleetautoscalers], verbs: [get, list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects, scaledjobs], verbs: [get, list, watch]}
  - {apiGroups: [flagger.app], resources: [canaries], verbs: [get, list, watch]}
  - {apiGroups: [actions.github.com], resources: [autoscalingrunnersets, ephemeralrunnersets, ephemeralrunners], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [get, list, watch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  - {apiGroups: [fleetnode.dev], resources: [fleetscalers], verbs: [get, list, watch]}
  {{- range .Values.rbac.extraTargets }}
  - {apiGroups: [{{ quote .apiGroup }}], resources: [{{ quote .resource }}], verbs: [get, list, watch]}
  {{- end }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-priority-expander], verbs: [get, list, watch]}
  {{- if .Values.rbac.podDryRun }}
  # Only for dry runs, which RBAC cannot tell from real requests.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
  {{- if $writes }}
  # Events go on the fleet that caused a change.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- end }}
  {{- /* alongside removes no node, but lifts a taint that the mode before it left. */}}
  {{- $live := include "fleetnode.liveEnv" . | fromJson }}
  {{- if and $writes (without (list .Values.mode $live.FLEETNODE_MODE | compact) "alongside") }}
  # A node is tainted before it is removed.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- /* Once retiring is turned off, its taints and marks must still be lifted. */}}
  {{- if and $writes (or .Values.retire .Values.rbac.retiring $live.FLEETNODE_RETIRE) }}
  # Retiring closes a node, marks its sessions, and moves its idle pods.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [patch, delete]}
  - {apiGroups: [actions.github.com], resources: [ephemeralrunners], verbs: [delete]}
  {{- end }}
  {{- /* Once pulling is turned off, its last pods must still be deleted. */}}
  {{- if and $writes (or .Values.prepull $live.FLEETNODE_PREPULL) }}
  # A pulling pod runs in its fleet's namespace, where the pull secrets are.
  - {apiGroups: [""], resources: [pods], verbs: [{{ if .Values.prepull }}create, {{ end }}delete]}
  {{- end }}
  {{- if and $writes .Values.fleetScalers.enabled }}
  # The FleetScaler controller.
  - {apiGroups: [fleetnode.dev], resources: [fleetscalers, fleetscalers/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments/scale, replicasets/scale, statefulsets/scale], verbs: [get, patch]}
  - {apiGroups: [agones.dev], resources: [fleets/scale], verbs: [get, patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [get, patch]}
  {{- range .Values.rbac.extraTargets }}
  - {apiGroups: [{{ quote .apiGroup }}], resources: [{{ .resource }}/scale], verbs: [get, patch]}
  {{- end }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [create, update, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list, watch]}
  - {apiGroups: [external.metrics.k8s.io, custom.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "fleetnode.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "fleetnode.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "fleetnode.serviceAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetnode.metadata" (list . "") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-groups, {{ $name }}-learned], verbs: [get{{ if $writes }}, create, patch{{ end }}]}
  {{- if $writes }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $name }}], verbs: [get, list, watch, update]}
  # A plain create has no name yet when it is authorized.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetnode.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "fleetnode.serviceAccount" . | quote }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
