//! What the next pod of a template will be, once admission has made it.

use std::sync::Arc;

use fleetnode_core::demand::FleetRef;
use fleetnode_core::pod::PodShape;

use super::{Samples, Shapes};
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::hash;
use crate::kubernetes::slim::{
    LimitRange, PersistentVolumeClaim, Pod, Requests, RuntimeClass, Stated, TemplateDetails,
    VolumeSource,
};

/// A pod template, and a pod that admission has made of it: a real one, or that of a dry run.
#[derive(Clone, Copy)]
pub(crate) struct Template<'t> {
    pub(crate) namespace: &'t Name,
    pub(crate) shape: &'t Arc<PodShape>,
    pub(crate) details: &'t TemplateDetails,
    pub(crate) sample: Option<&'t Pod>,
    /// What the sidecar requests that its controller adds, if that is known.
    pub(crate) sidecar: Option<&'t Stated>,
}

impl Shapes<'_> {
    /// The template's next pod, with new volumes where it has claim templates.
    pub(crate) fn next_pod(&mut self, template: Template) -> Arc<PodShape> {
        let classes = template.details.claim_templates.iter().map(|(_, class)| class.clone());
        self.with_volumes(template, classes.map(VolumeSource::Class))
    }

    /// A pod to go by for a fleet that has none now. A fleet that has one leaves it in `samples`.
    pub(crate) fn stand_in(
        &self,
        samples: &Samples,
        fleet: &Arc<FleetRef>,
        template: Template,
    ) -> Option<Arc<Pod>> {
        samples.stand_in(fleet, hash((self.admit(template), template.details)), template.sample)
    }

    /// The replicas of a StatefulSet that have no node and whose claims exist, in order. Each must
    /// run where its own volumes are.
    pub(crate) fn replicas_with_volumes(
        &mut self,
        template: Template,
        set: &str,
        first_ordinal: u32,
    ) -> Vec<Arc<PodShape>> {
        let (objects, namespace) = (self.objects, template.namespace);
        let mut replicas = Vec::new();
        for pod in (first_ordinal..=u32::MAX).map(|ordinal| format!("{set}-{ordinal}")) {
            let claims = template.details.claim_templates.iter();
            let claims: Vec<_> =
                claims.map(|(name, _)| Name::from(&*format!("{name}-{pod}"))).collect();
            let exists =
                |name| objects.all::<PersistentVolumeClaim>().get(namespace, name).is_some();
            if claims.is_empty() || !claims.iter().all(exists) {
                break;
            }
            if objects.pods.find(namespace, &pod).is_none_or(|it| it.node.is_none() || it.deleting)
            {
                replicas
                    .push(self.with_volumes(template, claims.into_iter().map(VolumeSource::Claim)));
            }
        }
        replicas
    }

    fn with_volumes(
        &mut self,
        template: Template,
        own: impl Iterator<Item = VolumeSource>,
    ) -> Arc<PodShape> {
        let volumes: Vec<_> = template.details.volumes.iter().cloned().chain(own).collect();
        let (mut shape, requests) = self.admit(template);
        let mut labels = &template.details.labels;
        if let Some(pod) = template.sample {
            follow(&mut shape, requests, pod);
            // A rule that selects by the hash of the template knows it only on a real pod.
            if pod.node.is_some() || pod.owner.is_some() {
                labels = &pod.labels;
                if !pod.shape.rules.is_empty() {
                    shape.rules.clone_from(&pod.shape.rules);
                }
            }
        }
        self.complete(template.namespace, labels, &volumes, &pod_shape(&shape))
    }

    /// Does what Kubernetes' own admission does: LimitRange defaults, and the RuntimeClass.
    pub(super) fn admit(&self, template: Template) -> (PodShape, Requests) {
        let (mut shape, mut requests) =
            (PodShape::clone(template.shape), template.details.requests.clone());
        template.sidecar.inspect(|sidecar| requests.size_assumed(sidecar));
        for range in self.limit_ranges(template.namespace) {
            requests.default_to(&range.requests);
        }
        if let Some(name) = &template.details.runtime_class
            && let Some(class) = self.objects.all::<RuntimeClass>().get(&Name::default(), name)
        {
            requests.overhead = class.0.requests.clone();
            shape.node_selector.extend(class.0.node_selector.clone());
            extend_unique(&mut shape.tolerations, &class.0.tolerations);
        }
        shape.requests = requests.total();
        (shape, requests)
    }

    pub(super) fn limit_ranges(&self, namespace: &Name) -> Vec<&LimitRange> {
        let ranges = self.objects.all::<LimitRange>().within(namespace);
        let mut ranges: Vec<&LimitRange> = ranges.map(|range| &**range).collect();
        ranges.sort_unstable_by_key(|range| &range.name);
        ranges
    }
}

/// Adds what webhooks did to a pod of the same template.
fn follow(shape: &mut PodShape, mut requests: Requests, pod: &Pod) {
    let admitted = &pod.shape;
    match pod.containers() {
        // It may have been resized in place, so only its injected containers tell of the next pod.
        Some(containers) if pod.resized => {
            requests.forget_assumed();
            requests.add_missing(containers);
            shape.requests = requests.total();
        }
        Some(containers) => {
            let mut containers = containers.clone();
            containers.add_missing(&requests);
            shape.requests = containers.total();
        }
        // Before Kubernetes 1.33 a finished resize leaves no trace.
        None => {
            requests.forget_assumed();
            shape.requests = requests.total();
            shape.requests.raise_to(&admitted.requests);
        }
    }
    if pod.daemon {
        return;
    }
    shape.node_selector.extend(admitted.node_selector.clone());
    if !admitted.required_affinity.is_empty() {
        shape.required_affinity.clone_from(&admitted.required_affinity);
    }
    extend_unique(&mut shape.preferred_affinity, &admitted.preferred_affinity);
    extend_unique(&mut shape.tolerations, &admitted.tolerations);
    extend_unique(&mut shape.claims, &admitted.claims);
    extend_unique(&mut shape.unmodelled, &admitted.unmodelled);
}

pub(super) fn extend_unique<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}
