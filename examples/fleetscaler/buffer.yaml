# Keeps 5 idle transcoders beside the busy ones. A pod labels itself busy=true while it works.
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: transcoder
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: transcoder}
  allocatedSelector:
    matchLabels: {busy: "true"}
  policy:
    type: Buffer
    buffer: {bufferSize: 5, minReplicas: 5, maxReplicas: 100}
  allocationOverflow:
    labels: {draining: "true"}
  restoreOriginalReplicas: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcoder
spec:
  selector:
    matchLabels: {app: transcoder}
  template:
    metadata:
      labels: {app: transcoder}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1", memory: 128Mi}
