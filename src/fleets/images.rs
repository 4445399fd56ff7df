//! The images that each fleet's pods need, now and after a rollout.

use std::sync::Arc;

use fleetnode_core::demand::FleetRef;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::draft::{Context, Decisions, Draft};
use crate::kubernetes::slim::{Charge, Images};
use crate::kubernetes::{Objects, Samples};

pub(crate) struct FleetImages {
    /// Those of its template.
    pub(crate) current: Images,
    /// Those of the template that it is about to be given, or else the same.
    pub(crate) next: Images,
    /// Whether its status counts pods of an older template.
    pub(crate) has_outdated: bool,
    /// What a quota charges for one of its pods.
    pub(crate) charge: Charge,
}

/// For each followed fleet that has a pod template.
pub(crate) fn images(objects: &Objects, now: Timestamp) -> FxHashMap<Arc<FleetRef>, FleetImages> {
    let (decisions, samples) = (&Decisions::default(), &Samples::default());
    let context = Context { groups: &[], now, decisions, samples, from_files: false };
    let drafts = super::followed(objects, &context).drafts;
    let of = |draft: &Draft<'_>| {
        let model = draft.sized_like.and_then(|place| drafts.get(place)).unwrap_or(draft);
        let template = model.details?;
        let images = FleetImages {
            current: template.images.clone(),
            next: draft.next_template.unwrap_or(template).images.clone(),
            has_outdated: draft.outdated > 0,
            charge: model.charge.clone(),
        };
        Some((Arc::clone(&draft.demand.fleet), images))
    };
    drafts.iter().filter_map(of).collect()
}
