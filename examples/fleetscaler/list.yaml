# Keeps 100 player slots of an Agones Fleet free. Its template must have the list "players".
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: arena
spec:
  scaleTargetRef: {apiVersion: agones.dev/v1, kind: Fleet, name: arena}
  policy:
    type: List
    list: {key: players, bufferSize: 100, minCapacity: 100, maxCapacity: 10000}
  allocationOverflow:
    annotations: {example.com/wind-down: "true"}
