# Asks http://sizer.default.svc:8000/scale for the count, in the format of an Agones webhook.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: inference
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inference}
  allocatedSelector:
    matchLabels: {busy: "true"}
  policy:
    type: Webhook
    webhook:
      service: {name: sizer, namespace: default, path: scale, port: 8000}
