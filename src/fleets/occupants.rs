//! The pods of one node, judged for retiring.

use std::sync::Arc;

use fleetnode_core::cluster::PodKind;
use fleetnode_core::demand::FleetRef;

use super::draft::Fleets;
use super::kind::View;
use super::sessions::{self, Judges};
use super::{owners, pods};
use crate::kubernetes::{Key, Kind, Versions};

/// One pod of a node, DaemonSets' aside.
pub(super) struct Occupant {
    pub(super) key: Key,
    pub(super) kind: PodKind,
    pub(super) fleet: Option<Arc<FleetRef>>,
    pub(super) ready: bool,
    /// Whether it is on its way out already.
    pub(super) ending: bool,
    /// The kind of the object that stands for it, and that object's mark.
    pub(super) object: Kind,
    pub(super) mark: Option<String>,
    pub(super) removal: Option<Removal>,
}

/// How to remove an idle pod, with the resource version at which it was seen to be idle.
pub(super) enum Removal {
    Evict(String),
    /// An allocation changes the object that stands for the pod, and not the pod.
    Delete(String),
}

/// From a view whose objects hold the node's pods and no others, in the order of their names.
pub(super) fn of<'a>(
    fleets: &mut Fleets<'a>,
    view: View<'a>,
    versions: &Versions,
) -> Vec<Occupant> {
    let mut judges = Judges::new(owners(), view);
    let mut fleet_of = pods::fleet_finder(fleets);
    let all = view.objects.pods.sorted().into_iter().filter(|pod| !pod.daemon);
    all.map(|pod| {
        let (verdict, key) = (judges.verdict(pod), (pod.namespace.clone(), pod.name.clone()));
        let object = verdict.wrapper.map_or_else(Kind::pods, |wrapper| (wrapper.kind)());
        // With no version the write would be unconditional.
        let version = |kind: &str| {
            versions.get(&(kind.to_owned(), key.clone())).filter(|it| !it.is_empty()).cloned()
        };
        let removal = match verdict.wrapper {
            Some(wrapper) if wrapper.deletable => version(&object.name).map(Removal::Delete),
            _ => version("Pod").map(Removal::Evict),
        };
        let shown =
            judges.sessions.iter().any(|(_, it)| (it.namespace, it.name) == (&key.0, &key.1));
        Occupant {
            kind: if shown { PodKind::Session } else { sessions::kind(pod, &verdict) },
            fleet: fleet_of(pod, &verdict),
            ready: verdict.ready,
            ending: pod.deleting || verdict.ending,
            mark: sessions::mark(pod, &verdict).map(str::to_owned),
            key,
            object,
            removal,
        }
    })
    .collect()
}
