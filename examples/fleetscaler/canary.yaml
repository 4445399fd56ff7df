# For a Deployment under a Flagger Canary with no autoscalerRef: a small HPA for the canary,
# and a larger one for shop-primary.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  hpa:
    minReplicas: 1
    maxReplicas: 5
    metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 70}
  primaryReplicas: {minReplicas: 3, maxReplicas: 50}
  primaryMetadataPrefixes: [app.kubernetes.io/]
