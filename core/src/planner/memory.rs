//! What one plan hands to the next, and the part of that which outlives a process.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::clock::Gaps;
use super::demand::location::Locations;
use super::demand::stall::Stalls;
use super::floor::FloorMemory;
use super::placement::Assignments;
use super::placement::refusals::Refusals;
use super::retiring::RetireMemory;
use super::survey::SurveyMemory;
use super::survey::ownership::ClusterTags;
use crate::cloud::GroupName;
use crate::cluster::NodeShape;

/// The planner's timers and what it has learned of each group.
///
/// It holds nothing of a group, instance or fleet that the latest snapshot lacks.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// In the order of their names.
    pub(super) groups: Vec<(GroupName, GroupMemory)>,
    pub(super) stalls: Stalls,
    pub(super) refusals: Refusals,
    /// It knows groups by their place in `groups`.
    pub(super) assignments: Assignments,
    pub(super) locations: Locations,
    pub(super) gaps: Gaps,
}

/// What is remembered of one group.
#[derive(Debug, Clone, Default)]
pub(super) struct GroupMemory {
    pub(super) survey: SurveyMemory,
    pub(super) floor: FloorMemory,
    pub(super) retire: RetireMemory,
}

/// What cannot be seen again while a group or a fleet is at zero. Users' clusters hold this, so a
/// new field needs a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredMemory {
    /// The last real node of each group that has had one.
    pub nodes: BTreeMap<GroupName, Arc<NodeShape>>,
    /// The cluster tags that each group had when one of its instances was a node here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) joined: BTreeMap<GroupName, ClusterTags>,
    /// The fleets that last ran outside the groups, each with the nodes that it selected.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) elsewhere: BTreeMap<String, String>,
}

impl Memory {
    /// What is to be kept across restarts.
    pub fn stored(&self) -> StoredMemory {
        let mut stored =
            StoredMemory { elsewhere: self.locations.elsewhere(), ..Default::default() };
        for (name, GroupMemory { survey, .. }) in &self.groups {
            stored.nodes.extend(survey.last_node.shape.clone().map(|node| (name.clone(), node)));
            stored.joined.extend(survey.joined_as.clone().map(|tags| (name.clone(), tags)));
        }
        stored
    }

    /// Takes back what [`stored`](Self::stored) gave. Whatever has been seen since then wins.
    pub fn restore(&mut self, stored: StoredMemory) {
        let mut groups: BTreeMap<_, _> = self.groups.drain(..).collect();
        for (name, shape) in stored.nodes {
            groups.entry(name).or_default().survey.last_node.shape.get_or_insert(shape);
        }
        for (name, tags) in stored.joined {
            groups.entry(name).or_default().survey.joined_as.get_or_insert(tags);
        }
        self.groups.extend(groups);
        self.assignments.clear();
        self.locations.restore(stored.elsewhere);
    }

    /// Starts every hold again, so that no floor falls and no node goes before a whole one is over.
    pub(crate) fn restart_holds(&mut self) {
        for (_, group) in &mut self.groups {
            group.floor.restart();
            group.retire = RetireMemory::default();
        }
    }

    /// Makes `groups` line up with these names, which are in order.
    pub(super) fn keep_groups<'a>(&mut self, names: impl Iterator<Item = &'a GroupName> + Clone) {
        if self.groups.iter().map(|(name, _)| name).eq(names.clone()) {
            return;
        }
        self.assignments.clear();
        let mut old: BTreeMap<_, _> = self.groups.drain(..).collect();
        self.groups.extend(names.map(|name| (name.clone(), old.remove(name).unwrap_or_default())));
    }
}
