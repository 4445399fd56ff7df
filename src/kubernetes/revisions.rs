//! Which pods and ReplicaSets are of an older template than their owner's.

use std::hash::Hash;
use std::sync::Arc;

use fleetnode_core::pod::PodShape;
use rustc_hash::FxHashMap;

use super::intern::Name;
use super::objects::Objects;
use super::slim::{Pod, Target, Workload};

/// Whether each set, by namespace and name, is outdated.
pub(crate) type Outdated<'a> = FxHashMap<(&'a Name, &'a Name), bool>;

pub(crate) struct Revisions<'a> {
    objects: &'a Objects,
    replica_sets: Outdated<'a>,
}

impl<'a> Revisions<'a> {
    pub(crate) fn new(objects: &'a Objects) -> Self {
        Self::with(objects, false)
    }

    /// In files no controller answers an edit with a new set, so any difference counts. In a cluster
    /// that would start an endless rollout wherever a webhook rewrites the sets' images.
    pub(crate) fn with(objects: &'a Objects, from_files: bool) -> Self {
        let replica_sets = objects.apps("ReplicaSet").filter_map(|set| {
            let (namespace, reference) = (&set.meta.namespace, set.meta.owner.as_ref()?);
            let owner = objects.workload(namespace, reference)?;
            // Until the set for a changed template exists, none is current.
            let template = objects.template(owner);
            let edited = from_files
                && reference.is("apps", "Deployment")
                && (owner.images, &owner.template) != (set.images, &set.template);
            let similar = template.is_none_or(|own| alike(own, set.template.as_ref()));
            let fits = owner.paused || (similar && !edited && !objects.is_being_recreated(set));
            let rank = fits.then_some((set.revision, set.meta.created));
            Some(((namespace, reference), &set.meta.name, rank))
        });
        Self { objects, replica_sets: outdated(replica_sets.collect()) }
    }

    /// Whether a rollout will replace this pod.
    pub(crate) fn is_outdated(&self, pod: &Pod) -> bool {
        let Some(owner) = &pod.owner else { return false };
        if &*owner.kind == "ReplicaSet" {
            return self.replica_sets.get(&(&pod.namespace, &owner.name)) == Some(&true);
        }
        self.update_revision(&pod.namespace, owner).is_some_and(|current| {
            // OpenKruise's workloads leave their own name out of the label.
            pod.labels.get("controller-revision-hash").is_some_and(|own| !current.ends_with(own))
        })
    }

    fn update_revision(&self, namespace: &Name, owner: &Target) -> Option<&Name> {
        self.objects.workload(namespace, owner)?.update_revision.as_ref()
    }
}

/// Compares sizes only: controllers add affinity terms of their own to a set's template.
fn alike(owner: &PodShape, set: Option<&Arc<PodShape>>) -> bool {
    set.is_none_or(|set| set.requests == owner.requests && set.node_selector == owner.node_selector)
}

type Rank = Option<(u64, jiff::Timestamp)>;

/// Of each owner's sets, the one of the highest rank is current. One with no rank cannot be.
pub(crate) fn outdated<'a, Owner: Copy + Eq + Hash>(
    sets: Vec<((&'a Name, Owner), &'a Name, Rank)>,
) -> Outdated<'a> {
    let mut best = FxHashMap::default();
    for (owner, name, rank) in &sets {
        let best = best.entry(*owner).or_insert((*rank, *name));
        *best = (*best).max((*rank, *name));
    }
    let judge = |(owner, name, rank): ((&'a Name, Owner), &'a Name, Rank)| {
        ((owner.0, name), rank.is_none() || best.get(&owner) != Some(&(rank, name)))
    };
    sets.into_iter().map(judge).collect()
}

impl Objects {
    /// Whether a Deployment waits for this ReplicaSet's pods to end before it makes the next set,
    /// as the strategy `Recreate` does. A mere scale to zero still counts the pods as updated.
    pub(crate) fn is_being_recreated(&self, set: &Workload) -> bool {
        let owner = set.meta.owner.as_ref().filter(|owner| owner.is("apps", "Deployment"));
        let owner = || self.workload(&set.meta.namespace, owner?);
        set.replicas == 0 && set.current > 0 && owner().is_some_and(|owner| owner.none_updated)
    }

    /// A workload's pod template, be it its own or borrowed.
    pub(crate) fn template<'a>(&'a self, workload: &'a Workload) -> Option<&'a Arc<PodShape>> {
        self.template_holder(workload).template.as_ref()
    }

    /// The workload that has this one's template and selector.
    pub(crate) fn template_holder<'a>(&'a self, workload: &'a Workload) -> &'a Workload {
        let lender = workload.template_from.as_ref();
        lender.and_then(|from| self.workload(&workload.meta.namespace, from)).unwrap_or(workload)
    }
}
