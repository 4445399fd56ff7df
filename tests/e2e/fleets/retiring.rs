//! A surplus node's way out, with no more rights than the chart gives for it.

use super::*;
use crate::rig::objects::{fleet, running_pod};

const MARK: &str = "fleetnode.dev/retiring";

#[tokio::test]
async fn a_surplus_node_is_emptied_around_its_session_and_opened_when_demand_returns() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), games());
    let instances = launch(&aws, 2).await;
    let nodes = kube.join(&instances).await;
    let (stays, goes) = (&*nodes[0], &*nodes[1]);
    kube.apply(&fleet("arena", 4, "400m")).await;
    let servers =
        [("a", stays, "Allocated"), ("b", stays, "Allocated"), ("last", goes, "Allocated")];
    for (name, node, state) in servers.into_iter().chain([("idle", goes, "Ready")]) {
        kube.start_game_server("arena", name, Some(node), state).await;
    }
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"}]);
    let owned = json!({"metadata": {"ownerReferences": owner}});
    kube.apply(&with(running_pod("web", "100m", goes), owned)).await;

    let values = json!({"mode": "standalone", "retire": ["surplus"]});
    let config = kube.kubeconfig_for(&kube.chart_account(values).await);
    let flags = "--mode standalone --retire surplus";
    let doctor =
        command(&aws, &format!("doctor {flags}")).env("KUBECONFIG", &config).output().await;
    assert!(doctor.stdout.contains("may do all that `run` does"), "{}", doctor.stdout);
    let line =
        format!("run {flags} --hold 1s --boot-time 10s --forecast off --refresh-interval 1s");
    let run = |more: &str| command(&aws, &format!("{line} {more}")).env("KUBECONFIG", &config);
    let dry = run("--dry-run").serve().await;
    dry.logged(&format!("would close node {goes} as surplus")).await;
    assert!(dry.terminate().await.success());
    assert_eq!(kube.get("Node", goes).await["spec"]["taints"][0]["value"], Value::Null);
    let service = run("").serve().await;

    let taint = async || kube.get("Node", goes).await["spec"]["taints"][0]["value"].clone();
    let mark = async || kube.get("GameServer", "last").await["metadata"]["labels"][MARK].clone();
    let evicted =
        async || kube.get("Pod", "web").await["metadata"]["deletionTimestamp"].is_string();
    eventually_eq("the taint", "surplus", taint).await;
    eventually_eq("the mark", "surplus", mark).await;
    eventually_eq("the servers", 3, async || kube.list("GameServer").await.len()).await;
    kube.delete("Pod", "idle").await;
    kube.start_game_server("arena", "moved", Some(stays), "Ready").await;

    kube.scale("Fleet", "arena", 14).await;
    eventually_eq("the taint", Value::Null, taint).await;
    assert_eq!((mark().await, aws.desired("games").await), (Value::Null, 2));
    kube.scale("Fleet", "arena", 4).await;
    eventually_eq("the mark", "surplus", mark).await;
    assert!(!evicted().await, "its session still runs");

    let closed = |event: &Value| {
        event["reason"] == "NodeRetiring" && event["involvedObject"]["name"] == goes
    };
    eventually_eq("the Event", true, async || kube.list("Event").await.iter().any(closed)).await;

    assert!(service.terminate().await.success());
    command(&aws, "release").env("KUBECONFIG", kube.admin_kubeconfig()).output().await.success();
    assert_eq!((taint().await, mark().await), (Value::Null, Value::Null));
    let _service = run("").serve().await;
    eventually_eq("the mark", "surplus", mark).await;

    kube.scale("Fleet", "arena", 3).await;
    kube.end_game_server("last").await;
    eventually_eq("the eviction", true, evicted).await;
    kube.delete("Pod", "web").await;
    let left = async || aws.group("games").await.provider_ids();
    eventually_eq("the instances", instances[..1].to_vec(), left).await;
}
