//! Nodes.

use std::sync::Arc;

use fleetnode_core::cluster::{NodeShape, REMOVAL_TAINT, Removal};
use fleetnode_core::pod::{HOSTNAME, Taint};
use fleetnode_core::retiring::{RETIRING_TAINT, Retiring};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::meta::{Condition, RawMeta, salvaged};
use super::shape::{Amounts, resources};
use crate::kubernetes::intern::{Name, node_shape};
use crate::kubernetes::json::parse;
use crate::kubernetes::table::Slim;

/// The annotation that says when a node was closed.
pub(crate) const RETIRING_SINCE: &str = "fleetnode.dev/retiring-since";
/// The annotation, of a node and of its sessions, that says when the cloud will end them.
pub(crate) const DEADLINE: &str = "fleetnode.dev/deadline";
pub(crate) const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// Parts of the field manager's name, for controllers that finish what they cordon.
const DRAINERS: [&str; 3] = ["cluster-autoscaler", "termination-handler", "kured"];

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Node {
    pub(crate) name: Name,
    /// Its `kubernetes.io/hostname` label, where that is not its name.
    pub(crate) hostname: Option<Name>,
    pub(crate) provider_id: Name,
    pub(crate) shape: Arc<NodeShape>,
    pub(crate) created: Timestamp,
    pub(crate) ready: bool,
    pub(crate) ready_changed: Timestamp,
    pub(crate) cordoned: bool,
    pub(crate) cordoned_by_controller: bool,
    pub(crate) deleting: bool,
    pub(crate) scale_down_disabled: bool,
    /// From the taint, which is then not in its shape.
    pub(crate) retiring: Option<Retiring>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawNode {
    metadata: RawMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: Name,
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    capacity: Amounts,
    allocatable: Option<Amounts>,
    conditions: Vec<Condition>,
}

fn cordoned_by_controller(json: &str) -> bool {
    let node: Value = serde_json::from_str(json).unwrap_or_default();
    let mut writers = node["metadata"]["managedFields"].as_array().into_iter().flatten();
    writers.any(|writer| {
        let manager = writer["manager"].as_str().unwrap_or_default();
        writer.pointer("/fieldsV1/f:spec/f:unschedulable").is_some()
            && DRAINERS.iter().any(|name| manager.contains(name))
    })
}

impl Slim for Node {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let RawNode { metadata, mut spec, status } = parse(json)?;
        let closed = spec.taints.iter().find(|taint| taint.key == RETIRING_TAINT);
        let time = |key| metadata.annotation(key).and_then(|text| text.parse().ok());
        let retiring = closed.and_then(|taint| taint.value.parse().ok()).map(|cause| Retiring {
            cause,
            since: time(RETIRING_SINCE).unwrap_or(metadata.creation_timestamp),
            deadline: time(DEADLINE),
        });
        // The annotation that comes with this taint is fleetnode's own.
        let exclusive = (REMOVAL_TAINT, Removal::Exclusive.as_str());
        let removing = spec.taints.iter().any(|taint| (&*taint.key, &*taint.value) == exclusive);
        spec.taints.retain(|taint| retiring.is_none() || taint.key != RETIRING_TAINT);
        let labels = metadata.labels.iter().filter(|(key, _)| *key != HOSTNAME);
        let shape = NodeShape {
            labels: labels.map(|(key, value)| (key.clone(), value.0.clone())).collect(),
            taints: spec.taints,
            capacity: resources(&status.capacity),
            allocatable: resources(status.allocatable.as_ref().unwrap_or(&status.capacity)),
        };
        let ready = Condition::find(&status.conditions, "Ready");
        let disabled = metadata.annotation(SCALE_DOWN_DISABLED).filter(|_| !removing);
        Ok(Self {
            hostname: metadata.label(HOSTNAME).filter(|it| *it != &*metadata.name).map(Name::from),
            provider_id: spec.provider_id,
            shape: node_shape(&shape),
            created: metadata.creation_timestamp,
            ready: ready.is_some_and(|ready| ready.is(true)),
            ready_changed: ready
                .and_then(|ready| ready.last_transition_time)
                .unwrap_or(metadata.creation_timestamp),
            cordoned: spec.unschedulable,
            cordoned_by_controller: spec.unschedulable && cordoned_by_controller(json),
            retiring,
            deleting: metadata.deletion_timestamp.is_some(),
            scale_down_disabled: disabled == Some("true"),
            name: metadata.name,
        })
    }

    /// Its instance has joined and its pods are there, but it offers no room and must stay.
    fn salvage(object: &Value, last: Option<&Self>) -> Option<Self> {
        let unknown = || Self {
            name: salvaged(object, "/metadata/name").unwrap_or_default(),
            provider_id: salvaged(object, "/spec/providerID").unwrap_or_default(),
            cordoned: true,
            ..Self::default()
        };
        Some(Self { scale_down_disabled: true, ..last.cloned().unwrap_or_else(unknown) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cordon_is_a_controllers_only_if_that_wrote_the_field() {
        for (manager, field, expected) in [
            ("kubectl", "f:unschedulable", false),
            ("node-termination-handler", "f:unschedulable", true),
            ("cluster-autoscaler", "f:unschedulable", true),
            ("cluster-autoscaler", "f:taints", false),
        ] {
            let fields = json!([{"manager": manager, "fieldsV1": {"f:spec": {field: {}}}}]);
            let node =
                json!({"metadata": {"managedFields": fields}, "spec": {"unschedulable": true}});
            let node = Node::read(&node.to_string(), &mut Vec::new()).unwrap();
            assert_eq!(node.cordoned_by_controller, expected, "{manager}, {field}");
        }
    }
}
