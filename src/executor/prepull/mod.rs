//! `--prepull`: pods that pull a fleet's images onto the nodes that wait for it.

mod pod;
mod steps;
#[cfg(test)]
mod tests;
mod wanted;

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::gate::{Gate, GateClosed, Permit};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Api, DeleteParams, ListParams, PostParams};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Client, Resource, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub(crate) use self::pod::Installation;
use self::steps::{Pulls, Start, Steps};
use self::wanted::Scene;
use super::PlanView;
use crate::fleets::{self, Watches};
use crate::kubernetes::api::{ApiError, ErrorKind, call, call_within, found, write};

/// The least time between two rounds.
const PAUSE: Duration = Duration::from_secs(2);
/// The pause after a write that failed.
const RETRY_AFTER: Duration = Duration::from_secs(60);
const LIST_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Prepull {
    pub(crate) client: Client,
    pub(crate) watches: Watches,
    pub(crate) gate: Gate,
    pub(crate) installation: Installation,
    pub(crate) views: watch::Receiver<Option<Arc<PlanView>>>,
}

impl Prepull {
    /// Runs for ever. With pulling off, it only deletes the pods that an earlier run has left.
    pub(crate) async fn run(self, enabled: bool) {
        if !enabled {
            self.clean_up().await;
            return std::future::pending().await;
        }
        let (pods, writer) = reflector::store();
        let own = watcher::Config::default().labels(&self.installation.selector()).any_semantic();
        let events = watcher(Api::<Pod>::all(self.client.clone()), own).default_backoff();
        // The watches of plans fail with this one, and say so.
        let watching = events.reflect(writer).for_each(|_| std::future::ready(()));
        tokio::join!(watching, self.rounds(pods));
    }

    async fn rounds(&self, pods: reflector::Store<Pod>) {
        let mut pulls = Pulls::default();
        while pods.wait_until_ready().await.is_ok() {
            let (permit, began) = (self.gate.permit(), Instant::now());
            // A standby decides too, so that it knows of rollouts when it takes over.
            let Steps { start, delete } = self.decide(&mut pulls, &pods.state());
            let mut pause = PAUSE.max(began.elapsed() * 20);
            match permit {
                Ok(permit) => {
                    if let Err(error) = delete_all(&permit, &self.client, &delete).await {
                        tracing::warn!("{error}");
                        pause = pause.max(RETRY_AFTER);
                    }
                    self.start_all(&permit, &mut pulls, start).await;
                }
                Err(GateClosed::DryRun) => start.into_iter().for_each(|start| {
                    tracing::info!("dry run: would {}", start.purpose);
                    pulls.skipped(start);
                }),
                Err(GateClosed::NotLeader) => {}
            }
            sleep(pause).await;
        }
    }

    fn decide(&self, pulls: &mut Pulls, pods: &[Arc<Pod>]) -> Steps {
        let Some(view) = self.views.borrow().clone() else { return Steps::default() };
        let (PlanView { plan, cluster, groups, .. }, objects) = (&*view, self.watches.read());
        let images = &fleets::images(&objects, plan.at);
        pulls.steps(Scene { plan, cluster, groups, images }, &objects, pods, &self.installation)
    }

    async fn start_all(&self, permit: &Permit, pulls: &mut Pulls, all: Vec<Start>) {
        for start in all {
            if pulls.is_refused(&start) {
                continue;
            }
            match self.start(permit, &start).await {
                Ok(()) => pulls.started(start),
                Err(error) => {
                    tracing::warn!("{error}");
                    pulls.refused(&start, RETRY_AFTER);
                }
            }
        }
    }

    async fn start(&self, permit: &Permit, start: &Start) -> Result<(), ApiError> {
        let (nodes, name) = (Api::<Node>::all(self.client.clone()), &*start.node);
        let Some(node) =
            found(call(|| format!("read node {name}"), nodes.get_metadata(name)).await)?
        else {
            return Ok(());
        };
        let mut pod: Pod = serde_json::from_value(start.manifest.clone())
            .map_err(|error| ApiError::new(ErrorKind::Invalid, error.to_string()))?;
        // So it goes with its node, no workload adopts it, and no drain stops at it as a bare pod.
        let owner = node.owner_ref(&()).map(|it| OwnerReference { controller: Some(true), ..it });
        pod.metadata.owner_references = Some(Vec::from_iter(owner));
        let pods = Api::<Pod>::namespaced(self.client.clone(), &start.fleet.namespace);
        match write(permit, || start.purpose.clone(), pods.create(&PostParams::default(), &pod))
            .await
        {
            Ok(_) => tracing::info!("started pod {}, to {}", start.name, start.purpose),
            Err(error) if error.kind == ErrorKind::Conflict => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Waits to lead, since the leader before may have had pulling on until then.
    async fn clean_up(&self) {
        loop {
            match self.gate.permit() {
                Err(GateClosed::DryRun) => return,
                Err(GateClosed::NotLeader) => sleep(PAUSE).await,
                Ok(permit) => {
                    match remove_pulling_pods(&permit, &self.client, &self.installation).await {
                        Ok(_) => return,
                        Err(error) if error.is_transient() => sleep(RETRY_AFTER).await,
                        Err(error) => return tracing::warn!("{error}"),
                    }
                }
            }
        }
    }
}

/// Deletes all of an installation's pulling pods, and counts them.
pub(crate) async fn remove_pulling_pods(
    permit: &Permit,
    client: &Client,
    installation: &Installation,
) -> Result<usize, ApiError> {
    // From the API server's cache, or it would read every pod of the cluster from etcd.
    let own = ListParams::default().labels(&installation.selector()).match_any();
    let all = Api::<Pod>::all(client.clone());
    let pods =
        call_within(LIST_LIMIT, || "list the pulling pods".to_owned(), all.list(&own)).await?;
    let pods: Vec<_> = pods.into_iter().map(Arc::new).collect();
    delete_all(permit, client, &pods).await.map(|()| pods.len())
}

/// One that cannot be deleted does not hold up the others.
async fn delete_all(permit: &Permit, client: &Client, pods: &[Arc<Pod>]) -> Result<(), ApiError> {
    let mut outcome = Ok(());
    for pod in pods {
        if pod.metadata.deletion_timestamp.is_some() {
            continue;
        }
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let (api, params) =
            (Api::<Pod>::namespaced(client.clone(), &namespace), DeleteParams::default());
        let doing = || format!("delete the pulling pod {namespace}/{name}");
        match found(write(permit, doing, api.delete(&name, &params)).await) {
            Err(error) if error.kind == ErrorKind::Timeout => return Err(error),
            deleted => outcome = outcome.and(deleted.map(drop)),
        }
    }
    outcome
}
