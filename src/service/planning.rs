//! Runs the cycle, and keeps each plan together with what it was made from.

use std::sync::Arc;
use std::time::Instant;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::cycle::{Decision, State, cycle};
use fleetnode_core::planner::Settings;
use fleetnode_core::time::Now;
use rustc_hash::FxHashMap;

use super::PlanView;

/// The operator's choices, and all that is carried from one plan to the next. It does no I/O.
pub(crate) struct Planning {
    settings: Settings,
    pub(super) state: State,
}

impl Planning {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, state: State::default() }
    }

    /// Lowers nothing until another hold has passed, as after a start.
    pub(crate) fn unsettle(&mut self) {
        self.state.begin_term();
    }

    pub(crate) fn plan(
        &mut self,
        mut cluster: Cluster,
        groups: Vec<Arc<Group>>,
        now: impl Into<Now>,
    ) -> PlanView {
        let started = Instant::now();
        let Decision { plan, boot_times, settled } =
            cycle(&mut cluster, &groups, &self.settings, &mut self.state, now.into());
        let mut nodes = FxHashMap::<_, Vec<_>>::default();
        for (at, node) in cluster.nodes.iter().enumerate() {
            nodes.entry(node.provider_id.clone()).or_default().push(at);
        }
        PlanView {
            nodes,
            forecast_errors: self.state.forecast_errors(&cluster),
            settled,
            settings: self.settings.clone(),
            took: started.elapsed(),
            plan,
            cluster,
            groups,
            boot_times,
        }
    }
}
