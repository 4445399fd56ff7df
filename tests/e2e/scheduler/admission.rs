//! A fleet with no pod is sized as the API server's admission will make one.

use serde_json::json;

use crate::rig::aws::{DISCOVER, GroupSpec};
use crate::rig::objects::{self, object, with};
use crate::rig::{Aws, Kube, eventually, eventually_eq, fleetnode};

const POLICIES: &str = "admissionregistration.k8s.io/v1beta1";

#[tokio::test]
async fn a_limit_range_always_counts_and_an_injected_sidecar_where_a_dry_run_is_permitted() {
    let flags =
        format!("--feature-gates=MutatingAdmissionPolicy=true --runtime-config={POLICIES}=true");
    let (kube, aws) = tokio::join!(Kube::start_with(&[], &flags), Aws::start());
    aws.create_group(GroupSpec::new("games")).await;
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1100m"}}]});
    kube.apply(&object("v1", "LimitRange", "defaults", limits)).await;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    // The LimitRange gives the proxy its request too.
    let add = r#"[JSONPatch{op: "add", path: "/spec/containers/-", value: {"name": "proxy", "image": "proxy"}}]"#;
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "once", "expression": "size(object.spec.containers) == 1"}],
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": add}}],
    });
    kube.apply(&object(POLICIES, "MutatingAdmissionPolicy", "mesh", policy)).await;
    kube.apply(&object(
        POLICIES,
        "MutatingAdmissionPolicyBinding",
        "mesh",
        json!({"policyName": "mesh"}),
    ))
    .await;
    eventually("the policy", async || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        let (_, pod) = kube.request("POST", path, &objects::pod("probe", "1")).await;
        pod["spec"]["containers"][1].is_object().then_some(())
    })
    .await;
    let bare = json!({
        "metadata": {"annotations": {"fleetnode.dev/follow": "true"}},
        "spec": {"template": {"spec": {"containers": [{"name": "main", "image": "main"}]}}},
    });
    kube.apply(&with(objects::deployment("web", 30, "1"), bare)).await;

    let command = |line: &str| fleetnode(line).arg(DISCOVER).envs(aws.env()).kube(&kube);
    let permitted = |line: &str| command(line).env("KUBECONFIG", kube.admin_kubeconfig());
    assert_eq!(command("plan -o json").output().await.json()["groups"][0]["floor"], 10);
    assert_eq!(permitted("plan -o json").output().await.json()["groups"][0]["floor"], 30);
    let service = permitted("run --dry-run --forecast off").serve().await;
    eventually_eq("the floor", 30, async || service.group("games").await["floor"].clone()).await;
    assert!(kube.list("Pod").await.is_empty());
}
