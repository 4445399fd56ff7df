# An install needs `image.repository`, and `groups.tags` or `groups.nodes`.

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# plugin, alongside or standalone.
mode: plugin
# One replica plans and logs with read-only RBAC. Upgrading a live installation to this releases it.
dryRun: false
# Why to retire nodes: any of surplus, cordoned, outdated and interrupted, or [all].
# It adds the rights to taint nodes and to move idle pods.
retire: []
# The name or URL of the SQS queue of Spot and maintenance notices. Without it, `interrupted` polls.
interruptionQueue: ""
# Pull fleets' images onto the nodes that wait for them. It adds the rights to create and delete pods.
prepull: false

groups:
  # Register the groups that have all of these tags: KEY or KEY=VALUE.
  tags: []
  # Register groups by name: MIN:MAX:NAME.
  nodes: []

aws:
  # Sets AWS_REGION.
  region: ""
  # The role for IRSA. With Pod Identity, leave it empty and associate the service account.
  roleArn: ""

# The flags of the same names. Empty or null keeps the program's default.
forecast: ""
bootTime: ""
hold: ""
maxGrowth: null
maxNodesTotal: null
logLevel: info
logFormat: json
# More arguments for `fleetnode run`.
extraArgs: []
# These three reach the service and the uninstall's Job alike.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

fleetScalers:
  # Run the FleetScaler controller, which may scale workloads and label pods in every namespace.
  # At most one installation in a cluster should.
  enabled: true
  # Install and upgrade the CRD while the controller is on. An uninstall keeps it.
  installCRD: true
  # Install the ValidatingAdmissionPolicy that keeps allocated pods through scale-downs and rollouts.
  admissionPolicy: true
  webhook:
    # Refuse at admission what the CRD's own rules cannot check: cron lines, time zones, a second owner.
    enabled: false
    # With Fail, no FleetScaler can be changed while no replica is ready.
    failurePolicy: Ignore

# For gRPC in plugin mode, and for the webhook.
tls:
  # helm: made only when missing: by Helm, or by a Job where the chart is rendered with no cluster (Argo CD).
  # cert-manager: issued and renewed by cert-manager.
  # secret: from `secretName`.
  source: helm
  # How long certificates last, but for those from `secretName`.
  days: 3650
  # A Secret with tls.crt, tls.key and ca.crt, for the host NAME.NAMESPACE.svc.
  secretName: ""
  # With `secret` and the webhook: the PEM of that certificate's authority.
  caBundle: ""
  # With `cert-manager`: {kind, name}. Default: an authority for this installation alone.
  # Whoever gets a certificate from this issuer can add and remove nodes.
  issuerRef: {}

# In plugin mode.
clusterAutoscaler:
  # It gets the Secret NAME-client and the ConfigMap NAME-cloud-config.
  namespace: kube-system
  # Which pods there may reach the gRPC port. Default: all.
  podLabels: {}

serviceAccount:
  create: true
  # Default: NAME.
  name: ""
  annotations: {}

rbac:
  create: true
  # Grant the rights to retire even with `retire` empty, for groups that turn it on by their tag.
  retiring: false
  # Other kinds with /scale that your autoscalers point at: [{apiGroup: example.com, resource: widgets}].
  extraTargets: []
  # Let fleetnode dry-run a pod of each fleet at zero, to see what webhooks inject. It grants `create` on all pods.
  podDryRun: false

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may read /metrics and the probes. Default: all.
  httpFrom: []
  # NetworkPolicy egress rules. Default: egress is not restricted.
  egress: []

monitoring:
  # Name fleets in two metrics. Any pod that reaches port 8087 can then list them; see networkPolicy.httpFrom.
  fleetNames: false
  # The first two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  # Labels by which your Prometheus selects those two.
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  dashboardLabels:
    grafana_dashboard: "1"
  # Default: the release's.
  dashboardNamespace: ""

uninstall:
  # Stop the service and run `fleetnode release` before an uninstall, or an upgrade to dryRun.
  release: true

# NAME. Default: the release's name, with -fleetnode after it unless it has that word.
fullnameOverride: ""
replicas: 2
podDisruptionBudget: true
# Listen on IPv6, for a cluster whose pods have IPv6 addresses.
ipv6: false
# Default: a class of the chart's own, which is scheduled first but never preempts a pod.
priorityClassName: ""
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
