//! A simulated cluster-autoscaler: it adds nodes for pending pods, and removes empty ones.

use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudProvider, Group, GroupName, InstanceId};
use fleetnode_core::cluster::{DELETION_TAINT, Removal};
use fleetnode_core::gate::Gate;
use fleetnode_core::time::elapsed;
use fleetnode_sim::SimCloud;
use jiff::Timestamp;

use super::SimCluster;

/// A group as cluster-autoscaler's cloud provider shows it.
#[derive(Debug, Clone)]
pub(crate) struct NodeGroup {
    pub(crate) name: GroupName,
    pub(crate) bounds: Bounds,
    pub(crate) target: u32,
    /// Whether its launches fail, so that it is passed over and its missing nodes are not coming.
    pub(crate) failing: bool,
}

impl NodeGroup {
    pub(crate) fn new(group: &Group, min: u32) -> Self {
        Self {
            name: group.name.clone(),
            bounds: Bounds { min, max: group.max() },
            target: group.desired,
            failing: group.launch_failure.is_some(),
        }
    }
}

/// cluster-autoscaler's cloud provider. Each change says whether it was made.
pub(crate) trait Provider {
    fn node_groups(&self) -> Vec<NodeGroup>;

    async fn increase(&self, group: &NodeGroup, delta: u32) -> bool;

    async fn delete(&self, group: &GroupName, instance: &InstanceId) -> bool;
}

pub(crate) struct Autoscaler {
    /// Both `--scale-down-unneeded-time` and `--scale-down-delay-after-add`.
    unneeded_time: Duration,
    added_at: Option<Timestamp>,
}

impl Autoscaler {
    pub(crate) fn new(unneeded_time: Duration) -> Self {
        Self { unneeded_time, added_at: None }
    }

    /// One pass of its main loop.
    pub(crate) async fn run_once(&mut self, cluster: &SimCluster, provider: &impl Provider) {
        let (now, groups) = (cluster.now(), provider.node_groups());
        if let Some((group, delta)) = scale_up(cluster, &groups) {
            if provider.increase(group, delta).await {
                self.added_at = Some(now);
            }
        } else if self.added_at.is_none_or(|at| elapsed(at, now) >= self.unneeded_time) {
            for group in &groups {
                self.scale_down(cluster, group, provider).await;
            }
        }
    }

    async fn scale_down(&self, cluster: &SimCluster, group: &NodeGroup, provider: &impl Provider) {
        let unneeded: Vec<_> = {
            let fleet = cluster.fleet();
            let nodes = fleet.nodes.iter().map(|(_, node)| node);
            nodes
                .filter(|node| node.replicas.is_empty() && node.group == group.name)
                .filter(|node| node.taints.iter().all(|it| it.value != Removal::Exclusive.as_str()))
                .filter(|node| elapsed(node.emptied, fleet.now) >= self.unneeded_time)
                .take(group.target.saturating_sub(group.bounds.min) as usize)
                .map(|node| (node.name.clone(), node.instance.clone()))
                .collect()
        };
        for (node, _) in &unneeded {
            cluster.fleet().nodes.set_taint(node, DELETION_TAINT, Some(""));
        }
        for (node, instance) in &unneeded {
            if !provider.delete(&group.name, instance).await {
                cluster.fleet().nodes.set_taint(node, DELETION_TAINT, None);
            }
        }
    }
}

/// The first group that can grow, and the nodes that pending pods need beyond those that are coming.
fn scale_up<'a>(cluster: &SimCluster, groups: &'a [NodeGroup]) -> Option<(&'a NodeGroup, u32)> {
    let fleet = cluster.fleet();
    let mut needed = fleet.pending().div_ceil(cluster.spec.pods_per_node);
    if needed == 0 {
        return None;
    }
    let mut healthy = groups.iter().filter(|group| !group.failing);
    for group in healthy.clone() {
        let joined = fleet.nodes.iter().filter(|(_, node)| node.group == group.name).count();
        needed = needed.saturating_sub(group.target.saturating_sub(joined as u32));
    }
    let group = healthy.find(|group| group.target < group.bounds.max)?;
    (needed > 0).then(|| (group, needed.min(group.bounds.max - group.target)))
}

/// Its own AWS provider, which adds to the size that it last read.
impl Provider for SimCloud {
    fn node_groups(&self) -> Vec<NodeGroup> {
        self.groups().iter().map(|group| NodeGroup::new(group, group.cloud.min)).collect()
    }

    async fn increase(&self, group: &NodeGroup, delta: u32) -> bool {
        let Ok(permit) = Gate::sole_writer().permit() else { return false };
        self.set_desired(&permit, &group.name, group.target + delta).await.is_ok()
    }

    async fn delete(&self, group: &GroupName, instance: &InstanceId) -> bool {
        let Ok(permit) = Gate::sole_writer().permit() else { return false };
        self.terminate(&permit, group, instance, true).await.is_ok()
    }
}
