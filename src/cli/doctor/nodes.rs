//! Whether each group's tags describe its real nodes, since at zero they are all that is known.

use std::collections::HashMap;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::planner::is_passing;
use fleetnode_core::pod::{Effect, Taint};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};

use super::{Finding, Status};
use crate::kubernetes::api::call;

const TAG: &str = "k8s.io/cluster-autoscaler/node-template";
/// The starts of the labels that Kubernetes, AWS and its add-ons set by themselves.
const AUTOMATIC: [&str; 11] = [
    "kubernetes.io/",
    "beta.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "topology.",
    "k8s.io/",
    "eks.amazonaws.com/",
    "vpc.amazonaws.com/",
    "k8s.amazonaws.com/eniConfig",
    "alpha.eksctl.io/instance-id",
];

pub(super) async fn check(client: &kube::Client, groups: &[Arc<Group>]) -> Vec<Finding> {
    let mut unseen: HashMap<_, _> = groups
        .iter()
        .flat_map(|group| group.live().map(move |instance| (&*instance.provider_id, group)))
        .collect();
    let (nodes, mut page) = (Api::<Node>::all(client.clone()), ListParams::default().limit(100));
    let mut findings = Vec::new();
    while !unseen.is_empty() {
        let listed = match call(|| "list nodes".to_owned(), nodes.list(&page)).await {
            Ok(listed) => listed,
            Err(error) => return vec![Status::Warn.of("cluster", error)],
        };
        for node in &listed.items {
            let id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref());
            let Some(group) = id.and_then(|id| unseen.get(id)).copied() else { continue };
            unseen.retain(|_, owner| owner.name != group.name);
            findings.extend(compare(group, node));
        }
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            break;
        }
    }
    findings
}

fn compare(group: &Group, node: &Node) -> Option<Finding> {
    let missing = missing_tags(group.template.as_ref().ok()?, node);
    let message = format!(
        "node {} has labels or taints that its template lacks, which matters once it is at zero; \
         tag it with {}",
        node.metadata.name.as_deref()?,
        missing.join(", ")
    );
    (!missing.is_empty()).then(|| Status::Warn.of(&format!("group {}", group.name), message))
}

fn missing_tags(template: &NodeShape, node: &Node) -> Vec<String> {
    let is_own = |key: &str| !AUTOMATIC.iter().any(|part| key.starts_with(part));
    let lasts = |key: &String| {
        !is_passing(&Taint { key: key.clone(), value: String::new(), effect: Effect::NoSchedule })
    };
    let labels = (node.metadata.labels.iter().flatten())
        .filter(|(key, value)| is_own(key) && template.labels.get(*key) != Some(value))
        .map(|(key, value)| format!("{TAG}/label/{key}={value}"));
    let taints = (node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()))
        .filter(|taint| lasts(&taint.key) && template.taints.iter().all(|it| it.key != taint.key))
        .map(|it| {
            format!("{TAG}/taint/{}={}:{}", it.key, it.value.as_deref().unwrap_or(""), it.effect)
        });
    labels.chain(taints).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_asks_for_what_pods_select_on_and_not_for_one_nodes_state() {
        let labels = json!({
            "alpha.eksctl.io/instance-id": "i-1",
            "k8s.amazonaws.com/accelerator": "a10g",
            "kubernetes.io/hostname": "a",
            "node.kubernetes.io/lifecycle": "spot",
            "topology.k8s.aws/zone-id": "use1-az1",
        });
        let taints = [
            "aws-node-termination-handler/spot-itn",
            "node.cilium.io/agent-not-ready",
            "node-role.kubernetes.io/game",
        ]
        .map(|key| json!({"key": key, "effect": "NoSchedule"}));
        let node = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
        let wanted = [
            "label/k8s.amazonaws.com/accelerator=a10g",
            "label/node.kubernetes.io/lifecycle=spot",
            "taint/node-role.kubernetes.io/game=:NoSchedule",
        ];
        let missing = missing_tags(&NodeShape::default(), &serde_json::from_value(node).unwrap());
        assert_eq!(missing, wanted.map(|tag| format!("{TAG}/{tag}")));
    }
}
