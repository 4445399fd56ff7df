//! What is to be done about one group's retiring nodes.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::cloud::{Instance, InstanceId};
use crate::cluster::Node;
use crate::demand::FleetRef;
use crate::planner::survey::roll::Halt;
use crate::retiring::Cause;

/// The steps for one group. Carrying them out twice does no more than once.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RetireSteps {
    /// Retiring nodes to open again, before anything is bought.
    #[serde(skip)]
    pub open: Vec<NodeRef>,
    /// Nodes to close, or whose cause or deadline has changed.
    #[serde(skip)]
    pub close: Vec<NodeRef>,
    /// The nodes that stay closed, the best to open first.
    #[serde(rename = "retiring", serialize_with = "names")]
    pub closed: Vec<NodeRef>,
    /// Nodes that are closed once ready nodes have room for their pods.
    #[serde(skip)]
    pub awaiting_room: Vec<NodeRef>,
    /// The instances that wait for their turn to be replaced.
    #[serde(skip)]
    pub queued: Vec<(InstanceId, Cause)>,
    #[serde(skip)]
    pub halt: Option<Halt>,
    #[serde(skip)]
    pub moves: Vec<Move>,
    /// Closed nodes whose pods are to be evicted, ahead of a fall of the floor.
    #[serde(skip)]
    pub evict: Vec<NodeRef>,
    /// Closed nodes above the floor that hold only pods to evict. They are to be terminated.
    #[serde(skip)]
    pub finish: Vec<NodeRef>,
    /// An empty closed node of a group whose size is fixed. The cloud is to replace its instance.
    #[serde(skip)]
    pub renew: Option<NodeRef>,
    /// Where retiring is off, the nodes that it would free, if the settings ask for that.
    #[serde(skip_serializing_if = "is_zero")]
    pub retirable: u32,
}

/// A node, its instance, and why it retires.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeRef {
    pub instance: InstanceId,
    pub name: Arc<str>,
    pub cause: Cause,
    pub deadline: Option<Timestamp>,
}

impl NodeRef {
    /// With the cause that the node gives. One that is open can only be closed as surplus.
    pub fn new(instance: &Instance, node: &Node) -> Self {
        Self {
            instance: instance.id.clone(),
            name: Arc::clone(&node.name),
            cause: node.retiring.map_or(Cause::Surplus, |it| it.cause),
            deadline: node.retiring.and_then(|it| it.deadline),
        }
    }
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
