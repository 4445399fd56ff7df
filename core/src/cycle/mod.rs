//! The whole decision in one call: the forecast, the plan, and the limit on growth.

mod growth;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use self::growth::GrowthLimit;
use crate::cloud::{Group, GroupName};
use crate::cluster::Cluster;
use crate::demand::FleetRef;
use crate::forecast::Learned;
use crate::planner::{self, Memory, Plan, Settings, Snapshot};
use crate::time::{Monotonic, Now};

/// All that one cycle hands to the next.
#[derive(Debug, Clone, Default)]
pub struct State {
    learned: Learned,
    memory: Memory,
    growth: GrowthLimit,
    last: Option<Arc<Plan>>,
    /// When the hold of the term's first plan from current watches ends.
    settles_at: Option<Monotonic>,
}

impl State {
    /// Lowers nothing until a whole hold has passed, as after a start.
    pub fn begin_term(&mut self) {
        self.settles_at = None;
        self.memory.restart_holds();
    }

    /// Takes the last leader's boot times: a standby sees launches late, and times them too short.
    pub fn adopt_boot_times(&mut self, leaders: Self) {
        self.learned.adopt_boot_times(leaders.learned);
    }

    /// How far each fleet has lately outrun its trend, as a share of its size.
    pub fn forecast_errors(&self, cluster: &Cluster) -> Vec<(Arc<FleetRef>, f64)> {
        let fleets = cluster.fleets.iter().map(|demand| &demand.fleet);
        fleets.filter_map(|fleet| Some((Arc::clone(fleet), self.learned.error(fleet)?))).collect()
    }
}

/// What one cycle decides.
#[derive(Debug, Clone)]
pub struct Decision {
    pub plan: Arc<Plan>,
    /// The boot times that the plan went by.
    pub boot_times: BTreeMap<GroupName, Duration>,
    /// Whether the term's first hold has passed. Until then nothing may be lowered.
    pub settled: bool,
}

/// Decides every group's size at `now`, and fills in each fleet's forecast.
///
/// It does no I/O and reads no clock: the answer depends on nothing but the arguments.
pub fn cycle(
    cluster: &mut Cluster,
    groups: &[Arc<Group>],
    settings: &Settings,
    state: &mut State,
    now: Now,
) -> Decision {
    let State { learned, memory, growth, last, settles_at } = state;
    let boot_times = learned.boot_times(cluster, groups, settings.boot_time, now);
    let next_forecast =
        learned.forecast(cluster, settings.forecast, last.as_deref(), &boot_times, now);

    let snapshot = Snapshot { cluster, groups, boot_times: &boot_times, settings };
    let mut plan;
    (plan, *memory) = planner::plan(&snapshot, std::mem::take(memory), now);
    let eases = growth.apply(&mut plan.groups, settings, now);

    if !cluster.stale {
        settles_at.get_or_insert(now.monotonic.after(settings.hold));
    }
    let settling = settles_at.filter(|at| *at > now.monotonic);
    let timers = [eases, settling].into_iter().flatten().map(|at| now.wall_at(at));
    plan.wake_at = timers.chain(plan.wake_at).chain(next_forecast).min();

    let plan = Arc::clone(last.insert(Arc::new(plan)));
    Decision { plan, boot_times, settled: settles_at.is_some() && settling.is_none() }
}
