//! All that is learned of fleets and groups.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::boot::Boots;
use super::fleet::{Fleet, Ticks};
use super::rush::Buffer;
use super::startup;
use super::trend::Horizon;
use super::{Level, TICK};
use crate::cloud::{Group, GroupName};
use crate::cluster::Cluster;
use crate::demand::{Demand, FleetRef};
use crate::planner::{DEFAULT_BOOT_TIME, Plan};
use crate::time::{Monotonic, Now};

/// The most seconds that a caller is asked to sleep. Twice that between calls is a gap.
const LONGEST_SLEEP: i64 = 300;
/// The seconds for which a cluster may have been stale without that being a gap.
const BRIEFLY_STALE: i64 = 3 * TICK;
/// The seconds for which a fleet or group that has gone is remembered, and how many are.
const ABSENT_KEPT: i64 = 24 * 3600;
const MOST_ABSENT: usize = 1000;

/// What has been learned of each fleet's demand and each group's boot time.
///
/// Before each plan call [`boot_times`](Self::boot_times), then [`forecast`](Self::forecast).
/// Calls may come at any times; a count is taken to hold from one call to the next.
#[derive(Debug, Clone, Default)]
pub struct Learned {
    /// By [`FleetRef::key`].
    pub(super) fleets: FxHashMap<String, Fleet>,
    pub(super) groups: BTreeMap<GroupName, Boots>,
    clock: Option<Clock>,
}

/// Seconds since the epoch. All fleets share their ticks, so that one wake-up serves them all.
#[derive(Debug, Clone, Copy)]
struct Clock {
    tick: i64,
    /// The first call after the last gap.
    since: i64,
    /// The last call with a cluster that was up to date.
    observed: i64,
    /// The same call on the monotonic clock.
    monotonic: Monotonic,
    stale_since_then: bool,
}

impl Learned {
    /// Times launches, and returns each group's boot time: `fixed`, or else the one learned.
    pub fn boot_times(
        &mut self,
        cluster: &Cluster,
        groups: &[Arc<Group>],
        fixed: Option<Duration>,
        now: impl Into<Now>,
    ) -> BTreeMap<GroupName, Duration> {
        let now: Now = now.into();
        let mut ready = None;
        let mut boot_times = BTreeMap::new();
        for group in groups {
            let boots = self.groups.entry(group.name.clone()).or_default();
            boots.see_group(group, now);
            if boots.is_booting() && !cluster.stale {
                let nodes = cluster.nodes.iter().filter(|node| node.ready);
                let by_id = || nodes.map(|node| (&*node.provider_id, node)).collect();
                boots.see_nodes(ready.get_or_insert_with(by_id), now);
            }
            boot_times.insert(group.name.clone(), fixed.unwrap_or_else(|| boots.estimate()));
        }
        if self.groups.len() > groups.len() {
            let second = now.wall.as_second();
            let oldest = oldest_kept(self.groups.len() - groups.len(), second);
            self.groups.retain(|_, boots| {
                boots.seen = boots.seen.min(second);
                boots.seen >= oldest
            });
        }
        boot_times
    }

    /// Learns from the fleets' replicas, and fills in each [`Demand::forecast`] and [`Demand::startup`].
    ///
    /// A fleet is forecast as far ahead as the slowest of its groups in `last_plan` takes to boot,
    /// and its pods then take to start.
    /// Returns when to call again if nothing changes before.
    pub fn forecast(
        &mut self,
        cluster: &mut Cluster,
        level: Level,
        last_plan: Option<&Plan>,
        boot_times: &BTreeMap<GroupName, Duration>,
        now: impl Into<Now>,
    ) -> Option<Timestamp> {
        let now: Now = now.into();
        let ticks = self.advance(cluster.stale, now);
        let now = now.wall.as_second();
        if ticks.is_some() {
            self.time_startups(cluster, now);
        }
        let horizons = Horizons::new(last_plan, boot_times);
        let mut wake = now + LONGEST_SLEEP;
        let buffers = self.buffers(cluster);
        for (at, demand) in (0..).zip(&mut cluster.fleets) {
            let fleet = self.fleets.entry(demand.fleet.key()).or_insert_with(|| Fleet::new(now));
            fleet.last_placed = horizons.placed(demand).or(fleet.last_placed);
            let Horizon(boot_time) = fleet.last_placed.unwrap_or_else(|| horizons.unplaced(demand));
            demand.startup = fleet.startups.estimate();
            fleet.horizon = Horizon(boot_time.saturating_add(demand.startup));
            let level = demand.forecast_level.unwrap_or(level);
            if let Some(ticks) = ticks {
                fleet.observe(demand, level, ticks, now);
                fleet.see_buffer(buffers.get(&at).copied(), demand.replicas, now);
            }
            (demand.forecast, demand.forecast_basis) =
                fleet.predict(demand, level, now).unwrap_or_default();
            if level != Level::Off {
                let next_tick = ticks.map_or(wake, |ticks| ticks.latest + TICK);
                wake = wake.min(fleet.next_change(demand, next_tick, now).unwrap_or(wake));
            }
        }
        if ticks.is_some() && self.fleets.len() > cluster.fleets.len() {
            self.forget_absent(cluster.fleets.len(), now);
        }
        Timestamp::from_second(wake).ok().filter(|_| !cluster.fleets.is_empty())
    }

