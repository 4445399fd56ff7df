//! A small cluster in memory on top of the simulated cloud, for `demo` and for tests.
//!
//! It plays the kubelet, the scheduler and Agones for one fleet of game servers.

#[cfg(test)]
mod stories;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fleetnode_core::cloud::{Bounds, Group, GroupName, InstanceState};
use fleetnode_core::cluster::{Cluster, Node, NodeShape, Pod, REMOVAL_TAINT, Role};
use fleetnode_core::demand::{Demand, FleetRef};
use fleetnode_core::gate::Permit;
use fleetnode_core::pod::{Effect, PodShape, Taint};
use fleetnode_core::resources::Resources;
use fleetnode_core::time::after;
use fleetnode_sim::SimCloud;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::executor::{NodeAccess, RecordStore};
use crate::kubernetes::store::ApiError;

/// How far [`Sandbox::step`] moves time.
pub(crate) const STEP: Duration = Duration::from_secs(10);
pub(crate) const NODE_CPU: i64 = 3920;
/// A server of 1100m with Agones' sidecar.
pub(crate) const SERVER_CPU: i64 = 1130;
const SERVERS_PER_NODE: u32 = (NODE_CPU / SERVER_CPU) as u32;

pub(crate) struct Sandbox {
    pub(crate) cloud: Arc<SimCloud>,
    groups: Vec<GroupName>,
    shape: Arc<NodeShape>,
    demand: Demand,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    now: Timestamp,
    replicas: u32,
    /// By provider ID, which is also the node's name.
    machines: BTreeMap<Arc<str>, Machine>,
    document: Option<Vec<u8>>,
}

#[derive(Debug, Default, Clone)]
struct Machine {
    joined: Timestamp,
    idle: u32,
    busy: u32,
    taint: Option<&'static str>,
}

impl Sandbox {
    /// A cluster with these empty groups and the fleet `default/arena`.
    pub(crate) fn new(now: Timestamp, boot_time: Duration, groups: &[(&str, Bounds)]) -> Self {
        let allocatable = Resources::new(NODE_CPU, 15 << 30, 58);
        let shape = Arc::new(NodeShape { allocatable, ..Default::default() });
        let cloud = Arc::new(SimCloud::new(now, boot_time));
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
            ..Default::default()
        };
        let groups = groups.iter().map(|(name, _)| (*name).into()).collect();
        Self {
            cloud,
            groups,
            shape,
            demand,
            state: Mutex::new(State { now, ..Default::default() }),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.state.lock().now
    }

    /// Moves time on: instances become nodes and leave, and the fleet is scaled to `replicas`.
    pub(crate) fn step(&self, replicas: u32) {
        let mut state = self.state.lock();
        let now = after(state.now, STEP);
        self.cloud.advance(now);
        let mut before = std::mem::take(&mut state.machines);
        for group in self.groups.iter().filter_map(|name| self.cloud.truth(name)) {
            for instance in group.live().filter(|instance| instance.state == InstanceState::Running)
            {
                let known = before.remove(&instance.provider_id);
                let machine = known.unwrap_or(Machine { joined: now, ..Default::default() });
                state.machines.insert(instance.provider_id.clone(), machine);
            }
        }
        (state.now, state.replicas) = (now, replicas);
        state.scale();
    }

    /// The replicas that have no node.
    pub(crate) fn waiting(&self) -> u32 {
        let state = self.state.lock();
        state.replicas.saturating_sub(state.running())
    }

    /// The cluster as watches would show it.
    pub(crate) fn cluster(&self) -> Cluster {
        let waiting = self.waiting() as usize;
        let state = self.state.lock();
        let shape = self.demand.shape.clone();
        let server =
            Pod { shape, fleet: Some(0), role: Role::Replica, pinned: true, ..Default::default() };
        let nodes = state.machines.iter().map(|(id, machine)| Node {
            name: id.clone(),
            provider_id: id.clone(),
            shape: machine.taint.map_or_else(|| self.shape.clone(), |key| self.tainted(key)),
            created: machine.joined,
            ready: true,
            ready_changed: machine.joined,
            busy: machine.busy > 0,
            pods: vec![server.clone(); machine.servers() as usize],
            ..Default::default()
        });
        Cluster {
            nodes: nodes.collect(),
            pending: vec![Pod { unschedulable: true, ..server.clone() }; waiting],
            fleets: vec![Demand { replicas: state.replicas, ..self.demand.clone() }],
            ..Default::default()
        }
    }

    fn tainted(&self, key: &str) -> Arc<NodeShape> {
        let taint = Taint { key: key.to_owned(), value: String::new(), effect: Effect::NoSchedule };
        Arc::new(NodeShape { taints: vec![taint], ..NodeShape::clone(&self.shape) })
    }

    fn machine(&self, node: &str) -> Machine {
        self.state.lock().machines.get(node).cloned().unwrap_or_default()
    }
}

impl Machine {
    fn servers(&self) -> u32 {
        self.idle + self.busy
    }
}

impl State {
    fn running(&self) -> u32 {
        self.machines.values().map(Machine::servers).sum()
    }

    /// Fills the fullest nodes first and empties the emptiest first, as Agones' Packed does.
    fn scale(&mut self) {
        let running = self.running();
        let (mut add, mut drop) =
            (self.replicas.saturating_sub(running), running.saturating_sub(self.replicas));
        let mut machines: Vec<_> = self.machines.values_mut().collect();
        machines.sort_by_key(|machine| machine.servers());
        for machine in &mut machines {
            let dropped = drop.min(machine.idle);
            machine.idle -= dropped;
            drop -= dropped;
        }
        for machine in machines.iter_mut().rev().filter(|machine| machine.taint.is_none()) {
            let added = add.min(SERVERS_PER_NODE - machine.servers());
            machine.idle += added;
            add -= added;
        }
    }
}

#[async_trait]
impl NodeAccess for Sandbox {
    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError> {
        Ok((self.machine(node).busy > 0).then(|| "an allocated server".to_owned()))
    }

    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError> {
        Ok((self.machine(node).servers() > 0).then(|| "it runs a server".to_owned()))
    }

    async fn set_taint(&self, _: &Permit, node: &str, tainted: bool) -> Result<(), ApiError> {
        if let Some(machine) = self.state.lock().machines.get_mut(node) {
            machine.taint = tainted.then_some(REMOVAL_TAINT);
        }
        Ok(())
    }
}

#[async_trait]
impl RecordStore for Sandbox {
    async fn installation(&self) -> Result<u32, ApiError> {
        Ok(7)
    }

    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError> {
        Ok(self.state.lock().document.clone())
    }

    async fn save(&self, _: &Permit, document: Vec<u8>) -> Result<(), ApiError> {
        self.state.lock().document = Some(document);
        Ok(())
    }
}
