//! One pod a node is modelled only among pods that all ask for it. This finds the other cases.

use std::sync::Arc;

use fleetnode_core::pod::PodShape;

use super::draft::Fleets;
use crate::kubernetes::SelectorIndex;

/// Marks the fleets whose anti-affinity also matches, in their namespace, a pod or a fleet without it.
pub(super) fn note_strangers(fleets: &mut Fleets<'_>) {
    let objects = fleets.objects;
    let (mut index, mut templates) = (SelectorIndex::new(), Vec::new());
    for (place, draft) in fleets.drafts.iter().enumerate() {
        let Some((company, shape)) = draft.company.zip(draft.template.as_ref()) else { continue };
        templates.push((draft.namespace, &company.labels, Arc::clone(shape)));
        for (selector, claim) in &company.shuns {
            index.insert(draft.namespace, selector, (place, claim));
        }
    }
    let pods = index.namespaces().flat_map(|namespace| objects.pods.within(namespace));
    let pods = pods.filter(|pod| !pod.finished);
    let pods = pods.map(|pod| (&pod.namespace, &pod.labels, &pod.shape));
    let templates = templates.iter().map(|(namespace, labels, shape)| (*namespace, *labels, shape));
    let has = |shape: &PodShape, name: &String| shape.claims.iter().any(|it| it.name == *name);
    for (namespace, labels, shape) in templates.chain(pods) {
        for (place, claim) in index.matching(namespace, labels) {
            if let Some(draft) = fleets.drafts.get_mut(place).filter(|_| !has(shape, claim)) {
                draft.shuns_strangers = true;
            }
        }
    }
}
