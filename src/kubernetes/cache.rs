//! The running watches, and the objects as they show them.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::health::{Crds, Health, Report};
use super::kinds::{CRD, Kind, Origin};
use super::list;
use super::objects::Objects;
use super::slim::Crd;
use super::watcher::Watcher;
use crate::failure::Failure;

/// The pause between two probes of etcd, and how long each may take. Two failures make an outage.
const PROBE_PAUSE: Duration = Duration::from_secs(4);
const PROBE_LIMIT: Duration = Duration::from_secs(5);

/// A handle on the watches of one cluster.
#[derive(Clone)]
pub(crate) struct Cache(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) client: Client,
    objects: RwLock<Objects>,
    pub(super) crds: watch::Sender<Crds>,
    /// Tells every watcher that one of them found the API server silent.
    pub(super) hung: Notify,
    health: watch::Sender<Report>,
    /// Held while a watcher of a target's kind starts or ends.
    starting: Mutex<()>,
    changes: watch::Sender<u64>,
    stop: CancellationToken,
}

impl Cache {
    /// Starts watching these kinds, and those that scalers point at, until `stop`.
    pub(crate) fn start(client: Client, kinds: &'static [Kind], stop: CancellationToken) -> Self {
        let shared = Arc::new(Shared {
            client,
            objects: RwLock::new(Objects::new(kinds)),
            crds: watch::Sender::new(Crds::Loading),
            hung: Notify::new(),
            health: watch::Sender::default(),
            starting: Mutex::default(),
            changes: watch::Sender::default(),
            stop,
        });
        kinds.iter().for_each(|kind| shared.spawn(kind));
        tokio::spawn(shared.stop.clone().run_until_cancelled_owned(Arc::clone(&shared).probe()));
        Self(shared)
    }

    /// Waits until every kind is listed, absent or known to fail, through any outage. Only a
    /// refusal of Nodes, Pods or DaemonSets is an error; the rest show in [`Self::problems`].
    pub(crate) async fn loaded(&self) -> Result<(), Failure> {
        self.load(Report::refusal).await
    }

    /// The same for a command that somebody waits for, to which an outage is an error.
    pub(crate) async fn loaded_at_once(&self) -> Result<(), Failure> {
        self.load(|all| all.refusal().or_else(|| all.outage())).await
    }

    async fn load(&self, fatal: fn(&Report) -> Option<String>) -> Result<(), Failure> {
        let mut health = self.0.health.subscribe();
        let settled = health
            .wait_for(|all| fatal(all).is_some() || (!all.is_loading() && all.outage().is_none()));
        let problem = match self.0.stop.run_until_cancelled(settled).await {
            Some(Ok(all)) => fatal(&all),
            _ => Some("stopped before the cluster was read".to_owned()),
        };
        problem.map_or(Ok(()), |problem| Err(Failure::Failed(problem)))
    }

    /// A count that rises whenever a plan could come out differently.
    pub(crate) fn changes(&self) -> watch::Receiver<u64> {
        self.0.changes.subscribe()
    }

    /// Whether the objects may be out of date, or are yet to be listed.
    pub(crate) fn is_stale(&self) -> bool {
        self.0.health.borrow().is_stale()
    }

    /// Whether the watch of pods is working, whatever the others do.
    pub(crate) fn pods_are_live(&self) -> bool {
        let health = self.0.health.borrow();
        matches!(health.0.get("Pod"), Some((_, Health::Live)))
    }

    pub(crate) fn crds(&self) -> watch::Receiver<Crds> {
        self.0.crds.subscribe()
    }

    /// The objects. Every watch waits while this is held, so never hold it across an `.await`.
    pub(crate) fn read(&self) -> impl Deref<Target = Objects> {
        self.0.read()
    }

    /// What is wrong with the watches, a line each.
    pub(crate) fn problems(&self) -> Vec<String> {
        self.0.health.borrow().problems()
    }

    /// Raises the count of [`changes`](Self::changes) for something that is not an object.
    pub(crate) fn announce(&self) {
        self.0.announce();
    }
}

impl Shared {
    /// A reader never queues behind a watcher that waits for a long plan to end.
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Objects> {
        self.objects.read_recursive()
    }

    /// While it waits for a plan, the other tasks of its thread move to another.
    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Objects> {
        let wait = || tokio::task::block_in_place(|| self.objects.write());
        self.objects.try_write().unwrap_or_else(wait)
    }

    fn spawn(self: &Arc<Self>, kind: &Kind) {
        self.health
            .send_modify(|all| drop(all.0.insert(kind.id(), (kind.origin, Health::Loading))));
        let watcher = Watcher::new(Arc::clone(self), kind.clone());
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(watcher.run()));
    }

    /// Without etcd, the API server keeps its watches open and quiet. Only a list notices.
    async fn probe(self: Arc<Self>) {
        let kind = Kind::daemon_sets();
        let params = kind.list_params().limit(1);
        let ask = || list::fetch(&self.client, &kind, None, &params, PROBE_LIMIT);
        loop {
            tokio::time::sleep(PROBE_PAUSE).await;
            let answer = if ask().await.is_ok() { Ok(()) } else { ask().await.map(drop) };
            let health = match answer {
                Err(error) if error.is_transient() => Health::Lost(error.message),
                _ => Health::Live,
            };
            self.report("the cluster's storage (etcd)".to_owned(), Origin::BuiltIn, health);
        }
    }

    fn announce(&self) {
        self.changes.send_modify(|count| *count = count.wrapping_add(1));
    }

    /// Draws the consequences of a change to objects of this kind.
    pub(super) fn changed(self: &Arc<Self>, kind: &Kind) {
        if kind.name == CRD {
            let names = self.read().all::<Crd>().iter().map(|crd| crd.name.to_string()).collect();
            self.crds.send_replace(Crds::Known(names));
            return;
        }
        if kind.has_targets {
            let _starting = self.starting.lock();
            let wanted = self.read().target_kinds();
            for kind in wanted {
                if !self.health.borrow().0.contains_key(&kind.id()) {
                    self.spawn(&kind);
                }
            }
        }
        self.announce();
    }

    /// Ends the watch of a kind that no scaler points at any more, and says whether it did.
    pub(super) fn retire(&self, kind: &Kind) -> bool {
        if kind.origin != Origin::Target {
            return false;
        }
        let _starting = self.starting.lock();
        let wanted = self.read().target_kinds();
        let retired = wanted.iter().all(|wanted| wanted.id() != kind.id());
        if retired {
            self.clear(kind);
            self.health.send_modify(|all| drop(all.0.remove(&kind.id())));
            self.announce();
        }
        retired
    }

    pub(super) fn clear(&self, kind: &Kind) {
        let mut objects = self.write();
        let mut nothing = objects.begin_list(kind);
        objects.end_list(kind, &mut nothing);
    }

    pub(super) fn set_health(&self, kind: &Kind, health: Health) {
        if kind.name == CRD && health != Health::Live {
            let refused = matches!(health, Health::Refused { .. });
            self.crds.send_if_modified(|crds| {
                (refused || *crds == Crds::Loading)
                    && std::mem::replace(crds, Crds::Unknown) != Crds::Unknown
            });
        }
        self.report(kind.id(), kind.origin, health);
    }

    fn report(&self, id: String, origin: Origin, health: Health) {
        let new = (origin, health);
        let differs =
            |all: &mut Report| all.0.insert(id.clone(), new.clone()).as_ref() != Some(&new);
        if self.health.send_if_modified(differs) {
            tracing::debug!(kind = id, health = ?new.1, "watch");
            self.announce();
        }
    }
}
