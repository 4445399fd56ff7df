//! From what a group needs to its floor and target: the hold, the bounds, and a stale cluster.

use super::Snapshot;
use super::clock::Clock;
use super::memory::GroupMemory;
use super::pool::Pool;
use super::wants::Want;

/// The figures on the way to one group's floor. All but the last three count open nodes only.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Figures {
    pub(super) packed: u64,
    pub(super) placed: Option<u64>,
    /// The larger of the two.
    pub(super) needed: u64,
    /// After the hold, with the closed nodes that still hold pods.
    pub(super) held: u64,
    pub(super) floor: u64,
    pub(super) target: u64,
}

/// Works out the floor. `budget` is what is left of `--max-nodes-total`.
pub(super) fn figures<'a>(
    pool: &mut Pool<'a>,
    wants: &[Want<'a>],
    snapshot: &Snapshot,
    budget: &mut u64,
    memory: &mut GroupMemory,
    clock: &mut Clock,
) -> Figures {
    let survey = pool.survey;
    let (min, max, stale) = (survey.min, survey.max, snapshot.cluster.stale);
    if survey.group.refused.is_some() {
        (memory.open, memory.total, memory.floor) = Default::default();
        let target = min.min(survey.group.desired.into());
        return Figures { floor: min, target, ..Figures::default() };
    }
    let (placed, packed) = (pool.placed(wants), pool.packed(wants));
    let needed = packed.max(placed.unwrap_or(0));
    let held = hold(pool, needed, snapshot, memory, clock);

    // Placing has already drawn on the budget for the nodes that demand stands on.
    let paid_for = survey.size().max(pool.standing.used() + survey.closed());
    let launchable = if survey.can_launch() { max } else { survey.members.len() as u64 };
    let most = launchable.min(max).min(paid_for.saturating_add(*budget));
    // Even at max the floor leaves out what sits above it, or a dead instance could never go.
    let mut floor = held.min(most.saturating_sub(survey.above)).max(min);
    let target = (floor + survey.above).min(most).max(floor);
    if stale {
        floor = floor.max(memory.floor.into()).min(max);
    }
    *budget -= target.saturating_sub(paid_for).min(*budget);
    (memory.floor, memory.stood_on) = (narrow(floor), pool.standing.used());
    Figures { packed, placed, needed, held, floor, target: target.max(floor) }
}

/// The open nodes needed and the closed ones that hold pods, after the hold.
fn hold(
    pool: &Pool,
    needed: u64,
    snapshot: &Snapshot,
    memory: &mut GroupMemory,
    clock: &mut Clock,
) -> u64 {
    let holding = pool.survey.holding;
    let (mut open, mut total) = (needed, needed + holding);
    if snapshot.cluster.stale {
        (open, total) = (open.max(memory.open.held()), total.max(memory.total.held()));
    } else {
        // What cannot be launched has spilled to other groups, and must not come back on top.
        memory.open.cap(pool.limit);
        memory.total.cap(pool.limit + holding);
    }
    // Either hold alone would buy a node for nothing: the first when a node is cordoned with
    // pods that stay, the second when a drained one moves above the floor.
    let open = memory.open.update(open, snapshot.settings.hold, clock);
    let total = memory.total.update(total, snapshot.settings.hold, clock);
    (open + holding).min(total)
}

/// A count as the plan gives it.
pub(super) fn narrow(count: u64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}
