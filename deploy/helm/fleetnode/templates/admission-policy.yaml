{{- if and .Values.fleetScalers.enabled (ne (toString .Values.fleetScalers.admissionPolicy) "false") (not .Values.dryRun) }}
---
# Refuses a workload controller's deletion of a pod that a FleetScaler counts as allocated.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "fleetnode.clusterMetadata" . | nindent 2 }}
spec:
  # With Fail, no pod in the cluster could be deleted while the CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: fleetnode.dev/v1alpha1, kind: FleetScaler}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      # fleetnode tests whether this policy is in force by a dry run against its own budget.
      - {apiGroups: [policy], apiVersions: [v1], resources: [poddisruptionbudgets], operations: [DELETE]}
  matchConditions:
    # Where all controllers share one user, the collectors of garbage and of namespaces are told
    # by their propagation policy, and the eviction for a taint by the condition that it sets.
    - name: workload-controller-or-probe
      expression: >-
        request.resource.resource != 'pods'
        ? request.dryRun && oldObject.metadata.name == 'fleetnode-' + params.metadata.name
        : request.userInfo.username in [
          'system:serviceaccount:kube-system:replicaset-controller',
          'system:serviceaccount:kube-system:replication-controller',
          'system:serviceaccount:kube-system:statefulset-controller']
        || request.userInfo.username == 'system:kube-controller-manager'
        && !has(request.options.propagationPolicy)
        && !dyn(oldObject).status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True')
    - name: has-allocated-selector
      expression: has(params.spec.allocatedSelector)
  variables:
    - name: labels
      expression: oldObject.metadata.?labels.orValue({})
    - name: revision
      expression: >-
        variables.labels[?'pod-template-hash']
        .or(variables.labels[?'rollouts-pod-template-hash'])
        .or(variables.labels[?'controller-revision-hash']).orValue('')
    - name: workloads
      expression: "[params.spec.scaleTargetRef.name, params.?status.?primary.orValue(params.spec.scaleTargetRef.name)]"
    # A Deployment or an Argo Rollout names each ReplicaSet after itself and the revision.
    - name: owned
      expression: >-
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, variables.workloads.exists(name,
          params.spec.scaleTargetRef.kind in ['Deployment', 'Rollout']
          ? owner.kind == 'ReplicaSet' && owner.name == name + '-' + variables.revision
          : owner.kind == params.spec.scaleTargetRef.kind && owner.name == name))
    - name: matchLabels
      expression: params.spec.allocatedSelector.?matchLabels.orValue({})
    - name: matchExpressions
      expression: params.spec.allocatedSelector.?matchExpressions.orValue([])
    - name: allocated
      expression: >-
        size(variables.matchLabels) + size(variables.matchExpressions) > 0
        && variables.matchLabels.all(key, key in variables.labels && variables.labels[key] == variables.matchLabels[key])
        && variables.matchExpressions.all(e, (e.operator in ['In', 'Exists']) == (e.key in variables.labels
          && (e.operator in ['Exists', 'DoesNotExist'] || variables.labels[e.key] in e.?values.orValue([]))))
    - name: ending
      expression: has(oldObject.metadata.deletionTimestamp) || dyn(oldObject).status.?phase.orValue('') in ['Succeeded', 'Failed']
    - name: replaceable
      expression: >-
        params.spec.?rolloutsMayEndAllocated.orValue(false)
        && variables.revision in params.?status.?outdatedRevisions.orValue([])
  validations:
    - expression: >-
        request.resource.resource == 'pods'
        && (!variables.allocated || !variables.owned || variables.ending || variables.replaceable)
      messageExpression: "'allocated pods are kept by FleetScaler ' + string(params.metadata.name)"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "fleetnode.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "fleetnode.clusterName" . }}
  validationActions: [Deny]
  # Every FleetScaler in the pod's namespace.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- end }}
