//! What a plan is made from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::cloud::{Group, GroupName};
use crate::cluster::Cluster;
use crate::forecast::Level;
use crate::retiring::{Causes, MaxRetiring};

/// The boot time of a group for which none was given or learned.
pub const DEFAULT_BOOT_TIME: Duration = Duration::from_secs(120);

/// Without `--max-growth`, a group may double in one boot time, or grow by this many.
const DEFAULT_GROWTH: u32 = 100;

/// The cluster and its groups at one instant.
#[derive(Debug, Clone, Copy)]
pub struct Snapshot<'a> {
    pub cluster: &'a Cluster,
    pub groups: &'a [Arc<Group>],
    /// Each group's boot time; one that is left out has [`DEFAULT_BOOT_TIME`].
    pub boot_times: &'a BTreeMap<GroupName, Duration>,
    pub settings: &'a Settings,
}

/// The operator's choices.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// How long a floor must have been too high before it falls.
    pub hold: Duration,
    /// The most nodes in the cluster that floors may lead to.
    pub max_nodes_total: Option<u32>,
    /// Whether to buy for unschedulable pods of no fleet, as `standalone` mode does.
    pub buy_for_unschedulable: bool,
    /// The boot time of every group, in place of the learned ones.
    pub boot_time: Option<Duration>,
    pub forecast: Level,
    /// `--max-growth`; 0 is no limit.
    pub max_growth: Option<u32>,
    /// Whether the cluster was read from manifests, which need not list its nodes.
    pub from_files: bool,
    /// `--retire`; a group's tag overrides it.
    pub retire: Causes,
    pub max_retiring: MaxRetiring,
    /// Whether, among groups that the user's order leaves equal, price goes before waste.
    pub prefer_price: bool,
    /// Whether to count, in groups where retiring is off, the nodes that it would free.
    pub count_retirable: bool,
}

impl Settings {
    /// The most nodes that a group of this size may have one boot time later.
    pub(crate) fn grown(&self, size: u32) -> u32 {
        match self.max_growth {
            Some(0) => u32::MAX,
            step => size.saturating_add(step.unwrap_or(size.max(DEFAULT_GROWTH))),
        }
    }

    /// The boot times that a group needs to grow from one size to another: one at least.
    pub(crate) fn boots_to_grow(&self, from: u32, to: u32) -> u32 {
        if let Some(step @ 1..) = self.max_growth {
            return to.saturating_sub(from).div_ceil(step).max(1);
        }
        let sizes = std::iter::successors(Some(self.grown(from)), |size| Some(self.grown(*size)));
        1 + sizes.take_while(|size| *size < to).count() as u32
    }
}

/// A count as the plan gives it.
pub(crate) fn narrow(count: u64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}
