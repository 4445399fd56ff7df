//! No rule of the chart is spare: without it, a run is refused something.
//!
//! The FleetScaler controller's own tests run on its rules.

use serde_json::{Value, json};

use super::{followed, items, read, text};
use crate::rig::aws::{Aws, DISCOVER, GroupSpec};
use crate::rig::objects::{object, with};
use crate::rig::{Crds, Kube, Service, eventually, eventually_eq, fleetnode, render};

/// Starts the service with a use for every rule: a Lease to create, an empty node to remove from
/// `spare`, and a node to buy in `games`.
async fn run(kube: &Kube, aws: &Aws, token: &str) -> Service {
    kube.request("DELETE", &kube.path("Lease", "fleetnode"), &Value::Null).await;
    aws.set_desired("spare", 1).await;
    kube.join(&aws.group("spare").await.provider_ids()).await;
    kube.scale("Deployment", "arena", aws.desired("games").await + 1).await;
    let flags = "--mode standalone --leader-elect --hold 1s --fleet-scalers=false";
    let command = fleetnode(&format!("run {DISCOVER} {flags}")).envs(aws.env());
    command.env("KUBECONFIG", kube.kubeconfig_for(token)).spawn()
}

/// Whether the API server now lets the account do what the rule grants.
async fn allows(kube: &Kube, rule: &Value) -> Value {
    let ask = json!({
        "namespace": "default",
        "group": rule["apiGroups"][0],
        "resource": rule["resources"][0],
        "name": rule["resourceNames"][0],
        "verb": rule["verbs"][0],
    });
    let spec =
        json!({"user": "system:serviceaccount:default:fleetnode", "resourceAttributes": ask});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    kube.must("POST", path, &json!({"spec": spec})).await["status"]["allowed"].take()
}

#[tokio::test]
async fn dropping_any_rule_fails_a_run() {
    let crds = [
        Crds::Agones,
        Crds::Keda,
        Crds::Flagger,
        Crds::ArgoRollouts,
        Crds::Runners,
        Crds::CapacityBuffers,
    ];
    let (kube, aws) = tokio::join!(Kube::start(&crds), Aws::start());
    kube.install_crd(&read("deploy/crd/fleetscalers.yaml")).await;
    aws.create_group(GroupSpec::new("games")).await;
    aws.create_group(GroupSpec::new("spare")).await;
    let mut arena = followed("arena", 0, "3");
    arena["metadata"]["annotations"]["fleetnode.dev/groups"] = json!("games");
    kube.apply(&arena).await;
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 1});
    kube.apply(&object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec)).await;

    let values = json!({"mode": "standalone", "fleetScalers": {"enabled": false}});
    let objects = render("-s templates/rbac.yaml", values).await;
    for object in &objects {
        kube.apply(object).await;
    }
    let token = kube.token_of("default", "fleetnode").await;
    let service = run(&kube, &aws, &token).await;
    for (group, want) in [("games", 1), ("spare", 0)] {
        eventually_eq(group, want, async || aws.desired(group).await).await;
    }
    assert!(service.terminate().await.success());
    assert!(!service.logs().contains("forbidden"), "{}", service.logs());

    for role in &objects {
        for rule in items(&role["rules"]) {
            let others = Vec::from_iter(items(&role["rules"]).filter(|other| *other != rule));
            kube.apply(&with(role.clone(), json!({"rules": others}))).await;
            eventually_eq("the right", false, async || allows(&kube, rule).await).await;
            let service = run(&kube, &aws, &token).await;
            let refused = |resource| service.logs().contains(&format!(" resource \"{resource}\""));
            let refusal = async || items(&rule["resources"]).map(text).any(refused).then_some(());
            eventually(&format!("a refusal without {rule}"), refusal).await;
            kube.apply(role).await;
        }
    }
}
