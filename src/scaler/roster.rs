//! Keeps one worker for each FleetScaler, and wakes it when something that it depends on changes.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fleetnode_core::planner::Plan;
use futures::StreamExt;
use futures::stream::{BoxStream, select_all};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event};
use kube::runtime::{WatchStreamExt, watcher};
use rustc_hash::FxBuildHasher;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, NOT_FOUND};
use super::owned::{Kind, OWNER_LABEL};
use super::record::Identity;
use super::resource::{API_VERSION, CRD_NAME, PLURAL};
use super::rivals::watched;
use super::worker::{Signals, Worker};
use crate::fleets::Watches;
use crate::fleets::agones::FleetAutoscaler;
use crate::fleets::flagger::Canary;
use crate::fleets::fleet_scaler::FleetScaler;
use crate::fleets::hpa::Hpa;
use crate::fleets::keda::ScaledObject;
use crate::kubernetes::slim::Target;

/// How often the surroundings of the targets are compared, at most.
pub(super) const GLANCE: Duration = Duration::from_secs(1);

/// What all workers share.
pub(super) struct Context {
    pub(super) api: Arc<Api>,
    pub(super) watches: Watches,
    plans: watch::Receiver<Option<Arc<Plan>>>,
}

impl Context {
    /// The groups on which the latest plan puts a target or its primary; none before the first plan.
    pub(super) fn node_groups(&self, namespace: &str, target: &Target) -> Option<Vec<String>> {
        let plan = self.plans.borrow().clone()?;
        let names = [target.name.to_string(), format!("{}-primary", target.name)];
        let groups = plan.groups.iter().filter(|group| {
            let mut fleets = group.fleets.iter().map(|share| &share.fleet);
            fleets.any(|it| {
                names.contains(&it.name) && it.namespace == namespace && it.kind == *target.kind
            })
        });
        Some(groups.map(|group| group.name.to_string()).collect())
    }
}

/// Runs the controller whenever its CRD is installed. It writes nothing after `stop`, or once
/// this future is dropped.
pub(crate) async fn run(
    client: kube::Client,
    watches: Watches,
    plans: watch::Receiver<Option<Arc<Plan>>>,
    stop: CancellationToken,
) {
    let control = async {
        // With no pods loaded, nothing would look allocated.
        while watches.loaded().await.is_err() {
            tokio::time::sleep(GLANCE).await;
        }
        let (mut crds, api) = (watches.crds(), Arc::new(Api::new(client.clone())));
        let context = Arc::new(Context { api, watches, plans });
        while crds.wait_for(|crds| crds.has(CRD_NAME) != Some(false)).await.is_ok() {
            let roster = Roster {
                context: Arc::clone(&context),
                workers: HashMap::new(),
                owned: HashMap::new(),
            };
            let removed =
                async { crds.wait_for(|crds| crds.has(CRD_NAME) == Some(false)).await.is_ok() };
            tokio::select! {
                () = roster.follow(&client) => {}
                _ = removed => {}
            }
        }
    };
    stop.run_until_cancelled(control).await;
}

/// The FleetScalers themselves, or one kind of the objects that they own.
type Source = Option<Kind>;

struct Roster {
    context: Arc<Context>,
    /// By UID.
    workers: HashMap<String, Running>,
    /// The owner and a digest of each owned object, by UID.
    owned: HashMap<String, (Source, String, u64)>,
}

struct Running {
    id: Identity,
    generation: Option<i64>,
    /// A digest of the labels and annotations, which its HPA inherits.
    metadata: u64,
    /// A digest of what the cluster's watches show around its target.
    surroundings: Option<u64>,
    signals: Arc<Signals>,
    task: AbortOnDropHandle<()>,
}

