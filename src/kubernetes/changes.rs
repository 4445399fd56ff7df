//! Changes to nodes and to what runs on them. None overrides a change that it has not seen.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::gate::Permit;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::{Api, DeleteParams, DynamicObject, EvictParams, Patch, PatchParams, Preconditions};
use kube::core::{ApiResource, GroupVersionKind};
use kube::{Client, ResourceExt};
use serde_json::json;

use super::api::{ApiError, ErrorKind, call, call_within};
use super::kinds::Kind;
use super::list::{self, Metadata, Page};
use super::objects::title;
use super::table::Key;

/// An eviction may wait for a disruption budget's status, and a deletion for webhooks.
const LIMIT: Duration = Duration::from_secs(15);

/// Makes one write, and says whether it took effect. That the object is gone, has changed or is
/// kept by a disruption budget is no error.
async fn attempt<T>(
    permit: &Permit,
    doing: impl FnOnce() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<bool, ApiError> {
    let outcome = async {
        match request.await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409 | 429) => Ok(false),
            answer => answer.map(|_| true),
        }
    };
    let sent = permit.send(call_within(LIMIT, doing, outcome)).await;
    sent.map_err(|closed| ApiError::new(ErrorKind::Other, closed.to_string()))?
}

fn objects(client: &Client, kind: &Kind, namespace: &str) -> Api<DynamicObject> {
    let type_meta = GroupVersionKind::gvk(&kind.group, &kind.version, &kind.name);
    let resource = ApiResource::from_gvk_with_plural(&type_meta, &kind.plural);
    Api::namespaced_with(client.clone(), namespace, &resource)
}

fn if_still(version: &str) -> DeleteParams {
    let unchanged = Preconditions { resource_version: Some(version.to_owned()), uid: None };
    DeleteParams::default().preconditions(unchanged)
}

/// The namespace and name of each object of a kind.
pub(crate) async fn keys(client: &Client, kind: &Kind) -> Result<Vec<Key>, ApiError> {
    let text = list::fetch(client, kind, None, &kind.list_params(), LIMIT).await?;
    Page::read(&text)?.items().map(|item| Ok(Metadata::of(item)?.key())).collect()
}

/// Deletes an object if it is still at this resource version.
pub(crate) async fn delete(
    permit: &Permit,
    client: &Client,
    kind: &Kind,
    key: &Key,
    version: &str,
) -> Result<bool, ApiError> {
    let (objects, params) = (objects(client, kind, &key.0), if_still(version));
    let doing = || format!("delete {}", title(&kind.name, key));
    attempt(permit, doing, objects.delete(&key.1, &params)).await
}

/// Evicts a pod if it is still at this resource version, and its disruption budget allows it.
pub(crate) async fn evict(
    permit: &Permit,
    client: &Client,
    key: &Key,
    version: &str,
) -> Result<bool, ApiError> {
    let pods = Api::<Pod>::namespaced(client.clone(), &key.0);
    let params = EvictParams { delete_options: Some(if_still(version)), ..Default::default() };
    attempt(permit, || format!("evict {}", title("Pod", key)), pods.evict(&key.1, &params)).await
}

/// Sets a label and an annotation, or takes them off.
pub(crate) async fn mark(
    permit: &Permit,
    client: &Client,
    kind: &Kind,
    key: &Key,
    (label, value): (&str, Option<&str>),
    (annotation, note): (&str, Option<String>),
) -> Result<bool, ApiError> {
    let metadata = json!({"labels": {label: value}, "annotations": {annotation: note}});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let (objects, params) = (objects(client, kind, &key.0), PatchParams::default());
    let doing = || format!("change the label {label} of {}", title(&kind.name, key));
    attempt(permit, doing, objects.patch_metadata(&key.1, &params, &patch)).await
}

/// A node as the API server has it now.
pub(crate) async fn node(client: &Client, name: &str) -> Result<Option<Node>, ApiError> {
    call(|| format!("read node {name}"), Api::all(client.clone()).get_opt(name)).await
}

/// The value of a node's taint, if it has that taint.
pub(crate) fn taint_of<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    taints.find(|taint| taint.key == key).map(|taint| taint.value.as_deref().unwrap_or_default())
}

/// Sets a `NoSchedule` taint together with annotations, or lifts them. Each is a key and a value.
/// Says whether the node had to be changed.
pub(crate) async fn taint(
    permit: &Permit,
    client: &Client,
    node: Node,
    (key, value): (&str, Option<&str>),
    notes: &[(&str, Option<String>)],
) -> Result<bool, ApiError> {
    let noted =
        |(key, note): &(&str, Option<String>)| node.annotations().get(*key) == note.as_ref();
    if taint_of(&node, key) == value && notes.iter().all(noted) {
        return Ok(false);
    }
    let (name, version) = (node.name_any(), node.resource_version());
    let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
    taints.retain(|taint| taint.key != key);
    taints.extend(value.map(|value| Taint {
        key: key.to_owned(),
        value: Some(value.to_owned()),
        effect: "NoSchedule".to_owned(),
        time_added: None,
    }));
    // The list is written whole, so the version keeps another writer's taint from being lost.
    let notes = BTreeMap::from_iter(notes.iter().cloned());
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": version, "annotations": notes},
        "spec": {"taints": taints},
    }));
    let (nodes, params) = (Api::<Node>::all(client.clone()), PatchParams::default());
    let doing = || format!("change the taints of node {name}");
    match attempt(permit, doing, nodes.patch(&name, &params, &patch)).await? {
        true => Ok(true),
        false => Err(ApiError::new(ErrorKind::Conflict, format!("node {name} changed meanwhile"))),
    }
}
