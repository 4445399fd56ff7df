//! The last stage: the arithmetic behind each floor, and what a plan has to admit.

pub(crate) mod notices;
mod reason;
pub(crate) mod row;
mod sentences;
pub(crate) mod sizing;
pub(crate) mod words;

use std::cmp::Reverse;
use std::sync::Arc;

pub use self::notices::Unplaced;
pub use self::reason::{Fit, Reason, Reasons};
use crate::planner::demand::counting::Share;
use crate::planner::demand::pod_set::PodSet;
use crate::planner::demand::tier::Tier;
use crate::planner::floor::Figures;
use crate::planner::input::Snapshot;
use crate::planner::placement::pool::Pool;
use crate::planner::retiring::steps::{NodeRef, RetireSteps};
use crate::planner::survey::Survey;
use crate::planner::survey::members::State;
use crate::planner::survey::next_node::sure_disk;
use crate::planner::survey::room::DISK;
use crate::retiring::Cause;

/// The most fleets whose sums are spelled out for one group.
const FLEETS: usize = 10;

/// Why the floor is what it is: the fleets' sums, the two figures, and what changed the result.
pub(crate) fn reasons(
    pool: &Pool,
    sets: &[PodSet],
    figures: &Figures,
    retire: &RetireSteps,
    snapshot: &Snapshot,
) -> Reasons {
    if let Some(cause) = notices::why_not_sized(pool.survey) {
        return Reasons(vec![Reason::NotSized { min: figures.floor, cause }]);
    }
    let mut reasons = Vec::new();
    fleets(pool, sets, &mut reasons);
    two_figures(pool, sets, figures, &mut reasons);
    closed(pool.survey, &mut reasons);
    adjustments(pool.survey, figures, snapshot, &mut reasons);
    retiring(retire, &mut reasons);
    if reasons.is_empty() {
        reasons.push(Reason::Unneeded);
    }
    Reasons(reasons)
}

fn fleets(pool: &Pool, sets: &[PodSet], reasons: &mut Vec<Reason>) {
    let mut shares: Vec<_> = pool.shares.iter().filter(|share| share.size() > 0).collect();
    // What is still to come is what moves the floor.
    let order = |share: &&Share| {
        (Reverse((share.coming.up_to(Tier::Forecast), share.size())), sets[share.set].identity())
    };
    if shares.len() > FLEETS {
        shares.select_nth_unstable_by_key(FLEETS, order);
    }
    let told = shares.len().min(FLEETS);
    let (told, rest) = shares.split_at_mut(told);
    told.sort_unstable_by_key(order);
    for share in told {
        fleet(pool, &sets[share.set], share, reasons);
    }
    if !rest.is_empty() {
        let replicas = rest.iter().map(|share| share.size()).sum();
        reasons.push(Reason::OtherFleets { fleets: rest.len() as u64, replicas });
    }
}

fn fleet(pool: &Pool, set: &PodSet, share: &Share, reasons: &mut Vec<Reason>) {
    let per_node = pool.per_node(set.shape);
    let up_to = |tier| share.running + share.coming.up_to(tier);
    // Pods of several sizes make no simple sum, and nor do old pods that new ones will replace.
    let (other_size, successors) = (share.other_size, set.successors_in(share));
    let nodes = |tier| {
        (other_size + share.outgoing == 0)
            .then(|| (up_to(tier) - successors).div_ceil(per_node.max(1)))
    };
    let fit = pool.new_node().and_then(|(_, room)| room.tightest(set.shape)).map(|limit| Fit {
        resource: limit.name.to_owned(),
        pod_takes: limit.takes,
        node_has: limit.free,
        pods: per_node,
    });
    let here = up_to(Tier::Decided);
    let Some(demand) = set.demand else {
        return reasons.push(Reason::Unschedulable { pods: here, fit });
    };
    let fleet = || Arc::clone(&demand.fleet);
    let fit = fit.filter(|_| share.outgoing == 0 || other_size > 0);
    let (replicas, by) = (demand.replicas.into(), demand.decided_by.clone());
    reasons.push(Reason::Decided { fleet: fleet(), replicas, by, here, other_size, fit });
    if let old_pods @ 1.. = share.outgoing {
        let (surge, stalled) = (demand.surge.into(), demand.rollout_stalled);
        reasons.push(Reason::Rollout { fleet: fleet(), surge, old_pods, stalled });
    }
    if successors > 0 {
        reasons.push(Reason::Successors { fleet: fleet(), pods: successors });
    }
    if let more @ 1.. = share.coming[Tier::Known] - successors {
        let (fleet, nodes) = (fleet(), nodes(Tier::Known));
        reasons.push(match set.known.filter(|known| known.replicas > demand.replicas) {
            Some(known) => {
                let (replicas, source) = (known.replicas.into(), known.reason.clone());
                Reason::Known { fleet, replicas, source, more, nodes }
            }
            None => Reason::LargerPods { fleet, more, nodes },
        });
    }
    if let more @ 1.. = share.coming[Tier::Forecast] {
        let (replicas, basis, nodes) =
            (set.forecast(), demand.forecast_basis, nodes(Tier::Forecast));
        reasons.push(Reason::Forecast { fleet: fleet(), replicas, basis, more, nodes });
    }
}

