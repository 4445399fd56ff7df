//! All that the registry's mutex guards, and the rules by which listings change it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{
    Bounds, Group, GroupName, Instance, InstanceId, InstanceState, NamedGroup, TagFilter,
};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::entry::Entry;
use super::lookup::Misses;
use super::refresh::Pace;
use crate::api::Asg;
use crate::template::Catalog;

/// How long an instance that has left the list keeps its group, since its Node outlives it.
pub(super) const LINGER: Duration = Duration::from_secs(600);

/// Orders reads, writes and registrations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tick(u64);

/// When a call began.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    pub(super) tick: Tick,
    pub(super) at: Timestamp,
}

pub(super) struct Owner {
    pub(super) group: GroupName,
    pub(super) provider_id: Arc<str>,
    /// When the group stopped listing the instance.
    left: Option<Instant>,
}

#[derive(Default)]
pub(super) struct State {
    region: String,
    clock: Tick,
    pub(super) version: u64,
    pub(super) named: BTreeMap<GroupName, Option<Bounds>>,
    pub(super) filter: TagFilter,
    /// When the choice of groups last grew.
    chosen: Tick,
    /// When the newest full listing that has landed began.
    listed: Tick,
    pub(super) groups: BTreeMap<GroupName, Entry>,
    /// When each group went, so that an older listing does not bring it back.
    dropped: FxHashMap<GroupName, Tick>,
    owners: FxHashMap<InstanceId, Owner>,
    pub(super) misses: Misses,
    pub(super) pace: Pace,
}

impl State {
    pub(super) fn new(region: &str) -> Self {
        Self { region: region.to_owned(), ..Self::default() }
    }

    pub(super) fn now(&mut self) -> Moment {
        self.clock.0 += 1;
        Moment { tick: self.clock, at: Timestamp::now() }
    }

    pub(super) fn register(&mut self, group: NamedGroup) -> bool {
        if self.named.insert(group.name.clone(), group.bounds) == Some(group.bounds) {
            return false;
        }
        self.choose_more();
        self.edit(&group.name, |_| ());
        true
    }

    pub(super) fn discover(&mut self, filter: TagFilter) -> bool {
        if self.filter == filter {
            return false;
        }
        self.filter = filter;
        self.choose_more();
        let now = self.clock;
        self.remove_where(now, |state, entry| !state.is_chosen(&entry.asg.group));
        true
    }

    fn choose_more(&mut self) {
        self.chosen = self.now().tick;
        self.misses.forget();
        if self.listed > Tick::default() {
            self.pace.hurry();
        }
    }

    pub(super) fn unregister(&mut self, name: &GroupName) -> bool {
        let known = self.named.remove(name).is_some() || self.groups.contains_key(name);
        let now = self.now().tick;
        self.remove(name, now);
        known
    }

    fn is_chosen(&self, group: &Group) -> bool {
        self.named.contains_key(&group.name) || self.filter.matches(&group.tags)
    }

    pub(super) fn owner(&self, instance: &str) -> Option<&Owner> {
        self.owners.get(instance).filter(|owner| owner.left.is_none_or(|at| at.elapsed() < LINGER))
    }

    /// Takes a listing of all chosen groups.
    pub(super) fn take_listing(&mut self, listing: Vec<Asg>, began: Moment) {
        if began.tick < self.listed {
            return;
        }
        self.listed = began.tick;
        let names: FxHashSet<_> = listing.iter().map(|asg| asg.group.name.clone()).collect();
        self.remove_where(began.tick, |_, entry| {
            entry.read.tick < began.tick && !names.contains(&entry.asg.group.name)
        });
        // A listing that has missed a group proves no instance foreign.
        let mut whole = self.chosen < began.tick;
        for asg in listing {
            let name = asg.group.name.clone();
            if self.groups.contains_key(&name) {
                self.take_group(&name, Some(asg), began);
            } else if self.dropped.get(&name).is_some_and(|dropped| *dropped > began.tick) {
                whole = false;
            } else if self.is_chosen(&asg.group) {
                self.add(asg, began);
            }
        }
        self.dropped.retain(|_, dropped| *dropped > began.tick);
        self.owners.retain(|_, owner| owner.left.is_none_or(|at| at.elapsed() < LINGER));
        if whole {
            self.misses.settle(began.tick, |id| self.owners.contains_key(id));
        }
    }

