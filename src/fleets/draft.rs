//! The followed fleets while they are put together: one each, however many objects point at it.

use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::demand::{Demand, FleetRef};
use fleetnode_core::forecast::Level;
use fleetnode_core::pod::PodShape;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::kind::View;
use crate::kubernetes::slim::{
    Charge, Meta, Pod, Settings, SlimTemplate, Stated, Target, TemplateDetails, Workload,
};
use crate::kubernetes::{Name, Objects, Samples, Selector, Share};

/// What bears on a reading of the cluster besides its objects.
pub(super) struct Context<'a> {
    pub(super) groups: &'a [Arc<Group>],
    pub(super) now: Timestamp,
    pub(super) decisions: &'a Decisions,
    pub(super) samples: &'a Samples,
    /// Whether the objects are manifests, whose scalers have yet to correct their counts.
    pub(super) from_files: bool,
}

/// FleetScalers' latest decisions, by namespace and target.
pub(super) type Decisions = FxHashMap<(Name, Target), Decision>;

#[derive(Debug, Clone)]
pub(super) struct Decision {
    pub(super) replicas: u32,
    pub(super) reason: String,
    /// When the target itself must show it.
    pub(super) until: Timestamp,
}

/// The bounds in which a Canary's primary differs from its target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PrimaryBounds {
    pub(crate) min_replicas: Option<u32>,
    pub(crate) max_replicas: Option<u32>,
}

pub(super) struct Fleets<'a> {
    pub(super) objects: &'a Objects,
    pub(super) context: &'a Context<'a>,
    pub(super) drafts: Vec<Draft<'a>>,
    /// Each workload's place in `drafts`; none if it opted out or is being deleted.
    places: FxHashMap<(Name, Target), Option<usize>>,
    /// The annotations of scalers, by what they point at.
    scalers: FxHashMap<(&'a Name, &'a Target), Settings>,
    pub(super) problems: Vec<String>,
}

pub(super) struct Draft<'a> {
    pub(super) demand: Demand,
    pub(super) namespace: &'a Name,
    /// Finds those of its pods that no owner leads to.
    pub(super) selector: Option<&'a Selector>,
    /// Whether its pods are those of Jobs.
    pub(super) runs_jobs: bool,
    /// Whether pods of an older template run on until they end.
    pub(super) keeps_outdated: bool,
    pub(super) template: Option<Arc<PodShape>>,
    /// The place of an earlier fleet whose next pod is this one's too.
    pub(super) sized_like: Option<usize>,
    /// If it is only spare room, whose pods never exist: the most that they may request together.
    pub(super) spare_within: Option<&'a [(String, i64)]>,
    /// Whether no more of its pods can start.
    pub(super) limited: bool,
    pub(super) charge: Charge,
    /// The resource, such as `jobs.batch`, of which each of its pods takes one object.
    pub(super) objects: Option<&'static str>,
    /// What the sidecar requests that its controller adds, if that is known.
    pub(super) sidecar: Option<&'a Stated>,
    /// Its scaler's minimum.
    pub(super) min_replicas: Option<u32>,
    /// What its scaler sets for a Canary's primary.
    pub(super) primary_bounds: Option<PrimaryBounds>,
    pub(super) details: Option<&'a TemplateDetails>,
    /// The template that it will be given, where another object has that already.
    pub(super) next_template: Option<&'a TemplateDetails>,
    /// The ordinal of a StatefulSet's first pod.
    pub(super) first_ordinal: u32,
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
    /// Those that are not being deleted, and how many of them are outgoing or gated.
    pub(super) staying: u32,
    pub(super) outgoing: u32,
    pub(super) gated: u32,
    /// Those that wait for a `ReadWriteOncePod` claim which another pod has.
    pub(super) kept_out: u32,
    /// The newest pod of the current template, one that was not resized if possible, with its shape.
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
            runs_jobs: false,
            keeps_outdated: false,
            template: None,
            sized_like: None,
            spare_within: None,
            limited: false,
            charge: Charge::default(),
            objects: None,
            sidecar: None,
            min_replicas: None,
            primary_bounds: None,
            details: None,
            next_template: None,
            first_ordinal: 0,
            surge: Share::Pods(0),
            outdated: 0,
            rollout: None,
            expires: None,
            seen: Seen::default(),
        }
    }

    pub(super) fn with_template(self, template: &'a SlimTemplate) -> Self {
        let SlimTemplate { shape, details, charge } = template;
        Self { template: shape.clone(), details: Some(details), charge: charge.clone(), ..self }
    }

    /// All that it will want is decided or known, so nothing is forecast for it.
    pub(super) fn expect_no_more(&mut self) {
        let known = self.demand.known.iter().map(|known| known.replicas);
        self.demand.max_replicas = Some(known.fold(self.demand.replicas, u32::max));
        self.demand.forecast_level = Some(Level::Off);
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
}

