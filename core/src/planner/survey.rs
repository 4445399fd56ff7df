//! Each group as it stands: its members, its model, and whether it can grow.

use std::time::Duration;

use super::backoff::Wait;
use super::clock::Clock;
use super::matching::Traits;
use super::members::{Member, Roster, State};
use super::memory::Memory;
use super::model::Model;
use super::{DEFAULT_BOOT_TIME, Snapshot};
use crate::cloud::Group;

/// One group as it stands.
pub(super) struct Survey<'a> {
    pub(super) group: &'a Group,
    pub(super) min: u64,
    pub(super) max: u64,
    pub(super) boot_time: Duration,
    pub(super) members: Vec<Member<'a>>,
    pub(super) model: Option<Model>,
    /// The pause after a failed launch.
    pub(super) backoff: Option<Wait>,
    /// Members that offer no room but still hold pods.
    pub(super) holding: u64,
    /// Members that offer no room and hold nothing.
    pub(super) above: u64,
    /// The open nodes that the last plan asked for.
    pub(super) promised: u64,
    /// The nodes that the last plan placed demand on, before it packed them more tightly.
    pub(super) stood_on: u64,
}

/// Surveys every group, in the order of their names and of `memory.groups`.
pub(super) fn survey<'a>(
    snapshot: &Snapshot<'a>,
    roster: &mut Roster<'a>,
    memory: &mut Memory,
    clock: &mut Clock,
) -> Vec<Survey<'a>> {
    let mut groups: Vec<&Group> = snapshot.groups.iter().map(|group| &**group).collect();
    groups.sort_by_key(|group| &group.name);
    memory.keep_groups(groups.iter().map(|group| &group.name));
    let surveys = groups.into_iter().zip(&mut memory.groups).map(|(group, (_, memory))| {
        let boot_time = snapshot.boot_times.get(&group.name).copied().unwrap_or(DEFAULT_BOOT_TIME);
        let members = roster.members(group, boot_time, memory, clock);
        let closed = |occupied| count(&members, |one| !one.is_open() && one.occupied == occupied);
        Survey {
            group,
            min: group.min().into(),
            max: group.max().into(),
            boot_time,
            model: memory.last_node.model(group, &members, clock.now),
            backoff: memory.backoff.update(group, clock).cloned(),
            holding: closed(true),
            above: closed(false),
            promised: memory.open.held(),
            stood_on: memory.stood_on,
            members,
        }
    });
    surveys.collect()
}

fn count(members: &[Member], test: impl Fn(&Member) -> bool) -> u64 {
    members.iter().filter(|member| test(member)).count() as u64
}

impl Survey<'_> {
    /// How many members pass the test.
    pub(super) fn count(&self, test: impl Fn(&Member) -> bool) -> u64 {
        count(&self.members, test)
    }

    /// The nodes that take pods now.
    pub(super) fn ready(&self) -> u64 {
        self.count(|member| member.state == State::Ready)
    }

    /// Whether the cloud can be counted on for new instances.
    pub(super) fn can_launch(&self) -> bool {
        self.backoff.is_none() && !self.group.launch_suspended && self.group.refused.is_none()
    }

    /// The members that offer no room.
    pub(super) fn closed(&self) -> u64 {
        self.holding + self.above
    }

    /// The most open nodes that it can have.
    pub(super) fn limit(&self) -> u64 {
        let most = if self.can_launch() { self.max } else { self.members.len() as u64 };
        most.min(self.max).saturating_sub(self.closed())
    }

    /// The nodes that it has or will get whatever is planned, closed ones included.
    pub(super) fn size(&self) -> u64 {
        let asked = u64::from(self.group.desired).max(self.min);
        if self.can_launch() { asked } else { asked.min(self.members.len() as u64) }
    }

    /// The open nodes that are asked for and not yet ready.
    pub(super) fn coming(&self) -> u64 {
        let missing = if self.can_launch() { self.group.missing() } else { 0 };
        self.count(|member| member.state == State::Coming && !member.occupied) + u64::from(missing)
    }

    /// The labels and taints of a new node.
    pub(super) fn traits(&self) -> Option<Traits<'_>> {
        let shape = &self.model.as_ref()?.shape;
        let zones = &self.group.zones;
        Some(Traits { labels: &shape.labels, expected: None, taints: &shape.taints, zones })
    }
}
