//! Which pods FleetScalers count as allocated.

use rustc_hash::FxHashMap;

use super::FleetScaler;
use crate::fleets::kind::View;
use crate::fleets::{agones, flagger};
use crate::kubernetes::slim::Pod;
use crate::kubernetes::{LabelSet, Name, Objects, Selector, SelectorIndex};

pub(super) struct Allocations<'a> {
    /// Each FleetScaler under its target's selector.
    scalers: SelectorIndex<'a, &'a FleetScaler>,
    answers: FxHashMap<(&'a Name, &'a LabelSet), Option<Allocation<'a>>>,
}

/// The state of a pod of a FleetScaler that has an `allocatedSelector`.
#[derive(Clone, Copy)]
pub(super) enum Allocation<'a> {
    Free,
    For(&'a FleetScaler),
}

impl<'a> Allocations<'a> {
    pub(super) fn new(view: View<'a>) -> Self {
        static ANY_POD: Selector = Selector::EVERYTHING;
        let mut scalers = SelectorIndex::new();
        for scaler in view.objects.all::<FleetScaler>().sorted() {
            if scaler.allocated.is_none() || agones::is_fleet(&scaler.target) {
                continue;
            }
            let namespace = &scaler.meta.namespace;
            // With the target out of sight, any pod that looks allocated may be one of its own.
            let target = view.cached.workload(namespace, &scaler.target);
            scalers.insert(namespace, target.map_or(&ANY_POD, |target| &target.selector), scaler);
            // Under a Canary it is the primary's pods that serve.
            let primary = view.cached.workload(namespace, &flagger::primary(&scaler.target));
            if let Some(primary) = primary.filter(|primary| flagger::is_primary(primary)) {
                scalers.insert(namespace, &primary.selector, scaler);
            }
        }
        Self { scalers, answers: FxHashMap::default() }
    }

    pub(super) fn of(&mut self, pod: &'a Pod) -> Option<Allocation<'a>> {
        if pod.daemon || pod.finished || !self.scalers.covers(&pod.namespace) {
            return None;
        }
        *self.answers.entry((&pod.namespace, &pod.labels)).or_insert_with(|| {
            let scalers = self.scalers.matching(&pod.namespace, &pod.labels);
            let holds = |it: &&FleetScaler| it.allocated.iter().any(|own| own.matches(&pod.labels));
            let holder = scalers.iter().copied().find(holds).map(Allocation::For);
            holder.or((!scalers.is_empty()).then_some(Allocation::Free))
        })
    }

    /// The allocated pods of each FleetScaler, by its namespace and name.
    pub(super) fn count(&mut self, objects: &'a Objects) -> FxHashMap<(&'a Name, &'a Name), u32> {
        let mut counts = FxHashMap::default();
        let namespaces: Vec<_> = self.scalers.namespaces().collect();
        for pod in namespaces.into_iter().flat_map(|namespace| objects.pods.within(namespace)) {
            if let Some(Allocation::For(scaler)) = self.of(pod).filter(|_| !pod.deleting) {
                *counts.entry((&scaler.meta.namespace, &scaler.meta.name)).or_default() += 1;
            }
        }
        counts
    }
}
