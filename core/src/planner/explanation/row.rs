//! One row of the table that a group's size is the sum of.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::cloud::Money;
use crate::cluster::{Cluster, Pod};
use crate::demand::FleetRef;

/// So many nodes, for one purpose and one owner.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Row {
    pub purpose: Purpose,
    pub owner: Option<Owner>,
    pub pods: u64,
    pub nodes: Nodes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<Money>,
}

impl Row {
    pub(crate) fn new(purpose: Purpose, owner: Option<Owner>, pods: u64, nodes: Nodes) -> Self {
        Self { purpose, owner, pods, nodes, hourly_cost: None }
    }
}

/// What nodes are there for, the surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Purpose {
    Sessions,
    Idle,
    OldPods,
    OtherPods,
    /// The room of retiring nodes that no pod takes.
    Retiring,
    /// The same of cordoned, tainted and dead ones.
    Unusable,
    Waiting,
    Schedule,
    /// Pods that will start in place of others.
    Replacements,
    Forecast,
    /// The room that is left on nodes that are needed.
    LeftOver,
    Minimum,
    Hold,
    Booting,
    AboveFloor,
}

impl Purpose {
    /// Its name in JSON and in metrics.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Sessions => ("sessions", "sessions"),
            Self::Idle => ("idle", "idle replicas"),
            Self::OldPods => ("oldPods", "old pods of a rollout"),
            Self::OtherPods => ("otherPods", "other pods"),
            Self::Retiring => ("retiring", "free room on retiring nodes"),
            Self::Unusable => ("unusable", "free room on cordoned or unready nodes"),
            Self::Waiting => ("waiting", "pods that have no node yet"),
            Self::Schedule => ("schedule", "schedules and other known demand"),
            Self::Replacements => ("replacements", "replacements for pods that will stop"),
            Self::Forecast => ("forecast", "the forecast"),
            Self::LeftOver => ("leftOver", "free room on the nodes in use"),
            Self::Minimum => ("minimum", "the group's min"),
            Self::Hold => ("hold", "the hold"),
            Self::Booting => ("booting", "booting, above the floor"),
            Self::AboveFloor => ("aboveFloor", "above the floor, yet to be removed"),
        }
    }
}

impl Display for Purpose {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().1)
    }
}

impl Serialize for Purpose {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Whose pods they are.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Fleet(Arc<FleetRef>),
    /// A workload that is not followed.
    Other(Arc<str>),
    /// So many owners that are not spelled out.
    Several(u64),
}

impl Owner {
    pub(crate) fn of(pod: &Pod, cluster: &Cluster) -> Option<Self> {
        match pod.fleet {
            Some(at) => Some(Self::Fleet(Arc::clone(&cluster.fleets.get(at as usize)?.fleet))),
            None => cluster.owners.get(pod.owner as usize).cloned().map(Self::Other),
        }
    }
}

impl Display for Owner {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fleet(fleet) => fleet.fmt(f),
            Self::Other(name) => f.write_str(name),
            Self::Several(count) => write!(f, "{count} more"),
        }
    }
}

impl Serialize for Owner {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A number of nodes, in millionths. It is shown to two decimals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nodes(pub u64);

impl Nodes {
    pub const ONE: Self = Self(1_000_000);

    /// What so many pods fill, of which a node has room for `per_node`.
    pub(crate) fn filled_by(pods: u64, per_node: u64) -> Self {
        Self(pods.saturating_mul(Self::ONE.0) / per_node.max(1))
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / Self::ONE.0 as f64
    }
}

impl Display for Nodes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}", self.as_f64())
    }
}

impl Serialize for Nodes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_f64())
    }
}