    /// Takes what a call has shown of one registered group; `None` if it does not exist.
    pub(super) fn take_group(&mut self, name: &GroupName, asg: Option<Asg>, began: Moment) {
        if self.groups.get(name).is_none_or(|entry| entry.read.tick > began.tick) {
            return;
        }
        match asg.filter(|asg| self.is_chosen(&asg.group)) {
            Some(asg) => self.edit(name, |entry| entry.list(asg, began)),
            None => self.remove(name, began.tick),
        }
    }

    pub(super) fn take_hardware(&mut self, catalog: &Catalog) {
        let changed = self.groups.iter().filter_map(|(name, entry)| {
            let hardware = catalog.hardware(&entry.asg);
            (hardware != entry.hardware).then(|| (name.clone(), hardware))
        });
        for (name, hardware) in changed.collect::<Vec<_>>() {
            self.edit(&name, |entry| entry.hardware = hardware);
        }
    }

    fn add(&mut self, asg: Asg, began: Moment) {
        let (name, entry) = (asg.group.name.clone(), Entry::new(asg, began));
        own(&mut self.owners, &entry.view);
        self.groups.insert(name.clone(), entry);
        self.version += 1;
        self.misses.forget();
        self.edit(&name, |_| ());
    }

    /// Changes a registered group, and keeps its view and the instance map in step.
    pub(super) fn edit(&mut self, name: &GroupName, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.groups.get_mut(name) else { return };
        change(entry);
        let Some(old) = entry.render(self.named.get(name).copied().flatten(), &self.region) else {
            return;
        };
        self.version += 1;
        if old.instances != entry.view.instances {
            old.instances.iter().for_each(|instance| disown(&mut self.owners, name, instance));
            own(&mut self.owners, &entry.view);
        }
    }

    fn remove_where(&mut self, at: Tick, gone: impl Fn(&Self, &Entry) -> bool) {
        let names = self.groups.iter().filter(|(_, entry)| gone(self, entry));
        let names: Vec<_> = names.map(|(name, _)| name.clone()).collect();
        names.iter().for_each(|name| self.remove(name, at));
    }

    fn remove(&mut self, name: &GroupName, at: Tick) {
        self.dropped.insert(name.clone(), at);
        if self.groups.remove(name).is_some() {
            self.owners.retain(|_, owner| owner.group != *name);
            self.version += 1;
        }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        if self.listed < self.chosen {
            return Vec::new();
        }
        let region = &self.region;
        let absent = self.named.keys().filter(|name| !self.groups.contains_key(*name));
        let mut warnings: Vec<_> = absent
            .map(|name| format!("{region} has no group named {name}; check --nodes and AWS_REGION"))
            .collect();
        let mut tags = self.groups.values().map(|entry| &entry.view.tags);
        if !self.filter.is_empty() && !tags.any(|tags| self.filter.matches(tags)) {
            warnings.push(format!(
                "no group in {region} matches {}; a group needs all of these tags",
                self.filter
            ));
        }
        warnings
    }
}

fn own(owners: &mut FxHashMap<InstanceId, Owner>, group: &Group) {
    owners.extend(group.instances.iter().map(|instance| {
        let (group, provider_id) = (group.name.clone(), instance.provider_id.clone());
        (instance.id.clone(), Owner { group, provider_id, left: None })
    }));
}

fn disown(owners: &mut FxHashMap<InstanceId, Owner>, group: &GroupName, instance: &Instance) {
    let Some(owner) = owners.get_mut(&instance.id).filter(|owner| owner.group == *group) else {
        return;
    };
    owner.left = Some(Instant::now());
    // It was detached, not terminated, and lives on as nobody's.
    if instance.state == InstanceState::Inactive {
        owners.remove(&instance.id);
    }
}
