//! The other autoscalers that have a say in a target's replicas.

use std::sync::Arc;

use jiff::Timestamp;

use crate::fleets::agones::{Fleet, FleetAutoscaler, is_fleet};
use crate::fleets::flagger::Canary;
use crate::fleets::fleet_scaler::FleetScaler;
use crate::fleets::fleet_scaler::resource::KIND;
use crate::fleets::hpa::Hpa;
use crate::fleets::keda::ScaledObject;
use crate::kubernetes::Objects;
use crate::kubernetes::slim::{Meta, Target};

/// A FleetScaler's claim on a target.
pub(super) struct Claim<'a> {
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    /// Of two FleetScalers, the one that has taken the target over keeps it, and else the older.
    pub(super) holds: bool,
    pub(super) created: Timestamp,
    pub(super) target: &'a Target,
    /// The HPA that it keeps for the target, which is no conflict even if it has lost its owner.
    pub(super) hpa: Option<&'a str>,
    /// One that decides no count conflicts only with another FleetScaler.
    pub(super) decides_count: bool,
}

impl Claim<'_> {
    /// Says which other autoscaler owns the target, if one does.
    pub(super) fn refusal(&self, objects: &Objects) -> Option<String> {
        let (namespace, target) = (self.namespace, self.target);
        let is_own = |hpa: &Meta| {
            let owner = hpa.owner.as_ref();
            owner.map_or(Some(&*hpa.name) == self.hpa, |by| {
                *by.kind == *KIND && *by.name == *self.name
            })
        };
        let is_first = |FleetScaler { meta, holds_target, .. }: &FleetScaler| {
            *meta.name != *self.name
                && (!holds_target, meta.created, &*meta.name)
                    < (!self.holds, self.created, self.name)
        };
        let own_kind = objects.all::<FleetScaler>().within(namespace);
        let own_kind = own_kind.filter(|other| other.target == *target && is_first(other));
        let keda =
            objects.all::<ScaledObject>().within(namespace).filter(|other| other.target == *target);
        let agones = objects.all::<FleetAutoscaler>().within(namespace);
        let agones = agones.filter(|other| other.target == *target);
        let hpas = objects.all::<Hpa>().within(namespace);
        let hpas = hpas.filter(|other| other.target == *target && !is_own(&other.meta));

        // An HPA comes last, since it may only be the tool of one of the others.
        let (_, kind, name) = (own_kind.map(|other| (0, KIND, &*other.meta.name)))
            .chain(keda.map(|other| (1, "ScaledObject", &*other.meta.name)))
            .chain(agones.map(|other| (1, "FleetAutoscaler", &*other.meta.name)))
            .chain(hpas.map(|other| (2, "HorizontalPodAutoscaler", &*other.meta.name)))
            .filter(|(_, kind, _)| self.decides_count || *kind == KIND)
            .min()?;
        Some(format!(
            "{} {} is already scaled by {kind} {name}; delete one of the two",
            target.kind, target.name
        ))
    }
}

/// The Flagger Canary of this workload.
pub(super) fn canary(objects: &Objects, namespace: &str, target: &Target) -> Option<Arc<Canary>> {
    let canaries =
        objects.all::<Canary>().within(namespace).filter(|canary| canary.target == *target);
    canaries.min_by_key(|canary| &*canary.meta.name).cloned()
}

/// The target's metadata, if the watches have seen it.
pub(super) fn watched<'a>(
    objects: &'a Objects,
    namespace: &str,
    target: &Target,
) -> Option<&'a Meta> {
    match is_fleet(target) {
        true => objects.all::<Fleet>().find(namespace, &target.name).map(|fleet| &fleet.meta),
        false => objects.workload(&namespace.into(), target).map(|workload| &workload.meta),
    }
}
