//! `standalone` mode: fleetnode buys for any pod, and removes empty nodes itself.

use serde_json::json;

use super::*;
use crate::rig::aws::Fault;
use crate::rig::{eventually, stays};

const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

#[tokio::test]
async fn it_buys_for_a_pending_pod_and_removes_only_empty_nodes() {
    let stage = Stage::new(GroupSpec::new("games")).await;
    let service = stage.run("--mode standalone --hold 3s").await;
    for name in ["one", "two", "three"] {
        stage.kube.apply(&objects::unschedulable_pod(name, "3")).await;
    }
    stage.kube.apply(&objects::unschedulable_pod("too-large", "64")).await;
    stage.reaches(3).await;
    for (mode, floor) in [("standalone", 3), ("plugin", 0)] {
        let plan = stage.command(&format!("plan -o json --mode {mode}")).output().await.json();
        assert_eq!(plan["groups"][0]["floor"], floor, "{mode}");
    }

    let nodes = stage.join().await;
    let [working, annotated, empty] = &nodes[..] else { panic!("three nodes") };
    let keep = json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"});
    stage.kube.patch("Node", annotated, json!({"metadata": {"annotations": keep}})).await;
    stage.kube.apply(&objects::running_pod("work", "100m", working)).await;
    let agent = stage.kube.apply(&objects::daemon_set("agent", "100m")).await;
    let owner = json!({"metadata": {"ownerReferences": objects::owned_by(&agent)}});
    stage.kube.apply(&objects::with(objects::running_pod("agent-1", "100m", empty), owner)).await;

    stage.aws.fail(TERMINATE, Fault::Deny);
    for name in ["one", "two", "three"] {
        stage.kube.delete("Pod", name).await;
    }
    let tainted = async || {
        stage.kube.get("Node", empty).await["spec"]["taints"].to_string().contains("removing")
    };
    eventually_eq("the taint", true, tainted).await;
    eventually("a second try", async || stage.aws.calls_to(TERMINATE).into_iter().nth(1)).await;
    eventually_eq("the taint after the failure", false, tainted).await;

    stage.aws.heal();
    stage.reaches(2).await;
    stays("desired capacity", 2, 3 * A_WHILE, async || stage.aws.desired("games").await).await;
    assert_eq!(service.logs().matches("cannot remove an empty node").count(), 1);
    assert!(stage.aws.calls_to(TERMINATE).iter().all(|call| call.get("InstanceId") == empty));
    assert_eq!(
        stage.aws.calls_to("SetDesiredCapacity").last().unwrap().get("DesiredCapacity"),
        "3"
    );
}

#[tokio::test]
async fn a_dead_node_goes_although_its_pods_never_finish_terminating() {
    let stage = Stage::new(GroupSpec::new("games").desired(1)).await;
    let node = stage.join().await.remove(0);
    stage.kube.apply(&objects::running_pod("work", "100m", &node)).await;
    stage.kube.must("DELETE", &stage.kube.path("Pod", "work"), &json!({})).await;
    assert!(stage.kube.get("Pod", "work").await["metadata"]["deletionTimestamp"].is_string());

    // A node is given up on only once it is 15 minutes old, which the API server lets nobody claim.
    let mut dead = stage.kube.get("Node", &node).await;
    dead["metadata"]["creationTimestamp"] = json!("2020-01-01T00:00:00Z");
    dead["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-02T00:00:00Z"}]);
    dead["metadata"]["resourceVersion"].take();
    stage.kube.put_in_etcd([(format!("/registry/minions/{node}"), dead)]).await;

    let _service = stage.run("--mode standalone --hold 1s").await;
    stage.reaches(0).await;
}
