//! The next step for each node that is being replaced: room first, unless the cloud has set a deadline.

use rustc_hash::FxHashMap;

use super::Retirer;
use super::buffer::is_movable;
use super::candidates::stays_in_group;
use super::steps::{NodeRef, RetireSteps};
use crate::cloud::InstanceId;
use crate::cluster::{Node, Pod, PodKind};
use crate::planner::clock::{Clock, Watched};
use crate::planner::demand::pod_set::PodSet;
use crate::planner::demand::tier::Tier;
use crate::planner::floor::Figures;
use crate::planner::placement::pool::{Pool, Rehoused};
use crate::planner::survey::hosts::{may_spill, successors};
use crate::planner::survey::matching::Traits;
use crate::planner::survey::members::Member;
use crate::planner::survey::roll::{Halt, patience};
use crate::retiring::Cause;

/// Whether a pod that left this node for that cause could land on it again.
pub(crate) fn would_return(pod: &Pod, node: &Node, cause: Cause) -> bool {
    let taints = [cause.taint()];
    Traits { taints: &taints, ..Traits::of(node) }.forbidding(&pod.shape).is_none()
}

/// Which of a node's pods have room on ready nodes.
struct Room {
    idle: bool,
    all: bool,
}

/// One node's wait for room.
#[derive(Debug, Clone, Copy)]
pub(super) struct Wait {
    /// The open nodes that the group needed when it was chosen.
    needed: u64,
    /// Since when the nodes for it could be bought.
    since: Watched,
}

impl<'r, 'a> Retirer<'r, 'a> {
    /// `awaited` is handed from plan to plan.
    pub(super) fn replace(
        &mut self,
        pool: &Pool<'a>,
        figures: &Figures,
        awaited: &mut FxHashMap<InstanceId, Wait>,
        steps: &mut RetireSteps,
        clock: &mut Clock,
    ) {
        let (survey, cluster, earlier) =
            (pool.survey, self.snapshot.cluster, std::mem::take(awaited));
        (steps.halt, steps.queued) = (survey.roll.halt.clone(), survey.roll.queued.clone());
        let going = survey.members.iter().filter_map(|member| {
            let (node, departure) = member.node.zip(member.departure)?;
            let (cause, deadline) = (departure.cause, departure.deadline);
            Some((member, node, NodeRef { cause, deadline, ..NodeRef::new(member.instance, node) }))
        });
        let mut going: Vec<_> = going.collect();
        going.sort_by_key(|(_, node, it)| {
            (it.deadline.is_none(), node.retiring.is_none(), &node.name)
        });

        let desired = u64::from(survey.group.desired);
        let growing = figures.target > desired || survey.coming() > 0;
        let needed = figures.floor.saturating_sub(survey.holding);
        let above = desired.saturating_sub(figures.floor) as usize;
        let held = figures.floor > figures.least.max(figures.needed + survey.holding);
        let mut rehoused = pool.rehoused.clone();
        for (member, node, name) in going {
            let (room, urgent) = (self.take_room(&mut rehoused, member), name.deadline.is_some());
            let halted = survey.roll.halt.as_ref().is_some_and(|halt| halt.stops(name.cause));
            let stopped = !urgent && (halted || cluster.stale);
            let now = node.retiring.map(|_| NodeRef::new(member.instance, node));
            if now.as_ref() == Some(&name) {
                if halted && name.cause == Cause::Outdated && self.pods_wait(pool) {
                    steps.open.push(name);
                    continue;
                }
                steps.closed.push(name.clone());
            } else {
                // Growth that comes later does not hold it up, or it would wait all morning.
                let fresh = Wait { needed, since: clock.watched() };
                let mut wait = earlier.get(&name.instance).copied().unwrap_or(fresh);
                wait.needed = wait.needed.min(needed);
                if !urgent && (stopped || !room.all || (growing && survey.ready() < wait.needed)) {
                    // The group's own new instances are watched more closely, and speak first.
                    let overdue = patience(survey.boot_time).saturating_add(survey.boot_time);
                    if !room.all && self.lacks_nodes(pool, member) {
                        steps.halt.get_or_insert(Halt::NoRoom(name.name.clone()));
                        wait.since = fresh.since;
                    } else if clock.has_watched(wait.since, overdue) {
                        steps.halt.get_or_insert(Halt::Overdue(name.name.clone()));
                    }
                    awaited.insert(name.instance.clone(), wait);
                    steps.awaiting_room.push(name);
                    steps.closed.extend(now);
                    continue;
                }
                steps.close.push(name.clone());
                if !urgent {
                    continue;
                }
            }
            if stopped {
                continue;
            }
            if member.occupied {
                if urgent || room.idle {
                    self.empty(pool, node, name, steps);
                }
            } else if !node.scale_down_disabled
                && !survey.group.terminate_suspended
                && !survey.group.has_singled_out(member.instance)
            {
                let keeps_min = urgent || !growing || survey.ready() + survey.holding >= survey.min;
                if steps.finish.len() < above && keeps_min {
                    steps.finish.push(name);
                } else if above == 0 && !growing && !held && survey.can_launch() {
                    steps.renew.get_or_insert(name);
                }
            }
        }
    }

