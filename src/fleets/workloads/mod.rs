//! Deployments, StatefulSets and other kinds with `/scale`, opted in or pointed at by a scaler.

#[cfg(test)]
mod tests;

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::draft::Fleets;
use super::kind::{FleetKind, Judge, OwnsPods, Permission, View};
use crate::kubernetes::slim::{Target, Workload};
use crate::kubernetes::{Kind, SelectorIndex};

pub(super) static KIND: FleetKind = FleetKind {
    name: "workloads",
    objects: || ["Deployment", "ReplicaSet", "StatefulSet"].map(Kind::workload).into(),
    scaling: &[Permission {
        group: "apps",
        resources: "deployments/scale statefulsets/scale",
        verbs: "get patch",
    }],
    retiring: &[],
    optional: false,
    owner: Some(&Workloads),
    scaler: None,
};

struct Workloads;

impl OwnsPods for Workloads {
    fn follow(&self, fleets: &mut Fleets<'_>) {
        for kind in ["Deployment", "StatefulSet"] {
            let opted_in = |workload: &&Workload| workload.settings.follow == Some(true);
            let mut workloads: Vec<_> = fleets.objects.apps(kind).filter(opted_in).collect();
            workloads.sort_by_key(|workload| (&workload.meta.namespace, &workload.meta.name));
            for workload in workloads {
                let target = Target::new("apps/v1", kind, &workload.meta.name);
                fleets.add_workload(&target, workload, &workload.settings);
            }
        }
    }

    /// A pod is replaced if Kubernetes' own controllers keep its count, or a workload selects it.
    fn judge<'a>(&self, view: View<'a>) -> Option<Judge<'a>> {
        let objects = view.cached;
        let selectors = LazyCell::new(move || {
            let mut index = SelectorIndex::new();
            for workload in objects.workloads().filter(|it| !it.selector.is_empty()) {
                index.insert(&workload.meta.namespace, &workload.selector, ());
            }
            index
        });
        let mut selected = FxHashMap::default();
        Some(Box::new(move |pod, verdict| {
            verdict.replaceable = match &pod.owner {
                Some(owner) => {
                    matches!(&*owner.kind, "ReplicaSet" | "StatefulSet" | "ReplicationController")
                        || objects.workload(&pod.namespace, owner).is_some()
                }
                None => *selected
                    .entry((&pod.namespace, &pod.labels))
                    .or_insert_with(|| !selectors.matching(&pod.namespace, &pod.labels).is_empty()),
            };
        }))
    }
}
