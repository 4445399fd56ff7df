//! The fourth stage: from what a group needs to its floor and target, and which nodes may go.

pub(crate) mod hold;
pub(crate) mod removal;

use rustc_hash::FxHashMap;

use self::hold::Hold;
use crate::cloud::InstanceId;
use crate::planner::clock::{Clock, Watched};
use crate::planner::demand::pod_set::PodSet;
use crate::planner::input::Snapshot;
use crate::planner::placement::budget::{Budget, ClusterLimit};
use crate::planner::placement::pool::{LastPlan, Pool};

/// What is remembered of one group's floor.
#[derive(Debug, Clone, Default)]
pub(crate) struct FloorMemory {
    floor: u64,
    stood_on: u64,
    /// The hold on the nodes that take pods.
    open: Hold,
    /// The hold on those together with the nodes that only keep the pods they have.
    total: Hold,
    /// Since when each empty node has been empty.
    empty: FxHashMap<InstanceId, Watched>,
}

impl FloorMemory {
    pub(crate) fn last(&self) -> LastPlan {
        LastPlan { promised: self.open.held(), stood_on: self.stood_on }
    }

    /// Starts its holds again.
    pub(crate) fn restart(&mut self) {
        self.open.restart();
        self.total.restart();
        self.empty.clear();
    }
}

/// The figures on the way to one group's floor. The first three count open nodes only.
#[derive(Debug, Clone, Default)]
pub(crate) struct Figures {
    pub(crate) packed: u64,
    pub(crate) placed: Option<u64>,
    /// The larger of the two.
    pub(crate) needed: u64,
    /// After the hold, with the closed nodes that still hold pods.
    pub(crate) held: u64,
    /// The group's min, on top of the nodes that are being replaced and still hold pods.
    pub(crate) least: u64,
    pub(crate) floor: u64,
    pub(crate) target: u64,
    /// The limit on the cluster that is the first to stop this group.
    pub(crate) limit: Option<ClusterLimit>,
}

/// Works out the floor. `budget` is what placement has left.
pub(crate) fn figures<'a>(
    pool: &Pool<'a>,
    sets: &[PodSet<'a>],
    snapshot: &Snapshot,
    budget: &mut Budget,
    memory: &mut FloorMemory,
    clock: &mut Clock,
) -> Figures {
    let survey = pool.survey;
    let (min, max, stale) = (survey.min, survey.max, snapshot.cluster.stale);
    if !survey.is_sized() {
        *memory = FloorMemory::default();
        let target = min.min(survey.group.desired.into());
        return Figures { least: min, floor: min, target, ..Figures::default() };
    }
    let (placed, packed) = (pool.placed(sets), pool.packed(sets));
    let needed = packed.max(placed.unwrap_or(0));
    let held = hold(pool, needed, snapshot, memory, clock);

    // Placing has already drawn on the budget for the nodes that demand stands on.
    let paid_for = survey.size().max(pool.standing.used() + survey.closed());
    let launchable = if survey.can_launch() { max } else { survey.members.len() as u64 };
    let most = launchable.min(max).min(paid_for.saturating_add(budget.affords(survey)));
    // Even at max the floor leaves out what sits above it, or a dead instance could never go.
    let within = |nodes: u64| nodes.min(most.saturating_sub(survey.above)).max(min);
    let replaced = survey.count(|member| member.departure.is_some() && member.occupied);
    let least = within(if min > 0 { min + replaced } else { 0 });
    let mut floor = within(held).max(least);
    // The hold keeps nodes, but buys none in place of those that sit above the floor.
    let wanted = within(needed + survey.holding).max(least) + survey.above;
    let target = (floor + survey.above).min(wanted.max(survey.size())).min(most).max(floor);
    if stale {
        floor = floor.max(memory.floor).min(max);
    }
    budget.spend(survey, target.saturating_sub(paid_for));
    (memory.floor, memory.stood_on) = (floor, pool.standing.used());
    let limit = budget.tightest(survey).map(|(limit, _)| limit.clone());
    Figures { packed, placed, needed, held, least, floor, target: target.max(floor), limit }
}

/// The open nodes needed and the closed ones that hold pods, after the hold.
fn hold(
    pool: &Pool,
    needed: u64,
    snapshot: &Snapshot,
    memory: &mut FloorMemory,
    clock: &mut Clock,
) -> u64 {
    let holding = pool.survey.holding;
    if !snapshot.cluster.stale {
        // What cannot be launched has spilled to other groups, and must not come back on top.
        memory.open.cap(pool.limit);
        memory.total.cap(pool.limit + holding);
    }
    // Either hold alone would buy a node for nothing: the first when a node is cordoned with
    // pods that stay, the second when a drained one moves above the floor.
    let open = memory.open.update(needed, snapshot.settings.hold, clock);
    let total = memory.total.update(needed + holding, snapshot.settings.hold, clock);
    (open + holding).min(total)
}
