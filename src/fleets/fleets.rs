//! The followed fleets while they are put together: one each, however many objects point at it.

use std::sync::Arc;

use fleetnode_core::cluster::Cluster;
use fleetnode_core::demand::{Demand, FleetRef, Known};
use fleetnode_core::pod::PodShape;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{Context, workloads};
use crate::kubernetes::slim::{Company, Meta, Pod, Settings, Target};
use crate::kubernetes::{Name, Objects, Selector, Share, pod_shape};

pub(super) struct Fleets<'a> {
    pub(super) objects: &'a Objects,
    pub(super) context: &'a Context<'a>,
    pub(super) drafts: Vec<Draft<'a>>,
    /// Each workload's place in `drafts`; none if it opted out or is being deleted.
    places: FxHashMap<(Name, Target), Option<usize>>,
    problems: Vec<String>,
}

pub(super) struct Draft<'a> {
    pub(super) demand: Demand,
    pub(super) namespace: &'a Name,
    /// Finds those of its pods that no owner leads to.
    pub(super) selector: Option<&'a Selector>,
    pub(super) template: Option<&'a Arc<PodShape>>,
    pub(super) company: Option<&'a Company>,
    /// Whether its anti-affinity also keeps it from pods that do not return it.
    pub(super) shuns_strangers: bool,
    pub(super) surge: Share,
    /// The idle pods of an older template according to its status, for when no pod is in sight.
    pub(super) outdated: u32,
    /// When a rollout will begin, and why.
    pub(super) rollout: Option<(Timestamp, String)>,
    /// When its count may change although no object does.
    pub(super) expires: Option<Timestamp>,
    pub(super) seen: Seen<'a>,
}

/// What a fleet's pods show.
#[derive(Default)]
pub(super) struct Seen<'a> {
    pub(super) any: bool,
    pub(super) outgoing: u32,
    /// The newest pod of the current template, with its shape.
    pub(super) newest: Option<(&'a Pod, Arc<PodShape>)>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(meta: &'a Meta, target: &Target, replicas: u32) -> Self {
        let fleet = Arc::new(FleetRef {
            namespace: meta.namespace.to_string(),
            name: target.name.to_string(),
            kind: target.kind.to_string(),
            api_version: target.api_version.to_string(),
            uid: meta.uid.to_string(),
        });
        let decided_by = format!("the {}'s replicas", target.kind);
        Self {
            demand: Demand { fleet, replicas, decided_by, ..Demand::default() },
            namespace: &meta.namespace,
            selector: None,
            template: None,
            company: None,
            shuns_strangers: false,
            surge: Share::Pods(0),
            outdated: 0,
            rollout: None,
            expires: None,
            seen: Seen::default(),
        }
    }

    pub(super) fn set(&mut self, replicas: u32, decided_by: String) {
        (self.demand.replicas, self.demand.decided_by) = (replicas, decided_by);
    }

    /// Takes a scaler's count if it is no lower. A lower one counts once the scaler has written it.
    pub(super) fn raise(&mut self, replicas: u32, decided_by: String) {
        if replicas >= self.demand.replicas {
            self.set(replicas, decided_by);
        }
    }

    /// Notes a scaler's maximum. Of several scalers, any may have its way.
    pub(super) fn allow(&mut self, max: u32) {
        self.demand.max_replicas = self.demand.max_replicas.max(Some(max));
    }

    pub(super) fn expire(&mut self, at: Option<Timestamp>) {
        self.expires = self.expires.into_iter().chain(at).min();
    }

    fn finish(mut self, now: Timestamp, problems: &mut Vec<String>) -> Demand {
        // Injected sidecars, LimitRange defaults and overhead show only on pods.
        match self.seen.newest.take().map(|(_, shape)| shape).or(self.template.cloned()) {
            Some(shape) => self.demand.shape = shape,
            None => {
                let fleet = &self.demand.fleet;
                problems.push(format!(
                    "{} {fleet}: it has neither a pod template nor a pod, so its size is unknown",
                    fleet.kind
                ));
                return Demand {
                    max_replicas: Some(0),
                    replicas: 0,
                    known: Vec::new(),
                    ..self.demand
                };
            }
        }
        if self.shuns_strangers {
            let mut shape = PodShape::clone(&self.demand.shape);
            shape.unmodelled.push("required anti-affinity that also matches other pods".to_owned());
            self.demand.shape = pod_shape(&shape);
        }
        let surge = self.surge.of(self.demand.replicas).min(self.demand.replicas);
        self.demand.surge = surge.min(self.seen.outgoing);
        let unseen = match self.rollout {
            _ if self.seen.outgoing > 0 => None,
            Some((from, cause)) => Some((from, cause, surge)),
            None if self.seen.any => None,
            None => Some((now, "its rollout".to_owned(), surge.min(self.outdated))),
        };
        if let Some((from, cause, surge @ 1..)) = unseen {
            let replicas = self.demand.replicas;
            self.demand.known.push(Known {
                from,
                until: None,
                replicas: replicas.saturating_add(surge),
                scheduled: false,
                reason: format!("{cause}: {replicas} + surge {surge}"),
            });
        }
        self.demand
    }
}

