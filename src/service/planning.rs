//! From the cluster and the groups to an outlook: forecast, plan, limit on growth.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::forecast::{Learned, Level};
use fleetnode_core::planner::{self, Memory, Plan, Settings, Snapshot};
use fleetnode_core::time::after;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Outlook;
use super::growth::GrowthLimit;

/// The operator's choices that shape a plan.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tuning {
    pub(crate) settings: Settings,
    pub(crate) boot_time: Option<Duration>,
    pub(crate) forecast: Level,
    pub(crate) max_growth: Option<u32>,
}

/// All that is carried from one plan to the next. It does no I/O.
pub(crate) struct Planning {
    tuning: Tuning,
    pub(super) learned: Learned,
    pub(super) memory: Memory,
    growth: GrowthLimit,
    last: Option<Arc<Plan>>,
    /// When the hold of the first plan from current watches ends.
    settles_at: Option<Timestamp>,
}

impl Planning {
    pub(crate) fn new(tuning: Tuning) -> Self {
        let growth = GrowthLimit::new(tuning.max_growth);
        let (learned, memory) = Default::default();
        Self { tuning, learned, memory, growth, last: None, settles_at: None }
    }

    /// Lowers nothing until another hold has passed, as after a start.
    pub(crate) fn unsettle(&mut self) {
        self.settles_at = None;
    }

    pub(crate) fn plan(
        &mut self,
        mut cluster: Cluster,
        groups: Vec<Arc<Group>>,
        now: Timestamp,
    ) -> Outlook {
        let started = Instant::now();
        let Tuning { settings, boot_time, forecast, .. } = &self.tuning;
        let boot_times = self.learned.boot_times(&cluster, &groups, *boot_time, now);
        let last = self.last.as_deref();
        let next_forecast = self.learned.forecast(&mut cluster, *forecast, last, &boot_times, now);

        let snapshot =
            Snapshot { cluster: &cluster, groups: &groups, boot_times: &boot_times, settings };
        let (mut plan, memory) = planner::plan(&snapshot, std::mem::take(&mut self.memory), now);
        self.memory = memory;
        self.growth.apply(&mut plan);

        if !cluster.stale {
            self.settles_at.get_or_insert(after(now, settings.hold));
        }
        let settling = self.settles_at.filter(|at| *at > now);
        plan.wake_at = [plan.wake_at, next_forecast, settling].into_iter().flatten().min();

        let plan = Arc::new(plan);
        self.last = Some(plan.clone());
        let mut nodes = FxHashMap::<_, Vec<_>>::default();
        for (at, node) in cluster.nodes.iter().enumerate() {
            nodes.entry(node.provider_id.clone()).or_default().push(at);
        }
        let errors = cluster
            .fleets
            .iter()
            .filter_map(|demand| Some((demand.fleet.clone(), self.learned.error(&demand.fleet)?)));
        Outlook {
            nodes,
            forecast_errors: errors.collect(),
            settled: self.settles_at.is_some() && settling.is_none(),
            settings: settings.clone(),
            took: started.elapsed(),
            plan,
            cluster,
            groups,
            boot_times,
        }
    }
}
