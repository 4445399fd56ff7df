//! One plan together with all that it was made from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Group, GroupName, Instance};
use fleetnode_core::cluster::{Cluster, Node};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::planner::{GroupPlan, Plan, Settings, Snapshot, add_breakdowns};
use rustc_hash::FxHashMap;

/// What the executor and the servers work from.
#[derive(Debug)]
pub(crate) struct PlanView {
    pub(crate) plan: Arc<Plan>,
    pub(crate) cluster: Cluster,
    /// The groups as the planner saw them, by name.
    pub(crate) groups: Vec<Arc<Group>>,
    pub(crate) boot_times: BTreeMap<GroupName, Duration>,
    pub(crate) settings: Settings,
    /// The places in `cluster.nodes` of the nodes with each provider ID.
    pub(crate) nodes: FxHashMap<Arc<str>, Vec<usize>>,
    /// Whether the first plan's hold has passed.
    pub(crate) settled: bool,
    /// How long the plan took to make.
    pub(crate) took: Duration,
    /// Each fleet's recent forecast error, in replicas.
    pub(crate) forecast_errors: Vec<(Arc<FleetRef>, f64)>,
}

impl PlanView {
    pub(crate) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot {
            cluster: &self.cluster,
            groups: &self.groups,
            boot_times: &self.boot_times,
            settings: &self.settings,
        }
    }

    /// The plan, with each group's size broken down.
    pub(crate) fn explained(&self) -> Plan {
        let mut plan = Plan::clone(&self.plan);
        add_breakdowns(&self.snapshot(), &mut plan);
        plan
    }

    pub(crate) fn group(&self, name: &GroupName) -> Option<&Group> {
        let at = self.groups.binary_search_by(|group| group.name.cmp(name)).ok()?;
        self.groups.get(at).map(|group| &**group)
    }

    pub(crate) fn group_plan(&self, name: &GroupName) -> Option<&GroupPlan> {
        let at = self.plan.groups.binary_search_by(|group| group.name.cmp(name)).ok()?;
        self.plan.groups.get(at)
    }

    /// An instance's nodes. A machine that joined again under another name has more than one.
    pub(crate) fn nodes(&self, instance: &Instance) -> impl Iterator<Item = &Node> {
        let places = self.nodes.get(&instance.provider_id).into_iter().flatten();
        places.filter_map(|at| self.cluster.nodes.get(*at))
    }

    /// The one of an instance's nodes that the planner goes by.
    pub(crate) fn node(&self, instance: &Instance) -> Option<&Node> {
        self.nodes(instance).max_by_key(|node| node.standing())
    }

    /// Whether enough is known to take anything away: not just after a start, nor from stale watches.
    pub(crate) fn may_lower(&self) -> bool {
        self.settled && !self.cluster.stale
    }
}
