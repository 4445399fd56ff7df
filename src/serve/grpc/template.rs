//! The Node that cluster-autoscaler tries pods on when a group has no real one.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::{Effect, Taint};
use fleetnode_core::resources::Resources;
use k8s_pb::api::core::v1 as core;
use k8s_pb::apimachinery::pkg::api::resource::Quantity;
use k8s_pb::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use prost::Message;

use super::proto::NodeGroupTemplateNodeInfoResponse;

/// The taint, and the annotation with the cause, on the node of a group whose template is broken.
const BROKEN: &str = "fleetnode.dev/no-template";

/// An error stops cluster-autoscaler 1.30's loop for all groups, so a group whose template is not
/// known gets a node on which no pod fits.
pub(super) fn reply(
    group: &GroupName,
    model: Result<Arc<NodeShape>, String>,
) -> NodeGroupTemplateNodeInfoResponse {
    let node = match model {
        Ok(shape) => node(group, &shape, BTreeMap::new()),
        Err(cause) => {
            let taint =
                Taint { key: BROKEN.into(), value: String::new(), effect: Effect::NoSchedule };
            let shape = NodeShape { taints: vec![taint], ..Default::default() };
            node(group, &shape, [(BROKEN.to_owned(), cause)].into())
        }
    };
    let bytes = node.encode_to_vec();
    NodeGroupTemplateNodeInfoResponse { node_info: bytes.clone(), node_bytes: bytes }
}

fn node(group: &GroupName, shape: &NodeShape, annotations: BTreeMap<String, String>) -> core::Node {
    let name = format!("template-{group}");
    let mut labels = shape.labels.clone();
    labels.insert("kubernetes.io/hostname".to_owned(), name.clone());
    let ready = core::NodeCondition {
        r#type: Some("Ready".to_owned()),
        status: Some("True".to_owned()),
        ..Default::default()
    };
    let taints = shape.taints.iter().map(taint).collect();
    core::Node {
        metadata: Some(ObjectMeta { name: Some(name), labels, annotations, ..Default::default() }),
        spec: Some(core::NodeSpec { taints, ..Default::default() }),
        status: Some(core::NodeStatus {
            capacity: quantities(&shape.capacity),
            allocatable: quantities(&shape.allocatable),
            conditions: vec![ready],
            ..Default::default()
        }),
    }
}

fn taint(taint: &Taint) -> core::Taint {
    let effect = match taint.effect {
        Effect::NoSchedule => "NoSchedule",
        Effect::PreferNoSchedule => "PreferNoSchedule",
        Effect::NoExecute => "NoExecute",
    };
    core::Taint {
        key: Some(taint.key.clone()),
        value: Some(taint.value.clone()),
        effect: Some(effect.to_owned()),
        time_added: None,
    }
}

fn quantities(resources: &Resources) -> BTreeMap<String, Quantity> {
    let whole = [("memory", resources.memory), ("pods", resources.pods)];
    let whole = whole.into_iter().chain(resources.others());
    whole
        .map(|(name, amount)| (name, amount.to_string()))
        .chain([("cpu", format!("{}m", resources.cpu))])
        .map(|(name, text)| (name.to_owned(), Quantity { string: Some(text) }))
        .collect()
}
