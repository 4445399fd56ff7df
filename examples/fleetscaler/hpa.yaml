# An HPA on the length of a queue, with no replicas once the queue has been empty for 10 minutes.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  hpa:
    minReplicas: 2
    maxReplicas: 50
    idleReplicas: 0
    cooldownSeconds: 600
    metrics:
      - type: External
        external:
          metric:
            name: queue_length
            selector:
              matchLabels: {queue: jobs}
          target: {type: AverageValue, averageValue: "10"}
