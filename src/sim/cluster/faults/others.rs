//! Everyone else in a schedule: players, operators, cluster-autoscaler and the cloud's stock.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_aws::api::Write;
use fleetnode_core::cloud::{GroupName, InstanceId};
use fleetnode_core::cluster::DELETION_TAINT;
use fleetnode_core::min_size::{FLOOR_TAG, OPERATOR_TAG};
use parking_lot::Mutex;

use super::account::Writer;
use super::process::Process;
use super::world::{DISCOVERED, MAX, NAMED, World, chance};
use crate::executor::Request;
use crate::sim::cluster::autoscaler::{NodeGroup, Provider};
use crate::sim::cluster::nodes::ReplicaState;

pub(super) const UNNEEDED_TIME: Duration = Duration::from_secs(20);

pub(super) fn any_group() -> GroupName {
    if fastrand::bool() { NAMED } else { DISCOVERED }.into()
}

impl World {
    pub(super) fn players(&self) {
        let chosen: Vec<_> = {
            let fleet = self.cluster.fleet();
            let nodes = fleet.nodes.iter().map(|(_, node)| node);
            let open = nodes.filter(|node| node.in_state(ReplicaState::Ready).next().is_some());
            open.filter(|_| chance(8)).map(|node| node.name.clone()).collect()
        };
        chosen.iter().for_each(|node| self.start_session_on(node));
    }

    pub(super) fn stock(&self) {
        if chance(6) {
            let limit = fastrand::bool().then(|| fastrand::u32(0..MAX));
            self.cluster.cloud.limit_capacity(&any_group(), limit);
        }
    }

    /// A second writer of desired capacity, such as a person or a scheduled action.
    pub(super) fn operator_raises(&self, name: &GroupName) {
        let desired = self.group(name.as_str()).desired;
        if desired < MAX {
            let raise = Write::Desired(fastrand::u32(desired + 1..=MAX));
            self.land(Writer::Operator.into(), name, &raise).unwrap();
        }
    }

    /// Applies a configuration that knows nothing of fleetnode, now and then with a new minimum.
    pub(super) fn terraform(&self, min: &mut u32, deletes_tags: bool) {
        let apply = |write| self.land(Writer::Operator.into(), &NAMED.into(), &write).unwrap();
        let changed = chance(20);
        if changed {
            *min = fastrand::u32(0..4);
        }
        if changed || fastrand::bool() {
            self.note_edit(*min);
            apply(Write::MinSize(*min));
        }
        if deletes_tags && fastrand::bool() {
            apply(Write::DeleteTags([OPERATOR_TAG, FLOOR_TAG].map(str::to_owned).into()));
        }
    }
}

/// cluster-autoscaler's own AWS provider, which adds to a size that it read a while ago.
pub(super) struct OwnProvider {
    pub(super) world: Arc<World>,
    pub(super) cached: Mutex<Vec<NodeGroup>>,
}

impl OwnProvider {
    pub(super) fn refresh(&self) {
        let groups = [NAMED, DISCOVERED].map(|name| {
            let group = self.world.group(name);
            let mut cached = NodeGroup::new(&group, group.cloud.min);
            cached.bounds.max = MAX;
            cached
        });
        *self.cached.lock() = groups.into();
    }

    fn write(&self, group: &GroupName, write: Write) -> bool {
        let done = self.world.land(Writer::Autoscaler.into(), group, &write).is_ok();
        self.refresh();
        done
    }
}

impl Provider for OwnProvider {
    fn node_groups(&self) -> Vec<NodeGroup> {
        self.cached.lock().clone()
    }

    async fn increase(&self, group: &NodeGroup, delta: u32) -> bool {
        self.write(&group.name, Write::Desired(group.target + delta))
    }

    async fn delete(&self, group: &GroupName, instance: &InstanceId) -> bool {
        self.write(group, Write::Terminate { instance: instance.clone(), decrement: true })
    }
}

/// cluster-autoscaler's connection to one process.
pub(super) struct Plugin(pub(super) Arc<Process>);

impl Provider for Plugin {
    fn node_groups(&self) -> Vec<NodeGroup> {
        self.0.fleetnode.lock().node_groups()
    }

    async fn increase(&self, group: &NodeGroup, delta: u32) -> bool {
        self.0.clone().ask(group.name.clone(), Request::Increase(delta)).await
    }

    async fn delete(&self, group: &GroupName, instance: &InstanceId) -> bool {
        let request = Request::Delete { instances: vec![instance.clone()], placeholders: false };
        self.0.clone().ask(group.clone(), request).await
    }
}

/// A node that cluster-autoscaler failed to delete, and will try again.
pub(super) type Undeleted = Option<(GroupName, InstanceId)>;

impl Plugin {
    /// What it may also do, on a view that is out of date: give up on capacity, ask for nodes
    /// that are already coming, drain any node that it takes for idle, and repeat a delete.
    pub(super) async fn misjudge(&self, undeleted: &mut Undeleted) {
        let world = &self.0.link.world;
        if let Some((group, instance)) = undeleted.take()
            && !self.drain_and_delete(&group, &instance).await
            && chance(75)
        {
            *undeleted = Some((group, instance));
        }
        let Some(group) = fastrand::choice(self.node_groups()) else { return };
        let (truth, waiting) = (world.group(group.name.as_str()), world.cluster.waiting());
        if waiting > 0 && chance(30) {
            self.increase(&group, waiting.div_ceil(world.cluster.spec.pods_per_node)).await;
        }
        if truth.missing() > 0 && chance(40) {
            let all = Request::Delete { instances: Vec::new(), placeholders: true };
            let some = Request::Decrease(fastrand::u32(1..MAX));
            self.0.clone().ask(group.name.clone(), if fastrand::bool() { all } else { some }).await;
        }
        let idle: Vec<_> = {
            let fleet = world.cluster.fleet();
            let nodes = truth.live().filter_map(|it| fleet.nodes.named(&it.provider_id));
            nodes.filter(|node| node.sessions() == 0).map(|node| node.instance.clone()).collect()
        };
        if (group.target > group.bounds.min || world.fault())
            && let Some(instance) = fastrand::choice(idle)
            && !self.drain_and_delete(&group.name, &instance).await
        {
            undeleted.get_or_insert((group.name, instance));
        }
    }

    async fn drain_and_delete(&self, group: &GroupName, instance: &InstanceId) -> bool {
        let world = &self.0.link.world;
        let listed = world.group(group.as_str()).instance(instance).cloned();
        let node = listed.map(|instance| instance.provider_id).unwrap_or_default();
        let open = world.cluster.fleet().nodes.named(&node).is_some_and(|it| it.taints.is_empty());
        if open && (world.fault() || world.fault()) {
            world.start_session_on(&node);
        }
        {
            let mut fleet = world.cluster.fleet();
            fleet.nodes.set_taint(&node, DELETION_TAINT, Some(""));
            let replicas = fleet.nodes.named(&node).map(|node| node.replicas.clone());
            let replicas = replicas.into_iter().flatten();
            for idle in replicas.filter(|replica| replica.state != ReplicaState::Allocated) {
                fleet.delete(idle.id);
            }
        }
        let deleted = self.delete(group, instance).await;
        if !deleted {
            world.cluster.fleet().nodes.set_taint(&node, DELETION_TAINT, None);
        }
        deleted
    }
}