    /// Moves the node's idle replicas, and evicts its other pods once nothing else keeps it.
    fn empty(&mut self, pool: &Pool, node: &Node, name: NodeRef, steps: &mut RetireSteps) {
        let pods = || node.pods.iter().filter(|pod| stays_in_group(pod));
        // Nothing is gained by ending a pod that would come back, or that no other node would take.
        let is_left = |pod: &&Pod| {
            let homeless = match self.set_of(pod) {
                Some((_, set)) => set.choices.is_empty() && set.may_grow(),
                None => pool.rehoused.get(&Rehoused::key(&pod.shape)).is_some_and(|it| it.homeless),
            };
            pod.kind == PodKind::Idle && (homeless || would_return(pod, node, name.cause))
        };
        let left: Vec<_> = pods().filter(is_left).map(|pod| pod.fleet).collect();
        let cluster = self.snapshot.cluster;
        steps.moves.extend(self.spare().moves(cluster, node, &name, &left));
        let evictable = |pod: &Pod| pod.kind == PodKind::Idle && !is_movable(pod);
        let last = name.deadline.is_some() || (!node.busy && pods().all(evictable));
        if last && left.is_empty() && pods().any(evictable) {
            steps.evict.push(name);
        }
    }

    /// Sets room aside for the member's pods.
    fn take_room(&mut self, rehoused: &mut FxHashMap<usize, Rehoused>, member: &Member) -> Room {
        let mut pods: Vec<_> = successors(member).collect();
        pods.sort_by_key(|pod| pod.kind != PodKind::Idle);
        let mut room = Room { idle: true, all: true };
        for pod in pods {
            let found = match self.set_of(pod) {
                Some((at, set)) => {
                    let left = self.room.entry(at).or_insert_with(|| {
                        let unwanted = set.pods.leaving - set.successors();
                        (set.placed.on_ready + unwanted).saturating_sub(set.coming[Tier::Decided])
                    });
                    std::mem::replace(left, left.saturating_sub(1)) > 0
                }
                None => rehoused.get_mut(&Rehoused::key(&pod.shape)).is_some_and(|it| {
                    let left = it.on_ready.saturating_sub(1);
                    std::mem::replace(&mut it.on_ready, left) > 0
                }),
            };
            room.idle &= found || pod.kind != PodKind::Idle;
            room.all &= found;
        }
        room
    }

    /// Whether some of the member's pods have no room even on the nodes that can be bought.
    fn lacks_nodes(&self, pool: &Pool, member: &Member) -> bool {
        successors(member).any(|pod| match self.set_of(pod) {
            Some((_, set)) => set.unplaced() > 0,
            None => pool.rehoused.get(&Rehoused::key(&pod.shape)).is_some_and(|it| it.unplaced > 0),
        })
    }

    /// Whether a fleet of the group has pods for which the scheduler finds no node.
    fn pods_wait(&self, pool: &Pool) -> bool {
        let mut sets = pool.shares.iter().map(|share| &self.sets[share.set]);
        sets.any(|set| {
            set.pods.unschedulable > 0 && set.placed.with_room < set.coming[Tier::Decided]
        })
    }

    /// The pod set that has made room for the pod's successor, with its place.
    fn set_of(&self, pod: &Pod) -> Option<(usize, &'r PodSet<'a>)> {
        let at = pod.fleet.filter(|_| may_spill(pod))? as usize;
        Some((at, self.sets.get(at)?))
    }
}
