//! The planner: from a snapshot and a time to each group's floor.

mod backoff;
mod bins;
mod census;
mod choice;
mod clock;
mod floor;
mod hold;
mod homes;
mod matching;
mod members;
mod memory;
mod model;
mod notices;
mod place;
mod plan;
mod planning;
mod pool;
mod reasons;
mod removal;
mod room;
mod shortfall;
mod spread;
mod stall;
mod survey;
mod wants;
mod words;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use matching::is_passing;
pub use memory::Memory;
pub use plan::{FleetShare, GroupPlan, NextChange, Plan, Unplaced};
pub use planning::plan;
pub use shortfall::shortfall;

use crate::cloud::{Group, GroupName};
use crate::cluster::Cluster;

/// The boot time of a group for which none was given or learned.
pub const DEFAULT_BOOT_TIME: Duration = Duration::from_secs(120);

/// Everything that a plan is made from.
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
}
