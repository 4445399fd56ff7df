//! Which instances `standalone` mode may remove.

use super::FloorMemory;
use crate::cloud::InstanceId;
use crate::cluster::REMOVAL_TAINT;
use crate::planner::clock::Clock;
use crate::planner::input::Snapshot;
use crate::planner::survey::Survey;
use crate::planner::survey::launches::Launch;
use crate::planner::survey::members::{Member, State};

/// Whether anything may be terminated in this group now.
fn may_terminate(survey: &Survey, snapshot: &Snapshot) -> bool {
    !snapshot.cluster.stale && !survey.group.terminate_suspended && survey.is_sized()
}

/// The instances that were meant for this cluster and never became a node.
pub(crate) fn never_joined(survey: &Survey, snapshot: &Snapshot) -> Vec<InstanceId> {
    let has_node = survey.members.iter().any(|member| member.node.is_some());
    let meant_for_us = |member: &Member| match member.history.launch {
        Launch::Ours => true,
        Launch::Seen => survey.surely_ours,
        Launch::Unseen => has_node,
    };
    let late = survey.members.iter().filter(|member| member.state == State::NeverJoined);
    let allowed = late.filter(|it| {
        may_terminate(survey, snapshot)
            && meant_for_us(it)
            && !survey.group.has_singled_out(it.instance)
    });
    let mut ids: Vec<_> = allowed.map(|member| member.instance.id.clone()).collect();
    ids.sort_unstable();
    ids
}

/// The instances above the floor whose nodes have been empty for the hold, best to remove first.
pub(crate) fn removable(
    survey: &Survey,
    floor: u64,
    snapshot: &Snapshot,
    memory: &mut FloorMemory,
    clock: &mut Clock,
) -> Vec<InstanceId> {
    if snapshot.cluster.stale {
        return Vec::new();
    }
    let empty_since = std::mem::take(&mut memory.empty);
    let mut idle = Vec::new();
    for member in survey.members.iter().filter(|it| !it.occupied && it.state != State::Coming) {
        let Some(node) = member.node else { continue };
        let id = &member.instance.id;
        let since = empty_since.get(id).copied().unwrap_or(clock.watched());
        memory.empty.insert(id.clone(), since);
        // fleetnode lifts its own protection from an empty node, so any that is left is an operator's.
        let kept = node.scale_down_disabled || survey.group.has_singled_out(member.instance);
        if !kept && clock.has_watched(since, snapshot.settings.hold) {
            // A removal that has begun goes on, so that the choice does not wander.
            let untouched = !node.shape.taints.iter().any(|taint| taint.key == REMOVAL_TAINT);
            idle.push((member.state, untouched, since, id));
        }
    }
    if !may_terminate(survey, snapshot) {
        return Vec::new();
    }
    idle.sort_unstable();
    // A ready node is not given up for one that is still on its way.
    let surplus = (survey.ready() + survey.holding).saturating_sub(floor);
    let closed = idle.iter().filter(|(state, ..)| *state != State::Ready).count() as u64;
    let most = u64::from(survey.group.desired).saturating_sub(floor).min(closed + surplus);
    idle.into_iter().take(most as usize).map(|(.., id)| id.clone()).collect()
}
