//! Which instances `standalone` mode may remove.

use super::Snapshot;
use super::clock::Clock;
use super::members::State;
use super::memory::GroupMemory;
use super::survey::Survey;
use crate::cloud::InstanceId;
use crate::cluster::REMOVAL_TAINT;
use crate::time::after;

/// Whether anything may be terminated in this group now.
fn may_terminate(survey: &Survey, snapshot: &Snapshot) -> bool {
    !snapshot.cluster.stale && !survey.group.terminate_suspended && survey.group.refused.is_none()
}

/// The instances that never became a node.
pub(super) fn never_joined(survey: &Survey, snapshot: &Snapshot) -> Vec<InstanceId> {
    let late = survey.members.iter().filter(|member| member.state == State::NeverJoined);
    let allowed = late.filter(|_| may_terminate(survey, snapshot));
    let mut ids: Vec<_> = allowed.map(|member| member.instance.id.clone()).collect();
    ids.sort_unstable();
    ids
}

/// The instances above the floor whose nodes have been empty for the hold, best to remove first.
pub(super) fn removable(
    survey: &Survey,
    floor: u64,
    snapshot: &Snapshot,
    memory: &mut GroupMemory,
    clock: &mut Clock,
) -> Vec<InstanceId> {
    let empty_since = std::mem::take(&mut memory.empty);
    if snapshot.cluster.stale {
        return Vec::new();
    }
    let mut idle = Vec::new();
    for member in survey.members.iter().filter(|it| !it.occupied && it.state != State::Coming) {
        let Some(node) = member.node else { continue };
        let id = &member.instance.id;
        let since = empty_since.get(id).copied().unwrap_or(clock.now);
        memory.empty.insert(id.clone(), since);
        if !node.scale_down_disabled && clock.reached(after(since, snapshot.settings.hold)) {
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
