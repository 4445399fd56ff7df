//! What the executor did and why, for logs, metrics and Events.

use std::sync::Arc;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::demand::FleetRef;
use fleetnode_core::planner::Reasons;

/// One change to a group, or the failure to make one.
#[derive(Debug, Clone)]
pub(crate) struct Action {
    pub(crate) kind: ActionKind,
    pub(crate) group: GroupName,
    /// What was done, in a sentence. It also says why, unless `reasons` do.
    pub(crate) message: String,
    pub(crate) reasons: Reasons,
    /// The fleets that did most to cause it, if any did.
    pub(crate) fleets: Vec<Arc<FleetRef>>,
    /// The name of the node that it concerns, if it concerns one.
    pub(crate) node: Option<Arc<str>>,
}

impl Action {
    /// What was done and why. With a namespace, it names no fleet of any other.
    pub(crate) fn text(&self, namespace: Option<&str>) -> String {
        match namespace.map_or_else(|| self.reasons.clone(), |it| self.reasons.within(it)) {
            reasons if reasons.is_empty() => self.message.clone(),
            reasons => format!("{}: {reasons}", self.message),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ActionKind {
    Raised,
    /// cluster-autoscaler asked for nodes that were already on their way.
    Absorbed,
    Cancelled,
    Removed,
    /// A node was chosen for removal and then kept.
    Kept,
    /// A node began to retire.
    Closed,
    /// A retiring node takes pods again.
    Opened,
    /// Idle replicas were moved off a retiring node.
    Moved,
    /// A retiring node's last pods were evicted.
    Evicted,
    MinSizeSet,
    Protected,
    Unprotected,
    Released,
    Failed,
}

impl ActionKind {
    /// The name for an Event's reason and a metric's label.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Raised => "NodesAdded",
            Self::Absorbed => "NodesOnTheirWay",
            Self::Cancelled => "CapacityCancelled",
            Self::Removed => "NodeRemoved",
            Self::Kept => "NodeKept",
            Self::Closed => "NodeRetiring",
            Self::Opened => "NodeReopened",
            Self::Moved => "ReplicasMoved",
            Self::Evicted => "PodsEvicted",
            Self::MinSizeSet => "MinSizeSet",
            Self::Protected => "NodesProtected",
            Self::Unprotected => "NodesUnprotected",
            Self::Released => "GroupReleased",
            Self::Failed => "GroupChangeFailed",
        }
    }

    pub(crate) fn is_warning(self) -> bool {
        matches!(self, Self::Cancelled | Self::Failed)
    }
}
