//! The map from each instance to its group.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Group, GroupName, Instance, InstanceId, InstanceState};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::confirm::is_terminating;

/// How long a terminated instance keeps its group, since its Node outlives it.
pub(super) const LINGER: Duration = Duration::from_secs(600);

/// A group that lists an instance.
pub(super) struct Owner {
    pub(super) group: GroupName,
    pub(super) provider_id: Arc<str>,
    /// Whether the latest reply listed it, and whether as more than detaching or on standby.
    rank: (bool, bool),
    /// When it left the list, terminated.
    left: Option<Instant>,
}

impl Owner {
    fn stands(&self) -> bool {
        self.left.is_none_or(|at| at.elapsed() < LINGER)
    }
}

/// While an instance moves, two groups list it. Each instance's groups are kept oldest first.
#[derive(Default)]
pub(super) struct Owners(FxHashMap<InstanceId, Vec<Owner>>);

impl Owners {
    /// Of groups with an equal rank, it is the one that the instance came to last.
    pub(super) fn get(&self, instance: &str) -> Option<&Owner> {
        self.0.get(instance)?.iter().filter(|owner| owner.stands()).max_by_key(|owner| owner.rank)
    }

    /// Follows a group from the instances that it had to those that it has.
    pub(super) fn update(&mut self, had: &[Instance], group: &Group) {
        let now = Instant::now();
        for instance in had {
            let mut owners = self.0.get_mut(&instance.id).into_iter().flatten();
            if let Some(owner) = owners.find(|owner| owner.group == group.name) {
                (owner.rank, owner.left) = ((false, false), Some(now));
            }
        }
        for instance in &group.instances {
            let owner = Owner {
                group: group.name.clone(),
                provider_id: instance.provider_id.clone(),
                rank: (!instance.unconfirmed, instance.state != InstanceState::Inactive),
                left: None,
            };
            let owners = self.0.entry(instance.id.clone()).or_default();
            match owners.iter_mut().find(|old| old.group == group.name) {
                Some(old) => *old = owner,
                None => owners.push(owner),
            }
        }
        // One that left without terminating was detached, and lives on outside the group.
        for instance in had.iter().filter(|instance| !is_terminating(instance)) {
            if let Some(owners) = self.0.get_mut(&instance.id) {
                owners.retain(|owner| owner.group != group.name || owner.left.is_none());
            }
        }
    }

    pub(super) fn forget_group(&mut self, name: &GroupName) {
        self.retain(|owner| owner.group != *name);
    }

    pub(super) fn forget_expired(&mut self) {
        self.retain(Owner::stands);
    }

    fn retain(&mut self, keep: impl Fn(&Owner) -> bool) {
        self.0.retain(|_, owners| {
            owners.retain(&keep);
            !owners.is_empty()
        });
    }
}
