# FleetScalers as the first release stored them, with every field between them.
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  allocatedSelector:
    matchLabels: {busy: "true"}
    matchExpressions: [{key: tier, operator: NotIn, values: [spare]}]
  sync: {type: FixedInterval, fixedInterval: {seconds: 15}}
  hpa:
    minReplicas: 2
    maxReplicas: 9
    idleReplicas: 0
    cooldownSeconds: 600
    metrics: [{type: External, external: {metric: {name: queue}, target: {type: Value, value: "5"}}}]
    behavior: {scaleDown: {stabilizationWindowSeconds: 60}}
  allocationOverflow: {labels: {draining: "true"}, annotations: {why: excess}, scheduling: Distributed}
  primaryReplicas: {minReplicas: 3, maxReplicas: 50}
  primaryMetadataPrefixes: [team/]
  restoreOriginalReplicas: true
status:
  conditions:
    - {type: Ready, status: "True", reason: FleetScalerReady, message: the target is being scaled, lastTransitionTime: "2026-03-01T10:00:00Z"}
    - {type: Active, status: "False", reason: ScalerCooldown, message: inactive, lastTransitionTime: "2026-03-01T10:05:00Z"}
    - {type: ScaleDownSafe, status: "True", reason: DeletionCost, message: costs, lastTransitionTime: "2026-03-01T10:00:00Z"}
  observedGeneration: 4
  currentReplicas: 3
  desiredReplicas: 3
  allocatedReplicas: 1
  originalReplicas: 6
  scaleTarget: Deployment.apps/shop
  ableToScale: true
  scalingLimited: false
  lastScaleTime: "2026-03-01T10:01:00Z"
  lastPromotedSpec: 5d8f7c
  nodeGroups: [pool]
---
spec:
  scaleTargetRef: {apiVersion: agones.dev/v1, kind: Fleet, name: arena}
  sync: {type: FixedInterval, fixedInterval: {seconds: 30}}
  policy:
    type: Chain
    chain:
      - id: weekend
        type: Schedule
        schedule:
          between: {start: "2026-01-01T00:00:00Z", end: "2027-01-01T00:00:00Z"}
          activePeriod: {timezone: Europe/Berlin, startCron: "0 18 * * sat", duration: 4h}
          policy: {type: Buffer, buffer: {bufferSize: 20%, minReplicas: 5, maxReplicas: 90}}
      - {id: hook, type: Webhook, webhook: {service: {name: sizer, namespace: games, path: scale, port: 8000}}}
      - id: module
        type: Wasm
        wasm:
          function: scale
          config: {spare: "5"}
          from: {url: {url: "https://modules.example.com/sizer.wasm"}}
          hash: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
      - {id: rooms, type: Counter, counter: {key: rooms, bufferSize: 5, minCapacity: 10, maxCapacity: 90}}
      - {id: players, type: List, list: {key: players, bufferSize: 5, minCapacity: 0, maxCapacity: 90}}
  primaryMetadataPrefixes: ["*"]
  restoreOriginalReplicas: false
status: {conditions: [], ableToScale: true, scalingLimited: true, lastAppliedPolicy: "Chain:hook:Webhook"}
