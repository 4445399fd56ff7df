//! One plan from start to end: survey the groups, count the demand, place it, and set the floors.

use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::census::Census;
use super::choice::Chooser;
use super::clock::Clock;
use super::floor::{Figures, figures, narrow};
use super::members::Roster;
use super::memory::{GroupMemory, Memory};
use super::notices::{group_warnings, unplaced, warnings};
use super::place::place;
use super::plan::{FleetShare, GroupPlan, NextChange, Plan};
use super::pool::{Pool, pools};
use super::reasons::reasons;
use super::removal::{never_joined, removable};
use super::stall::Stall;
use super::survey::{Survey, survey};
use super::wants::{Owner, Tier, Upcoming, Want, strays};
use super::{DEFAULT_BOOT_TIME, Snapshot};

/// Works out every group's floor at `now`. Hand the [`Memory`] that it returns to the next call.
///
/// The answer depends on nothing but the arguments, and not on the order of the objects in them.
pub fn plan(snapshot: &Snapshot, mut memory: Memory, now: Timestamp) -> (Plan, Memory) {
    let cluster = snapshot.cluster;
    memory.stale_since = cluster.stale.then(|| memory.stale_since.unwrap_or(now));
    let clock = &mut Clock::new(now, memory.stale_since);
    if let Some(expires) = cluster.expires {
        clock.reached(expires);
    }

    let mut roster = Roster::new(&cluster.nodes);
    let surveys = survey(snapshot, &mut roster, &mut memory, clock);
    // Each pool is counted as soon as it is made, while its pods are still in the cache.
    let mut census = Census::new(cluster);
    let mut pools: Vec<_> =
        pools(&surveys, &cluster.daemon_sets).map(|it| census.visit(it)).collect();
    let mut heads = census.finish(&roster);
    memory.homes.locate(&cluster.fleets, &mut heads);
    let fleets = cluster.fleets.iter().zip(heads);
    let mut wants: Vec<_> = fleets.map(|(demand, heads)| Want::fleet(demand, heads)).collect();
    if snapshot.settings.buy_for_unschedulable {
        wants.extend(strays(cluster, &wants));
        for want in wants.iter_mut().filter(|want| want.heads.unschedulable) {
            want.needs_empty = !want.shape.unmodelled.is_empty();
        }
    }

    let chooser = Chooser::new(&pools, &cluster.priorities);
    let next_change = count_demand(&mut wants, &pools, &chooser, &mut memory.stalls, clock);
    let budget = budget(snapshot, &roster, &surveys);
    let mut budget = place(&mut wants, &mut pools, budget, &mut memory.openings);
    watch_stalls(&wants, &mut memory.stalls, clock);

    let groups = pools.iter_mut().zip(&mut memory.groups).map(|(pool, (_, memory))| {
        let figures = figures(pool, &wants, snapshot, &mut budget, memory, clock);
        group_plan(pool, &wants, &figures, snapshot, memory, clock)
    });
    let plan = Plan {
        at: now,
        groups: groups.collect(),
        unplaced: unplaced(&wants, &pools, &chooser),
        warnings: warnings(snapshot, &wants, &pools),
        next_change,
        wake_at: clock.wake_at,
    };
    (plan, memory)
}

