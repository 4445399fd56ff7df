# A game with a tournament every Saturday evening, and a matchmaker that is busy in office hours.
#
#   fleetnode plan --nodes 0:200:games -f examples/plan/weekend.yaml --at 2031-03-08T17:00:00Z
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 20
  template:
    spec:
      ports:
        - name: game
          containerPort: 7654
      template:
        spec:
          containers:
            - name: server
              image: example.com/arena:1.4
              resources:
                requests:
                  cpu: 1100m
                  memory: 1Gi
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena
spec:
  fleetName: arena
  policy:
    type: Chain
    chain:
      - id: tournament
        type: Schedule
        schedule:
          # Agones 1.54 refuses a schedule that lacks either date.
          between:
            start: "2025-01-01T00:00:00Z"
            end: "2099-01-01T00:00:00Z"
          activePeriod:
            timezone: Europe/Berlin
            startCron: 0 18 * * SAT
            duration: 4h
          policy:
            type: Buffer
            buffer:
              bufferSize: 50
              minReplicas: 400
              maxReplicas: 500
      - id: usual
        type: Buffer
        buffer:
          bufferSize: 20
          minReplicas: 20
          maxReplicas: 500
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: matchmaker
spec:
  selector:
    matchLabels:
      app: matchmaker
  template:
    metadata:
      labels:
        app: matchmaker
    spec:
      containers:
        - name: matchmaker
          image: example.com/matchmaker:2.0
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: matchmaker
spec:
  scaleTargetRef:
    name: matchmaker
  minReplicaCount: 2
  maxReplicaCount: 40
  triggers:
    - type: cron
      metadata:
        timezone: UTC
        start: 0 8 * * MON-FRI
        end: 0 18 * * MON-FRI
        desiredReplicas: "30"
