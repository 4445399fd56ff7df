# Prometheus rules. Every selector has job="fleetnode", which the chart narrows to one installation.
groups:
  - name: fleetnode
    rules:
      - alert: FleetnodeDown
        expr: absent(up{job="fleetnode"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of fleetnode answers.
          description: No floor moves. In plugin and standalone mode, nothing scales.
      - alert: FleetnodeNoLeader
        expr: max by (namespace) (fleetnode_leader{job="fleetnode"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of fleetnode leads, so no group is changed.
          description: Look in the log for errors about the Lease or the API server.
      - alert: FleetnodeReplicaNotReady
        expr: fleetnode_ready{job="fleetnode"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica of fleetnode has made no plan.
          description: "{{ $labels.instance }} has not yet read the cluster and the groups. Its log says what it waits for."
      - alert: FleetnodeWatchesStale
        expr: fleetnode_watches_stale{job="fleetnode"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: fleetnode has lost the API server.
          description: "{{ $labels.instance }} sees no new demand. It lowers no floor and removes no node."
      - alert: FleetnodePlanStalled
        expr: time() - fleetnode_plan_timestamp_seconds{job="fleetnode"} > 1800
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: fleetnode has stopped planning.
          description: "The last plan of {{ $labels.instance }} is {{ $value | humanizeDuration }} old. Keep its log, and restart it."
      - alert: FleetnodeNoGroups
        expr: max by (namespace) (fleetnode_ready{job="fleetnode"}) == 1 unless on (namespace) fleetnode_group_max_nodes{job="fleetnode"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: fleetnode has no group to size.
          description: Check the region, and the tags or names that choose groups.
      - alert: FleetnodeAwsCallsFailing
        expr: |
          sum by (namespace, operation) (rate(fleetnode_aws_calls_total{job="fleetnode", outcome!~"ok|unavailable"}[10m]))
            / sum by (namespace, operation) (rate(fleetnode_aws_calls_total{job="fleetnode"}[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: AWS refuses or throttles fleetnode's calls.
          description: "{{ $value | humanizePercentage }} of {{ $labels.operation }} calls fail. Run `fleetnode doctor`."
      - alert: FleetnodeGroupChangesFailing
        expr: max by (namespace, group) (fleetnode_group_changes_failing{job="fleetnode"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: fleetnode cannot change a group.
          description: "Changes to {{ $labels.group }} keep failing. The GroupChangeFailed Events have the cause."
      - alert: FleetnodeLaunchFailing
        expr: max by (namespace, group) (max_over_time(fleetnode_group_launch_failing{job="fleetnode"}[10m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: AWS cannot launch a group's instances.
          description: "Launches in {{ $labels.group }} keep failing. `fleetnode plan` shows AWS's reason."
      - alert: FleetnodeGroupBelowFloor
        # In a long rise the floor is always ahead, so this compares with the floor of a while ago.
        expr: |
          max by (namespace, group) (fleetnode_group_ready_nodes{job="fleetnode"})
            < min by (namespace, group) (min_over_time(fleetnode_group_floor_nodes{job="fleetnode"}[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A group's nodes do not arrive.
          description: "{{ $labels.group }} has {{ $value }} ready nodes, and has long needed more."
      - alert: FleetnodeGroupAtMax
        expr: |
          max by (namespace, group) (
            fleetnode_group_floor_nodes{job="fleetnode"} >= fleetnode_group_max_nodes{job="fleetnode"}
              and fleetnode_group_max_nodes{job="fleetnode"} > fleetnode_group_min_nodes{job="fleetnode"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A group cannot grow further.
          description: "The floor of {{ $labels.group }} is at its max of {{ $value }} nodes."
      - alert: FleetnodeReplicasUnplaced
        expr: max by (namespace, fleet) (fleetnode_unplaced_replicas{job="fleetnode"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No node is bought for some of a fleet's replicas.
          description: "{{ $value }} replicas{{ with $labels.fleet }} of {{ . }}{{ end }} are unplaced. `fleetnode plan` says whose, and why."
      - alert: FleetnodeNodeRetiringTooLong
        # Set it above your longest session.
        expr: max by (namespace, group) (fleetnode_group_oldest_retiring_seconds{job="fleetnode"}) > 12 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A retiring node does not become empty.
          description: "A node of {{ $labels.group }} has been retiring for {{ $value | humanizeDuration }}. `fleetnode why NODE` says what keeps it."
      - alert: FleetnodeNodesNeverUsed
        expr: |
          max by (namespace, group) (fleetnode_group_never_used_nodes{job="fleetnode"}) > 0
            or (max by (namespace, group) (increase(fleetnode_removed_nodes_total{job="fleetnode", used="false"}[6h])) > 5)
              > max by (namespace, group) (increase(fleetnode_removed_nodes_total{job="fleetnode", used="true"}[6h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Nodes are bought and never used.
          description: "{{ $value | humanize }} nodes of {{ $labels.group }} never ran a pod. `fleetnode why {{ $labels.group }}` says what they are for."
      - alert: FleetnodePlanWarnings
        expr: max by (namespace) (fleetnode_plan_warnings{job="fleetnode"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: fleetnode's plan has warnings.
          description: /plan lists them, and the log has each as it first appears.
  # Leave this group out unless cluster-autoscaler uses fleetnode as its provider.
  - name: fleetnode-plugin
    rules:
      - alert: FleetnodeAutoscalerSilent
        expr: absent(sum(rate(fleetnode_grpc_requests_total{job="fleetnode", method="NodeGroups", code="OK"}[5m])) > 0)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: cluster-autoscaler does not reach fleetnode.
          description: It does not see the floors. Check its log, its certificate and the network policy.
