//! One plan from start to end: the stages in turn.

use std::sync::Arc;

use super::clock::Clock;
use super::demand::counting::{PodCounter, Share};
use super::demand::pod_set::{PodSet, Upcoming, pod_sets};
use super::demand::tier::Tier;
use super::explanation::sizing::Sizing;
use super::explanation::{self, notices};
use super::floor::{self, Figures, FloorMemory, removal};
use super::input::{Snapshot, narrow};
use super::memory::Memory;
use super::placement::choice::Chooser;
use super::placement::pool::Pool;
use super::placement::{self, budget::Budget};
use super::plan::{FleetShare, GroupPlan, NextChange, Plan};
use super::retiring::Retirer;
use super::retiring::steps::RetireSteps;
use super::survey::members::NodeIndex;
use super::survey::{self, Survey, hosts};
use crate::cloud::Group;
use crate::time::Now;

/// Works out every group's floor at `now`. Hand the [`Memory`] that it returns to the next call.
///
/// The answer depends on nothing but the arguments, and not on the order of the objects in them.
pub fn plan(snapshot: &Snapshot, mut memory: Memory, now: impl Into<Now>) -> (Plan, Memory) {
    let cluster = snapshot.cluster;
    let clock = &mut Clock::new(now.into(), cluster.stale, &mut memory.gaps);
    if let Some(expires) = cluster.expires {
        clock.date_reached(expires);
    }

    let mut index = NodeIndex::new(&cluster.nodes);
    let mut surveys = survey_groups(snapshot, &mut index, &mut memory, clock);
    let remembered = memory.groups.iter_mut().map(|(_, group)| &mut group.survey);
    survey::settle_ownership(&mut surveys, remembered, snapshot);

    // Each group's pods are counted as soon as its hosts are made, while they are in the cache.
    let mut counter = PodCounter::new(cluster);
    let hosts = hosts::of_each(&surveys, &cluster.daemon_sets);
    let (shares, hosts): (Vec<_>, Vec<_>) =
        hosts.map(|hosts| (counter.visit(&hosts), hosts)).unzip();
    let pools = hosts.iter().zip(shares).zip(&memory.groups);
    let mut pools: Vec<_> =
        pools.map(|((hosts, shares), (_, it))| Pool::new(hosts, shares, it.floor.last())).collect();
    let mut sets = pod_sets(snapshot, counter.finish(&index), &mut memory.locations);

    let chooser = Chooser::new(&pools, &cluster.priorities, snapshot.settings.prefer_price);
    let upcoming =
        placement::prepare(&mut sets, &pools, &chooser, snapshot, &mut memory.stalls, clock);
    let mut topology =
        placement::topology(cluster, &mut sets, &mut pools, &mut memory.refusals, clock);
    let mut budget = Budget::new(snapshot, &index, &surveys);
    placement::place(
        &mut sets,
        &mut pools,
        &mut budget,
        &mut topology,
        &chooser,
        &mut memory.assignments,
    );
    memory.stalls.watch(&sets, clock);
    let unplaced = notices::unplaced(&sets, &pools, &chooser, &budget);

    let mut retirer = Retirer::new(snapshot, &sets);
    let groups = pools.iter().zip(&mut memory.groups).map(|(pool, (_, memory))| {
        let figures = floor::figures(pool, &sets, snapshot, &mut budget, &mut memory.floor, clock);
        memory.survey.launches.asked = figures.target;
        let roll = memory.survey.roll.as_mut();
        let retire = retirer.steps(pool, &figures, &mut memory.retire, roll, clock);
        group_plan(pool, &sets, &figures, retire, snapshot, &mut memory.floor, clock)
    });
    let plan = Plan {
        groups: groups.collect(),
        at: clock.now.wall,
        unplaced,
        warnings: notices::warnings(snapshot, &sets, &pools),
        next_change: upcoming.map(next_change),
        wake_at: clock.wake_at(),
    };
    (plan, memory)
}

/// Surveys every group, in the order of their names and of `memory.groups`.
pub(super) fn survey_groups<'a>(
    snapshot: &Snapshot<'a>,
    index: &mut NodeIndex<'a>,
    memory: &mut Memory,
    clock: &mut Clock,
) -> Vec<Survey<'a>> {
    let mut groups: Vec<&Group> = snapshot.groups.iter().map(|group| &**group).collect();
    groups.sort_by_key(|group| &group.name);
    memory.keep_groups(groups.iter().map(|group| &group.name));
    let groups = groups.into_iter().zip(&mut memory.groups);
    groups
        .map(|(group, (_, it))| Survey::new(group, snapshot, index, &mut it.survey, clock))
        .collect()
}

fn group_plan(
    pool: &Pool,
    sets: &[PodSet],
    figures: &Figures,
    retire: RetireSteps,
    snapshot: &Snapshot,
    memory: &mut FloorMemory,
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
        reasons: explanation::reasons(pool, sets, figures, &retire, snapshot),
        breakdown: Vec::new(),
        sizing: Sizing::new(pool, sets, figures),
        warnings: notices::group_warnings(survey, &retire),
        fleets: fleet_shares(&pool.shares, sets),
        ready: narrow(survey.ready()),
        coming: narrow(survey.coming()),
        waiting: narrow(pool.shares.iter().map(|share| share.coming[Tier::Decided]).sum()),
        outdated: narrow(survey.count(|member| member.instance.outdated.is_some())),
        price: group.price,
        boot_time: survey.boot_time,
        retire,
        ownership: survey.ownership.clone(),
        cancel_missing: failing && group.missing() > 0 && survey.is_sized() && !clock.is_stale(),
        removable: removal::removable(survey, figures.floor, snapshot, memory, clock),
        never_joined: removal::never_joined(survey, snapshot),
        model: survey.model.as_ref().map(|model| Arc::clone(&model.shape)),
    }
}

fn fleet_shares(shares: &[Share], sets: &[PodSet]) -> Vec<FleetShare> {
    let shares = shares.iter().filter(|share| share.size() > 0).filter_map(|share| {
        let successors = sets[share.set].successors_in(share);
        Some(FleetShare {
            fleet: Arc::clone(&sets[share.set].demand?.fleet),
            replicas: narrow(share.size() - successors),
            coming: narrow(share.coming.up_to(Tier::Forecast) - successors),
            waiting: narrow(share.coming[Tier::Decided]),
        })
    });
    let mut shares: Vec<_> = shares.collect();
    shares.sort_unstable_by(|one, other| one.fleet.cmp(&other.fleet));
    shares
}

fn next_change(Upcoming { at, fleet, starts, replicas, reason }: Upcoming) -> NextChange {
    let verb = if starts { "starts" } else { "stops" };
    let reason = format!("known demand for {replicas} replicas {verb} counting ({reason})");
    NextChange { at, fleet: fleet.to_string(), reason }
}
