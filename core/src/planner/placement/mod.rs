//! The third stage: on which group's nodes the pods to come will run.

pub(crate) mod bins;
pub(crate) mod budget;
pub(crate) mod choice;
mod fairness;
mod lead;
mod placer;
pub(crate) mod pool;
mod spread;

use self::budget::Budget;
use self::choice::Chooser;
pub(crate) use self::placer::Assignments;
use self::placer::Placer;
use self::pool::Pool;
use crate::planner::clock::Clock;
use crate::planner::demand::pod_set::{PodSet, Upcoming};
use crate::planner::demand::stall::Stalls;
use crate::planner::demand::tier::Tier;
use crate::planner::input::{DEFAULT_BOOT_TIME, Snapshot};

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

/// Places all pod sets, and charges the budget for the nodes that they add.
pub(crate) fn place<'a>(
    sets: &mut [PodSet<'a>],
    pools: &mut [Pool<'a>],
    budget: &mut Budget,
    assignments: &mut Assignments,
) {
    let earlier = std::mem::take(assignments);
    let mut placer = Placer::new(sets, pools, budget.clone(), &earlier);
    placer.place_all(|_, set, tier| set.coming[tier]);
    if placer.is_contended() {
        fairness::share_out(&mut placer, budget);
    }
    (*budget, *assignments) = (placer.budget, placer.assigned);
}
