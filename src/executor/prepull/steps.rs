//! Which pulling pods to start and to delete. It does no I/O.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::demand::FleetRef;
use fleetnode_core::planner::is_open_to;
use fleetnode_core::pod::{PodShape, Toleration};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use tokio::time::Instant;

use super::pod::{self, DEADLINE_SECONDS, Installation, Size};
use super::wanted::{Rollouts, Scene};
use crate::kubernetes::Objects;

/// The most pulling pods in the cluster, and on one node, whose kubelet may pull one image at a time.
pub(super) const MOST: usize = 250;
const MOST_ON_A_NODE: usize = 2;
/// How long a pulled image is taken to stay. The kubelet may collect one that no pod uses.
const KEPT_FOR: Duration = Duration::from_secs(3600);
const RETRY_AFTER: Duration = Duration::from_secs(5 * 60);
/// How long a new pod counts although the watch has yet to show it.
const WATCH_LAG: Duration = Duration::from_secs(30);
/// How long a pull goes on once it is not called for, since a forecast comes and goes.
const GRACE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Steps {
    pub(super) start: Vec<Start>,
    pub(super) delete: Vec<Arc<Pod>>,
}

pub(super) struct Start {
    pub(super) name: String,
    pub(super) node: Arc<str>,
    pub(super) fleet: Arc<FleetRef>,
    pub(super) manifest: Value,
    /// What it does and why, as in `pull a:1 onto node b, which waits for Fleet default/c`.
    pub(super) purpose: String,
}

/// What is remembered between rounds. Losing it costs a pull of images that a node has already.
#[derive(Default)]
pub(super) struct Pulls {
    rollouts: Rollouts,
    /// By the name of its pod, until when a pull that has ended is not repeated.
    ended: FxHashMap<String, Instant>,
    /// The node of each pod that was just made, and when.
    started: FxHashMap<String, (Arc<str>, Instant)>,
    /// Since when each pod has not been called for.
    unwanted: FxHashMap<String, Instant>,
    /// Until when each fleet whose pod was refused gets no other.
    refused: FxHashMap<Arc<FleetRef>, Instant>,
}

impl Pulls {
    /// `pods` are the installation's pulling pods.
    pub(super) fn steps(
        &mut self,
        scene: Scene<'_>,
        objects: &Objects,
        pods: &[Arc<Pod>],
        installation: &Installation,
    ) -> Steps {
        let now = Instant::now();
        self.ended.retain(|_, until| *until > now);
        self.refused.retain(|_, until| *until > now);
        self.started.retain(|_, (_, at)| now < *at + WATCH_LAG);
        let wanted: Vec<_> =
            self.rollouts.pulls(scene).into_iter().map(|it| (it.name(), it)).collect();
        let names = wanted.iter().map(|(name, _)| &**name).collect();
        let mut steps = Steps { start: Vec::new(), delete: self.spent(scene, pods, &names) };
        // A pull gives its part of a quota back as soon as a fleet needs it.
        let staying = pods.iter().filter(|pod| !steps.delete.iter().any(|it| Arc::ptr_eq(it, pod)));
        let staying: FxHashMap<_, _> = staying.map(|pod| (pod.name_any(), pod)).collect();
        steps.delete.extend(wanted.iter().filter_map(|(name, pull)| {
            let (pod, size) = (staying.get(name)?, Size::within(objects, &pull.fleet.namespace));
            (!size.fits_quotas(objects, scene, pull, 0)).then(|| Arc::clone(pod))
        }));

        let seen = pods.iter().map(|pod| (pod.name_any(), node_of(pod)));
        let new = self.started.iter().map(|(name, (node, _))| (name.clone(), &**node));
        let mut running: FxHashMap<_, _> = seen.chain(new).collect();
        let mut full = FxHashSet::default();
        for (name, pull) in &wanted {
            if self.ended.contains_key(name) {
                self.rollouts.tried(pull);
                continue;
            }
            let (node, fleet) = (&pull.node.name, pull.fleet);
            if scene.cluster.stale
                || running.len() >= MOST
                || running.contains_key(name)
                || self.refused.contains_key(fleet)
                || full.contains(&fleet.namespace)
                || running.values().filter(|on| **on == &**node).count() >= MOST_ON_A_NODE
            {
                continue;
            }
            let size = Size::within(objects, &fleet.namespace);
            let beside = steps.start.iter().filter(|it| it.fleet.namespace == fleet.namespace);
            if !size.fits_quotas(objects, scene, pull, beside.fold(1, |count, _| count + 1)) {
                tracing::debug!(%fleet, "a pull waits, since fleets need the rest of a ResourceQuota");
                full.insert(&fleet.namespace);
                continue;
            }
            running.insert(name.clone(), node);
            let images = Vec::from_iter(pull.images.references()).join(", ");
            let why = if pull.for_rollout { "for a rollout of" } else { "which waits for" };
            steps.start.push(Start {
                name: name.clone(),
                node: Arc::clone(node),
                fleet: Arc::clone(fleet),
                manifest: pod::manifest(pull, size, installation),
                purpose: format!("pull {images} onto node {node}, {why} {} {fleet}", fleet.kind),
            });
        }
        steps
    }

    /// The pods that have ended, or are of no more use.
    fn spent(
        &mut self,
        scene: Scene<'_>,
        pods: &[Arc<Pod>],
        wanted: &FxHashSet<&str>,
    ) -> Vec<Arc<Pod>> {
        let (now, mut unwanted) = (Instant::now(), std::mem::take(&mut self.unwanted));
        let any_pod = PodShape { tolerations: vec![Toleration::default()], ..PodShape::default() };
        let mut spent = Vec::new();
        for pod in pods {
            let (name, node) = (pod.name_any(), node_of(pod));
            self.started.remove(&name);
            // The kubelet keeps the deadline, unless it never took the pod up.
            let deadline = pod.creation_timestamp().map(|at| at.0.as_second() + DEADLINE_SECONDS);
            let overdue = deadline.is_some_and(|deadline| scene.plan.at.as_second() > deadline);
            let outcome = pod::outcome(pod).or(overdue.then(|| Err("it took too long".to_owned())));
            if let Some(outcome) = outcome {
                let pause = if outcome.is_ok() { KEPT_FOR } else { RETRY_AFTER };
                if let (None, Err(cause)) = (self.ended.insert(name, now + pause), outcome) {
                    tracing::warn!("node {node} has not pulled its images ahead: {cause}");
                }
            } else if wanted.contains(&*name) {
                continue;
            } else {
                let since = unwanted.remove(&name).unwrap_or(now);
                self.unwanted.insert(name, since);
                let host = scene.cluster.nodes.iter().find(|it| *it.name == *node);
                if now < since + GRACE && host.is_some_and(|host| is_open_to(host, &any_pod)) {
                    continue;
                }
            }
            spent.push(Arc::clone(pod));
        }
        spent
    }

    pub(super) fn started(&mut self, start: Start) {
        self.started.insert(start.name, (start.node, Instant::now()));
    }

    /// Takes a pull for done, as a dry run does.
    pub(super) fn skipped(&mut self, start: Start) {
        self.ended.insert(start.name, Instant::now() + KEPT_FOR);
    }

    pub(super) fn refused(&mut self, start: &Start, pause: Duration) {
        self.refused.insert(Arc::clone(&start.fleet), Instant::now() + pause);
    }

    pub(super) fn is_refused(&self, start: &Start) -> bool {
        self.refused.contains_key(&start.fleet)
    }
}

fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}
