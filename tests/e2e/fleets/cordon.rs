//! `kubectl cordon` as a safe drain, for the workers of a FleetScaler, beside cluster-autoscaler.

use super::*;
use crate::rig::aws::Fault;
use crate::rig::objects::{deployment, object, running_pod};

const KEPT: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[tokio::test]
async fn a_cordoned_node_is_replaced_first_and_goes_when_its_busy_worker_is_done() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), games());
    kube.install_crd(include_str!("../../../deploy/crd/fleetscalers.yaml")).await;
    let old = kube.join(&launch(&aws, 1).await).await.remove(0);
    let workers = kube.apply(&deployment("worker", 2, "1")).await;
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "worker"},
        "allocatedSelector": {"matchLabels": {"busy": "true"}},
    });
    kube.apply(&object("fleetnode.dev/v1alpha1", "FleetScaler", "worker", spec)).await;
    let start = async |name: &str, node: &str, busy: &str| {
        let owners = crate::rig::objects::owned_by(&workers);
        let metadata =
            json!({"labels": {"app": "worker", "busy": busy}, "ownerReferences": owners});
        kube.apply(&with(running_pod(name, "1", node), json!({"metadata": metadata}))).await
    };
    start("busy", &old, "true").await;
    start("idle", &old, "false").await;
    let account = kube.chart_account(json!({"mode": "alongside", "retire": ["cordoned"]})).await;
    let line =
        "run --mode alongside --retire cordoned --hold 1s --forecast off --refresh-interval 1s";
    let service =
        command(&aws, line).env("KUBECONFIG", kube.kubeconfig_for(&account)).serve().await;

    let cordon =
        async |on: bool| kube.patch("Node", &old, json!({"spec": {"unschedulable": on}})).await;
    let evicted =
        async |pod| kube.get("Pod", pod).await["metadata"]["deletionTimestamp"].is_string();
    cordon(true).await;
    eventually_eq("the replacement", 2, async || aws.desired("games").await).await;
    assert_eq!((mark(&kube, "Node", &old).await, evicted("idle").await), (Value::Null, false));
    let mut new = aws.group("games").await.provider_ids();
    new.retain(|id| !id.ends_with(&old));
    let node = kube.join(&new).await.remove(0);
    eventually_eq("the mark", "cordoned", async || mark(&kube, "Pod", "busy").await).await;
    eventually_eq("the idle worker's move", true, async || evicted("idle").await).await;
    kube.delete("Pod", "idle").await;
    start("moved", &node, "false").await;

    cordon(false).await;
    eventually_eq("the taint", Value::Null, async || mark(&kube, "Node", &old).await).await;
    cordon(true).await;
    let retiring = r#"fleetnode_group_retiring_nodes{group="games",cause="cordoned"}"#;
    eventually_eq(retiring, Some(1.0), async || service.metric(retiring).await).await;
    assert!(!evicted("busy").await);

    // While the call is on its way, cluster-autoscaler must not end the node a second time.
    aws.fail("TerminateInstanceInAutoScalingGroup", Fault::Throttle);
    kube.delete("Pod", "busy").await;
    start("next", &node, "false").await;
    let kept = async || kube.get("Node", &old).await["metadata"]["annotations"][KEPT].clone();
    service.logged("cannot remove a retired node").await;
    aws.heal();
    eventually_eq("the instances", new, async || aws.group("games").await.provider_ids()).await;
    assert_eq!(kept().await, "true");
    let removed = |it: &Value| it["reason"] == "NodeRemoved" && it["involvedObject"]["name"] == old;
    eventually_eq("the Event", true, async || kube.list("Event").await.iter().any(removed)).await;
}
