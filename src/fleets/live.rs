//! The fleets of a running cluster.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::time::after;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::draft::{Context, Decision, Decisions};
use super::kind::View;
use super::occupants::{self, Occupant};
use super::residents::{self, Resident};
use super::sessions::{self, Judges};
use super::{WATCHED, owners};
use crate::failure::Failure;
use crate::kubernetes::api::ApiError;
use crate::kubernetes::slim::{Pod, Target};
use crate::kubernetes::{Cache, Kind, Lookup, Name, Objects, Samples, Versions};

/// How long a decision stands in for a write that the watch has yet to show.
const DECISION_LIFE: Duration = Duration::from_secs(15);
const DRY_RUN_TIME: Duration = Duration::from_secs(10);

/// The watches of every kind of fleet. It dereferences to the [`Cache`] that they fill.
#[derive(Clone)]
pub(crate) struct Watches {
    cache: Cache,
    decisions: Arc<Mutex<Decisions>>,
    samples: Arc<Samples>,
    pub(super) client: kube::Client,
}

impl Deref for Watches {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        &self.cache
    }
}

impl Watches {
    /// Starts watching, until `stop`.
    pub(crate) fn start(client: kube::Client, stop: CancellationToken) -> Self {
        let cache = Cache::start(client.clone(), &WATCHED, stop.clone());
        let watches = Self { cache, decisions: Arc::default(), samples: Arc::default(), client };
        let Self { cache, samples, client, .. } = watches.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            samples.run(&client, || cache.announce()).await
        }));
        watches
    }

    /// For a single plan: waits for the lists, and a little for the dry runs of fleets with no pod.
    pub(crate) async fn loaded_at_once(&self) -> Result<(), Failure> {
        self.cache.loaded_at_once().await?;
        self.cluster(&[], Timestamp::now());
        let _ =
            tokio::time::timeout(DRY_RUN_TIME, self.samples.refresh(&self.client, &|| {})).await;
        Ok(())
    }

    /// The cluster as it is now.
    pub(crate) fn cluster(&self, groups: &[Arc<Group>], now: Timestamp) -> Cluster {
        // Read first: a watch that recovers meanwhile must not vouch for the older objects.
        let (stale, problems) = (self.is_stale(), self.problems());
        let decisions = {
            let mut decisions = self.decisions.lock();
            decisions.retain(|_, decision| decision.until > now);
            decisions.clone()
        };
        let context = self.context(groups, now, &decisions);
        let mut cluster = super::cluster(&self.read(), &context);
        cluster.stale = stale;
        cluster.problems.extend(problems);
        cluster
    }

    /// Counts a FleetScaler's decision from this instant, ahead of its write to the target.
    pub(crate) fn decide(&self, namespace: &str, target: &Target, replicas: u32, reason: String) {
        let decision = Decision { replicas, reason, until: after(Timestamp::now(), DECISION_LIFE) };
        let last = self.decisions.lock().insert((namespace.into(), target.clone()), decision);
        if last.is_none_or(|last| last.replicas != replicas) {
            self.announce();
        }
    }

    /// What makes this node busy, if anything does, as the API server has it at this moment.
    pub(crate) async fn busy_now(&self, node: &str) -> Result<Option<String>, ApiError> {
        let (fresh, _) = self.read_node(node).await?;
        let cached = self.read();
        let view = view(&fresh, &cached);
        Ok(sessions::on_node(Judges::new(owners(), view), view, &node.into()))
    }

    /// The node's pods, as the API server has them at this moment.
    pub(super) async fn occupants(&self, node: &str) -> Result<Vec<Occupant>, ApiError> {
        let (fresh, versions) = self.read_node(node).await?;
        let (cached, decisions) = (self.read(), Decisions::default());
        let context = self.context(&[], Timestamp::now(), &decisions);
        Ok(occupants::of(&mut super::followed(&cached, &context), view(&fresh, &cached), &versions))
    }

    /// The pods that pass the test, as the watches show them.
    pub(crate) fn residents(&self, test: impl Fn(&Pod) -> bool) -> Vec<Resident> {
        let (cached, decisions) = (self.read(), Decisions::default());
        let context = self.context(&[], Timestamp::now(), &decisions);
        residents::find(&mut super::followed(&cached, &context), test)
    }

    fn context<'a>(
        &'a self,
        groups: &'a [Arc<Group>],
        now: Timestamp,
        decisions: &'a Decisions,
    ) -> Context<'a> {
        Context { groups, now, decisions, samples: &self.samples, from_files: false }
    }

    /// The node's pods, and whatever could make one of them a session.
    async fn read_node(&self, node: &str) -> Result<(Objects, Versions), ApiError> {
        let mut fresh = Objects::new(&WATCHED);
        let pods = Lookup { kind: Kind::pods_on(node), namespace: None, may_be_forbidden: false };
        let mut versions = self.look_up(vec![pods], &mut fresh).await?;
        let lookups = {
            let (cached, node) = (self.read(), Name::from(node));
            owners().flat_map(|kind| kind.lookups(view(&fresh, &cached), &node)).collect()
        };
        versions.extend(self.look_up(lookups, &mut fresh).await?);
        Ok((fresh, versions))
    }
}

fn view<'a>(objects: &'a Objects, cached: &'a Objects) -> View<'a> {
    View { objects, cached, now: Timestamp::now(), from_files: false }
}
