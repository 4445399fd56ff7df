//! Flagger's Canaries: a primary that serves, and a second copy while a change is analysed.

use fleetnode_core::demand::Known;
use fleetnode_core::forecast::Level;

use super::fleets::Fleets;
use super::workloads;
use crate::cluster::Objects;
use crate::cluster::slim::{Canary, Phase, Target, Workload};

/// A Canary may also be of a DaemonSet or a Service, which have no replicas.
fn canaries(objects: &Objects) -> impl Iterator<Item = (&Canary, Target)> {
    let all = objects.canaries.sorted().into_iter();
    all.filter(|canary| canary.target.is("apps", "Deployment"))
        .map(|canary| (canary, primary(&canary.target)))
}

/// The Deployment that Flagger makes of a Canary's target.
pub(super) fn primary(target: &Target) -> Target {
    target.named(&format!("{}-primary", target.name))
}

pub(super) fn is_primary(workload: &Workload) -> bool {
    workload.meta.owner.as_ref().is_some_and(|owner| owner.is("flagger.app", "Canary"))
}

fn is_analysing(canary: &Canary) -> bool {
    matches!(canary.phase, Phase::Progressing | Phase::WaitingPromotion | Phase::Promoting)
}

/// Follows both Deployments, before any scaler does, since the primary inherits annotations.
pub(super) fn follow(fleets: &mut Fleets<'_>) {
    let objects = fleets.objects;
    for (canary, primary) in canaries(objects) {
        let namespace = &canary.meta.namespace;
        fleets.target_of("Canary", &canary.meta, &canary.target);
        let Some(target) = objects.workload(namespace, &canary.target) else { continue };
        if fleets.knows(namespace, &primary) {
            continue;
        }
        if let Some(workload) = objects.workload(namespace, &primary) {
            workloads::add(fleets, &primary, workload, &workload.settings.or(&target.settings));
        } else if fleets.context.from_files && is_analysing(canary) {
            // Flagger made it from the target, so it is in no one's manifests.
            if let Some(draft) = workloads::add(fleets, &primary, target, &target.settings) {
                draft.selector = None;
                draft.raise(1, format!("Canary {}", canary.meta.name));
            }
        }
    }
}

/// Adds the second copy during analysis, and the primary's surge at promotion.
pub(super) fn analyse(fleets: &mut Fleets<'_>) {
    let (objects, now) = (fleets.objects, fleets.context.now);
    for (canary, primary) in canaries(objects) {
        let (namespace, name) = (&canary.meta.namespace, &canary.meta.name);
        let running = is_analysing(canary) && !canary.suspended;
        let imminent = is_imminent(objects, canary, &primary);
        let Some(primary) = fleets.get(namespace, &primary) else { continue };
        if running {
            let from = canary.promotion.map_or(now, |earliest| earliest.max(now));
            primary.rollout = Some((from, format!("Canary {name}, promotion")));
        }
        let serving = primary.demand.replicas;

        let Some(target) = fleets.get(namespace, &canary.target) else { continue };
        // Its jumps from zero and back are no trend.
        target.demand.forecast_level = Some(Level::Off);
        let replicas = match target.demand.replicas {
            0 => scaler_minimum(objects, canary).unwrap_or(serving).max(1),
            own => own,
        };
        if running {
            target.set(replicas, format!("Canary {name}, its second copy during analysis"));
            target.allow(replicas);
        } else if target.demand.replicas == 0 {
            // No scaler wakes it; only Flagger does.
            let reason = format!("Canary {name}, its second copy for a new image");
            let coming = Known { from: now, until: None, replicas, scheduled: false, reason };
            target.demand.known = imminent.then_some(coming).into_iter().collect();
        }
    }
}

/// Whether the target has a new image, which Flagger will find at its next step.
fn is_imminent(objects: &Objects, canary: &Canary, primary: &Target) -> bool {
    let images = |of| objects.workload(&canary.meta.namespace, of).map(|found| found.images);
    matches!(canary.phase, Phase::Initialized | Phase::Succeeded)
        && !canary.suspended
        && images(&canary.target) != images(primary)
}

fn scaler_minimum(objects: &Objects, canary: &Canary) -> Option<u32> {
    let (namespace, scaler) = (&canary.meta.namespace, canary.autoscaler.as_ref()?);
    let min = match &*scaler.kind {
        "ScaledObject" => {
            objects.scaled_objects.get(namespace, &scaler.name).map(|found| found.min)
        }
        _ => objects.hpas.get(namespace, &scaler.name).map(|found| found.min),
    };
    min.or(Some(1))
}
