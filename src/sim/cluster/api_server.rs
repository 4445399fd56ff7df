//! The simulated cluster as its API server shows it: to the watches, and to the executor.

use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cluster::{Cluster, Node, NodeShape, Pod, PodKind, REMOVAL_TAINT, Role};
use fleetnode_core::demand::Demand;
use fleetnode_core::gate::Permit;

use super::SimCluster;
use super::nodes::{self, Replica, ReplicaState};
use crate::executor::{NodeAccess, RecordStore};
use crate::kubernetes::api::ApiError;

impl SimCluster {
    /// What current watches would show.
    pub(crate) fn snapshot(&self) -> Cluster {
        let fleet = self.fleet();
        let shape = self.demand.shape.clone();
        let server =
            Pod { shape, fleet: Some(0), role: Role::Replica, pinned: true, ..Default::default() };
        let pod = |replica: &Replica| match replica.state {
            ReplicaState::Allocated => Pod { kind: PodKind::Session, ..server.clone() },
            ReplicaState::Starting | ReplicaState::Ready => server.clone(),
        };
        let blank = Node { shape: self.shape.clone(), ready: true, ..Default::default() };
        let nodes = fleet.nodes.iter().map(|(_, node)| Node {
            name: node.name.clone(),
            provider_id: node.name.clone(),
            shape: self.shape_of(node),
            created: node.joined,
            ready_changed: node.joined,
            busy: node.sessions() > 0,
            may_become_busy: node.sessions() < node.replicas.len(),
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
        if node.taints.is_empty() {
            return self.shape.clone();
        }
        Arc::new(NodeShape { taints: node.taints.clone(), ..NodeShape::clone(&self.shape) })
    }

    fn node_is(&self, name: &str, test: impl FnOnce(&nodes::Node) -> bool) -> bool {
        self.fleet().nodes.named(name).is_some_and(test)
    }
}

#[async_trait]
impl NodeAccess for SimCluster {
    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError> {
        let busy = self.node_is(node, |node| node.sessions() > 0);
        Ok(busy.then(|| "an allocated server".to_owned()))
    }

    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError> {
        let occupied = self.node_is(node, |node| !node.replicas.is_empty());
        Ok(occupied.then(|| "it runs a server".to_owned()))
    }

    async fn set_taint(&self, _: &Permit, node: &str, tainted: bool) -> Result<(), ApiError> {
        self.fleet().nodes.set_taint(node, REMOVAL_TAINT, tainted.then_some(""));
        Ok(())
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
