//! Whether each group's tags describe its real nodes, since at zero they are all that is known.

use std::collections::HashMap;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::NodeShape;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};

use super::{Finding, Status};
use crate::store::call;

const TAG: &str = "k8s.io/cluster-autoscaler/node-template";
/// Parts of the keys that Kubernetes, AWS and autoscalers set by themselves.
const AUTOMATIC: [&str; 7] = [
    "kubernetes.io/",
    "k8s.io/",
    "k8s.aws/",
    "amazonaws.com/",
    "aws.com/",
    "ClusterAutoscaler",
    "fleetnode.dev/",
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
    let is_own = |key: &str| !AUTOMATIC.iter().any(|part| key.contains(part));
    let labels = (node.metadata.labels.iter().flatten())
        .filter(|(key, value)| is_own(key) && template.labels.get(*key) != Some(value))
        .map(|(key, value)| format!("{TAG}/label/{key}={value}"));
    let taints = (node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()))
        .filter(|taint| is_own(&taint.key) && template.taints.iter().all(|it| it.key != taint.key))
        .map(|it| {
            format!("{TAG}/taint/{}={}:{}", it.key, it.value.as_deref().unwrap_or(""), it.effect)
        });
    labels.chain(taints).collect()
}
