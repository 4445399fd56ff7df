//! Pods.

use std::sync::Arc;

use fleetnode_core::pod::PodShape;
use fleetnode_core::resources::Resources;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::charge::Charge;
use super::eviction::Eviction;
use super::meta::{Condition, Raw, Target, salvaged};
use super::program::AutoscalerFlags;
use super::shape::PodSpec;
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::parse_without_nulls;
use crate::kubernetes::kinds::Kind;
use crate::kubernetes::labels::{Fingerprints, LabelSet};
use crate::kubernetes::table::Slim;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Pod {
    pub(crate) namespace: Name,
    pub(crate) name: Name,
    pub(crate) uid: uuid::Uuid,
    pub(crate) node: Option<Name>,
    /// Its controller.
    pub(crate) owner: Option<Target>,
    /// It lacks the host ports that its owner chose, which only the owner can explain.
    pub(crate) shape: Arc<PodShape>,
    pub(crate) labels: LabelSet,
    pub(crate) annotations: Fingerprints,
    pub(crate) deletion_cost: Option<i32>,
    pub(crate) created: Timestamp,
    pub(crate) ready: bool,
    pub(crate) deleting: bool,
    /// Whether it has succeeded or failed. Watches never show such a pod; files may.
    pub(crate) finished: bool,
    pub(crate) unschedulable: bool,
    /// Whether scheduling gates keep it from the scheduler.
    pub(crate) gated: bool,
    pub(crate) charge: Charge,
    pub(crate) eviction: Eviction,
    /// Whether it is a DaemonSet's or a static pod.
    pub(crate) daemon: bool,
    /// Its flags, if it is cluster-autoscaler's.
    pub(crate) autoscaler: Option<Arc<AutoscalerFlags>>,
    /// Whether this is a stand-in for a pod that could not be read, which may be anything.
    pub(crate) unreadable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
}

impl Slim for Pod {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<PodSpec, Status> { metadata, mut spec, status } = parse_without_nulls(json)?;
        let owner = metadata.owner();
        let owned_by = |kind| owner.as_ref().is_some_and(|owner| &*owner.kind == kind);
        let daemon = owned_by("DaemonSet")
            || owned_by("Node")
            || metadata.annotation("kubernetes.io/config.mirror").is_some();
        if daemon {
            spec.affinity.forget_node();
        }
        let condition = |kind| Condition::find(&status.conditions, kind);
        Ok(Self {
            uid: metadata.uid.parse().unwrap_or_default(),
            node: (!spec.node_name.is_empty()).then(|| Name::from(&*spec.node_name)),
            shape: pod_shape(&spec.shape(&metadata.namespace, &metadata.labels)),
            labels: LabelSet::new(&metadata.labels),
            annotations: Fingerprints::new(&metadata.annotations),
            deletion_cost: metadata
                .annotation("controller.kubernetes.io/pod-deletion-cost")
                .and_then(|cost| cost.parse().ok()),
            created: metadata.creation_timestamp,
            ready: condition("Ready").is_some_and(|ready| ready.is(true)),
            deleting: metadata.deletion_timestamp.is_some(),
            finished: matches!(&*status.phase, "Succeeded" | "Failed"),
            unschedulable: condition("PodScheduled")
                .is_some_and(|tried| tried.is(false) && tried.reason == "Unschedulable"),
            gated: !spec.scheduling_gates.is_empty(),
            charge: Charge::of(&spec),
            eviction: Eviction::of(&metadata.annotations, &spec),
            daemon,
            autoscaler: AutoscalerFlags::of(json).map(Arc::new),
            unreadable: false,
            owner,
            namespace: metadata.namespace,
            name: metadata.name,
        })
    }

    fn salvage(object: &Value, last: Option<&Self>) -> Option<Self> {
        let slot = PodShape { requests: Resources::new(0, 0, 1), ..PodShape::default() };
        Some(Self {
            namespace: salvaged(object, "/metadata/namespace").unwrap_or_default(),
            name: salvaged(object, "/metadata/name").unwrap_or_default(),
            node: salvaged(object, "/spec/nodeName").or_else(|| last?.node.clone()),
            eviction: Eviction::Refused,
            unreadable: true,
            ..last.cloned().unwrap_or_else(|| Self { shape: pod_shape(&slot), ..Self::default() })
        })
    }

    /// With their chosen ports, no two of a fleet's pods would share a shape.
    fn in_context(self, _: Option<&Self>, kinds: &[Kind]) -> Self {
        let chooses = |owner: &Target| {
            kinds.iter().any(|kind| kind.wraps_pod && kind.is(&owner.group, &owner.kind))
        };
        if self.shape.claims.is_empty() || !self.owner.as_ref().is_some_and(chooses) {
            return self;
        }
        let mut shape = PodShape::clone(&self.shape);
        shape.claims.retain(|claim| !claim.name.starts_with("host port "));
        Self { shape: pod_shape(&shape), ..self }
    }

    fn plans_alike(&self, other: &Self) -> bool {
        let Self { annotations, deletion_cost, ready, .. } = other.clone();
        *other == Self { annotations, deletion_cost, ready, ..self.clone() }
    }
}
