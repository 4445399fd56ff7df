//! Asks the API server what admission would make of a fleet's pod. Nothing is stored.

use std::time::Duration;

use fleetnode_core::demand::FleetRef;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};

use crate::kubernetes::api::{ApiError, call, call_within, discover};
use crate::kubernetes::slim::shape::template_in;
use crate::kubernetes::slim::{Pod, Target};

/// Kubernetes' default timeout for a webhook.
const ADMISSION_TIME: Duration = Duration::from_secs(10);

/// The pod; none if dry runs are not permitted in its namespace, or the fleet has no template.
pub(super) async fn dry_run(client: &Client, fleet: &FleetRef) -> Result<Option<Pod>, ApiError> {
    if !may_create_pods(client, &fleet.namespace).await? {
        return Ok(None);
    }
    let api = |kind: &ApiResource| {
        Api::<DynamicObject>::namespaced_with(client.clone(), &fleet.namespace, kind)
    };
    let (kind, _) =
        discover(client, &Target::new(&fleet.api_version, &fleet.kind, &fleet.name)).await?;
    let owner =
        call(|| format!("read {} {fleet}", fleet.kind), api(&kind).get(&fleet.name)).await?;
    let Some(pod) = pod_of(&owner.data["spec"]) else { return Ok(None) };

    let kind = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
    let only_try = PostParams { dry_run: true, ..PostParams::default() };
    let doing = || format!("dry-run a pod of {fleet}");
    let admitted = call_within(ADMISSION_TIME, doing, api(&kind).create(&only_try, &pod)).await?;
    Ok(Pod::admitted(&json!(admitted).to_string()).ok())
}

/// Asking first keeps refused writes out of the audit log.
async fn may_create_pods(client: &Client, namespace: &str) -> Result<bool, ApiError> {
    let resource_attributes = Some(ResourceAttributes {
        namespace: Some(namespace.to_owned()),
        verb: Some("create".to_owned()),
        resource: Some("pods".to_owned()),
        ..ResourceAttributes::default()
    });
    let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let (reviews, plainly) = (Api::all(client.clone()), PostParams::default());
    let answer =
        call(|| "review its own access".to_owned(), reviews.create(&plainly, &review)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// A pod of the template in this `spec`, as its controller would send it.
fn pod_of(spec: &Value) -> Option<DynamicObject> {
    let template = template_in(spec)?;
    let mut pod = template["spec"].clone();
    // Containers mount a StatefulSet's claims, so volumes of those names must exist.
    let claims = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
    let mut volumes = pod["volumes"].as_array().cloned().unwrap_or_default();
    for name in claims.map(|claim| &claim["metadata"]["name"]) {
        volumes.retain(|volume| volume["name"] != *name);
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    }
    pod["volumes"] = volumes.into();
    let (labels, annotations) =
        (&template["metadata"]["labels"], &template["metadata"]["annotations"]);
    let metadata =
        json!({"generateName": "fleetnode-dry-run-", "labels": labels, "annotations": annotations});
    serde_json::from_value(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}),
    )
    .ok()
}
