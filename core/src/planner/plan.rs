//! What the planner answers. Serialised, it is the JSON of `plan` and `/plan`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::explanation::row::Row;
use super::explanation::sizing::Sizing;
use super::explanation::{Reasons, Unplaced};
use super::retiring::steps::RetireSteps;
use super::survey::ownership::Ownership;
use crate::cloud::{GroupName, InstanceId, Price};
use crate::cluster::NodeShape;
use crate::demand::FleetRef;
use crate::time::elapsed;

/// Each group's floor, and why.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    pub at: Timestamp,
    /// Every registered group, by name.
    pub groups: Vec<GroupPlan>,
    /// Replicas for which no node is bought.
    pub unplaced: Vec<Unplaced>,
    /// Unreadable objects, constraints that are not modelled, and fleets that are left alone.
    pub warnings: Vec<String>,
    /// The next time that known demand starts or stops counting.
    pub next_change: Option<NextChange>,
    /// When to plan again if nothing changes before.
    pub wake_at: Option<Timestamp>,
}

impl Plan {
    /// How long after it was made to plan again. Unlike `wake_at`, this holds if the clock steps.
    pub fn wake_in(&self) -> Option<Duration> {
        self.wake_at.map(|wake| elapsed(self.at, wake))
    }

    /// The unplaced replicas that the last plan did not list, or not for that reason.
    pub fn newly_unplaced<'a>(
        &'a self,
        last: Option<&'a Self>,
    ) -> impl Iterator<Item = &'a Unplaced> {
        let key = |it: &'a Unplaced| (&it.fleet, &it.reason);
        let known = last.map_or(&[][..], |last| &last.unplaced);
        self.unplaced.iter().filter(move |it| known.binary_search_by_key(&key(it), key).is_err())
    }
}

/// What one group needs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupPlan {
    pub name: GroupName,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    /// The nodes that it needs, between min and max, after the hold.
    pub floor: u32,
    /// The desired capacity to raise it to: the floor, and the instances that sit above it.
    pub target: u32,
    /// The arithmetic behind the floor.
    pub reasons: Reasons,
    /// What its [`size`](Self::size) is the sum of, once [`add_breakdowns`](super::add_breakdowns) has run.
    pub breakdown: Vec<Row>,
    #[serde(skip)]
    pub(super) sizing: Sizing,
    /// Risky settings, and what keeps the group from being counted on.
    pub warnings: Vec<String>,
    /// The fleets that make up the floor.
    pub fleets: Vec<FleetShare>,
    /// Its nodes that are ready and take pods.
    pub ready: u32,
    /// Its nodes that are on their way: booting instances, and capacity with no instance yet.
    pub coming: u32,
    /// Decided replicas meant for this group that have no node yet.
    pub waiting: u32,
    /// Its instances that differ from what it launches now.
    pub outdated: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    #[serde(rename = "bootSeconds", serialize_with = "seconds")]
    pub boot_time: Duration,
    #[serde(flatten)]
    pub retire: RetireSteps,
    /// Nothing may be written to a group that is not ours.
    #[serde(skip)]
    pub ownership: Ownership,
    /// Whether a launch failed, so that capacity with no instance is to be cancelled.
    #[serde(skip)]
    pub cancel_missing: bool,
    /// Instances above the floor whose nodes have been empty for the hold, best to remove first.
    #[serde(skip)]
    pub removable: Vec<InstanceId>,
    /// Instances that are surely this cluster's, and never became a node in the time allowed.
    #[serde(skip)]
    pub never_joined: Vec<InstanceId>,
    /// The node that the group is sized by: a real one, the last one seen, or its template.
    #[serde(skip)]
    pub model: Option<Arc<NodeShape>>,
}

impl GroupPlan {
    /// The nodes that it has, or is to have if that is more.
    pub fn size(&self) -> u32 {
        self.desired.max(self.target).max(self.floor)
    }
}

/// One fleet's part in a group's floor.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FleetShare {
    #[serde(serialize_with = "display")]
    pub fleet: Arc<FleetRef>,
    /// Its replicas in this group: running, decided, known and forecast.
    pub replicas: u32,
    /// How many of those have no pod on a node yet.
    pub coming: u32,
    /// How many of those are decided already.
    #[serde(skip)]
    pub waiting: u32,
}

/// A coming change in known demand.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NextChange {
    /// When the floor takes it into account.
    pub at: Timestamp,
    /// `namespace/name`.
    pub fleet: String,
    pub reason: String,
}

fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(span.as_secs())
}

fn display<S: Serializer>(fleet: &FleetRef, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(fleet)
}
