//! What is to be done about one group's retiring nodes.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::cloud::InstanceId;
use crate::demand::FleetRef;

/// The steps for one group. Carrying them out twice does no more than once.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RetireSteps {
    /// Retiring nodes to open again, before anything is bought.
    #[serde(skip)]
    pub open: Vec<NodeRef>,
    /// Surplus nodes to close.
    #[serde(skip)]
    pub close: Vec<NodeRef>,
    /// The nodes that stay closed, the best to open first.
    #[serde(rename = "retiring", serialize_with = "names")]
    pub closed: Vec<NodeRef>,
    #[serde(skip)]
    pub moves: Vec<Move>,
    /// Closed nodes above the floor that hold only pods to evict. They are to be terminated.
    #[serde(skip)]
    pub finish: Vec<NodeRef>,
    /// Where retiring is off, the nodes that it would free, if the settings ask for that.
    #[serde(skip_serializing_if = "is_zero")]
    pub retirable: u32,
}

/// A node and its instance.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeRef {
    pub instance: InstanceId,
    pub name: Arc<str>,
}

/// Takes one fleet's idle replicas off a closed node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Move {
    pub node: NodeRef,
    pub fleet: Arc<FleetRef>,
    /// How many are to be left there. A number to remove would be too high while a watch lags.
    pub keep: u32,
}

fn names<S: Serializer>(nodes: &[NodeRef], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(nodes.iter().map(|node| &node.name))
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
