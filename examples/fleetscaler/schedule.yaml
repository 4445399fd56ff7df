# Keeps 10 spare runners in office hours. Outside them the count stays as it is.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: ci-runner
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: ci-runner}
  allocatedSelector:
    matchExpressions:
      - {key: job, operator: Exists}
  policy:
    type: Schedule
    schedule:
      activePeriod: {timezone: Europe/Berlin, startCron: "0 8 * * mon-fri", duration: 10h}
      policy:
        type: Buffer
        buffer: {bufferSize: 10, minReplicas: 10, maxReplicas: 80}
