# fleetnode in alongside mode. docs/install.md says what to replace before you apply it.
# Generated from the chart by: FLEETNODE_REWRITE=1 scripts/test generated
apiVersion: v1
kind: Namespace
metadata:
  name: fleetnode
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: fleetnode.fleetnode
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
description: fleetnode is scheduled first, but never preempts a pod, which might hold a session.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: fleetnode
      app.kubernetes.io/instance: "fleetnode"
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8087}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetnode
      app.kubernetes.io/instance: "fleetnode"
      app.kubernetes.io/component: service
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::000000000000:role/fleetnode
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetnode.fleetnode
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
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
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-priority-expander], verbs: [get, list, watch]}
  # Events go on the fleet that caused a change.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # The FleetScaler controller.
  - {apiGroups: [fleetnode.dev], resources: [fleetscalers, fleetscalers/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments/scale, replicasets/scale, statefulsets/scale], verbs: [get, patch]}
  - {apiGroups: [agones.dev], resources: [fleets/scale], verbs: [get, patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts/scale], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [agones.dev], resources: [gameservers], verbs: [patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [create, update, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list, watch]}
  - {apiGroups: [external.metrics.k8s.io, custom.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetnode.fleetnode
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetnode.fleetnode}
subjects:
  - {kind: ServiceAccount, name: "fleetnode", namespace: "fleetnode"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [fleetnode-groups, fleetnode-learned], verbs: [get, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["fleetnode"], verbs: [get, list, watch, update]}
  # A plain create has no name yet when it is authorized.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "fleetnode"}
subjects:
  - {kind: ServiceAccount, name: "fleetnode", namespace: "fleetnode"}
---
apiVersion: v1
kind: Service
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/component: service
  ports:
    - {name: http, port: 8087, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "fleetnode"
  namespace: "fleetnode"
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    fleetnode.dev/follow: "false"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetnode
      app.kubernetes.io/instance: "fleetnode"
      app.kubernetes.io/component: service
  template:
    metadata:
      labels:
        app.kubernetes.io/component: service
        app.kubernetes.io/instance: fleetnode
        app.kubernetes.io/name: fleetnode
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: "fleetnode"
      priorityClassName: "fleetnode.fleetnode"
      automountServiceAccountToken: true
      # A Service named fleetnode would add FLEETNODE_* variables, the prefix of the flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      # A leader finishes the changes that it began before it hands over.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fleetnode
              app.kubernetes.io/instance: "fleetnode"
              app.kubernetes.io/component: service
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fleetnode
              app.kubernetes.io/instance: "fleetnode"
              app.kubernetes.io/component: service
      containers:
        - name: fleetnode
          image: "registry.invalid/fleetnode:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          args:
            - run
            - --log-level=info
            - --log-format=json
            - --http-address=0.0.0.0:8087
          env:
            - name: FLEETNODE_ADVERTISE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: FLEETNODE_MODE
              value: alongside
            - name: FLEETNODE_NAME
              value: fleetnode
            - name: FLEETNODE_NAMESPACE
              value: fleetnode
            - name: FLEETNODE_NODE_GROUP_AUTO_DISCOVERY
              value: asg:tag=REPLACE_TAGS
          ports:
            - {name: http, containerPort: 8087}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
---
# Refuses a workload controller's deletion of a pod that a FleetScaler counts as allocated.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetnode.fleetnode
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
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
  name: fleetnode.fleetnode
  labels:
    app.kubernetes.io/name: fleetnode
    app.kubernetes.io/instance: "fleetnode"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: fleetnode.fleetnode
  validationActions: [Deny]
  # Every FleetScaler in the pod's namespace.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
