//! When each of a group's instances was first seen, and its node's times on our own clock.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::cloud::{Group, InstanceId};
use crate::cluster::Node;
use crate::time::{Monotonic, Now};

/// What was seen of an instance's launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Launch {
    /// It was there when its group was first seen.
    Unseen,
    /// It came later, though no plan asked for it.
    Seen,
    /// A plan asked for it, or it has been a node here.
    Ours,
}

/// An instance's past.
#[derive(Debug, Clone, Copy)]
pub(crate) struct History {
    pub(crate) launch: Launch,
    /// When its node was made; without one, since when it has had none.
    pub(crate) since: Monotonic,
    /// When its node's readiness last changed.
    pub(crate) ready_changed: Monotonic,
    /// The node's own stamps for those two.
    stamps: Option<(Timestamp, Timestamp)>,
}

/// One group's instances from plan to plan.
#[derive(Debug, Clone, Default)]
pub(crate) struct Launches {
    instances: FxHashMap<InstanceId, History>,
    /// The size that the last plan asked for.
    pub(crate) asked: u64,
    /// The last plan from current watches.
    watched: Option<Monotonic>,
}

impl Launches {
    /// Takes in the group's live instances, each with its node, and answers their histories.
    pub(crate) fn observe<'a>(
        &mut self,
        group: &Group,
        nodes: impl Iterator<Item = Option<&'a Node>>,
        now: Now,
        stale: bool,
    ) -> Vec<History> {
        let known = || group.live().filter(|it| self.instances.contains_key(&it.id)).count();
        let launch = match self.watched {
            None => Launch::Unseen,
            Some(_) if self.asked > known() as u64 => Launch::Ours,
            Some(_) => Launch::Seen,
        };
        let new =
            History { launch, since: now.monotonic, ready_changed: now.monotonic, stamps: None };
        let histories = group.live().zip(nodes).map(|(instance, node)| {
            let history = self.instances.entry(instance.id.clone()).or_insert(new);
            history.see(node, now, self.watched);
            *history
        });
        let histories: Vec<_> = histories.collect();
        if self.instances.len() > histories.len() {
            let ids = group.live().map(|instance| instance.id.clone());
            self.instances = ids.zip(histories.iter().copied()).collect();
        }
        if !stale {
            self.watched = Some(now.monotonic);
        }
        histories
    }
}

impl History {
    /// Each stamp is read once. Whatever its clock says, what the last plan did not see happened
    /// between then and now.
    fn see(&mut self, node: Option<&Node>, now: Now, last_plan: Option<Monotonic>) {
        let stamps = node.map(|node| (node.created, node.ready_changed));
        let when = |stamp| last_plan.map_or(now.past(stamp), |last| now.past(stamp).max(last));
        match (std::mem::replace(&mut self.stamps, stamps), stamps) {
            (Some(_), None) => (self.launch, self.since) = (Launch::Ours, now.monotonic),
            (None, None) => {}
            (old, Some((created, ready_changed))) => {
                if old.is_none_or(|old| old.0 != created) {
                    self.since = when(created);
                }
                if old.is_none_or(|old| old.1 != ready_changed) {
                    self.ready_changed = when(ready_changed);
                }
            }
        }
    }
}
