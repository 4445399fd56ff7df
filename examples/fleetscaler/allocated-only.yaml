# Stands beside a ScaledObject or an HPA for the Deployment consumer, and decides no count.
# A pod labels itself busy=true while it handles a message, and so outlives scale-downs and rollouts.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: consumer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: consumer}
  allocatedSelector:
    matchLabels: {busy: "true"}
