//! What all who take part in one schedule share: the cluster, the account, the time and the faults.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, Group, GroupName};
use fleetnode_core::cluster::Cluster;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use super::account::Account;
use super::promises::Promises;
use super::rolls::Flaw;
use crate::executor::Mode;
use crate::sim::cluster::nodes::{Node, ReplicaState};
use crate::sim::cluster::{SimCluster, Spec};

pub(super) const BOOT_TIME: Duration = Duration::from_secs(40);
/// From a node's joining to its first server being ready for players.
pub(super) const WARM_UP: Duration = Duration::from_secs(20);
/// The operator's bounds for each group.
pub(super) const MIN: u32 = 1;
pub(super) const MAX: u32 = 8;

/// Named with `--nodes`. Its own max is higher, so that the cloud does not do the executor's job.
pub(super) const NAMED: &str = "a";
/// Found by [`SHARED_TAG`].
pub(super) const DISCOVERED: &str = "b";
/// Has that tag too, and belongs to another cluster.
pub(super) const FOREIGN: &str = "another";
pub(super) const SHARED_TAG: &str = "k8s.io/cluster-autoscaler/enabled";

/// A guard to take away, to show that the schedules notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sabotage {
    None,
    /// The client sends a size again when its reply is lost, as the SDK does unless told not to.
    Retries,
    /// A process takes itself for the leader until its next term.
    EndlessTerms,
    /// The foreign group is tagged as this cluster's.
    MistaggedGroup,
    /// The API server says that every node is empty and idle.
    BlindChecks,
    /// The records do not survive a change of leader.
    LostRecords,
    /// An idle replica is deleted whatever has become of it since it was read.
    UnconditionalWrites,
}

pub(super) struct World {
    pub(super) cluster: SimCluster,
    pub(super) mode: Mode,
    pub(super) sabotage: Sabotage,
    pub(super) began: Instant,
    pub(super) faults: Mutex<Faults>,
    pub(super) account: Mutex<Account>,
    pub(super) promises: Mutex<Promises>,
}

/// What is amiss at the moment.
#[derive(Default)]
pub(super) struct Faults {
    /// The chance, in percent, that a call meets a fault.
    pub(super) rate: u32,
    pub(super) api_down: bool,
    /// What the watches show while they lag or the API server is down.
    pub(super) watched: Option<Cluster>,
    /// How far the wall clock is off for a process that starts now.
    pub(super) clock_error: SignedDuration,
    /// The ConfigMap was deleted, and has not been written again.
    pub(super) records_deleted: bool,
    /// A later release wrote the ConfigMap, and was rolled back.
    pub(super) records_are_later: bool,
    /// That has happened, so what earlier leaders protected cannot be known.
    pub(super) rolled_back: bool,
    /// The groups whose image is bad.
    pub(super) flaws: BTreeMap<GroupName, Flaw>,
}

pub(super) fn chance(percent: u32) -> bool {
    fastrand::u32(0..100) < percent
}

/// A random time of up to `most`.
pub(super) fn up_to(most: Duration) -> Duration {
    Duration::from_millis(fastrand::u64(1..=most.as_millis() as u64))
}

impl World {
    pub(super) fn new(mode: Mode, sabotage: Sabotage, spec: Spec) -> Self {
        let named = Bounds { min: if mode == Mode::Alongside { MIN } else { 0 }, max: 2 * MAX };
        let cluster =
            SimCluster::new(spec, &[(NAMED, named), (DISCOVERED, Bounds { min: MIN, max: MAX })]);
        let cloud = &cluster.cloud;
        let mut foreign = Group::new(FOREIGN.into(), Bounds { min: 0, max: 2 * MAX });
        (foreign.desired, foreign.template) = (fastrand::u32(0..4), Ok(cluster.shape.clone()));
        foreign.zones = vec!["us-east-1a".to_owned()];
        cloud.add_group(foreign);
        cloud.unregister(&FOREIGN.into());
        let theirs = if sabotage == Sabotage::MistaggedGroup { "ours" } else { "theirs" };
        for (name, owner) in [(NAMED, "ours"), (DISCOVERED, "ours"), (FOREIGN, theirs)] {
            cloud.edit(&name.into(), |group| {
                group.tags.insert(format!("kubernetes.io/cluster/{owner}"), "owned".to_owned());
                if name == NAMED {
                    group.desired = MIN;
                } else {
                    group.tags.insert(SHARED_TAG.to_owned(), "true".to_owned());
                }
            });
        }
        cluster.follow_cloud();
        let (began, faults) = (Instant::now(), Mutex::default());
        let (account, promises) = (Mutex::new(Account::new(cloud)), Mutex::default());
        Self { cluster, mode, sabotage, began, faults, account, promises }
    }

    /// The true time.
    pub(super) fn now(&self) -> Timestamp {
        self.cluster.spec.start + self.began.elapsed()
    }

    /// Whether a fault strikes now.
    pub(super) fn fault(&self) -> bool {
        chance(self.faults.lock().rate)
    }

    /// What the watches show.
    pub(super) fn watched(&self) -> Cluster {
        self.faults.lock().watched.clone().unwrap_or_else(|| self.cluster.snapshot())
    }

    /// Now and then, the allocator takes one of the node's Ready servers at this very moment.
    pub(super) fn race_an_allocation(&self, node: &str) {
        let has_ready = |node: &Node| node.in_state(ReplicaState::Ready).next().is_some();
        if self.cluster.fleet().nodes.named(node).is_some_and(has_ready) && chance(30) {
            tracing::info!("  an allocation races for {node}");
            self.start_session_on(node);
        }
    }

    /// Starts a session on a node that has been up long enough for one.
    pub(super) fn start_session_on(&self, node: &str) {
        let joined = self.cluster.fleet().nodes.named(node).map(|node| node.joined);
        if joined.is_some_and(|joined| joined + WARM_UP <= self.cluster.now()) {
            self.cluster.arrive_on(node, up_to(Duration::from_secs(100)));
        }
    }
}

/// Stamps the log with the schedule's seconds.
#[derive(Default)]
pub(super) struct Uptime(OnceLock<Instant>);

impl FormatTime for Uptime {
    fn format_time(&self, writer: &mut Writer<'_>) -> std::fmt::Result {
        write!(writer, "{:.1}", self.0.get_or_init(Instant::now).elapsed().as_secs_f64())
    }
}
