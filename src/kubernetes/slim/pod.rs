//! Pods.

use std::sync::Arc;

use fleetnode_core::cluster::Started;
use fleetnode_core::pod::PodShape;
use fleetnode_core::resources::Resources;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::charge::Charge;
use super::eviction::Eviction;
use super::meta::{Condition, Raw, Target, salvaged};
use super::program::AutoscalerFlags;
use super::requests::{ContainerStatus, Requests};
use super::shape::PodSpec;
use super::storage::VolumeSource;
use crate::kubernetes::intern::{Name, charge, pod_shape};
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
    pub(crate) started: Option<Started>,
    pub(crate) deleting: bool,
    /// Whether it has succeeded or failed. Watches never show such a pod; files may.
    pub(crate) finished: bool,
    pub(crate) unschedulable: bool,
    /// Whether scheduling gates keep it from the scheduler.
    pub(crate) gated: bool,
    pub(crate) charge: Arc<Charge>,
    pub(crate) eviction: Eviction,
    /// Whether it is a DaemonSet's or a static pod.
    pub(crate) daemon: bool,
    /// Its flags, if it is cluster-autoscaler's.
    pub(crate) autoscaler: Option<Arc<AutoscalerFlags>>,
    /// Whether its size may have changed since admission.
    pub(crate) resized: bool,
    pub(crate) rare: Option<Box<Rare>>,
    /// Whether this is a stand-in for a pod that could not be read, which may be anything.
    pub(crate) unreadable: bool,
}

/// What few pods have, kept apart so that the others stay small.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Rare {
    volumes: Vec<VolumeSource>,
    containers: Option<Requests>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    /// Before Kubernetes 1.33, in place of the condition `PodResizePending`.
    resize: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

impl Pod {
    /// Its persistent volumes.
    pub(crate) fn volumes(&self) -> &[VolumeSource] {
        self.rare.as_ref().map_or(&[], |rare| &rare.volumes)
    }

    /// Its containers, if it was resized or if admission is known to have set their sizes.
    pub(crate) fn containers(&self) -> Option<&Requests> {
        self.rare.as_ref()?.containers.as_ref()
    }

    /// Reads the answer to a dry run.
    pub(crate) fn admitted(json: &str) -> Result<Self, String> {
        Self::parse(json, true)
    }

    fn parse(json: &str, dry_run: bool) -> Result<Self, String> {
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
        let ready = condition("Ready").filter(|ready| ready.is(true));
        let mut requests = Requests::of(&spec);
        let pending = condition("PodResizePending").map_or(&*status.resize, |it| &it.reason);
        let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        let resizing = requests.observe(statuses, pending == "Infeasible");
        let resized = resizing || !pending.is_empty() || metadata.generation > 1;
        let sized_at_admission = dry_run || metadata.annotation("vpaUpdates").is_some();
        let shape = pod_shape(&spec.shape(&metadata.namespace, &metadata.labels, &requests));
        let rare = Rare {
            volumes: spec.volumes.iter().filter_map(|it| it.source(Some(&metadata.name))).collect(),
            containers: (resized || sized_at_admission).then_some(requests),
        };
        Ok(Self {
            resized,
            rare: (rare != Rare::default()).then(|| Box::new(rare)),
            uid: metadata.uid.parse().unwrap_or_default(),
            node: (!spec.node_name.is_empty()).then(|| Name::from(&*spec.node_name)),
            shape,
            labels: LabelSet::named(&metadata.labels, &metadata.name),
            annotations: Fingerprints::new(&metadata.annotations),
            deletion_cost: metadata
                .annotation("controller.kubernetes.io/pod-deletion-cost")
                .and_then(|cost| cost.parse().ok()),
            created: metadata.creation_timestamp,
            ready: ready.is_some(),
            started: ready
                .and_then(|it| Started::new(metadata.creation_timestamp, it.last_transition_time?)),
            deleting: metadata.deletion_timestamp.is_some(),
            finished: matches!(&*status.phase, "Succeeded" | "Failed"),
            unschedulable: condition("PodScheduled")
                .is_some_and(|tried| tried.is(false) && tried.reason == "Unschedulable"),
            gated: !spec.scheduling_gates.is_empty(),
            charge: charge(&Charge::of(&spec)),
            eviction: Eviction::of(&metadata.annotations, &spec),
            daemon,
            autoscaler: AutoscalerFlags::of(json).map(Arc::new),
            unreadable: false,
            owner,
            namespace: metadata.namespace,
            name: metadata.name,
        })
    }
}

impl Slim for Pod {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        Self::parse(json, false)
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
        let Self { annotations, deletion_cost, .. } = other.clone();
        *other == Self { annotations, deletion_cost, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_has_started_once_it_is_ready() {
        let started = |status| {
            let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": "1970-01-01T00:05:00Z"});
            let pod = json!({
                "metadata": {"name": "arena-1", "creationTimestamp": "1970-01-01T00:01:00Z"},
                "spec": {"containers": [{"name": "game"}]},
                "status": {"conditions": [ready]},
            });
            Pod::read(&pod.to_string(), &mut Vec::new()).unwrap().started
        };
        assert_eq!(started("True"), Some(Started { created: 60, ready: 300 }));
        assert_eq!(started("False"), None);
    }
}
