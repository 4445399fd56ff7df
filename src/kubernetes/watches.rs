//! The running watches, and the cluster as they show it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::time::after;
use jiff::Timestamp;
use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::api::ApiError;
use super::busy;
use super::health::{Crds, Health, Report};
use super::kinds::{CRD, KINDS, Kind, Origin};
use super::objects::Objects;
use super::slim::Target;
use super::watcher::Watcher;
use crate::failure::Failure;
use crate::fleets::{self, Context, Decision, Decisions};

/// How long a decision stands in for a write that the watch has yet to show.
const DECISION_LIFE: Duration = Duration::from_secs(15);

/// A handle on the watches of one cluster.
#[derive(Clone)]
pub(crate) struct Watches(Arc<Shared>);

pub(super) struct Shared {
    pub(super) client: Client,
    objects: RwLock<Objects>,
    pub(super) crds: watch::Sender<Crds>,
    /// Tells every watcher that one of them found the API server silent.
    pub(super) hung: Notify,
    health: watch::Sender<Report>,
    /// Held while a watcher of a target's kind starts or ends.
    roster: Mutex<()>,
    decisions: Mutex<Decisions>,
    changes: watch::Sender<u64>,
    stop: CancellationToken,
}

impl Watches {
    /// Starts watching every kind, until `stop`.
    pub(crate) fn start(client: Client, stop: CancellationToken) -> Self {
        let shared = Arc::new(Shared {
            client,
            objects: RwLock::default(),
            crds: watch::Sender::new(Crds::Loading),
            hung: Notify::new(),
            health: watch::Sender::default(),
            roster: Mutex::default(),
            decisions: Mutex::default(),
            changes: watch::Sender::default(),
            stop,
        });
        KINDS.iter().for_each(|kind| shared.spawn(kind));
        Self(shared)
    }

    /// Waits until every kind is listed, absent or known to fail. Only failing to read
    /// Nodes, Pods or DaemonSets is an error; the rest show in [`Cluster::problems`].
    pub(crate) async fn loaded(&self) -> Result<(), Failure> {
        let mut health = self.0.health.subscribe();
        let settled = health.wait_for(|all| all.fatal().is_some() || !all.is_loading());
        let problem = match self.0.stop.run_until_cancelled(settled).await {
            Some(Ok(all)) => all.fatal(),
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
        Kind::known("", "Pod").is_some_and(|pods| health.0.get(&pods.id()) == Some(&Health::Live))
    }

    pub(crate) fn crds(&self) -> watch::Receiver<Crds> {
        self.0.crds.subscribe()
    }

    /// The objects. Every watch waits while this is held, so never hold it across an `.await`.
    pub(crate) fn read(&self) -> impl Deref<Target = Objects> {
        self.0.read()
    }

    /// The cluster as it is now.
    pub(crate) fn cluster(&self, groups: &[Arc<Group>], now: Timestamp) -> Cluster {
        // Read first: a watch that recovers meanwhile must not vouch for the older objects.
        let health = self.0.health.borrow().clone();
        let decisions = {
            let mut decisions = self.0.decisions.lock();
            decisions.retain(|_, decision| decision.until > now);
            decisions.clone()
        };
        let context = Context { groups, now, decisions: &decisions, from_files: false };
        let mut cluster = fleets::cluster(&self.read(), &context);
        cluster.stale = health.is_stale();
        cluster.problems.extend(health.problems());
        cluster
    }

    /// Counts a FleetScaler's decision from this instant, ahead of its write to the target.
    pub(crate) fn decide(&self, namespace: &str, target: &Target, replicas: u32, reason: String) {
        let decision = Decision { replicas, reason, until: after(Timestamp::now(), DECISION_LIFE) };
        let last = self.0.decisions.lock().insert((namespace.into(), target.clone()), decision);
        if last.is_none_or(|last| last.replicas != replicas) {
            self.0.announce();
        }
    }

    /// What makes this node busy, if anything does, as the API server has it at this moment.
    pub(crate) async fn busy_now(&self, node: &str) -> Result<Option<String>, ApiError> {
        busy::ask(&self.0, node).await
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
        self.health.send_modify(|all| drop(all.0.insert(kind.id(), Health::Loading)));
        let watcher = Watcher::new(Arc::clone(self), kind.clone());
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(watcher.run()));
    }

    fn announce(&self) {
        self.changes.send_modify(|count| *count = count.wrapping_add(1));
    }

    /// Draws the consequences of a change to objects of this kind.
    pub(super) fn changed(self: &Arc<Self>, kind: &Kind) {
        if kind.name == CRD {
            let names = self.read().crds.iter().map(|crd| crd.name.to_string()).collect();
            self.crds.send_replace(Crds::Known(names));
            return;
        }
        if kind.has_targets() {
            let _roster = self.roster.lock();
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
        let _roster = self.roster.lock();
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
        let differs =
            |all: &mut Report| all.0.insert(kind.id(), health.clone()).as_ref() != Some(&health);
        if self.health.send_if_modified(differs) {
            tracing::debug!(kind = kind.id(), ?health, "watch");
            self.announce();
        }
    }
}
