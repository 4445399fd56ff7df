//! Writes that AWS has accepted and that its listings may not show yet.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::cloud::{Group, InstanceId, InstanceState};
use tokio::time::Instant;

use super::confirm::is_terminating;
use super::state::Tick;
use crate::api::Write;

/// How long after a write the old value in a listing is taken for stale, not for someone's edit.
pub(super) const SETTLE: Duration = Duration::from_secs(15);
/// No instance comes back from being terminated, so that is believed for far longer.
const SETTLE_TERMINATED: Duration = Duration::from_secs(600);

/// One value that a write changes.
#[derive(Debug, Clone)]
pub(super) enum Change {
    Desired { from: u32, to: u32 },
    Min { from: u32, to: u32 },
    Tag { key: String, from: Option<String>, to: Option<String> },
    Protected { instance: InstanceId, to: bool },
    Terminated(InstanceId),
}

impl Change {
    /// What the write will do to the group as it stands.
    pub(super) fn of(write: &Write, group: &Group) -> Vec<Self> {
        let desired = |to| Self::Desired { from: group.desired, to };
        let tag = |key: &String, to| Self::Tag {
            key: key.clone(),
            from: group.tags.get(key).cloned(),
            to,
        };
        match write {
            Write::Desired(to) => vec![desired(*to)],
            Write::MinSize(to) => {
                let min = Self::Min { from: group.cloud.min, to: *to };
                if *to > group.desired { vec![min, desired(*to)] } else { vec![min] }
            }
            Write::MinAndDesired { min, desired: to } => {
                vec![Self::Min { from: group.cloud.min, to: *min }, desired(*to)]
            }
            Write::Terminate { instance, decrement } => {
                // A listing that shows it terminating has already lowered the size in memory.
                let counts = group.instance(instance).is_some_and(|it| !is_terminating(it));
                let lower =
                    (*decrement && counts).then(|| desired(group.desired.saturating_sub(1)));
                lower.into_iter().chain([Self::Terminated(instance.clone())]).collect()
            }
            Write::Protect { instances, protected } => instances
                .iter()
                .map(|instance| Self::Protected { instance: instance.clone(), to: *protected })
                .collect(),
            Write::SetTags(tags) => {
                tags.iter().map(|(key, to)| tag(key, Some(to.clone()))).collect()
            }
            Write::DeleteTags(keys) => keys.iter().map(|key| tag(key, None)).collect(),
        }
    }

    fn undoes(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::Desired { to, .. }, Self::Desired { from, .. })
            | (Self::Min { to, .. }, Self::Min { from, .. }) => to == from,
            (Self::Tag { key, to, .. }, Self::Tag { key: old_key, from, .. }) => {
                (key, to) == (old_key, from)
            }
            (Self::Protected { instance, to }, Self::Protected { instance: same, to: was }) => {
                instance == same && to != was
            }
            _ => false,
        }
    }

    fn settle(&self) -> Duration {
        if matches!(self, Self::Terminated(_)) { SETTLE_TERMINATED } else { SETTLE }
    }

    /// Whether the group looks as it did before. Any third value is someone else's, and stands.
    fn is_missing_from(&self, group: &Group) -> bool {
        match self {
            Self::Desired { from, .. } => group.desired == *from,
            Self::Min { from, .. } => group.cloud.min == *from,
            Self::Tag { key, from, .. } => group.tags.get(key) == from.as_ref(),
            Self::Protected { instance, to } => {
                group.instance(instance).is_some_and(|instance| instance.protected != *to)
            }
            Self::Terminated(_) => true,
        }
    }

    /// As `apply`, for a listing that may also show later changes in the same direction.
    fn catch_up(&self, listed: &mut Group) {
        match self {
            Self::Desired { from, to } if to < from => listed.desired = listed.desired.min(*to),
            Self::Desired { to, .. } => listed.desired = listed.desired.max(*to),
            _ => self.apply(listed),
        }
    }

    fn apply(&self, group: &mut Group) {
        let mut instances = group.instances.iter_mut();
        match self {
            Self::Desired { to, .. } => group.desired = *to,
            Self::Min { to, .. } => group.cloud.min = *to,
            Self::Tag { key, to, .. } => set_tag(&mut group.tags, key, to.as_deref()),
            Self::Protected { instance, to } => {
                if let Some(instance) = instances.find(|listed| listed.id == *instance) {
                    instance.protected = *to;
                }
            }
            Self::Terminated(instance) => {
                if let Some(instance) = instances.find(|listed| listed.id == *instance) {
                    instance.state = InstanceState::Terminating;
                }
            }
        }
    }
}

