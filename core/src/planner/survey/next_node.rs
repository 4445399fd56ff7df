//! The room on a group's next node, once its DaemonSets run.

use std::sync::Arc;

use super::Survey;
use super::matching::{Traits, selects_by};
use super::model::{Model, Origin};
use super::room::{DISK, Room};
use super::variants::of_type;
use crate::pod::PodShape;
use crate::resources::Resources;

/// What pods get of the 20 GiB that EKS gives a node by default.
const DEFAULT_DISK: i64 = 17 << 30;

/// A new node, and what the DaemonSets ask for that run on every one.
///
/// Where DaemonSets select one of the group's zones or types, the room is the least of any.
pub(super) fn next_node<'a>(
    survey: &'a Survey<'a>,
    daemon_sets: &'a [Arc<PodShape>],
) -> Option<((Traits<'a>, Room<'a>), Resources)> {
    let (model, traits) = survey.model.as_ref().zip(survey.traits())?;
    let offer = &model.shape.allocatable;
    let (mut room, overhead) = after_daemons(offer, &traits, daemon_sets);
    if daemon_sets.iter().any(|pod| selects_by(pod, |key| traits.varies(key))) {
        let types = &survey.group.types;
        for zone in survey.variants.zones() {
            if types.is_empty() {
                room.lower_to(
                    &after_daemons(offer, &Traits { varying: zone, ..traits }, daemon_sets).0,
                );
            }
            for kind in types {
                let offer =
                    if model.origin == Origin::Template { &kind.allocatable } else { offer };
                let varying = &of_type(zone, &kind.labels);
                room.lower_to(&after_daemons(offer, &Traits { varying, ..traits }, daemon_sets).0);
            }
        }
    }
    room.reserve(offer, &model.daemons);
    if sure_disk(survey, model).is_some() {
        room.forget_disk();
    }
    Some(((traits, room), overhead))
}

/// The disk that a new node is sure to have, as long as none has shown its real size.
pub(crate) fn sure_disk(survey: &Survey, model: &Model) -> Option<i64> {
    match model.shape.allocatable.get(DISK) {
        _ if model.origin != Origin::Template => None,
        0 => Some(DEFAULT_DISK),
        guess => survey.group.disk_guessed.then_some(guess),
    }
}

fn after_daemons<'a>(
    offer: &'a Resources,
    traits: &Traits,
    daemon_sets: &'a [Arc<PodShape>],
) -> (Room<'a>, Resources) {
    let (bare, mut room, mut overhead) = (Room::new(offer), Room::new(offer), Resources::default());
    for pod in daemon_sets.iter().filter(|pod| traits.admits(pod) && bare.fit(pod) > 0) {
        room.take(pod, 1);
        overhead.add(&pod.requests);
    }
    (room, overhead)
}
