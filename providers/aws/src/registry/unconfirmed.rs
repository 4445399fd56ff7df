//! Writes that AWS has accepted and that its listings may not show yet.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::cloud::{Group, InstanceId, InstanceState};
use tokio::time::Instant;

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
    ///
    /// This is worked out before the call, and in absolute values, because a listing that already
    /// shows the write may land before its reply does.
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
                let lower = decrement.then(|| desired(group.desired.saturating_sub(1)));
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

/// One group's changes, oldest first, each with when its reply came and when it will have settled.
#[derive(Debug, Default)]
pub(super) struct Unconfirmed(Vec<(Change, Tick, Instant)>);

impl Unconfirmed {
    /// Takes note of changes about to be sent. Even if their reply is lost, an old value that
    /// they bring back is no longer a sign of a stale listing.
    pub(super) fn expect(&mut self, coming: &[Change]) {
        for (old, _, settled) in &mut self.0 {
            if coming.iter().any(|change| change.undoes(old)) {
                *settled = Instant::now();
            }
        }
    }

    /// Makes the changes to the group in memory, and keeps them.
    pub(super) fn add(&mut self, changes: Vec<Change>, now: Tick, group: &mut Group) {
        for change in changes {
            change.apply(group);
            let settled = Instant::now() + change.settle();
            self.0.push((change, now, settled));
        }
    }

    /// Brings a listing up to date, and forgets the changes that it has overtaken.
    pub(super) fn replay(&mut self, listed: &mut Group, began: Tick) {
        let lowers = |change: &Change| matches!(change, Change::Desired { from, to } if to < from);
        // One listing that shows a raise is no promise that the next will, and a size that is
        // taken for lower than it is could be written back.
        let only_raised = !self.0.iter().any(|(change, ..)| lowers(change));
        self.0.retain(|(change, done, settled)| {
            let settling = Instant::now() < *settled;
            let stale = began < *done || (settling && change.is_missing_from(listed));
            if stale {
                change.apply(listed);
            }
            stale || (settling && only_raised && matches!(change, Change::Desired { .. }))
        });
    }

    /// Whether only another listing can tell if a value in memory is still true.
    pub(super) fn in_doubt(&self) -> bool {
        self.0.iter().any(|(change, ..)| !matches!(change, Change::Terminated(_)))
    }
}
