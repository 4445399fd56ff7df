//! What one plan hands to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::backoff::Backoff;
use super::hold::Hold;
use super::homes::Homes;
use super::model::LastNode;
use super::place::Openings;
use super::stall::Stall;
use super::wants::Owner;
use crate::cloud::{GroupName, InstanceId};
use crate::cluster::NodeShape;

/// The planner's timers and what it has learned of each group.
///
/// It holds nothing of a group, instance or fleet that the latest snapshot lacks.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// In the order of their names.
    pub(super) groups: Vec<(GroupName, GroupMemory)>,
    pub(super) stalls: FxHashMap<Owner, Stall>,
    /// It knows groups by their place in `groups`.
    pub(super) openings: Openings,
    pub(super) homes: Homes,
    pub(super) stale_since: Option<Timestamp>,
}

/// What is remembered of one group.
#[derive(Debug, Clone, Default)]
pub(super) struct GroupMemory {
    pub(super) floor: u32,
    pub(super) stood_on: u64,
    /// The hold on the nodes that take pods.
    pub(super) open: Hold,
    /// The hold on those together with the nodes that only keep the pods they have.
    pub(super) total: Hold,
    pub(super) backoff: Backoff,
    pub(super) last_node: LastNode,
    /// Since when each instance that has no node has had none.
    pub(super) nodeless: FxHashMap<InstanceId, Timestamp>,
    /// Since when each empty node has been empty.
    pub(super) empty: FxHashMap<InstanceId, Timestamp>,
}

impl Memory {
    /// The last real node of each group that has had one, to be kept across restarts.
    pub fn real_nodes(&self) -> BTreeMap<GroupName, Arc<NodeShape>> {
        self.groups
            .iter()
            .filter_map(|(name, group)| Some((name.clone(), group.last_node.shape.clone()?)))
            .collect()
    }

    /// Takes back what [`real_nodes`](Self::real_nodes) gave. A node seen since then wins.
    pub fn restore_real_nodes(&mut self, nodes: BTreeMap<GroupName, Arc<NodeShape>>) {
        let mut groups: BTreeMap<_, _> = self.groups.drain(..).collect();
        for (name, shape) in nodes {
            groups.entry(name).or_default().last_node.shape.get_or_insert(shape);
        }
        self.groups.extend(groups);
        self.openings.clear();
    }

    /// Makes `groups` line up with these names, which are in order.
    pub(super) fn keep_groups<'a>(&mut self, names: impl Iterator<Item = &'a GroupName> + Clone) {
        if self.groups.iter().map(|(name, _)| name).eq(names.clone()) {
            return;
        }
        self.openings.clear();
        let mut old: BTreeMap<_, _> = self.groups.drain(..).collect();
        self.groups.extend(names.map(|name| (name.clone(), old.remove(name).unwrap_or_default())));
    }
}
