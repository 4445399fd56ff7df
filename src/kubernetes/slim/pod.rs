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
use super::shape::PodSpec;
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::parse;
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
    /// A game server's lacks its ports, which only the GameServer can explain.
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
    /// Whether it is the pod of the GameServer of the same name.
    pub(crate) game_server: bool,
    /// Whether cluster-autoscaler would evict it.
    pub(crate) evictable: bool,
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
        let Raw::<PodSpec, Status> { metadata, mut spec, status } = parse(json)?;
        let owner = metadata.owner();
        let owned_by = |kind| owner.as_ref().is_some_and(|owner| &*owner.kind == kind);
        let daemon = owned_by("DaemonSet")
            || owned_by("Node")
            || metadata.annotation("kubernetes.io/config.mirror").is_some();
        let game_server = owner.as_ref().is_some_and(|owner| owner.is("agones.dev", "GameServer"))
            || metadata.label("agones.dev/gameserver") == Some(&metadata.name);
        if daemon {
            spec.affinity.forget_node();
        }
        if game_server {
            let containers = spec.containers.iter_mut().chain(&mut spec.init_containers);
            containers.for_each(|container| container.ports.clear());
        }
        let safe_to_evict = metadata.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict");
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
            game_server,
            evictable: match safe_to_evict {
                Some("true") => true,
                Some("false") => false,
                _ => owner.is_some(),
            },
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
            evictable: false,
            unreadable: true,
            ..last.cloned().unwrap_or_else(|| Self { shape: pod_shape(&slot), ..Self::default() })
        })
    }

    fn plans_alike(&self, other: &Self) -> bool {
        let Self { annotations, deletion_cost, ready, .. } = other.clone();
        *other == Self { annotations, deletion_cost, ready, ..self.clone() }
    }
}
