# Keeps 20% of the rooms of an Agones Fleet free. Its template must have the counter "rooms".
apiVersion: fleetnode.dev/v1alpha1
kind: FleetScaler
metadata:
  name: lobby
spec:
  scaleTargetRef: {apiVersion: agones.dev/v1, kind: Fleet, name: lobby}
  policy:
    type: Counter
    counter: {key: rooms, bufferSize: 20%, minCapacity: 50, maxCapacity: 2000}
  sync:
    type: FixedInterval
    fixedInterval: {seconds: 10}