fn digest(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Roster {
    async fn follow(mut self, client: &kube::Client) {
        let mut streams = vec![stream(client, None, API_VERSION)];
        for kind in [Kind::HorizontalPodAutoscaler, Kind::PodDisruptionBudget] {
            match kind.api_version(&self.context.api).await {
                Ok(api_version) => streams.push(stream(client, Some(kind), api_version)),
                Err(error) => {
                    tracing::warn!(%error, "cannot start the FleetScaler controller yet");
                    return tokio::time::sleep(GLANCE * 3).await;
                }
            }
        }
        let mut events = select_all(streams);
        let mut listed: [HashSet<String>; 3] = Default::default();
        let mut glances = tokio::time::interval(GLANCE);
        glances.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (mut changes, mut plans) = (self.context.watches.changes(), self.context.plans.clone());
        loop {
            tokio::select! {
                Some((source, event)) = events.next() => {
                    let [scalers, hpas, budgets] = &mut listed;
                    self.take(source, event, match source {
                        None => scalers,
                        Some(Kind::HorizontalPodAutoscaler) => hpas,
                        Some(Kind::PodDisruptionBudget) => budgets,
                    });
                }
                _ = glances.tick() => {
                    if changes.has_changed().unwrap_or(false) || plans.has_changed().unwrap_or(false) {
                        changes.mark_unchanged();
                        plans.mark_unchanged();
                        self.glance();
                    }
                }
            }
        }
    }

    /// `listed` gathers the UIDs of a list under way, so that what it lacks counts as deleted.
    fn take(&mut self, source: Source, event: Event<DynamicObject>, listed: &mut HashSet<String>) {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(object) => {
                listed.extend(object.metadata.uid.clone());
                self.apply(source, &object);
            }
            Event::Apply(object) => self.apply(source, &object),
            Event::Delete(object) => self.forget(&object.metadata.uid.unwrap_or_default()),
            Event::InitDone => {
                let owned =
                    self.owned.iter().filter(|(_, (kind, ..))| *kind == source).map(|(uid, _)| uid);
                let known = owned.chain(self.workers.keys().filter(|_| source.is_none()));
                let gone: Vec<String> =
                    known.filter(|uid| !listed.contains(*uid)).cloned().collect();
                gone.iter().for_each(|uid| self.forget(uid));
                *listed = HashSet::new();
            }
        }
    }

    fn apply(&mut self, source: Source, object: &DynamicObject) {
        let (meta, id) = (&object.metadata, Identity::of(&object.metadata));
        let metadata = digest((&meta.labels, &meta.annotations));
        if source.is_some() {
            let owner = meta
                .labels
                .as_ref()
                .and_then(|labels| labels.get(OWNER_LABEL))
                .cloned()
                .unwrap_or_default();
            let owners = meta.owner_references.as_ref().map(Vec::len);
            let entry = (
                source,
                owner.clone(),
                digest((metadata, owners, object.data["spec"].to_string())),
            );
            if self.owned.insert(id.uid, entry.clone()) != Some(entry) {
                self.doubt(&owner);
            }
            return;
        }
        match self.workers.get_mut(&id.uid).filter(|running| running.generation == meta.generation)
        {
            Some(running) => {
                running.signals.version.lock().clone_from(&meta.resource_version);
                if std::mem::replace(&mut running.metadata, metadata) != metadata {
                    running.signals.wake.notify_one();
                }
            }
            None => self.start(id, object, metadata),
        }
    }

    fn start(&mut self, id: Identity, object: &DynamicObject, metadata: u64) {
        let generation = object.metadata.generation;
        let version = object.metadata.resource_version.clone().into();
        let signals = Arc::new(Signals { version, ..Signals::default() });
        let worker =
            Worker::new(Arc::clone(&self.context), Arc::clone(&signals), id.clone(), generation);
        let old = self.workers.remove(&id.uid);
        let surroundings = old.as_ref().and_then(|old| old.surroundings);
        old.iter().for_each(|old| old.task.abort());
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            if let Some(old) = old {
                let _aborted = old.task.await;
            }
            Box::pin(worker.run()).await;
        }));
        self.workers.insert(
            id.uid.clone(),
            Running { id, generation, metadata, surroundings, signals, task },
        );
    }

    fn forget(&mut self, uid: &str) {
        self.workers.remove(uid);
        if let Some((_, owner, _)) = self.owned.remove(uid) {
            self.doubt(&owner);
        }
    }

    fn doubt(&self, owner: &str) {
        if let Some(running) = self.workers.get(owner) {
            running.signals.owned_changed.store(true, Ordering::Relaxed);
            running.signals.wake.notify_one();
        }
    }

    /// Wakes the workers whose target came or went, changed node groups, or gained or lost
    /// another autoscaler, and those whose Canary changed phase.
    fn glance(&mut self) {
        let plan = self.context.plans.borrow().clone();
        let objects = self.context.watches.read();
        // By namespace and name alone: a needless sync does no harm. A sum ignores the order.
        let mut around = HashMap::<(&str, &str), u64>::new();
        let mut add = |namespace, name, part: u64| {
            let sum = around.entry((namespace, name)).or_default();
            *sum = sum.wrapping_add(part);
        };
        let scalers = (objects.all::<Hpa>().iter().map(|it| (&it.meta, &it.target.name)))
            .chain(objects.all::<ScaledObject>().iter().map(|it| (&it.meta, &it.target.name)))
            .chain(objects.all::<FleetScaler>().iter().map(|it| (&it.meta, &it.target.name)))
            .chain(objects.all::<FleetAutoscaler>().iter().map(|it| (&it.meta, &it.target.name)));
        scalers.for_each(|(meta, target)| add(&*meta.namespace, &**target, digest(&meta.uid)));
        for canary in objects.all::<Canary>().iter() {
            let state = (
                std::mem::discriminant(&canary.phase),
                canary.autoscaler.is_some(),
                &canary.meta.uid,
            );
            add(&*canary.meta.namespace, &*canary.target.name, digest(state));
        }
        for group in plan.iter().flat_map(|plan| &plan.groups) {
            group
                .fleets
                .iter()
                .for_each(|it| add(&*it.fleet.namespace, &*it.fleet.name, digest(&group.name)));
        }

        for running in self.workers.values_mut() {
            let Identity { namespace, name, .. } = &running.id;
            let Some(scaler) = objects.all::<FleetScaler>().find(namespace, name) else { continue };
            let target =
                watched(&objects, namespace, &scaler.target).map(|meta| (&meta.uid, meta.deleting));
            let now = Some(digest((target, around.get(&(&**namespace, &*scaler.target.name)))));
            if std::mem::replace(&mut running.surroundings, now) != now {
                running.signals.wake.notify_one();
            }
        }
    }
}

fn stream(
    client: &kube::Client,
    source: Source,
    api_version: &str,
) -> BoxStream<'static, (Source, Event<DynamicObject>)> {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let resource = ApiResource {
        group: group.to_owned(),
        version: version.to_owned(),
        api_version: api_version.to_owned(),
        kind: String::new(),
        plural: source.map_or_else(|| PLURAL.to_owned(), Kind::plural),
    };
    let config =
        if source.is_some() { Config::default().labels(OWNER_LABEL) } else { Config::default() };
    let events = watcher(kube::Api::all_with(client.clone(), &resource), config).default_backoff();
    let mut failing = false;
    let events = events.filter_map(move |event| {
        match &event {
            // A CRD is listed a moment before it is served.
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == NOT_FOUND => {}
            Err(error) if !failing => {
                failing = true;
                tracing::warn!(resource = resource.plural, %error, "the FleetScaler controller cannot watch");
            }
            Ok(Event::Init) | Err(_) => {}
            Ok(_) => failing = false,
        }
        std::future::ready(event.ok().map(|event| (source, event)))
    });
    events.boxed()
}