impl<'a> Fleets<'a> {
    pub(super) fn new(objects: &'a Objects, context: &'a Context<'a>) -> Self {
        let places = FxHashMap::default();
        Self { objects, context, drafts: Vec::new(), places, problems: Vec::new() }
    }

    /// Starts to follow a fleet, unless it opted out or is being deleted.
    pub(super) fn add(
        &mut self,
        meta: &Meta,
        target: &Target,
        settings: &Settings,
        mut draft: Draft<'a>,
    ) -> Option<&mut Draft<'a>> {
        let followed = settings.follow != Some(false) && !meta.deleting;
        let place = self.drafts.len();
        self.places.insert((meta.namespace.clone(), target.clone()), followed.then_some(place));
        if followed {
            draft.demand.groups.clone_from(&settings.groups);
            draft.demand.forecast_level = settings.forecast;
            draft.demand.lead = settings.lead.unwrap_or_default();
            self.drafts.push(draft);
        }
        self.drafts.get_mut(place)
    }

    pub(super) fn place(&self, namespace: &Name, target: &Target) -> Option<usize> {
        *self.places.get(&(namespace.clone(), target.clone()))?
    }

    pub(super) fn knows(&self, namespace: &Name, target: &Target) -> bool {
        self.places.contains_key(&(namespace.clone(), target.clone()))
    }

    pub(super) fn get(&mut self, namespace: &Name, target: &Target) -> Option<&mut Draft<'a>> {
        let place = self.place(namespace, target)?;
        self.drafts.get_mut(place)
    }

    /// The fleet that a scaler of this kind points at, which is followed from here on.
    pub(super) fn target_of(
        &mut self,
        kind: &str,
        scaler: &Meta,
        target: &Target,
    ) -> Option<&mut Draft<'a>> {
        if scaler.deleting {
            return None;
        }
        if self.knows(&scaler.namespace, target) {
            return self.get(&scaler.namespace, target);
        }
        let Some(workload) = self.objects.workload(&scaler.namespace, target) else {
            self.report(kind, scaler, &format!("its {} {} is not found", target.kind, target.name));
            return None;
        };
        workloads::add(self, target, workload, &workload.settings)
    }

    pub(super) fn report(&mut self, kind: &str, object: &Meta, problem: &str) {
        self.problems.push(format!("{kind} {}/{}: {problem}", object.namespace, object.name));
    }

    pub(super) fn finish(mut self, cluster: &mut Cluster) {
        cluster.expires = self.drafts.iter().filter_map(|draft| draft.expires).min();
        let finish = |draft: Draft<'_>| draft.finish(self.context.now, &mut self.problems);
        cluster.fleets = self.drafts.into_iter().map(finish).collect();
        cluster.problems.append(&mut self.problems);
    }
}
