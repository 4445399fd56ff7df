//! All that the registry's mutex guards, and the rules by which listings change it.

use std::collections::BTreeMap;

use fleetnode_core::cloud::{Bounds, ChosenBy, Group, GroupName, NamedGroup, TagFilter};
use fleetnode_core::retiring::Causes;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::entry::Entry;
use super::lookup::Misses;
use super::owners::Owners;
use super::refresh::Pace;
use crate::api::Asg;
use crate::notice::Notices;
use crate::price::PriceList;
use crate::template::Catalog;

/// Orders reads, writes and registrations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tick(u64);

/// When a call began.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    pub(super) tick: Tick,
    pub(super) at: Instant,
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
    pub(super) listed_at: Option<Instant>,
    pub(super) groups: BTreeMap<GroupName, Entry>,
    /// When each group went, so that an older listing does not bring it back.
    dropped: FxHashMap<GroupName, Tick>,
    pub(super) owners: Owners,
    pub(super) misses: Misses,
    pub(super) pace: Pace,
    pub(super) retire: Causes,
    pub(super) notices: Notices,
    pub(super) prices: PriceList,
}

impl State {
    pub(super) fn new(region: &str) -> Self {
        Self { region: region.to_owned(), ..Self::default() }
    }

    pub(super) fn now(&mut self) -> Moment {
        self.clock.0 += 1;
        Moment { tick: self.clock, at: Instant::now() }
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
        let unchosen = self.groups.iter().filter(|(_, entry)| !self.is_chosen(&entry.asg.group));
        for name in unchosen.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.remove(&name, self.clock, "other tags are now asked for");
        }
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
        self.remove(name, now, "the program asked for that");
        known
    }

    pub(super) fn is_chosen(&self, group: &Group) -> bool {
        self.named.contains_key(&group.name) || self.filter.matches(&group.tags)
    }

    /// Takes a listing of all chosen groups.
    pub(super) fn take_listing(&mut self, listing: Vec<Asg>, began: Moment) {
        if began.tick < self.listed {
            return;
        }
        (self.listed, self.listed_at) = (began.tick, Some(began.at));
        let names: FxHashSet<_> = listing.iter().map(|asg| &asg.group.name).collect();
        let absent = self.groups.keys().filter(|name| !names.contains(name));
        for name in absent.cloned().collect::<Vec<_>>() {
            self.take_group(&name, None, began);
        }
        // A listing that has missed a group proves no instance foreign.
        let mut complete = self.chosen < began.tick;
        for asg in listing {
            let name = asg.group.name.clone();
            complete &= !self.was_dropped_since(&name, began.tick);
            self.take_group(&name, Some(asg), began);
        }
        self.dropped.retain(|_, dropped| *dropped > began.tick);
        self.owners.forget_expired();
        if complete {
            self.misses.settle(began.tick, |id| self.owners.get(id.as_str()).is_some());
        }
    }

    /// Takes what a call has shown of one group; `None` if the reply lacked it.
    pub(super) fn take_group(&mut self, name: &GroupName, asg: Option<Asg>, began: Moment) {
        let chosen = asg.as_ref().is_some_and(|asg| self.is_chosen(&asg.group));
        let Some(entry) = self.groups.get_mut(name) else {
            let current = began.tick >= self.listed && !self.was_dropped_since(name, began.tick);
            if let Some(asg) = asg.filter(|_| chosen && current) {
                self.add(asg, began);
            }
            return;
        };
        // Of two replies the later may be the stale one, so a rise counts whichever shows it.
        let rise = entry.written.is_none_or(|written| written < began.tick)
            && asg.as_ref().is_some_and(|asg| asg.group.desired > entry.view.desired);
        if entry.read.tick > began.tick && !rise {
            return;
        }
        let began = if entry.read.tick > began.tick { entry.read } else { began };
        if entry.losses.group_is_gone(chosen, began.at) {
            let cause = match self.named.contains_key(name) {
                true => "AWS no longer lists it".to_owned(),
                false => format!("it was deleted, or no longer matches {}", self.filter),
            };
            return self.remove(name, began.tick, &cause);
        }
        self.edit(name, |entry| asg.into_iter().for_each(|asg| entry.list(asg, began)));
    }

    fn was_dropped_since(&self, name: &GroupName, tick: Tick) -> bool {
        !self.groups.contains_key(name) && self.dropped.get(name).is_some_and(|at| *at > tick)
    }

    pub(super) fn take_hardware(&mut self, catalog: &Catalog) {
        let changed = self.groups.iter().filter_map(|(name, entry)| {
            let hardware = catalog.hardware(&entry.asg);
            (hardware != entry.hardware).then(|| (name.clone(), hardware))
        });
        for (name, hardware) in changed.collect::<Vec<_>>() {
            self.edit(&name, |entry| (entry.hardware, entry.template) = (hardware, None));
        }
    }

    fn add(&mut self, asg: Asg, began: Moment) {
        let (name, entry) = (asg.group.name.clone(), Entry::new(asg, began));
        self.owners.update(&[], &entry.view);
        self.groups.insert(name.clone(), entry);
        self.version += 1;
        self.misses.forget();
        self.edit(&name, |_| ());
    }

    /// Changes a registered group, and keeps its view and the instance map in step.
    pub(super) fn edit(&mut self, name: &GroupName, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.groups.get_mut(name) else { return };
        change(entry);
        let named = self.named.get(name);
        let chosen_by = named.map_or_else(|| self.filter.chooses_by(), |_| ChosenBy::Name);
        let given = named.copied().flatten();
        let Some(old) = entry.render(chosen_by, given, &self.region, &self.notices, &self.prices)
        else {
            return;
        };
        self.version += 1;
        if old.instances != entry.view.instances {
            self.owners.update(&old.instances, &entry.view);
        }
    }

    fn remove(&mut self, name: &GroupName, at: Tick, cause: &str) {
        self.dropped.insert(name.clone(), at);
        if self.groups.remove(name).is_some() {
            tracing::warn!(group = name.as_str(), "unregistered group {name}: {cause}");
            self.owners.forget_group(name);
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
