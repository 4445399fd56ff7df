//! The first stage: each group as it stands, whose it is, and what its next node will be.

pub(crate) mod backoff;
pub(crate) mod hosts;
pub(crate) mod launches;
pub(crate) mod matching;
pub(crate) mod members;
pub(crate) mod model;
pub(crate) mod next_node;
pub(crate) mod ownership;
pub(crate) mod roll;
pub(crate) mod room;
pub(crate) mod taints;
pub(crate) mod variants;

use std::time::Duration;

use self::backoff::{Backoff, Wait};
use self::launches::Launches;
use self::matching::Traits;
use self::members::{Member, NodeIndex, State};
use self::model::{LastNode, Model};
use self::ownership::{ClusterTags, Ownership};
use self::roll::{Conditions, Progress, Roll};
use self::variants::Variants;
use crate::cloud::Group;
use crate::planner::clock::Clock;
use crate::planner::input::{DEFAULT_BOOT_TIME, Snapshot};

/// One group as it stands.
pub(crate) struct Survey<'a> {
    pub(crate) group: &'a Group,
    pub(crate) ownership: Ownership,
    /// Whether a node has shown it to be ours, and not just nothing speaks against that.
    pub(crate) surely_ours: bool,
    pub(crate) min: u64,
    pub(crate) max: u64,
    pub(crate) boot_time: Duration,
    pub(crate) members: Vec<Member<'a>>,
    pub(crate) model: Option<Model>,
    pub(crate) variants: Variants<'a>,
    /// The pause after a failed launch.
    pub(crate) backoff: Option<Wait>,
    pub(crate) roll: Progress,
    /// Members that offer no room but still hold pods.
    pub(crate) holding: u64,
    /// Members that offer no room and hold nothing.
    pub(crate) above: u64,
}

/// What the survey remembers of one group.
#[derive(Debug, Clone, Default)]
pub(crate) struct SurveyMemory {
    backoff: Backoff,
    pub(crate) roll: Option<Roll>,
    pub(crate) last_node: LastNode,
    pub(crate) launches: Launches,
    /// Its cluster tags when one of its instances was last a node here.
    pub(crate) joined_as: Option<ClusterTags>,
}

/// Marks the groups that are not this cluster's. `memories` are in the order of `surveys`.
pub(crate) fn settle_ownership<'m>(
    surveys: &mut [Survey],
    memories: impl Iterator<Item = &'m mut SurveyMemory>,
    snapshot: &Snapshot,
) {
    let groups = surveys.iter().zip(memories);
    let groups = groups.map(|(it, memory)| (it.group, &it.members[..], &mut memory.joined_as));
    let verdicts = ownership::judge(groups, snapshot);
    for (survey, verdict) in surveys.iter_mut().zip(verdicts) {
        (survey.ownership, survey.surely_ours) = verdict;
    }
}

fn count(members: &[Member], test: impl Fn(&Member) -> bool) -> u64 {
    members.iter().filter(|member| test(member)).count() as u64
}

impl<'a> Survey<'a> {
    pub(crate) fn new(
        group: &'a Group,
        snapshot: &Snapshot,
        index: &mut NodeIndex<'a>,
        memory: &mut SurveyMemory,
        clock: &mut Clock,
    ) -> Self {
        let boot_time = snapshot.boot_times.get(&group.name).copied().unwrap_or(DEFAULT_BOOT_TIME);
        let standalone = snapshot.settings.buy_for_unschedulable;
        let mut members = index.members(group, boot_time, standalone, &mut memory.launches, clock);
        let model = memory.last_node.model(group, &mut members, snapshot.cluster, clock);
        let backoff = memory.backoff.update(group, clock).cloned();
        let failing = backoff.is_some();
        let conditions = Conditions { group, settings: snapshot.settings, boot_time, failing };
        let roll = roll::choose(&mut memory.roll, &mut members, conditions, clock);
        let closed = |occupied| count(&members, |one| !one.is_open() && one.occupied == occupied);
        Self {
            group,
            ownership: Ownership::Ours,
            surely_ours: false,
            min: group.min().into(),
            max: group.max().into(),
            boot_time,
            variants: model
                .as_ref()
                .map(|it| Variants::new(group, &it.shape.labels))
                .unwrap_or_default(),
            model,
            backoff,
            roll,
            holding: closed(true),
            above: closed(false),
            members,
        }
    }

    /// Whether fleetnode sizes it at all.
    pub(crate) fn is_sized(&self) -> bool {
        self.group.refused.is_none() && self.ownership.is_ours()
    }

    /// How many members pass the test.
    pub(crate) fn count(&self, test: impl Fn(&Member) -> bool) -> u64 {
        count(&self.members, test)
    }

    /// The nodes that take pods now.
    pub(crate) fn ready(&self) -> u64 {
        self.count(|member| member.state == State::Ready)
    }

    /// Whether the cloud can be counted on for new instances.
    pub(crate) fn can_launch(&self) -> bool {
        self.backoff.is_none() && !self.group.launch_suspended && self.is_sized()
    }

    pub(crate) fn is_replacing(&self) -> bool {
        self.members.iter().any(|member| member.departure.is_some())
    }

    /// The members that offer no room.
    pub(crate) fn closed(&self) -> u64 {
        self.holding + self.above
    }

    /// The most open nodes that it can have.
    pub(crate) fn limit(&self) -> u64 {
        let most = if self.can_launch() { self.max } else { self.members.len() as u64 };
        most.min(self.max).saturating_sub(self.closed())
    }

    /// The nodes that it has or will get whatever is planned, closed ones included.
    pub(crate) fn size(&self) -> u64 {
        let asked = u64::from(self.group.desired).max(self.min);
        if self.can_launch() { asked } else { asked.min(self.members.len() as u64) }
    }

    /// The open nodes that are asked for and not yet ready.
    pub(crate) fn coming(&self) -> u64 {
        let missing = if self.can_launch() { self.group.missing() } else { 0 };
        let booting = |member: &Member| member.state == State::Coming && !member.occupied;
        if self.ownership.is_ours() { self.count(booting) + u64::from(missing) } else { 0 }
    }

    /// The labels and taints of a new node.
    pub(crate) fn traits(&self) -> Option<Traits<'_>> {
        let shape = &self.model.as_ref()?.shape;
        let (labels, varying) = (&shape.labels, &self.variants.any);
        Some(Traits { node: None, labels, expected: None, varying, taints: &shape.taints })
    }
}
