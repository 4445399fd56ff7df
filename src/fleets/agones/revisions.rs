//! Which GameServerSets and game servers are of an older template than their Fleet's.

use std::sync::Arc;

use super::fleet::{Fleet, GameServerSet};
use super::server::GameServer;
use crate::kubernetes::{Name, Objects, Outdated, outdated};

pub(crate) struct Revisions<'a> {
    objects: &'a Objects,
    sets: Outdated<'a>,
}

impl<'a> Revisions<'a> {
    /// In files no controller answers an edit with a new set, so a changed image counts.
    pub(crate) fn new(objects: &'a Objects, from_files: bool) -> Self {
        let sets = objects.all::<GameServerSet>().iter().filter_map(|set| {
            let namespace = &set.meta.namespace;
            let fleet = objects.all::<Fleet>().get(namespace, set.fleet.as_ref()?)?;
            // Agones respells a template as it copies it, so a digest that differs proves nothing.
            let same = set.template.digest == fleet.template.digest;
            let edited = from_files && set.template.images != fleet.template.images;
            let fits = Arc::ptr_eq(&set.template.shape, &fleet.template.shape) && !edited;
            let rank = fits.then_some((u64::from(same), set.meta.created));
            Some(((namespace, &fleet.meta.name), &set.meta.name, rank))
        });
        Self { objects, sets: outdated(sets.collect()) }
    }

    pub(crate) fn is_outdated(&self, server: &GameServer) -> bool {
        let namespace = &server.namespace;
        let of_set = server.set.as_ref().and_then(|set| self.is_outdated_set(namespace, set));
        of_set.unwrap_or_else(|| {
            let fleets = self.objects.all::<Fleet>();
            let fleet = server.fleet.as_ref().and_then(|name| fleets.get(namespace, name));
            fleet.is_some_and(|fleet| !Arc::ptr_eq(&fleet.template.shape, &server.shape))
        })
    }

    pub(super) fn is_outdated_set(&self, namespace: &Name, set: &Name) -> Option<bool> {
        self.sets.get(&(namespace, set)).copied()
    }
}
