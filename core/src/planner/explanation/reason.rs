//! One step in the arithmetic behind a group's size.

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::demand::FleetRef;
use crate::planner::placement::budget::ClusterLimit;
use crate::planner::survey::members::State;
use crate::planner::survey::model::Origin;
use crate::planner::survey::roll::Halt;
use crate::retiring::Cause;

/// Why a group has its size, in the order of the arithmetic. In JSON, a list of sentences.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Reasons(pub(crate) Vec<Reason>);

impl Reasons {
    /// Those that name no fleet of another namespace.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        let shown = |reason: &&Reason| reason.fleet().is_none_or(|it| it.namespace == namespace);
        Self(self.iter().filter(shown).cloned().collect())
    }
}

impl Deref for Reasons {
    type Target = [Reason];

    fn deref(&self) -> &[Reason] {
        &self.0
    }
}

impl Display for Reasons {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Reason::to_string).collect::<Vec<_>>().join(" "))
    }
}

/// How many pods of one shape a new node has room for, by the resource that runs out first.
#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    pub resource: String,
    pub pod_takes: i64,
    pub node_has: i64,
    pub pods: u64,
}

/// One step towards a group's size.
///
/// The first kinds count pods. `Packed` turns them into nodes, and each later kind that changes the
/// size says `from` what `to` what, so that the steps add up to it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// A fleet's decided replicas, of which `here` run in this group or are to.
    Decided {
        fleet: Arc<FleetRef>,
        replicas: u64,
        by: String,
        here: u64,
        /// Those that run at another size than the next pod will.
        other_size: u64,
        fit: Option<Fit>,
    },
    /// Unschedulable pods of no fleet.
    Unschedulable {
        pods: u64,
        fit: Option<Fit>,
    },
    Rollout {
        fleet: Arc<FleetRef>,
        surge: u64,
        old_pods: u64,
        stalled: bool,
    },
    /// A known count adds `more` pods here, so that the fleet fills so many `nodes`.
    Known {
        fleet: Arc<FleetRef>,
        replicas: u64,
        source: String,
        more: u64,
        nodes: Option<u64>,
    },
    /// New pods of a rollout that do not fit where the old ones are.
    LargerPods {
        fleet: Arc<FleetRef>,
        more: u64,
        nodes: Option<u64>,
    },
    /// Replicas that will start in place of those on nodes that are being replaced.
    Successors {
        fleet: Arc<FleetRef>,
        pods: u64,
    },
    Forecast {
        fleet: Arc<FleetRef>,
        replicas: u64,
        basis: &'static str,
        more: u64,
        nodes: Option<u64>,
    },
    /// The fleets that are not spelled out.
    OtherFleets {
        fleets: u64,
        replicas: u64,
    },
    /// Pods that the next drains will evict.
    Displaced {
        pods: u64,
    },
    /// Pods of no fleet that run in the group.
    OtherPods {
        pods: u64,
    },
    /// Nodes that count however well the pods would pack. `busy` of them hold the sessions.
    Pinned {
        nodes: u64,
        busy: u64,
        sessions: u64,
    },
    Packed {
        nodes: u64,
        sized_by: Option<Origin>,
        /// Whether the scheduler's rules, and not room alone, said where pods go.
        constrained: bool,
        /// The nodes that hold pods and take no more, which come on top.
        closed: u64,
    },
    /// Pods ask for disk, and the template's is a guess.
    DiskUnknown,
    /// The pods to come do not fit the occupied nodes as they stand.
    Placed {
        occupied: u64,
        from: u64,
        to: u64,
    },
    /// Instances that offer no room: in the floor while they hold pods, and above it after that.
    Closed {
        instances: u64,
        state: State,
        hold_pods: bool,
    },
    Held {
        from: u64,
        to: u64,
        hold: Duration,
    },
    /// A watch has lost the API server.
    Stale {
        from: u64,
        to: u64,
    },
    CannotLaunch {
        from: u64,
        to: u64,
        cause: String,
    },
    AtMax {
        from: u64,
        to: u64,
        max: u64,
    },
    AtClusterLimit {
        from: u64,
        to: u64,
        limit: ClusterLimit,
    },
    /// Nodes that are being replaced come on top of the min.
    AtMin {
        from: u64,
        to: u64,
        min: u64,
    },
    /// The limit on growth lowers the target. The group was at `base` within the last boot time.
    Growth {
        from: u64,
        to: u64,
        base: u64,
        boot_time: Duration,
    },
    /// Surplus nodes that are closed. They are part of the size until their sessions have ended.
    Retiring {
        nodes: u64,
    },
    /// Nodes that are closed, that wait for room, and that wait for their turn.
    Replacing {
        cause: Cause,
        closed: u64,
        awaiting: u64,
        queued: u64,
    },
    Halted(Halt),
    Reopened {
        nodes: u64,
    },
    /// The nodes that retiring would free, where it is off.
    Retirable {
        nodes: u64,
    },
    NotSized {
        min: u64,
        cause: String,
    },
    Unneeded,
}

impl Reason {
    /// The fleet that it is about, if it is about one.
    pub fn fleet(&self) -> Option<&FleetRef> {
        match self {
            Self::Decided { fleet, .. }
            | Self::Rollout { fleet, .. }
            | Self::Known { fleet, .. }
            | Self::LargerPods { fleet, .. }
            | Self::Successors { fleet, .. }
            | Self::Forecast { fleet, .. } => Some(fleet),
            _ => None,
        }
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
