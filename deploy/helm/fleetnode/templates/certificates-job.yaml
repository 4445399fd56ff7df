{{- /*
Rendered with no cluster, as by Argo CD, the chart cannot tell whether certificates exist. This Job
makes them if they do not. It has an account of its own, so the service's never reads a Secret.
*/}}
{{- if and (include "fleetnode.tls" .) (eq .Values.tls.source "helm") (include "fleetnode.offline" .) }}
{{- $name := include "fleetnode.name" . }}
{{- $account := print $name "-certificates" }}
{{- $webhook := include "fleetnode.webhook" . }}
{{- /* The webhook configurations exist only afterwards. */}}
{{- $when := print "pre-install,pre-upgrade" (empty $webhook | ternary "" ",post-install,post-upgrade") }}
{{- $secrets := dict .Release.Namespace (list (print $name "-tls")) }}
{{- if include "fleetnode.grpc" . }}
{{- $theirs := .Values.clusterAutoscaler.namespace }}
{{- $_ := set $secrets $theirs (append (get $secrets $theirs | default list) (print $name "-client")) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetnode.metadata" (list . "-certificates") | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 0) | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.rbac.create }}
{{- range $namespace, $names := $secrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetnode.metadata" (list $ "-certificates" $namespace) | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 0) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $names }}, verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetnode.metadata" (list $ "-certificates" $namespace) | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- if $webhook }}
{{- $cluster := include "fleetnode.clusterName" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $cluster }}.certificates
  {{- include "fleetnode.hook" (list $when 0) | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $cluster }}]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $cluster }}.certificates
  {{- include "fleetnode.hook" (list $when 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $cluster }}.certificates}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "fleetnode.metadata" (list . "-certificates") | nindent 2 }}
  {{- include "fleetnode.hook" (list $when 2) | nindent 2 }}
spec:
  # For plain `kubectl apply`, which knows no hooks and cannot change a Job.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      {{- include "fleetnode.jobPodMetadata" (list . "certificates") | nindent 6 }}
    spec:
      serviceAccountName: {{ $account }}
      {{- include "fleetnode.anyPod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: certificates
          {{- include "fleetnode.container" . | nindent 10 }}
          args:
            - certificates
            - --name={{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --days={{ int .Values.tls.days }}
            {{- if include "fleetnode.grpc" . }}
            - --client-namespace={{ .Values.clusterAutoscaler.namespace }}
            {{- end }}
            {{- if $webhook }}
            - --webhook-configuration={{ include "fleetnode.clusterName" . }}
            {{- end }}
{{- end }}
