# Generated from the Rust types by: FLEETNODE_REWRITE=1 cargo test --workspace generated
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetscalers.fleetnode.dev
spec:
  group: fleetnode.dev
  names:
    kind: FleetScaler
    plural: fleetscalers
    shortNames:
    - fsc
    singular: fleetscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      priority: 0
      type: string
    - jsonPath: .status.lastAppliedPolicy
      name: Policy
      priority: 0
      type: string
    - jsonPath: .status.allocatedReplicas
      name: Allocated
      priority: 0
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      priority: 0
      type: integer
    - jsonPath: .status.currentReplicas
      name: Current
      priority: 0
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Active")].status
      name: Active
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.nodeGroups
      name: Groups
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Decides the replicas of one workload, and has its nodes bought in the same
          instant.
        properties:
          metadata:
            properties:
              name:
                maxLength: 235
                type: string
            type: object
          spec:
            description: >-
              What to scale, and how. Set one of `policy` and `hpa`; or neither, to decide no
              count and only keep the pods of `allocatedSelector`.
            properties:
              allocatedSelector:
                description: Which of the target's pods are allocated. An Agones Fleet needs none.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              allocationOverflow:
                description: Marks for allocated pods or game servers that are in excess or outdated.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to merge in.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to merge in.
                    type: object
                  scheduling:
                    description: "`Packed` marks the emptiest nodes first, `Distributed` the oldest pods. If unset, a Fleet's own setting applies, and `Packed` to anything else."
                    enum:
                    - Packed
                    - Distributed
                    type: string
                type: object
              hpa:
                description: Leaves the count to a HorizontalPodAutoscaler named `fleetnode-NAME`.
                properties:
                  behavior:
                    description: The HPA's behavior.
                    properties:
                      scaleDown:
                        properties:
                          policies:
                            items:
                              properties:
                                periodSeconds:
                                  format: int32
                                  type: integer
                                type:
                                  type: string
                                value:
                                  format: int32
                                  type: integer
                              required:
                              - periodSeconds
                              - type
                              - value
                              type: object
                            type: array
                          selectPolicy:
                            type: string
                          stabilizationWindowSeconds:
                            format: int32
                            type: integer
                          tolerance:
                            x-kubernetes-int-or-string: true
                        type: object
                      scaleUp:
                        properties:
                          policies:
                            items:
                              properties:
                                periodSeconds:
                                  format: int32
                                  type: integer
                                type:
                                  type: string
                                value:
                                  format: int32
                                  type: integer
                              required:
                              - periodSeconds
                              - type
                              - value
                              type: object
                            type: array
                          selectPolicy:
                            type: string
                          stabilizationWindowSeconds:
                            format: int32
                            type: integer
                          tolerance:
                            x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  cooldownSeconds:
                    default: 300
                    description: How long the target must have been inactive before it idles.
                    format: int32
                    minimum: 0
                    type: integer
                  idleReplicas:
                    description: The count of an inactive target, below `minReplicas`. If unset, it never idles.
                    format: int32
                    minimum: 0
                    type: integer
                  maxReplicas:
                    description: The most replicas.
                    format: int32
                    minimum: 1
                    type: integer
                  metrics:
                    description: >-
                      The HPA's metrics. An External or Object metric above zero makes the target
                      active.
                    items:
                      properties:
                        containerResource:
                          properties:
                            container:
                              type: string
                            name:
                              type: string
                            target:
                              properties:
                                averageUtilization:
                                  format: int32
                                  type: integer
                                averageValue:
                                  x-kubernetes-int-or-string: true
                                type:
                                  type: string
                                value:
                                  x-kubernetes-int-or-string: true
                              required:
                              - type
                              type: object
                          required:
                          - container
                          - name
                          - target
                          type: object
                        external:
                          properties:
                            metric:
                              properties:
                                name:
                                  type: string
                                selector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                              required:
                              - name
                              type: object
                            target:
                              properties:
                                averageUtilization:
                                  format: int32
                                  type: integer
                                averageValue:
                                  x-kubernetes-int-or-string: true
                                type:
                                  type: string
                                value:
                                  x-kubernetes-int-or-string: true
                              required:
                              - type
                              type: object
                          required:
                          - metric
                          - target
                          type: object
                        object:
                          properties:
                            describedObject:
                              properties:
                                apiVersion:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            metric:
                              properties:
                                name:
                                  type: string
                                selector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                              required:
                              - name
                              type: object
                            target:
                              properties:
                                averageUtilization:
                                  format: int32
                                  type: integer
                                averageValue:
                                  x-kubernetes-int-or-string: true
                                type:
                                  type: string
                                value:
                                  x-kubernetes-int-or-string: true
                              required:
                              - type
                              type: object
                          required:
                          - describedObject
                          - metric
                          - target
                          type: object
                        pods:
                          properties:
                            metric:
                              properties:
                                name:
                                  type: string
                                selector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                              required:
                              - name
                              type: object
                            target:
                              properties:
                                averageUtilization:
                                  format: int32
                                  type: integer
                                averageValue:
                                  x-kubernetes-int-or-string: true
                                type:
                                  type: string
                                value:
                                  x-kubernetes-int-or-string: true
                              required:
                              - type
                              type: object
                          required:
                          - metric
                          - target
                          type: object
                        resource:
                          properties:
                            name:
                              type: string
                            target:
                              properties:
                                averageUtilization:
                                  format: int32
                                  type: integer
                                averageValue:
                                  x-kubernetes-int-or-string: true
                                type:
                                  type: string
                                value:
                                  x-kubernetes-int-or-string: true
                              required:
                              - type
                              type: object
                          required:
                          - name
                          - target
                          type: object
                        type:
                          type: string
                      required:
                      - type
                      type: object
                    type: array
                  minReplicas:
                    default: 1
                    description: The fewest replicas of an active target.
                    format: int32
                    minimum: 1
                    type: integer
                required:
                - maxReplicas
                type: object
                x-kubernetes-validations:
                - fieldPath: .minReplicas
                  message: must not be above maxReplicas
                  rule: self.minReplicas <= self.maxReplicas
                - fieldPath: .idleReplicas
                  message: must be below minReplicas
                  rule: "!has(self.idleReplicas) || self.idleReplicas < self.minReplicas"
              policy:
                description: "How the replica count is decided: a FleetAutoscaler's policy, unchanged."
                properties:
                  buffer:
                    description: Keeps spare replicas beside the allocated ones.
                    properties:
                      bufferSize:
                        description: "The spare replicas: a number, or a percentage of all replicas from 1% to 99%."
                        minimum: 0
                        pattern: ^[1-9][0-9]?%$
                        x-kubernetes-int-or-string: true
                      maxReplicas:
                        description: The most replicas.
                        format: int32
                        minimum: 1
                        type: integer
                      minReplicas:
                        default: 0
                        description: The fewest replicas.
                        format: int32
                        minimum: 0
                        type: integer
                    required:
                    - bufferSize
                    - maxReplicas
                    type: object
                  chain:
                    description: Applies the first entry that is active and does not fail.
                    items:
                      description: How the replica count is decided. Only the block that `type` names counts.
                      properties:
                        buffer:
                          description: Keeps spare replicas beside the allocated ones.
                          properties:
                            bufferSize:
                              description: "The spare replicas: a number, or a percentage of all replicas from 1% to 99%."
                              minimum: 0
                              pattern: ^[1-9][0-9]?%$
                              x-kubernetes-int-or-string: true
                            maxReplicas:
                              description: The most replicas.
                              format: int32
                              minimum: 1
                              type: integer
                            minReplicas:
                              default: 0
                              description: The fewest replicas.
                              format: int32
                              minimum: 0
                              type: integer
                          required:
                          - bufferSize
                          - maxReplicas
                          type: object
                        counter:
                          description: Keeps spare capacity in a counter of an Agones Fleet.
                          properties:
                            bufferSize:
                              description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                              minimum: 0
                              pattern: ^[1-9][0-9]?%$
                              x-kubernetes-int-or-string: true
                            key:
                              description: The counter's or list's name in the Fleet's template.
                              type: string
                            maxCapacity:
                              description: The most capacity of the whole Fleet.
                              format: int64
                              minimum: 1
                              type: integer
                            minCapacity:
                              default: 0
                              description: The least capacity of the whole Fleet.
                              format: int64
                              minimum: 0
                              type: integer
                          required:
                          - key
                          - bufferSize
                          - maxCapacity
                          type: object
                        id:
                          description: The name of this chain entry, unique in its chain.
                          maxLength: 253
                          type: string
                        list:
                          description: Keeps spare capacity in a list of an Agones Fleet.
                          properties:
                            bufferSize:
                              description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                              minimum: 0
                              pattern: ^[1-9][0-9]?%$
                              x-kubernetes-int-or-string: true
                            key:
                              description: The counter's or list's name in the Fleet's template.
                              type: string
                            maxCapacity:
                              description: The most capacity of the whole Fleet.
                              format: int64
                              minimum: 1
                              type: integer
                            minCapacity:
                              default: 0
                              description: The least capacity of the whole Fleet.
                              format: int64
                              minimum: 0
                              type: integer
                          required:
                          - key
                          - bufferSize
                          - maxCapacity
                          type: object
                        schedule:
                          description: Applies a policy at set times.
                          properties:
                            activePeriod:
                              description: When it applies within those dates; always, if unset.
                              properties:
                                duration:
                                  description: How long after the firing it closes, such as `1h30m`; never, if unset.
                                  type: string
                                startCron:
                                  description: A five-field cron line. The window opens 90 seconds before each firing.
                                  type: string
                                timezone:
                                  description: The IANA time zone of `startCron`; UTC if unset.
                                  type: string
                              type: object
                            between:
                              description: The dates outside which it never applies.
                              properties:
                                end:
                                  description: An RFC 3339 time.
                                  type: string
                                start:
                                  description: An RFC 3339 time.
                                  type: string
                              type: object
                            policy:
                              description: What applies then.
                              properties:
                                buffer:
                                  description: Keeps spare replicas beside the allocated ones.
                                  properties:
                                    bufferSize:
                                      description: "The spare replicas: a number, or a percentage of all replicas from 1% to 99%."
                                      minimum: 0
                                      pattern: ^[1-9][0-9]?%$
                                      x-kubernetes-int-or-string: true
                                    maxReplicas:
                                      description: The most replicas.
                                      format: int32
                                      minimum: 1
                                      type: integer
                                    minReplicas:
                                      default: 0
                                      description: The fewest replicas.
                                      format: int32
                                      minimum: 0
                                      type: integer
                                  required:
                                  - bufferSize
                                  - maxReplicas
                                  type: object
                                counter:
                                  description: Keeps spare capacity in a counter of an Agones Fleet.
                                  properties:
                                    bufferSize:
                                      description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                                      minimum: 0
                                      pattern: ^[1-9][0-9]?%$
                                      x-kubernetes-int-or-string: true
                                    key:
                                      description: The counter's or list's name in the Fleet's template.
                                      type: string
                                    maxCapacity:
                                      description: The most capacity of the whole Fleet.
                                      format: int64
                                      minimum: 1
                                      type: integer
                                    minCapacity:
                                      default: 0
                                      description: The least capacity of the whole Fleet.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                  required:
                                  - key
                                  - bufferSize
                                  - maxCapacity
                                  type: object
                                list:
                                  description: Keeps spare capacity in a list of an Agones Fleet.
                                  properties:
                                    bufferSize:
                                      description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                                      minimum: 0
                                      pattern: ^[1-9][0-9]?%$
                                      x-kubernetes-int-or-string: true
                                    key:
                                      description: The counter's or list's name in the Fleet's template.
                                      type: string
                                    maxCapacity:
                                      description: The most capacity of the whole Fleet.
                                      format: int64
                                      minimum: 1
                                      type: integer
                                    minCapacity:
                                      default: 0
                                      description: The least capacity of the whole Fleet.
                                      format: int64
                                      minimum: 0
                                      type: integer
                                  required:
                                  - key
                                  - bufferSize
                                  - maxCapacity
                                  type: object
                                type:
                                  description: Which of the blocks applies.
                                  enum:
                                  - Buffer
                                  - Counter
                                  - List
                                  - Webhook
                                  - Wasm
                                  type: string
                                wasm:
                                  description: Asks an Extism plugin for the count.
                                  properties:
                                    config:
                                      additionalProperties:
                                        type: string
                                      description: Values that the plugin can read.
                                      type: object
                                    from:
                                      description: Where the module comes from.
                                      properties:
                                        url:
                                          description: The address to GET it from.
                                          properties:
                                            caBundle:
                                              description: Base64 of the PEM certificates to trust, in place of the system's.
                                              format: byte
                                              type: string
                                            service:
                                              description: A Service in the cluster; reached by https if `caBundle` is set.
                                              properties:
                                                name:
                                                  description: The Service's name.
                                                  type: string
                                                namespace:
                                                  description: Its namespace; `default` if unset.
                                                  type: string
                                                path:
                                                  description: The path of the request.
                                                  type: string
                                                port:
                                                  description: Its port; 8000 if unset.
                                                  format: int32
                                                  maximum: 65535
                                                  minimum: 1
                                                  type: integer
                                              required:
                                              - name
                                              type: object
                                            url:
                                              description: An http or https URL.
                                              maxLength: 8192
                                              type: string
                                          type: object
                                      required:
                                      - url
                                      type: object
                                    function:
                                      default: scale
                                      description: The export to call.
                                      type: string
                                    hash:
                                      description: The module's SHA-256, in hex.
                                      pattern: ^[a-fA-F0-9]{64}$
                                      type: string
                                  required:
                                  - from
                                  type: object
                                webhook:
                                  description: Asks an HTTP server for the count.
                                  properties:
                                    caBundle:
                                      description: Base64 of the PEM certificates to trust, in place of the system's.
                                      format: byte
                                      type: string
                                    service:
                                      description: A Service in the cluster; reached by https if `caBundle` is set.
                                      properties:
                                        name:
                                          description: The Service's name.
                                          type: string
                                        namespace:
                                          description: Its namespace; `default` if unset.
                                          type: string
                                        path:
                                          description: The path of the request.
                                          type: string
                                        port:
                                          description: Its port; 8000 if unset.
                                          format: int32
                                          maximum: 65535
                                          minimum: 1
                                          type: integer
                                      required:
                                      - name
                                      type: object
                                    url:
                                      description: An http or https URL.
                                      maxLength: 8192
                                      type: string
                                  type: object
                              required:
                              - type
                              type: object
                              x-kubernetes-validations:
                              - fieldPath: .buffer
                                message: is required by this policy's type
                                rule: self.type != 'Buffer' || has(self.buffer)
                              - fieldPath: .buffer.minReplicas
                                message: must not be above maxReplicas
                                rule: >-
                                  self.type != 'Buffer' || !has(self.buffer) || self.buffer.minReplicas <=
                                  self.buffer.maxReplicas
                              - fieldPath: .counter
                                message: is required by this policy's type
                                rule: self.type != 'Counter' || has(self.counter)
                              - fieldPath: .counter.minCapacity
                                message: must not be above maxCapacity
                                rule: >-
                                  self.type != 'Counter' || !has(self.counter) || self.counter.minCapacity <=
                                  self.counter.maxCapacity
                              - fieldPath: .list
                                message: is required by this policy's type
                                rule: self.type != 'List' || has(self.list)
                              - fieldPath: .list.minCapacity
                                message: must not be above maxCapacity
                                rule: >-
                                  self.type != 'List' || !has(self.list) || self.list.minCapacity <=
                                  self.list.maxCapacity
                              - fieldPath: .webhook
                                message: is required by this policy's type
                                rule: self.type != 'Webhook' || has(self.webhook)
                              - fieldPath: .webhook
                                message: needs exactly one of url and service
                                rule: >-
                                  self.type != 'Webhook' || !has(self.webhook) || (has(self.webhook.url) &&
                                  size(self.webhook.url) > 0) != has(self.webhook.service)
                              - fieldPath: .wasm
                                message: is required by this policy's type
                                rule: self.type != 'Wasm' || has(self.wasm)
                              - fieldPath: .wasm.from.url
                                message: needs exactly one of url and service
                                rule: >-
                                  self.type != 'Wasm' || !has(self.wasm) || (has(self.wasm.from.url.url) &&
                                  size(self.wasm.from.url.url) > 0) != has(self.wasm.from.url.service)
                          required:
                          - policy
                          type: object
                        type:
                          description: Which of the blocks applies.
                          enum:
                          - Buffer
                          - Counter
                          - List
                          - Webhook
                          - Wasm
                          - Schedule
                          type: string
                        wasm:
                          description: Asks an Extism plugin for the count.
                          properties:
                            config:
                              additionalProperties:
                                type: string
                              description: Values that the plugin can read.
                              type: object
                            from:
                              description: Where the module comes from.
                              properties:
                                url:
                                  description: The address to GET it from.
                                  properties:
                                    caBundle:
                                      description: Base64 of the PEM certificates to trust, in place of the system's.
                                      format: byte
                                      type: string
                                    service:
                                      description: A Service in the cluster; reached by https if `caBundle` is set.
                                      properties:
                                        name:
                                          description: The Service's name.
                                          type: string
                                        namespace:
                                          description: Its namespace; `default` if unset.
                                          type: string
                                        path:
                                          description: The path of the request.
                                          type: string
                                        port:
                                          description: Its port; 8000 if unset.
                                          format: int32
                                          maximum: 65535
                                          minimum: 1
                                          type: integer
                                      required:
                                      - name
                                      type: object
                                    url:
                                      description: An http or https URL.
                                      maxLength: 8192
                                      type: string
                                  type: object
                              required:
                              - url
                              type: object
                            function:
                              default: scale
                              description: The export to call.
                              type: string
                            hash:
                              description: The module's SHA-256, in hex.
                              pattern: ^[a-fA-F0-9]{64}$
                              type: string
                          required:
                          - from
                          type: object
                        webhook:
                          description: Asks an HTTP server for the count.
                          properties:
                            caBundle:
                              description: Base64 of the PEM certificates to trust, in place of the system's.
                              format: byte
                              type: string
                            service:
                              description: A Service in the cluster; reached by https if `caBundle` is set.
                              properties:
                                name:
                                  description: The Service's name.
                                  type: string
                                namespace:
                                  description: Its namespace; `default` if unset.
                                  type: string
                                path:
                                  description: The path of the request.
                                  type: string
                                port:
                                  description: Its port; 8000 if unset.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                              required:
                              - name
                              type: object
                            url:
                              description: An http or https URL.
                              maxLength: 8192
                              type: string
                          type: object
                      required:
                      - type
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .buffer
                        message: is required by this policy's type
                        rule: self.type != 'Buffer' || has(self.buffer)
                      - fieldPath: .buffer.minReplicas
                        message: must not be above maxReplicas
                        rule: >-
                          self.type != 'Buffer' || !has(self.buffer) || self.buffer.minReplicas <=
                          self.buffer.maxReplicas
                      - fieldPath: .buffer.bufferSize
                        message: must be from 1 to maxReplicas
                        rule: >-
                          self.type != 'Buffer' || !has(self.buffer) || type(self.buffer.bufferSize) ==
                          string || (self.buffer.bufferSize > 0 && self.buffer.bufferSize <=
                          self.buffer.maxReplicas)
                      - fieldPath: .buffer.minReplicas
                        message: must be 0 or at least bufferSize; with a percentage, at least 1
                        rule: "self.type != 'Buffer' || !has(self.buffer) || (type(self.buffer.bufferSize) == string ? self.buffer.minReplicas >= 1 : self.buffer.minReplicas == 0 || self.buffer.bufferSize <= self.buffer.minReplicas)"
                      - fieldPath: .counter
                        message: is required by this policy's type
                        rule: self.type != 'Counter' || has(self.counter)
                      - fieldPath: .counter.minCapacity
                        message: must not be above maxCapacity
                        rule: >-
                          self.type != 'Counter' || !has(self.counter) || self.counter.minCapacity <=
                          self.counter.maxCapacity
                      - fieldPath: .counter.bufferSize
                        message: must be from 1 to maxCapacity
                        rule: >-
                          self.type != 'Counter' || !has(self.counter) || type(self.counter.bufferSize)
                          == string || (self.counter.bufferSize > 0 && self.counter.bufferSize <=
                          self.counter.maxCapacity)
                      - fieldPath: .counter.minCapacity
                        message: must be 0 or at least bufferSize; with a percentage, at least 1
                        rule: "self.type != 'Counter' || !has(self.counter) || (type(self.counter.bufferSize) == string ? self.counter.minCapacity >= 1 : self.counter.minCapacity == 0 || self.counter.bufferSize <= self.counter.minCapacity)"
                      - fieldPath: .list
                        message: is required by this policy's type
                        rule: self.type != 'List' || has(self.list)
                      - fieldPath: .list.minCapacity
                        message: must not be above maxCapacity
                        rule: >-
                          self.type != 'List' || !has(self.list) || self.list.minCapacity <=
                          self.list.maxCapacity
                      - fieldPath: .list.bufferSize
                        message: must be from 1 to maxCapacity
                        rule: >-
                          self.type != 'List' || !has(self.list) || type(self.list.bufferSize) == string
                          || (self.list.bufferSize > 0 && self.list.bufferSize <= self.list.maxCapacity)
                      - fieldPath: .list.minCapacity
                        message: must be 0 or at least bufferSize; with a percentage, at least 1
                        rule: "self.type != 'List' || !has(self.list) || (type(self.list.bufferSize) == string ? self.list.minCapacity >= 1 : self.list.minCapacity == 0 || self.list.bufferSize <= self.list.minCapacity)"
                      - fieldPath: .webhook
                        message: is required by this policy's type
                        rule: self.type != 'Webhook' || has(self.webhook)
                      - fieldPath: .webhook
                        message: needs exactly one of url and service
                        rule: >-
                          self.type != 'Webhook' || !has(self.webhook) || (has(self.webhook.url) &&
                          size(self.webhook.url) > 0) != has(self.webhook.service)
                      - fieldPath: .wasm
                        message: is required by this policy's type
                        rule: self.type != 'Wasm' || has(self.wasm)
                      - fieldPath: .wasm.from.url
                        message: needs exactly one of url and service
                        rule: >-
                          self.type != 'Wasm' || !has(self.wasm) || (has(self.wasm.from.url.url) &&
                          size(self.wasm.from.url.url) > 0) != has(self.wasm.from.url.service)
                      - fieldPath: .schedule
                        message: is required by this policy's type
                        rule: self.type != 'Schedule' || has(self.schedule)
                    maxItems: 32
                    type: array
                  counter:
                    description: Keeps spare capacity in a counter of an Agones Fleet.
                    properties:
                      bufferSize:
                        description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                        minimum: 0
                        pattern: ^[1-9][0-9]?%$
                        x-kubernetes-int-or-string: true
                      key:
                        description: The counter's or list's name in the Fleet's template.
                        type: string
                      maxCapacity:
                        description: The most capacity of the whole Fleet.
                        format: int64
                        minimum: 1
                        type: integer
                      minCapacity:
                        default: 0
                        description: The least capacity of the whole Fleet.
                        format: int64
                        minimum: 0
                        type: integer
                    required:
                    - key
                    - bufferSize
                    - maxCapacity
                    type: object
                  list:
                    description: Keeps spare capacity in a list of an Agones Fleet.
                    properties:
                      bufferSize:
                        description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                        minimum: 0
                        pattern: ^[1-9][0-9]?%$
                        x-kubernetes-int-or-string: true
                      key:
                        description: The counter's or list's name in the Fleet's template.
                        type: string
                      maxCapacity:
                        description: The most capacity of the whole Fleet.
                        format: int64
                        minimum: 1
                        type: integer
                      minCapacity:
                        default: 0
                        description: The least capacity of the whole Fleet.
                        format: int64
                        minimum: 0
                        type: integer
                    required:
                    - key
                    - bufferSize
                    - maxCapacity
                    type: object
                  schedule:
                    description: Applies a policy at set times.
                    properties:
                      activePeriod:
                        description: When it applies within those dates; always, if unset.
                        properties:
                          duration:
                            description: How long after the firing it closes, such as `1h30m`; never, if unset.
                            type: string
                          startCron:
                            description: A five-field cron line. The window opens 90 seconds before each firing.
                            type: string
                          timezone:
                            description: The IANA time zone of `startCron`; UTC if unset.
                            type: string
                        type: object
                      between:
                        description: The dates outside which it never applies.
                        properties:
                          end:
                            description: An RFC 3339 time.
                            type: string
                          start:
                            description: An RFC 3339 time.
                            type: string
                        type: object
                      policy:
                        description: What applies then.
                        properties:
                          buffer:
                            description: Keeps spare replicas beside the allocated ones.
                            properties:
                              bufferSize:
                                description: "The spare replicas: a number, or a percentage of all replicas from 1% to 99%."
                                minimum: 0
                                pattern: ^[1-9][0-9]?%$
                                x-kubernetes-int-or-string: true
                              maxReplicas:
                                description: The most replicas.
                                format: int32
                                minimum: 1
                                type: integer
                              minReplicas:
                                default: 0
                                description: The fewest replicas.
                                format: int32
                                minimum: 0
                                type: integer
                            required:
                            - bufferSize
                            - maxReplicas
                            type: object
                          counter:
                            description: Keeps spare capacity in a counter of an Agones Fleet.
                            properties:
                              bufferSize:
                                description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                                minimum: 0
                                pattern: ^[1-9][0-9]?%$
                                x-kubernetes-int-or-string: true
                              key:
                                description: The counter's or list's name in the Fleet's template.
                                type: string
                              maxCapacity:
                                description: The most capacity of the whole Fleet.
                                format: int64
                                minimum: 1
                                type: integer
                              minCapacity:
                                default: 0
                                description: The least capacity of the whole Fleet.
                                format: int64
                                minimum: 0
                                type: integer
                            required:
                            - key
                            - bufferSize
                            - maxCapacity
                            type: object
                          list:
                            description: Keeps spare capacity in a list of an Agones Fleet.
                            properties:
                              bufferSize:
                                description: "The spare capacity: a number, or a percentage of all capacity from 1% to 99%."
                                minimum: 0
                                pattern: ^[1-9][0-9]?%$
                                x-kubernetes-int-or-string: true
                              key:
                                description: The counter's or list's name in the Fleet's template.
                                type: string
                              maxCapacity:
                                description: The most capacity of the whole Fleet.
                                format: int64
                                minimum: 1
                                type: integer
                              minCapacity:
                                default: 0
                                description: The least capacity of the whole Fleet.
                                format: int64
                                minimum: 0
                                type: integer
                            required:
                            - key
                            - bufferSize
                            - maxCapacity
                            type: object
                          type:
                            description: Which of the blocks applies.
                            enum:
                            - Buffer
                            - Counter
                            - List
                            - Webhook
                            - Wasm
                            type: string
                          wasm:
                            description: Asks an Extism plugin for the count.
                            properties:
                              config:
                                additionalProperties:
                                  type: string
                                description: Values that the plugin can read.
                                type: object
                              from:
                                description: Where the module comes from.
                                properties:
                                  url:
                                    description: The address to GET it from.
                                    properties:
                                      caBundle:
                                        description: Base64 of the PEM certificates to trust, in place of the system's.
                                        format: byte
                                        type: string
                                      service:
                                        description: A Service in the cluster; reached by https if `caBundle` is set.
                                        properties:
                                          name:
                                            description: The Service's name.
                                            type: string
                                          namespace:
                                            description: Its namespace; `default` if unset.
                                            type: string
                                          path:
                                            description: The path of the request.
                                            type: string
                                          port:
                                            description: Its port; 8000 if unset.
                                            format: int32
                                            maximum: 65535
                                            minimum: 1
                                            type: integer
                                        required:
                                        - name
                                        type: object
                                      url:
                                        description: An http or https URL.
                                        maxLength: 8192
                                        type: string
                                    type: object
                                required:
                                - url
                                type: object
                              function:
                                default: scale
                                description: The export to call.
                                type: string
                              hash:
                                description: The module's SHA-256, in hex.
                                pattern: ^[a-fA-F0-9]{64}$
                                type: string
                            required:
                            - from
                            type: object
                          webhook:
                            description: Asks an HTTP server for the count.
                            properties:
                              caBundle:
                                description: Base64 of the PEM certificates to trust, in place of the system's.
                                format: byte
                                type: string
                              service:
                                description: A Service in the cluster; reached by https if `caBundle` is set.
                                properties:
                                  name:
                                    description: The Service's name.
                                    type: string
                                  namespace:
                                    description: Its namespace; `default` if unset.
                                    type: string
                                  path:
                                    description: The path of the request.
                                    type: string
                                  port:
                                    description: Its port; 8000 if unset.
                                    format: int32
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                required:
                                - name
                                type: object
                              url:
                                description: An http or https URL.
                                maxLength: 8192
                                type: string
                            type: object
                        required:
                        - type
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .buffer
                          message: is required by this policy's type
                          rule: self.type != 'Buffer' || has(self.buffer)
                        - fieldPath: .buffer.minReplicas
                          message: must not be above maxReplicas
                          rule: >-
                            self.type != 'Buffer' || !has(self.buffer) || self.buffer.minReplicas <=
                            self.buffer.maxReplicas
                        - fieldPath: .counter
                          message: is required by this policy's type
                          rule: self.type != 'Counter' || has(self.counter)
                        - fieldPath: .counter.minCapacity
                          message: must not be above maxCapacity
                          rule: >-
                            self.type != 'Counter' || !has(self.counter) || self.counter.minCapacity <=
                            self.counter.maxCapacity
                        - fieldPath: .list
                          message: is required by this policy's type
                          rule: self.type != 'List' || has(self.list)
                        - fieldPath: .list.minCapacity
                          message: must not be above maxCapacity
                          rule: >-
                            self.type != 'List' || !has(self.list) || self.list.minCapacity <=
                            self.list.maxCapacity
                        - fieldPath: .webhook
                          message: is required by this policy's type
                          rule: self.type != 'Webhook' || has(self.webhook)
                        - fieldPath: .webhook
                          message: needs exactly one of url and service
                          rule: >-
                            self.type != 'Webhook' || !has(self.webhook) || (has(self.webhook.url) &&
                            size(self.webhook.url) > 0) != has(self.webhook.service)
                        - fieldPath: .wasm
                          message: is required by this policy's type
                          rule: self.type != 'Wasm' || has(self.wasm)
                        - fieldPath: .wasm.from.url
                          message: needs exactly one of url and service
                          rule: >-
                            self.type != 'Wasm' || !has(self.wasm) || (has(self.wasm.from.url.url) &&
                            size(self.wasm.from.url.url) > 0) != has(self.wasm.from.url.service)
                    required:
                    - policy
                    type: object
                  type:
                    description: Which of the blocks applies.
                    enum:
                    - Buffer
                    - Counter
                    - List
                    - Webhook
                    - Wasm
                    - Schedule
                    - Chain
                    type: string
                  wasm:
                    description: Asks an Extism plugin for the count.
                    properties:
                      config:
                        additionalProperties:
                          type: string
                        description: Values that the plugin can read.
                        type: object
                      from:
                        description: Where the module comes from.
                        properties:
                          url:
                            description: The address to GET it from.
                            properties:
                              caBundle:
                                description: Base64 of the PEM certificates to trust, in place of the system's.
                                format: byte
                                type: string
                              service:
                                description: A Service in the cluster; reached by https if `caBundle` is set.
                                properties:
                                  name:
                                    description: The Service's name.
                                    type: string
                                  namespace:
                                    description: Its namespace; `default` if unset.
                                    type: string
                                  path:
                                    description: The path of the request.
                                    type: string
                                  port:
                                    description: Its port; 8000 if unset.
                                    format: int32
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                required:
                                - name
                                type: object
                              url:
                                description: An http or https URL.
                                maxLength: 8192
                                type: string
                            type: object
                        required:
                        - url
                        type: object
                      function:
                        default: scale
                        description: The export to call.
                        type: string
                      hash:
                        description: The module's SHA-256, in hex.
                        pattern: ^[a-fA-F0-9]{64}$
                        type: string
                    required:
                    - from
                    type: object
                  webhook:
                    description: Asks an HTTP server for the count.
                    properties:
                      caBundle:
                        description: Base64 of the PEM certificates to trust, in place of the system's.
                        format: byte
                        type: string
                      service:
                        description: A Service in the cluster; reached by https if `caBundle` is set.
                        properties:
                          name:
                            description: The Service's name.
                            type: string
                          namespace:
                            description: Its namespace; `default` if unset.
                            type: string
                          path:
                            description: The path of the request.
                            type: string
                          port:
                            description: Its port; 8000 if unset.
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                        required:
                        - name
                        type: object
                      url:
                        description: An http or https URL.
                        maxLength: 8192
                        type: string
                    type: object
                required:
                - type
                type: object
                x-kubernetes-validations:
                - fieldPath: .buffer
                  message: is required by this policy's type
                  rule: self.type != 'Buffer' || has(self.buffer)
                - fieldPath: .buffer.minReplicas
                  message: must not be above maxReplicas
                  rule: >-
                    self.type != 'Buffer' || !has(self.buffer) || self.buffer.minReplicas <=
                    self.buffer.maxReplicas
                - fieldPath: .buffer.bufferSize
                  message: must be from 1 to maxReplicas
                  rule: >-
                    self.type != 'Buffer' || !has(self.buffer) || type(self.buffer.bufferSize) ==
                    string || (self.buffer.bufferSize > 0 && self.buffer.bufferSize <=
                    self.buffer.maxReplicas)
                - fieldPath: .buffer.minReplicas
                  message: must be 0 or at least bufferSize; with a percentage, at least 1
                  rule: "self.type != 'Buffer' || !has(self.buffer) || (type(self.buffer.bufferSize) == string ? self.buffer.minReplicas >= 1 : self.buffer.minReplicas == 0 || self.buffer.bufferSize <= self.buffer.minReplicas)"
                - fieldPath: .counter
                  message: is required by this policy's type
                  rule: self.type != 'Counter' || has(self.counter)
                - fieldPath: .counter.minCapacity
                  message: must not be above maxCapacity
                  rule: >-
                    self.type != 'Counter' || !has(self.counter) || self.counter.minCapacity <=
                    self.counter.maxCapacity
                - fieldPath: .counter.bufferSize
                  message: must be from 1 to maxCapacity
                  rule: >-
                    self.type != 'Counter' || !has(self.counter) || type(self.counter.bufferSize)
                    == string || (self.counter.bufferSize > 0 && self.counter.bufferSize <=
                    self.counter.maxCapacity)
                - fieldPath: .counter.minCapacity
                  message: must be 0 or at least bufferSize; with a percentage, at least 1
                  rule: "self.type != 'Counter' || !has(self.counter) || (type(self.counter.bufferSize) == string ? self.counter.minCapacity >= 1 : self.counter.minCapacity == 0 || self.counter.bufferSize <= self.counter.minCapacity)"
                - fieldPath: .list
                  message: is required by this policy's type
                  rule: self.type != 'List' || has(self.list)
                - fieldPath: .list.minCapacity
                  message: must not be above maxCapacity
                  rule: >-
                    self.type != 'List' || !has(self.list) || self.list.minCapacity <=
                    self.list.maxCapacity
                - fieldPath: .list.bufferSize
                  message: must be from 1 to maxCapacity
                  rule: >-
                    self.type != 'List' || !has(self.list) || type(self.list.bufferSize) == string
                    || (self.list.bufferSize > 0 && self.list.bufferSize <= self.list.maxCapacity)
                - fieldPath: .list.minCapacity
                  message: must be 0 or at least bufferSize; with a percentage, at least 1
                  rule: "self.type != 'List' || !has(self.list) || (type(self.list.bufferSize) == string ? self.list.minCapacity >= 1 : self.list.minCapacity == 0 || self.list.bufferSize <= self.list.minCapacity)"
                - fieldPath: .webhook
                  message: is required by this policy's type
                  rule: self.type != 'Webhook' || has(self.webhook)
                - fieldPath: .webhook
                  message: needs exactly one of url and service
                  rule: >-
                    self.type != 'Webhook' || !has(self.webhook) || (has(self.webhook.url) &&
                    size(self.webhook.url) > 0) != has(self.webhook.service)
                - fieldPath: .wasm
                  message: is required by this policy's type
                  rule: self.type != 'Wasm' || has(self.wasm)
                - fieldPath: .wasm.from.url
                  message: needs exactly one of url and service
                  rule: >-
                    self.type != 'Wasm' || !has(self.wasm) || (has(self.wasm.from.url.url) &&
                    size(self.wasm.from.url.url) > 0) != has(self.wasm.from.url.service)
                - fieldPath: .schedule
                  message: is required by this policy's type
                  rule: self.type != 'Schedule' || has(self.schedule)
                - fieldPath: .chain
                  message: is required by this policy's type
                  rule: self.type != 'Chain' || has(self.chain)
                - fieldPath: .chain
                  message: needs at least one entry
                  rule: self.type != 'Chain' || !has(self.chain) || size(self.chain) > 0
                - fieldPath: .chain
                  message: each entry needs an id of its own
                  rule: "self.type != 'Chain' || !has(self.chain) || self.chain.all(a, self.chain.exists_one(b, (has(a.id) ? a.id : '') == (has(b.id) ? b.id : '')))"
              primaryMetadataPrefixes:
                default:
                - "*"
                description: >-
                  Prefixes of the labels and annotations that the primary's HPA takes over; `*`
                  is all.
                items:
                  type: string
                maxItems: 64
                type: array
              primaryReplicas:
                description: The bounds of a Flagger Canary's primary, where they differ from those of `hpa`.
                properties:
                  maxReplicas:
                    format: int32
                    minimum: 1
                    type: integer
                  minReplicas:
                    format: int32
                    minimum: 1
                    type: integer
                type: object
              restoreOriginalReplicas:
                default: false
                description: Whether deleting this object sets the target back to `status.originalReplicas`.
                type: boolean
              rolloutsMayEndAllocated:
                description: >-
                  Lets a rollout replace allocated pods like any others. Otherwise it waits for
                  them.
                type: boolean
              scaleTargetRef:
                description: "The workload: anything in this namespace that has `/scale`."
                properties:
                  apiVersion:
                    default: apps/v1
                    pattern: ^([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+$
                    type: string
                  kind:
                    default: Deployment
                    minLength: 1
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              sync:
                default:
                  type: FixedInterval
                description: How often the policy is applied, or the target's activity is polled.
                properties:
                  fixedInterval:
                    default:
                      seconds: 30
                    description: The timer's period.
                    properties:
                      seconds:
                        default: 30
                        description: Seconds between syncs.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                  type:
                    default: FixedInterval
                    description: The kind of timer.
                    enum:
                    - FixedInterval
                    type: string
                type: object
            required:
            - scaleTargetRef
            type: object
            x-kubernetes-validations:
            - message: set exactly one of policy and hpa, or only allocatedSelector
              rule: "has(self.policy) ? !has(self.hpa) : has(self.hpa) || has(self.allocatedSelector)"
            - fieldPath: .primaryReplicas.minReplicas
              message: must not be above maxReplicas
              rule: "!has(self.hpa) || !has(self.primaryReplicas) || (has(self.primaryReplicas.minReplicas) ? self.primaryReplicas.minReplicas : self.hpa.minReplicas) <= (has(self.primaryReplicas.maxReplicas) ? self.primaryReplicas.maxReplicas : self.hpa.maxReplicas)"
          status:
            description: What the controller last saw and did.
            properties:
              ableToScale:
                default: false
                description: Whether the last sync succeeded.
                type: boolean
              allocatedReplicas:
                description: The allocated pods or game servers.
                format: int32
                minimum: 0
                type: integer
              conditions:
                description: "`Ready`, `Active` and `ScaleDownSafe`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentReplicas:
                description: The target's `status.replicas`.
                format: int32
                minimum: 0
                type: integer
              desiredReplicas:
                description: >-
                  The count that the target was last set or found to have; unset while unable to
                  scale.
                format: int32
                minimum: 0
                type: integer
              lastAppliedPolicy:
                description: The policy's type, or `Chain:ID:TYPE`.
                type: string
              lastPromotedSpec:
                description: >-
                  The Canary's `lastPromotedSpec` when the primary's HPA was last brought up to
                  date.
                type: string
              lastScaleTime:
                description: When the controller last changed the count.
                format: date-time
                type: string
              nodeGroups:
                description: The node groups that the target's replicas are planned on.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status speaks of.
                format: int64
                type: integer
              originalReplicas:
                description: The target's count when this object took it over.
                format: int32
                minimum: 0
                type: integer
              outdatedRevisions:
                description: >-
                  With `rolloutsMayEndAllocated`, the revisions whose allocated pods may be
                  deleted.
                items:
                  type: string
                type: array
              primary:
                description: The primary of the target's Canary, whose allocated pods are kept too.
                type: string
              scaleTarget:
                description: The target that `originalReplicas` was read from.
                type: string
              scalingLimited:
                default: false
                description: Whether one of the policy's bounds changed the count.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
