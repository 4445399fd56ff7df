//! The third stage: on which group's nodes the pods to come will run.

pub(crate) mod bins;
pub(crate) mod budget;
mod by_node;
pub(crate) mod choice;
mod fairness;
mod lead;
mod placer;
pub(crate) mod pool;
pub(crate) mod refusals;
mod rules;
pub(crate) mod topology;
mod vacancies;

use self::budget::Budget;
use self::choice::Chooser;
pub(crate) use self::placer::Assignments;
use self::placer::Placer;
use self::pool::Pool;
use self::refusals::Refusals;
use self::topology::{Topology, needs_topology};
use crate::cluster::Cluster;
use crate::planner::clock::Clock;
use crate::planner::demand::pod_set::{PodSet, Upcoming};
use crate::planner::demand::stall::Stalls;
use crate::planner::demand::tier::Tier;
use crate::planner::input::{DEFAULT_BOOT_TIME, Snapshot};
use crate::planner::survey::matching::names_nodes;

/// Finds each set's pools, and with their boot times how many pods it needs room for. Answers the
/// next change in that.
pub(crate) fn prepare<'a>(
    sets: &mut [PodSet<'a>],
    pools: &[Pool<'a>],
    chooser: &Chooser,
    snapshot: &Snapshot,
    stalls: &mut Stalls,
    clock: &mut Clock,
) -> Option<Upcoming<'a>> {
    for set in sets.iter_mut().filter(|set| set.may_grow()) {
        set.choices = chooser.candidates(pools, set);
    }
    let boots = lead::boots_for_schedules(sets, pools, chooser, snapshot.settings, clock.now.wall);
    let mut upcoming = None;
    for (at, set) in sets.iter_mut().enumerate().filter(|(_, set)| set.may_grow()) {
        // Demand may spill to any of its groups, so the slowest sets the time.
        let boot_time = set.choices.iter().map(|at| pools[*at].survey.boot_time).max();
        let boot_time = boot_time.unwrap_or(DEFAULT_BOOT_TIME);
        let to_buy = |known| boot_time.saturating_mul(*boots.get(&(at, known)).unwrap_or(&1));
        set.look_ahead(to_buy, &mut upcoming, clock);
        set.stuck = stalls.stuck(set, clock);
        set.count();
        if let count @ 1.. = set.coming.up_to(Tier::Forecast) {
            set.choices = chooser.ranked(pools, set, count);
        }
    }
    upcoming
}

/// Finds the pods that the sets' rules count and the room that the scheduler has refused, and from
/// those, which sets must be placed node by node.
pub(crate) fn topology<'a>(
    cluster: &'a Cluster,
    sets: &mut [PodSet<'a>],
    pools: &mut [Pool<'a>],
    refusals: &mut Refusals,
    clock: &mut Clock,
) -> Topology<'a> {
    let grows = |set: &PodSet| set.coming.up_to(Tier::Forecast) + set.pods.unschedulable > 0;
    let mut topology =
        Topology::new(cluster, sets.iter().filter(|set| grows(set)).map(|set| &**set.shape));
    refusals.observe(sets, pools, &mut topology, clock);
    for set in sets.iter_mut().filter(|set| grows(set)) {
        let pod = set.shape;
        set.by_node = set.refused.is_some()
            || !set.with_volumes().is_empty()
            || !pod.volume_affinity.is_empty()
            || pod.rules.iter().any(needs_topology)
            || topology.counts(pod)
            || names_nodes(pod)
            || set.choices.iter().any(|at| pools[*at].has_useless_node(pod));
    }
    topology
}

/// Places all pod sets, and charges the budget for the nodes that they add.
pub(crate) fn place<'a>(
    sets: &mut [PodSet<'a>],
    pools: &mut [Pool<'a>],
    budget: &mut Budget,
    topology: &mut Topology<'a>,
    chooser: &Chooser,
    assignments: &mut Assignments,
) {
    let earlier = std::mem::take(assignments);
    let mut placer = Placer::new(sets, pools, budget.clone(), topology, chooser, &earlier);
    placer.place_all(|_, set, tier| set.coming[tier]);
    if placer.is_contended() {
        fairness::share_out(&mut placer, budget);
    }
    (*budget, *assignments) = (placer.budget, placer.assigned);
}
