# At least 200 sandboxes on Friday evenings, whose nodes are bought ahead; a small buffer otherwise.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: sandbox
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sandbox}
  allocatedSelector:
    matchLabels: {claimed: "true"}
  policy:
    type: Chain
    chain:
      - id: friday-evening
        type: Schedule
        schedule:
          activePeriod: {timezone: America/New_York, startCron: "0 18 * * fri", duration: 5h}
          policy:
            type: Buffer
            buffer: {bufferSize: 50, minReplicas: 200, maxReplicas: 400}
      - id: default
        type: Buffer
        buffer: {bufferSize: 10%, minReplicas: 5, maxReplicas: 400}