fn two_figures(pool: &Pool, sets: &[PodSet], figures: &Figures, reasons: &mut Vec<Reason>) {
    let model = pool.survey.model.as_ref();
    let asks_for_disk =
        |share: &Share| share.size() > 0 && sets[share.set].shape.requests.get(DISK) > 0;
    if model.and_then(|model| sure_disk(pool.survey, model)).is_some()
        && pool.shares.iter().any(asks_for_disk)
    {
        reasons.push(Reason::DiskUnknown);
    }
    if let pods @ 1.. = pool.displaced.iter().map(|(_, count)| count).sum() {
        reasons.push(Reason::Displaced { pods });
    }
    let hosts = &pool.hosts.occupied;
    if let pods @ 1.. = hosts.iter().map(|host| u64::from(host.unfollowed)).sum() {
        reasons.push(Reason::OtherPods { pods });
    }
    if let nodes @ 1.. = hosts.iter().filter(|host| host.pinned).count() as u64 {
        let sessions = hosts.iter().map(|host| u64::from(host.sessions)).sum();
        let busy = hosts.iter().filter(|host| host.sessions > 0).count() as u64;
        reasons.push(Reason::Pinned { nodes, busy, sessions });
    }
    if let nodes @ 1.. = figures.packed {
        let (sized_by, closed) = (model.map(|model| model.origin), pool.survey.holding);
        reasons.push(Reason::Packed { nodes, sized_by, constrained: pool.fixed, closed });
    }
    if let Some(to) = figures.placed.filter(|placed| *placed > figures.packed) {
        let occupied = pool.hosts.occupied.len() as u64;
        reasons.push(Reason::Placed { occupied, from: figures.packed, to });
    }
}

fn closed(survey: &Survey, reasons: &mut Vec<Reason>) {
    if survey.closed() == 0 {
        return;
    }
    for state in [State::Tainted, State::Retiring, State::Leaving, State::Dead, State::NeverJoined]
    {
        for hold_pods in [true, false] {
            if let instances @ 1.. =
                survey.count(|it| (it.state, it.occupied) == (state, hold_pods))
            {
                reasons.push(Reason::Closed { instances, state, hold_pods });
            }
        }
    }
}

/// The steps from the nodes that are needed to the floor.
fn adjustments(survey: &Survey, figures: &Figures, snapshot: &Snapshot, reasons: &mut Vec<Reason>) {
    let (needed, floor) = (figures.needed + survey.holding, figures.floor);
    let size = if floor > needed.max(figures.least) { floor } else { needed };
    if snapshot.cluster.stale {
        reasons.push(Reason::Stale { from: needed, to: size });
    } else if size > needed {
        reasons.push(Reason::Held { from: needed, to: size, hold: snapshot.settings.hold });
    }
    let (from, to) = (size, size.min(floor));
    if let Some(cause) = notices::obstacle(survey) {
        reasons.push(Reason::CannotLaunch { from, to, cause });
    } else if floor + survey.above >= survey.max && figures.held > 0 {
        reasons.push(Reason::AtMax { from, to, max: survey.max });
    } else if let Some(limit) = figures.limit.clone().filter(|_| floor < figures.held) {
        reasons.push(Reason::AtClusterLimit { from, to, limit });
    }
    if to < floor {
        reasons.push(Reason::AtMin { from: to, to: floor, min: survey.min });
    }
}

fn retiring(steps: &RetireSteps, reasons: &mut Vec<Reason>) {
    for cause in Cause::ALL {
        let count = |nodes: &[NodeRef]| nodes.iter().filter(|it| it.cause == cause).count() as u64;
        let (closed, awaiting) =
            (count(&steps.closed) + count(&steps.close), count(&steps.awaiting_room));
        let queued = steps.queued.iter().filter(|(_, its)| *its == cause).count() as u64;
        match cause {
            _ if closed + awaiting + queued == 0 => {}
            Cause::Surplus => reasons.push(Reason::Retiring { nodes: closed }),
            _ => reasons.push(Reason::Replacing { cause, closed, awaiting, queued }),
        }
    }
    reasons.extend(steps.halt.clone().map(Reason::Halted));
    if let nodes @ 1.. = steps.open.len() as u64 {
        reasons.push(Reason::Reopened { nodes });
    }
    if let nodes @ 1.. = steps.retirable.into() {
        reasons.push(Reason::Retirable { nodes });
    }
}
