//! Flagger's Canaries: a primary that serves, and a second copy while a change is analysed.

mod canary;
#[cfg(test)]
pub(super) mod tests;

use fleetnode_core::demand::Known;
use fleetnode_core::forecast::Level;
use fleetnode_core::pod::PodShape;

pub(crate) use self::canary::{Canary, Phase};
use super::draft::{Fleets, PrimaryBounds};
use super::kind::{DecidesCounts, FleetKind, OwnsPods};
use crate::kubernetes::slim::{Target, Workload};
use crate::kubernetes::{Kind, Objects, Origin};

pub(super) static KIND: FleetKind = FleetKind {
    name: "Flagger",
    objects: || vec![Kind::of::<Canary>(Origin::Crd, "flagger.app/v1beta1", "Canary")],
    scaling: &[],
    retiring: &[],
    optional: false,
    owner: Some(&Flagger),
    scaler: Some(&Flagger),
};

struct Flagger;

impl OwnsPods for Flagger {
    fn follow(&self, fleets: &mut Fleets<'_>) {
        follow(fleets);
    }
}

impl DecidesCounts for Flagger {
    fn decide(&self, fleets: &mut Fleets<'_>) {
        analyse(fleets);
    }
}

/// A Canary may also be of a DaemonSet or a Service, which have no replicas.
fn canaries(objects: &Objects) -> impl Iterator<Item = (&Canary, Target)> {
    let all = objects.all::<Canary>().sorted().into_iter();
    all.filter(|canary| canary.target.is("apps", "Deployment"))
        .map(|canary| (canary, primary(&canary.target)))
}

/// The Deployment that Flagger makes of a Canary's target.
pub(crate) fn primary(target: &Target) -> Target {
    target.named(&format!("{}-primary", target.name))
}

pub(super) fn is_primary(workload: &Workload) -> bool {
    workload.meta.owner.as_ref().is_some_and(|owner| owner.is("flagger.app", "Canary"))
}

fn is_analysing(canary: &Canary) -> bool {
    matches!(canary.phase, Phase::Progressing | Phase::WaitingPromotion | Phase::Promoting)
}

/// Follows both Deployments, before any scaler does, since the primary inherits annotations.
fn follow(fleets: &mut Fleets<'_>) {
    let objects = fleets.objects;
    for (canary, primary) in canaries(objects) {
        let namespace = &canary.meta.namespace;
        fleets.target_of("Canary", &canary.meta, &canary.target);
        let Some(target) = objects.workload(namespace, &canary.target) else { continue };
        if fleets.knows(namespace, &primary) {
            continue;
        }
        let inherited = fleets.settings(namespace, &canary.target, &target.settings);
        let needed = is_analysing(canary) || fleets.has_scaler(namespace, &primary);
        if let Some(workload) = objects.workload(namespace, &primary) {
            fleets.add_workload(&primary, workload, &workload.settings.or(&inherited));
        } else if fleets.context.from_files && needed {
            // Flagger made it from the target, so it is in no one's manifests.
            if let Some(draft) = fleets.add_workload(&primary, target, &inherited) {
                draft.selector = None;
                draft.raise(1, format!("Canary {}", canary.meta.name));
            }
        }
    }
}

/// Adds the second copy during analysis, and the primary's surge at promotion.
fn analyse(fleets: &mut Fleets<'_>) {
    let (objects, now) = (fleets.objects, fleets.context.now);
    for (canary, primary) in canaries(objects) {
        let (namespace, name) = (&canary.meta.namespace, &canary.meta.name);
        let running = is_analysing(canary) && !canary.suspended;
        let imminent = is_imminent(objects, canary, &primary);
        if fleets.context.from_files && objects.workload(namespace, &primary).is_none() {
            scale_as_primary(fleets, canary, &primary);
        }
        let place = fleets.place(namespace, &primary).and_then(|at| u32::try_from(at).ok());
        let new = fleets.get(namespace, &canary.target).and_then(|it| it.template.clone());
        let promoted = fleets.get(namespace, &canary.target).and_then(|it| it.details);
        let Some(primary) = fleets.get(namespace, &primary) else { continue };
        primary.next_template = promoted.filter(|_| running);
        let serving = primary.demand.replicas;
        let from = canary.promotion.map_or(now, |earliest| earliest.max(now));
        let changed =
            primary.template.clone().zip(new).filter(|(old, new)| !fits_in_place(old, new));
        let surge = primary.surge.of(serving).min(serving);
        let more = changed.map(|(old, new)| serving - room_left(&old, &new, serving - surge));
        if running && more.is_none() {
            primary.rollout = Some((from, format!("Canary {name}, promotion")));
        }

        let Some(target) = fleets.get(namespace, &canary.target) else { continue };
        target.demand.runs_like = place;
        // Its jumps from zero and back are no trend.
        target.demand.forecast_level = Some(Level::Off);
        let replicas = match target.demand.replicas {
            0 if canary.autoscaler.is_some() => target.min_replicas.unwrap_or(1).max(1),
            0 => serving.max(1),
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
/// With no analysis under way, the target stands for the primary, unless that has a scaler of its own.
fn scale_as_primary(fleets: &mut Fleets<'_>, canary: &Canary, primary: &Target) {
    let namespace = &canary.meta.namespace;
    let has_own = fleets.has_scaler(namespace, primary);
    let Some(target) = fleets.get(namespace, &canary.target) else { return };
    if has_own {
        if !is_analysing(canary) {
            target.set(0, format!("Canary {}, between analyses", canary.meta.name));
        }
        return;
    }
    let mut demand = target.demand.clone();
    let by_scaler = target.primary_bounds.filter(|_| canary.autoscaler.is_none());
    let PrimaryBounds { min_replicas, max_replicas } = by_scaler.unwrap_or(canary.primary_bounds);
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
        && images(primary).is_some_and(|serving| images(&canary.target) != Some(serving))
}
