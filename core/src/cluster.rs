//! The cluster as the planner sees it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cloud::{Group, GroupName, Instance};
use crate::demand::Demand;
use crate::pod::{Labels, PodShape, Taint};
use crate::resources::Resources;
use crate::retiring::Retiring;

/// The taint that a node gets just before fleetnode removes it. Its value is a [`Removal`].
pub const REMOVAL_TAINT: &str = "fleetnode.dev/removing";
/// The taint that cluster-autoscaler sets on a node while it deletes it.
pub const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// The taint that Kubernetes gives to a cordoned node.
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// How a node that is about to go is marked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Plain,
    /// With `scale-down-disabled` too, or cluster-autoscaler could terminate it a second time.
    Exclusive,
}

impl Removal {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Exclusive => "exclusive",
        }
    }
}

/// The provider IDs of machines that are surely no instance of a group.
const OFF_CLOUD: [&str; 3] = ["eks-hybrid:", "gce:", "azure:"];

/// Nodes, pods and fleets at one instant.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// Every node, in a registered group or not.
    pub nodes: Vec<Node>,
    /// Pods that have no node yet, DaemonSet pods aside.
    pub pending: Vec<Pod>,
    /// The pod of each DaemonSet.
    pub daemon_sets: Vec<Arc<PodShape>>,
    /// The followed fleets; [`Pod::fleet`] indexes this list.
    pub fleets: Vec<Demand>,
    /// What owns the pods of no fleet, such as `Job ci/build-7`; [`Pod::owner`] indexes this list.
    pub owners: Vec<Arc<str>>,
    /// Each group's highest priority in cluster-autoscaler's priority expander. Higher goes first.
    pub priorities: Vec<(GroupName, i32)>,
    /// The limits that cluster-autoscaler's flags set on the whole cluster.
    pub limits: ClusterLimits,
    /// The keys of cluster-autoscaler's `--startup-taint` and `--ignore-taint`.
    pub startup_taints: Vec<String>,
    /// The keys of cluster-autoscaler's `--status-taint`.
    pub status_taints: Vec<String>,
    /// Objects that could not be read, each with its name, field and cause.
    pub problems: Vec<String>,
    /// Whether a watch has lost the API server, so that all this may be out of date.
    pub stale: bool,
    /// When the fleets must be read again although no object changed.
    pub expires: Option<Timestamp>,
}

/// The most that all nodes together may have, whether they are in a group or not.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterLimits {
    /// `--max-nodes-total`.
    pub nodes: Option<u32>,
    /// `--cores-total`, in whole cores of capacity.
    pub cores: Option<u64>,
    /// `--memory-total`, in bytes of capacity.
    pub memory: Option<u64>,
    /// `--gpu-total`, by the value of the nodes' label `k8s.amazonaws.com/accelerator`.
    pub gpus: Vec<(String, u64)>,
}

/// What a node offers to pods.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeShape {
    /// Labels; `kubernetes.io/hostname` is left out so that equal nodes share a shape.
    pub labels: Labels,
    /// All taints, passing ones included.
    pub taints: Vec<Taint>,
    /// The machine's size.
    pub capacity: Resources,
    /// What pods may ask for.
    pub allocatable: Resources,
}

/// A Kubernetes Node with its pods.
#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: Arc<str>,
    /// Its `kubernetes.io/hostname` label, where that is not its name.
    pub hostname: Option<Arc<str>>,
    /// `spec.providerID`; may be empty.
    pub provider_id: Arc<str>,
    pub shape: Arc<NodeShape>,
    pub created: Timestamp,
    /// Whether the `Ready` condition is true.
    pub ready: bool,
    /// When `ready` last changed; the creation time if it never has.
    pub ready_changed: Timestamp,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    /// Whether a controller that drains nodes by itself set that.
    pub cordoned_by_controller: bool,
    /// Whether the object has a deletion timestamp.
    pub deleting: bool,
    /// cluster-autoscaler's `scale-down-disabled` annotation.
    pub scale_down_disabled: bool,
    /// Whether it runs a session.
    pub busy: bool,
    /// Whether it runs an idle replica that may be allocated at any moment.
    pub may_become_busy: bool,
    /// Set while it has the retiring taint. That is left out of `shape`: to the planner the node is
    /// room like any other, since it is opened again as soon as its room is needed.
    pub retiring: Option<Retiring>,
    /// Whether it is retiring, and has a session that is not marked so yet.
    pub unmarked: bool,
    /// Its pods that have not finished.
    pub pods: Vec<Pod>,
}

impl Node {
    /// Of several nodes with one provider ID, the highest in this order stands for the machine.
    pub fn standing(&self) -> impl Ord {
        (self.busy, self.ready, self.created, &self.name)
    }

    /// Whether it is in use and, for all that its provider ID says, may be this instance.
    pub fn may_be_working_on(&self, instance: &Instance) -> bool {
        let scheme = instance.provider_id.split_once(':').map_or("", |(scheme, _)| scheme);
        let has = |scheme| self.provider_id.starts_with(scheme);
        let is_another = has(scheme) || OFF_CLOUD.into_iter().any(has);
        (!is_another || self.provider_id.ends_with(instance.id.as_str()))
            && (self.busy || self.pods.iter().any(|pod| pod.role != Role::Daemon))
    }
}

impl Group {
    /// Whether the instance has scale-in protection that the group does not give to every one.
    pub fn has_singled_out(&self, instance: &Instance) -> bool {
        instance.protected && !self.protects_new_instances
    }
}

/// A pod that has not finished.
#[derive(Debug, Clone, Default)]
pub struct Pod {
    pub shape: Arc<PodShape>,
    /// Its fleet's place in [`Cluster::fleets`].
    pub fleet: Option<u32>,
    /// Without a fleet, its owner's place in [`Cluster::owners`].
    pub owner: u32,
    pub role: Role,
    pub kind: PodKind,
    /// Whether it is an idle replica that can take a session now.
    pub ready: bool,
    /// Whether it cannot be evicted, so that packing must leave it where it is.
    pub pinned: bool,
    /// Whether the scheduler has tried and found no node for it.
    pub unschedulable: bool,
    /// Set while its `Ready` condition is true.
    pub started: Option<Started>,
}

/// When a pod was created and when it became Ready, in seconds since the epoch to keep pods small.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Started {
    pub created: u32,
    pub ready: u32,
}

impl Started {
    /// `None` for a time before 1970 or after 2105.
    pub fn new(created: Timestamp, ready: Timestamp) -> Option<Self> {
        let seconds = |time: Timestamp| u32::try_from(time.as_second()).ok();
        Some(Self { created: seconds(created)?, ready: seconds(ready)? })
    }
}

/// What it would cost to take a pod's node away.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PodKind {
    /// Work that must not be cut short, and that ends by itself. Its node is busy.
    Session,
    /// It can be replaced without loss.
    #[default]
    Idle,
    /// It never ends, and cannot be moved.
    Blocker,
}

/// How a pod stands to its fleet's demand.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// One of [`Demand::replicas`].
    Replica,
    /// Of an old template; a rollout will replace it.
    Outgoing,
    /// Being deleted: it takes room until it is gone, and meets no demand.
    Terminating,
    /// A DaemonSet's or a static pod: it comes and goes with its node.
    Daemon,
    /// Takes room and meets no demand: an unfollowed pod, or a busy server of an old template.
    #[default]
    Other,
}
