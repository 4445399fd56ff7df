//! The simulated cluster as its API server shows it: to the watches, and to the executor.

use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cluster::{
    CORDON_TAINT, Cluster, Node, NodeShape, Pod, PodKind, REMOVAL_TAINT, Removal, Role,
};
use fleetnode_core::demand::{Demand, FleetRef};
use fleetnode_core::gate::Permit;
use fleetnode_core::retiring::{RETIRING_TAINT, Retiring};

use super::SimCluster;
use super::nodes::{self, Replica, ReplicaState};
use crate::executor::{NodeAccess, RecordStore};
use crate::kubernetes::api::{ApiError, ErrorKind};

impl SimCluster {
    /// What current watches would show.
    pub(crate) fn snapshot(&self) -> Cluster {
        let fleet = self.fleet();
        let shape = self.demand.shape.clone();
        let server =
            Pod { shape, fleet: Some(0), role: Role::Replica, pinned: true, ..Default::default() };
        let pod = |replica: &Replica| match replica.state {
            ReplicaState::Allocated => Pod { kind: PodKind::Session, ..server.clone() },
            ReplicaState::Ready => Pod { ready: true, ..server.clone() },
            ReplicaState::Starting => server.clone(),
        };
        let blank = Node { shape: self.shape.clone(), ready: true, ..Default::default() };
        let nodes = fleet.nodes.iter().map(|(id, node)| Node {
            name: node.name.clone(),
            provider_id: node.name.clone(),
            shape: self.shape_of(node),
            created: node.joined,
            ready_changed: node.joined,
            cordoned: node.has_taint(CORDON_TAINT),
            busy: node.sessions() > 0,
            may_become_busy: node.sessions() < node.replicas.len(),
            retiring: fleet.nodes.retiring(id),
            unmarked: fleet.nodes.retiring(id).is_some()
                && fleet.nodes.unmarked(id).next().is_some(),
            pods: node.replicas.iter().map(pod).collect(),
            ..blank.clone()
        });
        Cluster {
            nodes: nodes.collect(),
            pending: vec![Pod { unschedulable: true, ..server.clone() }; fleet.pending() as usize],
            fleets: vec![Demand { replicas: fleet.replicas(), ..self.demand.clone() }],
            ..Default::default()
        }
    }

    fn shape_of(&self, node: &nodes::Node) -> Arc<NodeShape> {
        let taints: Vec<_> =
            node.taints.iter().filter(|it| it.key != RETIRING_TAINT).cloned().collect();
        if taints.is_empty() {
            return self.shape.clone();
        }
        Arc::new(NodeShape { taints, ..NodeShape::clone(&self.shape) })
    }

    /// The node's idle replicas as they are now, but for `keep`. Ready ones are the last to go.
    pub(super) fn idle_beyond(&self, node: &str, keep: u32) -> Vec<Replica> {
        let fleet = self.fleet();
        let Some(node) = fleet.nodes.named(node) else { return Vec::new() };
        let idle = node.in_state(ReplicaState::Starting).chain(node.in_state(ReplicaState::Ready));
        let mut idle: Vec<_> = idle.copied().collect();
        idle.truncate(idle.len().saturating_sub(keep as usize));
        idle
    }

    /// The node's idle replicas as they are now. Unless it is `urgent`, none beside a session.
    pub(super) fn evictable(&self, node: &str, urgent: bool) -> Vec<Replica> {
        let busy = !urgent && self.node_is(node, |node| node.sessions() > 0);
        if busy { Vec::new() } else { self.idle_beyond(node, 0) }
    }

    /// Deletes those of the replicas that are still as they were read, and counts them.
    pub(super) fn delete_unchanged(&self, read: &[Replica]) -> u32 {
        let mut fleet = self.fleet();
        read.iter().map(|replica| u32::from(fleet.delete_unchanged(*replica).is_ok())).sum()
    }

    fn node_is(&self, name: &str, test: impl FnOnce(&nodes::Node) -> bool) -> bool {
        self.fleet().nodes.named(name).is_some_and(test)
    }
}

#[async_trait]
impl NodeAccess for SimCluster {
    /// Its snapshots never lag.
    async fn just_joined(&self, _: &str, _: &Cluster) -> Result<Option<String>, ApiError> {
        Ok(None)
    }

    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError> {
        let busy = self.node_is(node, |node| node.sessions() > 0);
        Ok(busy.then(|| "an allocated server".to_owned()))
    }

    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError> {
        let occupied = self.node_is(node, |node| !node.replicas.is_empty());
        Ok(occupied.then(|| "it runs a server".to_owned()))
    }

    async fn set_taint(
        &self,
        _: &Permit,
        node: &str,
        removal: Option<Removal>,
    ) -> Result<(), ApiError> {
        let nodes = &mut self.fleet().nodes;
        if removal == Some(Removal::Exclusive) && nodes.id(node).is_none() {
            return Err(ApiError::new(ErrorKind::Conflict, format!("node {node} is gone")));
        }
        nodes.set_taint(node, REMOVAL_TAINT, removal.map(Removal::as_str));
        Ok(())
    }

    async fn retiring(&self, node: &str) -> Result<Option<Retiring>, ApiError> {
        let nodes = &self.fleet().nodes;
        Ok(nodes.id(node).and_then(|id| nodes.retiring(id)))
    }

    async fn set_retiring(
        &self,
        _: &Permit,
        node: &str,
        retiring: Option<Retiring>,
    ) -> Result<bool, ApiError> {
        Ok(self.fleet().nodes.set_retiring(node, retiring))
    }

    async fn mark_sessions(&self, _: &Permit, node: &str, _: Retiring) -> Result<u32, ApiError> {
        let nodes = &mut self.fleet().nodes;
        let Some(id) = nodes.id(node) else { return Ok(0) };
        let unmarked: Vec<_> = nodes.unmarked(id).collect();
        nodes.marked.entry(id).or_default().extend(&unmarked);
        Ok(unmarked.len() as u32)
    }

    async fn move_idle(
        &self,
        _: &Permit,
        node: &str,
        _: &FleetRef,
        keep: u32,
    ) -> Result<u32, ApiError> {
        Ok(self.delete_unchanged(&self.idle_beyond(node, keep)))
    }

    async fn evict_idle(&self, _: &Permit, node: &str, urgent: bool) -> Result<u32, ApiError> {
        Ok(self.delete_unchanged(&self.evictable(node, urgent)))
    }
}

#[async_trait]
impl RecordStore for SimCluster {
    async fn installation(&self) -> Result<u32, ApiError> {
        Ok(7)
    }

    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError> {
        Ok(self.records().clone())
    }

    async fn save(&self, _: &Permit, document: Vec<u8>) -> Result<(), ApiError> {
        *self.records() = Some(document);
        Ok(())
    }
}
