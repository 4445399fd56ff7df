//! Times a fleet's first pod on each new node, which has to pull its images, until it is Ready.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::timings::{LONGEST, Timings};
use crate::cluster::{Cluster, Node, Role};

/// The seconds for which a pod that became Ready is looked at: longer than any time between calls.
const JUST_READY: i64 = 660;
/// The seconds for which a node is new.
const NEW: i64 = LONGEST as i64 + JUST_READY;

/// A pod that has just become Ready on a new node. Times are seconds since the epoch.
#[derive(Debug, Clone)]
pub(super) struct Start<'a> {
    /// Its place in [`Cluster::fleets`].
    pub(super) fleet: usize,
    node: &'a Node,
    ready: i64,
    /// From when it had a Ready node to run on.
    seconds: u32,
    /// Whether it was there before its node was Ready.
    waited: bool,
}

/// The starts on nodes that joined at or after `since`, by fleet and then by time.
pub(super) fn starts(cluster: &Cluster, since: i64, now: i64) -> Vec<Start<'_>> {
    let is_new = |node: &&Node| node.ready && node.created.as_second() >= since.max(now - NEW);
    let mut starts = Vec::new();
    for node in cluster.nodes.iter().filter(is_new) {
        let node_ready = node.ready_changed.as_second();
        let replicas = node.pods.iter().filter(|pod| pod.role == Role::Replica);
        for (fleet, times) in replicas.filter_map(|pod| pod.fleet.zip(pod.started)) {
            let (created, ready) = (i64::from(times.created), i64::from(times.ready));
            if ready >= now - JUST_READY
                && let Ok(seconds) = u32::try_from(ready - created.max(node_ready))
            {
                let (fleet, waited) = (fleet as usize, created <= node_ready);
                starts.push(Start { fleet, node, ready, seconds, waited });
            }
        }
    }
    starts.sort_by_key(|start| (start.fleet, start.ready));
    starts
}

/// How long one fleet's pods take to start on a new node.
#[derive(Debug, Clone, Default)]
pub(super) struct Startups {
    pub(super) timings: Timings,
    /// The new nodes on which one was timed, and when each was created.
    timed: FxHashMap<Arc<str>, i64>,
}

impl Startups {
    pub(super) fn estimate(&self) -> Duration {
        self.timings.estimate(Duration::ZERO)
    }

    pub(super) fn see(&mut self, start: &Start<'_>, now: i64) {
        if self.timed.contains_key(&start.node.name) {
            return;
        }
        self.timed.retain(|_, created| *created >= now - NEW);
        self.timed.insert(Arc::clone(&start.node.name), start.node.created.as_second());
        // A node that came early may have pulled the images while it waited, so a quick start
        // there is no reason to buy later.
        let least = if start.waited { 0 } else { self.estimate().as_secs() as u32 };
        self.timings.record(start.seconds.max(least));
    }
}