    /// How far the fleet has lately outrun its trend within one lead time, as a share of its size.
    pub fn error(&self, fleet: &FleetRef) -> Option<f64> {
        self.fleets.get(&fleet.key()).map(|fleet| fleet.errors.share())
    }

    /// Takes over the boot times that another process learned, and keeps the rest.
    ///
    /// A standby learns of fleets as well as its leader does, but sees launches too late to time them.
    pub fn adopt_boot_times(&mut self, leaders: Self) {
        for (name, theirs) in leaders.groups {
            let timings = theirs.timings.clone();
            self.groups.entry(name).or_insert(theirs).timings = timings;
        }
    }

    /// Moves the clock on. There is nothing to learn from a stale cluster.
    fn advance(&mut self, stale: bool, now: Now) -> Option<Ticks> {
        let (now, monotonic) = (now.wall.as_second(), now.monotonic);
        if stale {
            self.clock = self.clock.map(|clock| Clock { stale_since_then: true, ..clock });
            return None;
        }
        let unbroken = self.clock.filter(|clock| {
            let longest = if clock.stale_since_then { BRIEFLY_STALE } else { 2 * LONGEST_SLEEP };
            // A step of the wall clock is a gap too: the time that it shows has not passed.
            let passed =
                i64::try_from(monotonic.since(clock.monotonic).as_secs()).unwrap_or(i64::MAX);
            passed <= longest && (now - clock.observed).abs_diff(passed) <= TICK.unsigned_abs()
        });
        if unbroken.is_none() {
            self.fleets.values_mut().for_each(Fleet::lose_sight);
        }
        let last_tick = unbroken.map_or(now, |clock| clock.tick);
        let count = (now - last_tick).max(0) / TICK;
        let latest = last_tick + count * TICK;
        let since = unbroken.map_or(now, |clock| clock.since);
        self.clock =
            Some(Clock { tick: latest, since, observed: now, monotonic, stale_since_then: false });
        Some(Ticks { count, latest })
    }

    fn buffers(&self, cluster: &Cluster) -> FxHashMap<u32, Buffer> {
        let in_a_rush = |it: &Demand| {
            it.buffered && self.fleets.get(&it.fleet.key()).is_some_and(Fleet::in_a_rush)
        };
        let watched = (0..).zip(&cluster.fleets).filter(|(_, it)| in_a_rush(it));
        Buffer::all(cluster, &watched.map(|(at, _)| at).collect::<Vec<_>>())
    }

    fn time_startups(&mut self, cluster: &Cluster, now: i64) {
        // On a node from before, a pod may look like the first because the first has gone.
        let since = self.clock.map_or(now, |clock| clock.since);
        let starts = startup::starts(cluster, since, now);
        for starts in starts.chunk_by(|a, b| a.fleet == b.fleet) {
            let demand = starts.first().and_then(|start| cluster.fleets.get(start.fleet));
            if let Some(fleet) = demand.and_then(|it| self.fleets.get_mut(&it.fleet.key())) {
                starts.iter().for_each(|start| fleet.startups.see(start, now));
            }
        }
    }

    fn forget_absent(&mut self, present: usize, now: i64) {
        let oldest = oldest_kept(self.fleets.len() - present, now);
        self.fleets.retain(|_, fleet| {
            if fleet.seen != now {
                fleet.lose_sight();
            }
            fleet.seen = fleet.seen.min(now);
            fleet.seen >= oldest
        });
    }
}

fn oldest_kept(absent: usize, now: i64) -> i64 {
    if absent > MOST_ABSENT { now } else { now - ABSENT_KEPT }
}

/// Finds how far ahead each fleet is forecast.
struct Horizons<'a> {
    boot_times: &'a BTreeMap<GroupName, Duration>,
    placed: FxHashMap<&'a FleetRef, Duration>,
    slowest: Duration,
}

impl<'a> Horizons<'a> {
    fn new(plan: Option<&'a Plan>, boot_times: &'a BTreeMap<GroupName, Duration>) -> Self {
        let mut placed = FxHashMap::<&FleetRef, Duration>::default();
        for group in plan.iter().flat_map(|plan| &plan.groups) {
            let boot_time = boot_times.get(&group.name).copied().unwrap_or(DEFAULT_BOOT_TIME);
            for share in &group.fleets {
                let slowest = placed.entry(&share.fleet).or_default();
                *slowest = boot_time.max(*slowest);
            }
        }
        let slowest = boot_times.values().max().copied().unwrap_or(DEFAULT_BOOT_TIME);
        Self { boot_times, placed, slowest }
    }

    fn placed(&self, demand: &Demand) -> Option<Horizon> {
        self.placed.get(&*demand.fleet).copied().map(Horizon)
    }

    /// A fleet that has never been placed may land in the slowest group.
    fn unplaced(&self, demand: &Demand) -> Horizon {
        let allowed = demand.groups.iter().filter_map(|name| self.boot_times.get(name)).max();
        Horizon(*allowed.unwrap_or(&self.slowest))
    }
}