impl<'a> Fleets<'a> {
    pub(super) fn new(objects: &'a Objects, context: &'a Context<'a>) -> Self {
        let (places, mut scalers) = (FxHashMap::default(), FxHashMap::<_, Settings>::default());
        for (namespace, target, settings) in objects.targets() {
            let all = scalers.entry((namespace, target)).or_default();
            *all = all.or(settings);
        }
        Self { objects, context, drafts: Vec::new(), places, scalers, problems: Vec::new() }
    }

    pub(super) fn view(&self) -> View<'a> {
        let Context { now, from_files, .. } = *self.context;
        View { objects: self.objects, cached: self.objects, now, from_files }
    }

    pub(super) fn has_scaler(&self, namespace: &Name, target: &Target) -> bool {
        self.scalers.contains_key(&(namespace, target))
    }

    /// A workload's own annotations, and its scalers' where it has none.
    pub(super) fn settings(&self, namespace: &Name, target: &Target, own: &Settings) -> Settings {
        self.scalers.get(&(namespace, target)).map_or_else(|| own.clone(), |theirs| own.or(theirs))
    }

    /// Starts to follow a Deployment or anything else with `/scale`.
    pub(super) fn add_workload(
        &mut self,
        target: &Target,
        workload: &'a Workload,
        settings: &Settings,
    ) -> Option<&mut Draft<'a>> {
        let holder = self.objects.template_holder(workload);
        let by_default = target.is("apps", "Deployment").then_some(Share::DEFAULT_SURGE);
        let surge = workload.surge.or(by_default).filter(|_| !workload.paused);
        let mut draft = Draft {
            selector: [&workload.selector, &holder.selector].into_iter().find(|it| !it.is_empty()),
            template: holder.template.clone(),
            details: Some(&holder.details),
            first_ordinal: workload.first_ordinal,
            charge: holder.charge.clone(),
            surge: surge.unwrap_or(Share::Pods(0)),
            outdated: workload.outdated,
            ..Draft::new(&workload.meta, target, workload.replicas)
        };
        draft.demand.rollout_stalled = workload.stalled;
        self.add(&workload.meta, target, settings, draft)
    }

    /// Starts to follow a fleet, unless it opted out or is being deleted.
    pub(super) fn add(
        &mut self,
        meta: &Meta,
        target: &Target,
        settings: &Settings,
        mut draft: Draft<'a>,
    ) -> Option<&mut Draft<'a>> {
        let settings = self.settings(&meta.namespace, target, settings);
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
        self.add_workload(target, workload, &workload.settings)
    }

    pub(super) fn report(&mut self, kind: &str, object: &Meta, problem: &str) {
        self.problems.push(format!("{kind} {}/{}: {problem}", object.namespace, object.name));
    }

    pub(super) fn finish(mut self, cluster: &mut Cluster) {
        cluster.expires = self.drafts.iter().filter_map(|draft| draft.expires).min();
        cluster.fleets = self.drafts.into_iter().map(|draft| draft.demand).collect();
        cluster.problems.append(&mut self.problems);
    }
}
