//! What a fleet wants, in the one form that every kind of fleet is turned into.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::cloud::GroupName;
use crate::forecast::Level;
use crate::pod::PodShape;

/// The Kubernetes object that a fleet is. It displays as `namespace/name`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FleetRef {
    pub namespace: String,
    pub name: String,
    pub kind: String,
    pub api_version: String,
    /// Empty when read from a manifest.
    pub uid: String,
}

impl FleetRef {
    /// Its name in stored records. One that is deleted and applied again has the same.
    pub(crate) fn key(&self) -> String {
        [&*self.kind, &self.namespace, &self.name].join("/")
    }
}

impl fmt::Display for FleetRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// One fleet's demand for pods of its current template.
#[derive(Debug, Clone, Default)]
pub struct Demand {
    pub fleet: Arc<FleetRef>,
    pub shape: Arc<PodShape>,
    /// The shapes of its next replicas, in order, where each has volumes of its own already.
    pub with_volumes: Vec<Arc<PodShape>>,
    /// The decided count. Pods with [`Role::Replica`](crate::cluster::Role) meet it.
    pub replicas: u32,
    /// Who decided, in words fit for a reason: `FleetAutoscaler arena, 25 allocated + buffer 5`.
    pub decided_by: String,
    /// Whether the count is its sessions and a buffer, and so leaves out those that wait.
    pub buffered: bool,
    /// The most that its autoscaler allows.
    pub max_replicas: Option<u32>,
    /// The most replicas, running ones included, that its namespace's ResourceQuotas leave it.
    pub quota: Option<u32>,
    /// What its HPA's metrics call for, while `behavior` keeps the count below that.
    pub metrics_ask: Option<u32>,
    /// The counts that its HPA's `behavior` allows, each with the wait for it, in rising order.
    /// Empty if nothing limits how fast it grows.
    pub scale_up: Vec<(Duration, u32)>,
    /// Whether its rollout is past its progress deadline, so that only the surge will start.
    pub rollout_stalled: bool,
    /// During a rollout, how far new and outgoing pods together may exceed `replicas`.
    pub surge: u32,
    /// Counts that are known to come: those under way, and the next few.
    pub known: Vec<Known>,
    /// The most replicas expected within one lead time. The forecast fills it in; 0 is none.
    pub forecast: u32,
    /// What the forecast rests on, in words fit for a reason; may be empty.
    pub forecast_basis: &'static str,
    /// The `fleetnode.dev/forecast` annotation; `Off` also for a paused fleet.
    pub forecast_level: Option<Level>,
    /// The `fleetnode.dev/groups` annotation: the only groups to use, best first.
    pub groups: Vec<GroupName>,
    /// The `fleetnode.dev/lead` annotation: how much earlier to buy for `known`.
    pub lead: Duration,
    /// How long its pods take to be Ready on a new node, image pull included. The forecast fills it in.
    pub startup: Duration,
    /// The place among the cluster's fleets of one whose pods show where this one's will run.
    pub runs_like: Option<u32>,
}

impl Demand {
    /// The most replicas that it can have after this long, if its HPA limits that.
    pub fn reachable(&self, within: Duration) -> Option<u32> {
        let steps = self.scale_up.iter().take_while(|(wait, _)| *wait <= within);
        (!self.scale_up.is_empty()).then(|| steps.map(|step| step.1).fold(self.replicas, u32::max))
    }
}

/// A replica count that is written down in the cluster ahead of time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Known {
    /// When the replicas change. Nodes are bought one boot time, the startup and the lead earlier.
    pub from: Timestamp,
    /// When it ends, if that is known.
    pub until: Option<Timestamp>,
    /// The fleet's whole count in that time, not an addition.
    pub replicas: u32,
    /// Whether a schedule set it, so that its nodes are bought as early as the limit on growth needs.
    pub scheduled: bool,
    /// Its source, in words fit for a reason.
    pub reason: String,
}
