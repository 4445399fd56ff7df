//! `ReadWriteOncePod` claims: of the pods that mount one, only one can run.

use rustc_hash::FxHashMap;

use crate::kubernetes::slim::{PersistentVolumeClaim, Pod, VolumeSource};
use crate::kubernetes::{Name, Objects};

/// The names of the `ReadWriteOncePod` claims among these volumes.
pub(super) fn claims<'a>(
    objects: &'a Objects,
    namespace: &'a Name,
    volumes: &'a [VolumeSource],
) -> impl Iterator<Item = &'a Name> {
    volumes.iter().filter_map(move |volume| {
        let VolumeSource::Claim(name) = volume else { return None };
        objects.all::<PersistentVolumeClaim>().get(namespace, name)?.exclusive.then_some(name)
    })
}

/// The pod that has each such claim, or is next in line for it.
pub(super) struct Holders<'a> {
    objects: &'a Objects,
    pods: FxHashMap<(&'a Name, &'a Name), &'a Pod>,
}

impl<'a> Holders<'a> {
    pub(super) fn new(objects: &'a Objects) -> Self {
        let mut pods = FxHashMap::<_, &Pod>::default();
        if objects.all::<PersistentVolumeClaim>().iter().any(|claim| claim.exclusive) {
            let order = |pod: &'a Pod| (pod.node.is_none(), pod.created, &pod.name);
            for pod in objects.pods.iter().filter(|pod| !pod.finished && !pod.deleting) {
                for claim in claims(objects, &pod.namespace, pod.volumes()) {
                    let holder = pods.entry((&pod.namespace, claim)).or_insert(pod);
                    *holder = std::cmp::min_by_key(*holder, &**pod, |pod| order(pod));
                }
            }
        }
        Self { objects, pods }
    }

    /// Whether it waits for a claim that another pod has, which no node would change.
    pub(super) fn keep_out(&self, pod: &'a Pod) -> bool {
        claims(self.objects, &pod.namespace, pod.volumes()).any(|claim| {
            self.pods.get(&(&pod.namespace, claim)).is_some_and(|holder| holder.name != pod.name)
        })
    }
}
