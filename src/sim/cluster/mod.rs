//! The simulated cluster: the simulated cloud's instances as nodes, with one fleet and its sessions.
//!
//! `demo`, `simulate --sessions`, the stories and the fault schedules run the real cycle and
//! executor on it.
//! A step costs one pass over the instances, and a logarithm for each pod or session that changes.

mod api_server;
mod autoscaler;
#[cfg(all(test, feature = "aws"))]
mod faults;
mod fleet;
mod fleetnode;
mod nodes;
mod sessions;
#[cfg(test)]
mod stories;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, Group, GroupName, InstanceId, InstanceState};
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::demand::{Demand, FleetRef};
use fleetnode_core::planner::DEFAULT_BOOT_TIME;
use fleetnode_core::pod::PodShape;
use fleetnode_core::resources::Resources;
use fleetnode_core::time::after;
use fleetnode_sim::SimCloud;
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

pub(crate) use autoscaler::Autoscaler;
use fleet::Fleet;
pub(crate) use fleet::Placement;
pub(crate) use fleetnode::Fleetnode;
use nodes::Node;
use sessions::Sessions;

/// How far [`SimCluster::step`] moves time. A pod starts in one step.
pub(crate) const STEP: Duration = Duration::from_secs(10);
/// A server of 1100m with Agones' sidecar.
pub(crate) const SERVER_CPU: i64 = 1130;
/// What a node has left when it is full of servers.
const SPARE_CPU: i64 = 530;

/// What a simulated cluster is made of.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Spec {
    pub(crate) start: Timestamp,
    pub(crate) boot_time: Duration,
    pub(crate) pods_per_node: u32,
    pub(crate) placement: Placement,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            start: Timestamp::UNIX_EPOCH,
            boot_time: DEFAULT_BOOT_TIME,
            pods_per_node: 3,
            placement: Placement::default(),
        }
    }
}

impl Spec {
    pub(crate) fn node_cpu(&self) -> i64 {
        SERVER_CPU * i64::from(self.pods_per_node) + SPARE_CPU
    }
}

pub(crate) struct SimCluster {
    pub(crate) cloud: Arc<SimCloud>,
    pub(crate) spec: Spec,
    /// The groups whose instances join this cluster.
    groups: Vec<GroupName>,
    shape: Arc<NodeShape>,
    demand: Demand,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    fleet: Fleet,
    sessions: Sessions,
    /// The ConfigMap that holds the executor's records.
    records: Option<Vec<u8>>,
    /// The instances whose image keeps them from joining.
    broken: BTreeSet<InstanceId>,
}

impl SimCluster {
    /// A cluster with these groups, each at its min, and the fleet `default/arena`.
    pub(crate) fn new(spec: Spec, groups: &[(&str, Bounds)]) -> Self {
        let pods = i64::from(spec.pods_per_node);
        let allocatable = Resources::new(spec.node_cpu(), (5 * pods) << 30, pods.max(58));
        let shape = Arc::new(NodeShape { allocatable, ..Default::default() });
        let cloud = Arc::new(SimCloud::new(spec.start, spec.boot_time));
        for (name, bounds) in groups {
            let mut group = Group::new((*name).into(), *bounds);
            group.zones = vec!["us-east-1a".to_owned()];
            group.template = Ok(shape.clone());
            cloud.add_group(group);
        }
        let (namespace, name) = ("default".to_owned(), "arena".to_owned());
        let requests = Resources::new(SERVER_CPU, 1 << 30, 1);
        let demand = Demand {
            fleet: Arc::new(FleetRef { namespace, name, ..Default::default() }),
            shape: Arc::new(PodShape { requests, ..Default::default() }),
            decided_by: "the Fleet's replicas".to_owned(),
            buffered: true,
            ..Default::default()
        };
        let groups = groups.iter().map(|(name, _)| (*name).into()).collect();
        let fleet = Fleet::new(spec.start, spec.placement, spec.pods_per_node);
        let state = Mutex::new(State { fleet, ..Default::default() });
        Self { cloud, spec, groups, shape, demand, state }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.fleet().now
    }

    /// The fleet and its nodes. Every other method waits until this is dropped.
    pub(crate) fn fleet(&self) -> MappedMutexGuard<'_, Fleet> {
        MutexGuard::map(self.state.lock(), |state| &mut state.fleet)
    }

    /// Every other method waits until this is dropped.
    pub(crate) fn sessions(&self) -> MappedMutexGuard<'_, Sessions> {
        MutexGuard::map(self.state.lock(), |state| &mut state.sessions)
    }

    /// The stored records. Every other method waits until this is dropped.
    pub(crate) fn records(&self) -> MappedMutexGuard<'_, Option<Vec<u8>>> {
        MutexGuard::map(self.state.lock(), |state| &mut state.records)
    }

    /// The replicas that have no node.
    pub(crate) fn waiting(&self) -> u32 {
        self.fleet().pending()
    }

    /// Moves time on by one step, and scales the fleet to `replicas`.
    pub(crate) fn step(&self, replicas: u32) {
        self.advance();
        self.fleet().scale(replicas);
    }

    /// Moves time on by one step: nodes come and go, pods start, and sessions end and begin.
    /// Returns the nodes that went.
    pub(crate) fn advance(&self) -> Vec<Node> {
        let now = after(self.now(), STEP);
        self.fleet().now = now;
        self.cloud.advance(now);
        let gone = self.follow_cloud();
        let State { fleet, sessions, .. } = &mut *self.state.lock();
        fleet.finish_starting();
        sessions.advance(fleet);
        gone
    }

    /// Makes the instances in service the nodes, and returns the nodes that went.
    pub(crate) fn follow_cloud(&self) -> Vec<Node> {
        let State { fleet, sessions, broken, .. } = &mut *self.state.lock();
        let (now, mut staying) = (fleet.now, Vec::with_capacity(fleet.nodes.iter().len()));
        for name in &self.groups {
            self.cloud.inspect(name, |group| {
                let instances = group.instances.iter().filter(|it| !broken.contains(&it.id));
                for instance in instances.filter(|it| it.state == InstanceState::Running) {
                    let known = fleet.nodes.id(&instance.provider_id);
                    staying.push(known.unwrap_or_else(|| {
                        fleet.nodes.add(Node {
                            name: instance.provider_id.clone(),
                            group: name.clone(),
                            instance: instance.id.clone(),
                            joined: now,
                            emptied: now,
                            taints: Vec::new(),
                            replicas: Vec::new(),
                        })
                    }));
                }
            });
        }
        staying.sort_unstable();
        let ids = fleet.nodes.iter().map(|(id, _)| id);
        let leaving: Vec<_> = ids.filter(|id| staying.binary_search(id).is_err()).collect();
        let gone: Vec<_> = leaving.into_iter().filter_map(|id| fleet.remove_node(id)).collect();
        sessions.cut_short += gone.iter().map(Node::sessions).sum::<usize>() as u64;
        gone
    }

    /// A session of this length arrives. It takes a Ready replica, or waits for one.
    pub(crate) fn arrive(&self, length: Duration) {
        let State { fleet, sessions, .. } = &mut *self.state.lock();
        sessions.arrive(fleet, length);
    }

    /// A session of this length starts on this very node, if it has room for one.
    #[cfg(test)]
    pub(crate) fn arrive_on(&self, node: &str, length: Duration) {
        let State { fleet, sessions, .. } = &mut *self.state.lock();
        sessions.start_on(fleet, node, length);
    }
}
