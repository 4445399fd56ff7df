//! Holds back what a listing says has fallen or gone, until later listings have said so too.
//!
//! Auto Scaling is eventually consistent. Believing a rise too soon costs nothing, but a size that
//! is taken for lower than it is gets written back, and AWS then ends instances.

use std::time::Duration;

use fleetnode_core::cloud::{Group, Instance, InstanceId, InstanceState};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

/// How long every reply must agree on a loss, and how many they must be.
pub(super) const CONFIRM_TIME: Duration = Duration::from_secs(20);
pub(super) const CONFIRM_REPLIES: u32 = 3;

/// An unbroken run of replies that show the same loss.
#[derive(Debug)]
struct Streak {
    since: Instant,
    replies: u32,
}

impl Streak {
    fn new(since: Instant) -> Self {
        Self { since, replies: 0 }
    }

    /// Counts the reply to a call that began at this time, and says whether the loss is confirmed.
    fn confirms(&mut self, began: Instant) -> bool {
        self.replies += 1;
        self.replies >= CONFIRM_REPLIES && began >= self.since + CONFIRM_TIME
    }
}

/// A number that replies show lower than it is believed to be, and the highest that they show.
#[derive(Debug, Default)]
struct Fall(Option<(Streak, u32)>);

impl Fall {
    /// The number to believe after this reply.
    fn weigh(&mut self, believed: u32, listed: u32, began: Instant) -> u32 {
        if listed >= believed {
            self.0 = None;
            return listed;
        }
        let (streak, highest) = self.0.get_or_insert((Streak::new(began), listed));
        *highest = listed.max(*highest).min(believed);
        if !streak.confirms(began) {
            return believed;
        }
        let confirmed = *highest;
        self.0 = None;
        self.weigh(confirmed, listed, began)
    }
}

/// Notices a number that goes back to what it has just been. One of the replies was then stale.
#[derive(Debug, Default)]
struct Wavering {
    last: Option<u32>,
    /// The value before that, and when a reply first showed another.
    before: Option<(u32, Instant)>,
    in_doubt: bool,
}

impl Wavering {
    fn see(&mut self, listed: u32, began: Instant) {
        self.before.take_if(|(_, left)| began >= *left + CONFIRM_TIME);
        self.in_doubt = self.before.is_some_and(|(value, _)| self.in_doubt || value == listed);
        if let Some(last) = self.last.replace(listed).filter(|last| *last != listed)
            && !self.in_doubt
        {
            self.before = Some((last, began));
        }
    }
}

/// The losses of one group that await confirmation.
#[derive(Debug, Default)]
pub(super) struct Losses {
    group: Option<Streak>,
    desired: Fall,
    min: Fall,
    /// A stale `MinSize` can be the higher one, and would hide the operator's edit.
    wavering_min: Wavering,
    instances: FxHashMap<InstanceId, Streak>,
}

impl Losses {
    pub(super) fn any(&self) -> bool {
        self.group.is_some()
            || self.desired.0.is_some()
            || self.min.0.is_some()
            || self.wavering_min.in_doubt
            || !self.instances.is_empty()
    }

    /// Counts a reply that does or does not have the group, and says whether it is gone.
    pub(super) fn group_is_gone(&mut self, found: bool, began: Instant) -> bool {
        if found {
            self.group = None;
        }
        !found && self.group.get_or_insert(Streak::new(began)).confirms(began)
    }

    /// Replies from before a write say nothing of the size that it set.
    pub(super) fn desired_was_written(&mut self) {
        self.desired = Fall::default();
    }

    pub(super) fn min_was_written(&mut self) {
        (self.min, self.wavering_min) = Default::default();
    }

    /// Puts back into a listing what it has lost, unless the loss is confirmed or explained.
    pub(super) fn weigh(&mut self, believed: &Group, listed: &mut Group, began: Instant) {
        // No instance comes back from terminating, so a reply that shows more of that is newer.
        let terminating = listed.instances.iter().filter(|it| is_terminating(it));
        let terminating: FxHashSet<_> = terminating.map(|instance| &instance.id).collect();
        let ended = believed.live().filter(|instance| terminating.contains(&instance.id)).count();
        let explained = believed.desired.saturating_sub(u32::try_from(ended).unwrap_or(u32::MAX));
        listed.desired = self.desired.weigh(explained, listed.desired, began);

        self.wavering_min.see(listed.cloud.min, began);
        // The tags say whose MinSize it is, so an old one must not be shown beside new tags.
        let min = if listed.tags == believed.tags { believed.cloud.min } else { 0 };
        listed.cloud.min = self.min.weigh(min, listed.cloud.min, began);
        if self.desired.0.is_some() || self.min.0.is_some() {
            listed.cloud.max = listed.cloud.max.max(listed.desired).max(listed.cloud.min);
        }
        self.weigh_instances(believed, listed, began);
    }

    fn weigh_instances(&mut self, believed: &Group, listed: &mut Group, began: Instant) {
        let present: FxHashSet<_> = listed.instances.iter().map(|it| it.id.clone()).collect();
        let mut streaks = std::mem::take(&mut self.instances);
        for instance in &believed.instances {
            if present.contains(&instance.id) || is_terminating(instance) {
                continue;
            }
            let mut streak = streaks.remove(&instance.id).unwrap_or(Streak::new(began));
            if !streak.confirms(began) {
                self.instances.insert(instance.id.clone(), streak);
                let mut kept = instance.clone();
                kept.unconfirmed = true;
                listed.instances.push(kept);
            }
        }
        // AWS keeps no order, and an unchanged group must compare equal.
        listed.instances.sort_by(|a, b| a.id.cmp(&b.id));
    }
}

pub(super) fn is_terminating(instance: &Instance) -> bool {
    instance.state == InstanceState::Terminating
}
