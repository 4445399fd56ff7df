//! Flagger's Canaries: a primary that serves, and a second copy while a change is analysed.

use fleetnode_core::demand::Known;
use fleetnode_core::forecast::Level;
use fleetnode_core::pod::PodShape;

use super::fleets::Fleets;
use super::workloads;
use crate::kubernetes::Objects;
use crate::kubernetes::slim::{Canary, Phase, PrimaryBounds, Target, Workload};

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
        if fleets.context.from_files && objects.workload(namespace, &primary).is_none() {
            scale_as_primary(fleets, canary, &primary);
        }
        let place = fleets.place(namespace, &primary).and_then(|at| u32::try_from(at).ok());
        let new = fleets.get(namespace, &canary.target).and_then(|target| target.template);
        let Some(primary) = fleets.get(namespace, &primary) else { continue };
        let serving = primary.demand.replicas;
        let from = canary.promotion.map_or(now, |earliest| earliest.max(now));
        let changed = primary.template.zip(new).filter(|(old, new)| !fits_in_place(old, new));
        let surge = primary.surge.of(serving).min(serving);
        let more = changed.map(|(old, new)| serving - room_left(old, new, serving - surge));
        if running && more.is_none() {
            primary.rollout = Some((from, format!("Canary {name}, promotion")));
        }

        let Some(target) = fleets.get(namespace, &canary.target) else { continue };
        target.demand.runs_like = place;
        // Its jumps from zero and back are no trend.
        target.demand.forecast_level = Some(Level::Off);
        let replicas = match target.demand.replicas {
            0 => scaler_minimum(objects, canary).unwrap_or(serving).max(1),
            own => own,
        };
        if running {
            target.set(replicas, format!("Canary {name}, its second copy during analysis"));
            target.allow(replicas);
            // Until the primary has the new template, only the target has pods of that shape.
            target.demand.known.extend(more.map(|more| Known {
                from,
                until: None,
                replicas: replicas.saturating_add(more),
                scheduled: false,
                reason: format!("Canary {name}, promotion: {replicas} + {more} for the primary"),
            }));
        } else if target.demand.replicas == 0 {
            // No scaler wakes it; only Flagger does.
            let reason = format!("Canary {name}, its second copy for a new image");
            let coming = Known { from: now, until: None, replicas, scheduled: false, reason };
            target.demand.known = imminent.then_some(coming).into_iter().collect();
        }
    }
}

fn fits_in_place(old: &PodShape, new: &PodShape) -> bool {
    room_left(old, new, 1) == 1
}

/// How many new pods, up to `count`, fit in the room of so many old ones.
fn room_left(old: &PodShape, new: &PodShape, count: u32) -> u32 {
    let asked = [("cpu", new.requests.cpu), ("memory", new.requests.memory)];
    let fits = asked.into_iter().chain(new.requests.others()).filter_map(|(name, each)| {
        let room = i128::from(old.requests.get(name)) * i128::from(count);
        u32::try_from(room.checked_div(each.into())?).ok()
    });
    if old.selects_like(new) { fits.fold(count, u32::min) } else { 0 }
}

/// Flagger gives the primary a copy of the target's scaler, so that is in no one's manifests either.
/// With no analysis under way, the target stands for the primary.
fn scale_as_primary(fleets: &mut Fleets<'_>, canary: &Canary, primary: &Target) {
    let (namespace, objects) = (&canary.meta.namespace, fleets.objects);
    let Some(mut demand) = fleets.get(namespace, &canary.target).map(|it| it.demand.clone()) else {
        return;
    };
    let mut scalers = objects.fleet_scalers.iter().filter(|_| canary.autoscaler.is_none());
    let scaler = scalers.find(|it| it.meta.namespace == *namespace && it.target == canary.target);
    let PrimaryBounds { min_replicas, max_replicas } =
        scaler.map_or(canary.primary_bounds, |scaler| scaler.primary_bounds);
    let bounded =
        |count: u32| count.max(min_replicas.unwrap_or(0)).min(max_replicas.unwrap_or(u32::MAX));
    demand.known.iter_mut().for_each(|known| known.replicas = bounded(known.replicas));

    let serving = if fleets.knows(namespace, primary) { primary } else { &canary.target };
    let Some(draft) = fleets.get(namespace, serving) else { return };
    if demand.replicas > 0 {
        draft.set(demand.replicas, demand.decided_by);
    }
    let replicas = bounded(draft.demand.replicas);
    if replicas != draft.demand.replicas {
        draft.set(replicas, format!("Canary {}, its primary's bounds", canary.meta.name));
    }
    draft.demand.known = demand.known;
    draft.demand.max_replicas = max_replicas.or(demand.max_replicas);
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