/// Settles how many pods each want needs room for, and where it would have them.
fn count_demand<'a>(
    wants: &mut [Want<'a>],
    pools: &[Pool<'a>],
    chooser: &Chooser,
    stalls: &mut FxHashMap<Owner, Stall>,
    clock: &mut Clock,
) -> Option<NextChange> {
    let mut upcoming = Upcoming::default();
    for want in wants.iter_mut().filter(|want| want.may_grow()) {
        want.choices = chooser.candidates(pools, want);
        // Demand may spill to any of its groups, so the slowest sets the time.
        let boot_time = want.choices.iter().map(|at| pools[*at].survey.boot_time).max();
        want.look_ahead(boot_time.unwrap_or(DEFAULT_BOOT_TIME), &mut upcoming, clock);
        if !stalls.is_empty()
            && let Some(stall) = stalls.get_mut(&want.owner())
        {
            want.stuck = stall.stuck(want.shape, want.progress(), clock);
        }
        want.count();
        if want.coming.up_to(Tier::Forecast) > 0 {
            chooser.rank(pools, want);
        }
    }
    upcoming.finish()
}

/// Keeps a timer for each want that has room and does not use it, and for no other.
fn watch_stalls(wants: &[Want], stalls: &mut FxHashMap<Owner, Stall>, clock: &mut Clock) {
    let mut old = std::mem::take(stalls);
    for want in wants.iter().filter(|want| want.with_room > 0 || want.stuck > 0) {
        let owner = want.owner();
        let mut stall = old.remove(&owner).unwrap_or_else(|| Stall::new(want.shape));
        stall.watch(want.progress(), want.with_room, clock);
        stalls.insert(owner, stall);
    }
}

/// How many more nodes `--max-nodes-total` allows.
fn budget(snapshot: &Snapshot, roster: &Roster, surveys: &[Survey]) -> u64 {
    snapshot.settings.max_nodes_total.map_or(u64::MAX, |most| {
        let nodes = roster.others().count() as u64 + surveys.iter().map(Survey::size).sum::<u64>();
        u64::from(most).saturating_sub(nodes)
    })
}

fn group_plan(
    pool: &Pool,
    wants: &[Want],
    figures: &Figures,
    snapshot: &Snapshot,
    memory: &mut GroupMemory,
    clock: &mut Clock,
) -> GroupPlan {
    let (survey, group) = (pool.survey, pool.survey.group);
    let failing = survey.backoff.is_some() && group.launch_failure.is_some();
    GroupPlan {
        name: group.name.clone(),
        min: narrow(survey.min),
        max: narrow(survey.max),
        desired: group.desired,
        floor: narrow(figures.floor),
        target: narrow(figures.target),
        reasons: reasons(pool, wants, figures, snapshot),
        warnings: group_warnings(survey),
        fleets: fleet_shares(pool, wants),
        ready: narrow(survey.ready()),
        coming: narrow(survey.coming()),
        waiting: narrow(pool.shares.iter().map(|share| share.coming[Tier::Decided]).sum()),
        boot_time: survey.boot_time,
        scheduled: narrow(scheduled(pool, wants).min(figures.target)),
        cancel_missing: failing
            && group.missing() > 0
            && group.refused.is_none()
            && !snapshot.cluster.stale,
        removable: removable(survey, figures.floor, snapshot, memory, clock),
        never_joined: never_joined(survey, snapshot),
        model: survey.model.as_ref().map(|model| Arc::clone(&model.shape)),
    }
}

fn fleet_shares(pool: &Pool, wants: &[Want]) -> Vec<FleetShare> {
    let shares = pool.shares.iter().filter_map(|share| {
        let coming = share.coming.up_to(Tier::Forecast);
        let replicas = share.running + share.outgoing + coming;
        let fleet = Arc::clone(&wants[share.want].demand.filter(|_| replicas > 0)?.fleet);
        Some(FleetShare { fleet, replicas: narrow(replicas), coming: narrow(coming) })
    });
    let mut shares: Vec<_> = shares.collect();
    shares.sort_unstable_by(|one, other| one.fleet.cmp(&other.fleet));
    shares
}

/// The group's size once the replicas that schedules call for have room; 0 if none lack a node.
fn scheduled(pool: &Pool, wants: &[Want]) -> u64 {
    let nodes = pool.shares.iter().filter(|share| wants[share.want].scheduled > 0).map(|share| {
        let want = &wants[share.want];
        let lacking = want.scheduled.saturating_sub(want.heads.running);
        share.coming.up_to(Tier::Known).min(lacking).div_ceil(pool.per_node(want.shape).max(1))
    });
    match nodes.sum::<u64>() {
        0 => 0,
        nodes => pool.hosts.len() as u64 + pool.survey.closed() + nodes,
    }
}