fn set_tag(tags: &mut BTreeMap<String, String>, key: &str, value: Option<&str>) {
    match value {
        Some(value) => tags.insert(key.to_owned(), value.to_owned()),
        None => tags.remove(key),
    };
}

#[derive(Debug, Default)]
pub(super) struct RecentWrites {
    /// Oldest first, each with when its reply came and when it will have settled.
    done: Vec<(Change, Tick, Instant)>,
    /// The terminates that were sent and not refused, each with when it will have settled.
    sent: Vec<(InstanceId, Instant)>,
}

impl RecentWrites {
    /// Takes note of changes about to be sent. Even if their reply is lost, an old value that
    /// they bring back is no longer a sign of a stale listing.
    pub(super) fn expect(&mut self, coming: &[Change]) {
        let now = Instant::now();
        for (old, _, settled) in &mut self.done {
            if coming.iter().any(|change| change.undoes(old)) {
                *settled = now;
            }
        }
        for change in coming {
            if let Change::Terminated(instance) = change {
                self.sent.push((instance.clone(), now + SETTLE));
            }
        }
    }

    pub(super) fn terminate_was_refused(&mut self, instance: &InstanceId) {
        self.sent.retain(|(sent, _)| sent != instance);
    }

    /// Makes the changes to the group in memory, and keeps them.
    pub(super) fn add(&mut self, changes: Vec<Change>, now: Tick, group: &mut Group) {
        for change in changes {
            change.apply(group);
            let settled = Instant::now() + change.settle();
            self.done.push((change, now, settled));
        }
    }

    /// Whether the listing is surely older than a write that lowered the group.
    pub(super) fn prove_stale(&self, listed: &Group, began: Tick) -> bool {
        self.done.iter().any(|(change, done, _)| match change {
            Change::Desired { from, to } => to < from && began < *done,
            Change::Terminated(id) => listed.live().any(|instance| instance.id == *id),
            _ => false,
        })
    }

    /// Brings a listing up to date, and forgets the changes that it has overtaken.
    pub(super) fn replay(&mut self, believed: &Group, listed: &mut Group, began: Tick) {
        let now = Instant::now();
        self.done.retain(|(change, done, settled)| {
            let stale = began < *done || (now < *settled && change.is_missing_from(listed));
            if stale {
                change.catch_up(listed);
            }
            stale
        });
        // Whoever terminated an instance, a stale listing must not bring it back.
        let ending = listed.instances.iter().filter(|it| is_terminating(it));
        for instance in ending.filter(|it| !believed.instance(&it.id).is_some_and(is_terminating)) {
            let change = Change::Terminated(instance.id.clone());
            self.done.push((change, began, now + SETTLE_TERMINATED));
        }
        // An instance can be gone before the reply to its terminate comes, if that ever does.
        self.sent.retain(|(_, settled)| now < *settled);
        for (id, _) in &self.sent {
            let known = believed.instance(id).filter(|it| !is_terminating(it));
            if let Some(known) = known.filter(|_| listed.instance(id).is_none()) {
                let mut gone = known.clone();
                gone.state = InstanceState::Terminating;
                listed.instances.push(gone);
            }
        }
    }

    /// Whether only another listing can tell if a value in memory is still true.
    pub(super) fn await_listing(&self) -> bool {
        self.done.iter().any(|(change, ..)| !matches!(change, Change::Terminated(_)))
    }
}
