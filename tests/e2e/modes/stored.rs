//! The two ConfigMaps, through deletion, a rollback and an early `release`.

use std::io::Write;

use serde_json::{Value, json};

use super::*;
use crate::rig::{eventually, stays};

const GROUPS: &str = "fleetnode-groups";

impl Stage {
    async fn document(&self) -> Value {
        self.kube.get("ConfigMap", GROUPS).await["data"]["document.json"].clone()
    }

    async fn records(&self, instance: &str) {
        let names = async || self.document().await.as_str()?.contains(instance).then_some(());
        eventually("the instance in the records", names).await;
    }

    /// Puts a session on the group's first node, and gives that.
    async fn start_session(&self) -> String {
        let node = self.join().await.remove(0);
        self.scale(1).await;
        self.kube.start_game_server("arena", "match", Some(&node), "Allocated").await;
        node
    }
}

fn config_map(name: &str, field: &str, content: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, field: content})
}

#[tokio::test]
async fn the_records_outlast_damage_and_an_early_release() {
    let stage = Stage::new(GroupSpec::new("games").desired(2)).await;
    let node = stage.start_session().await;
    let service = stage.run("").await;
    stage.protects(&[&node]).await;

    stage.kube.delete("ConfigMap", GROUPS).await;
    stage.records(&node).await;
    let cut = json!({"data": {"document.json": "{\"version\":1,\"inst"}});
    stage.kube.patch("ConfigMap", GROUPS, cut).await;
    stage.records(&node).await;

    let full = json!({"data": {"document.json": null, "filler": "x".repeat((1 << 20) - 20)}});
    stage.kube.patch("ConfigMap", GROUPS, full).await;
    service.logged("cannot keep the records").await;
    assert!(service.group("games").await["warnings"].to_string().contains(GROUPS));
    stage.kube.patch("ConfigMap", GROUPS, json!({"data": {"filler": null}})).await;
    stage.records(&node).await;

    stage.command("release").output().await.assert_failure(1, "fleetnode is running");
    stage.protects(&[&node]).await;
    assert!(service.terminate().await.success());
    let taint = json!({"key": "fleetnode.dev/removing", "effect": "NoSchedule"});
    let theirs = json!({"key": "theirs", "effect": "NoSchedule"});
    stage.kube.patch("Node", &node, json!({"spec": {"taints": [taint, theirs]}})).await;
    let may_patch_nodes = stage.kube.kubeconfig_as("standalone");
    stage.command("release").env("KUBECONFIG", may_patch_nodes).output().await.success();
    stage.protects(&[]).await;
    assert_eq!(stage.kube.get("Node", &node).await["spec"]["taints"], json!([theirs]));
}

#[tokio::test]
async fn a_later_version_of_either_is_never_overwritten() {
    let stage = Stage::new(GroupSpec::new("games").desired(1)).await;
    let later = r#"{"version":2,"groups":["of another form"]}"#;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(later.as_bytes()).unwrap();
    let learned = json!({"document.bin": k8s_openapi::ByteString(gzip.finish().unwrap())});
    stage.kube.apply(&config_map(GROUPS, "data", json!({"document.json": later}))).await;
    stage.kube.apply(&config_map("fleetnode-learned", "binaryData", learned.clone())).await;

    let node = stage.start_session().await;
    let service = stage.run("").await;
    stage.protects(&[&node]).await;
    assert!(service.group("games").await["warnings"].to_string().contains("version 2"));
    assert!(service.terminate().await.success());
    stage.command("release").output().await.assert_failure(1, "version 2");
    assert_eq!(stage.document().await, later);
    assert_eq!(stage.kube.get("ConfigMap", "fleetnode-learned").await["binaryData"], learned);
}

#[tokio::test]
async fn its_tags_are_known_again_after_the_records_are_lost_and_anothers_are_left_alone() {
    let stage = Stage::new(GroupSpec::new("games").bounds(2, 50).desired(2)).await;
    let min = async || stage.aws.group("games").await.min;
    stage.scale(30).await;
    let service = stage.run("--mode alongside --hold 1s").await;
    eventually_eq("MinSize", 10, min).await;
    assert!(service.terminate().await.success());
    stage.scale(0).await;

    let other = stage
        .command("run --name other --hold 1s")
        .env("KUBECONFIG", stage.kube.admin_kubeconfig());
    let other = other.serve().await;
    stays("MinSize", 10, A_WHILE, min).await;
    assert!(other.terminate().await.success());

    stage.kube.delete("ConfigMap", GROUPS).await;
    let _service = stage.run("--mode alongside --hold 1s").await;
    eventually_eq("MinSize", 2, min).await;
}

/// The ConfigMap of version 0.1.0: its own if the test data is there, and the instance it names.
fn as_released() -> (Value, String) {
    let Some(file) = crate::rig::test_data("released/d39d340.json") else {
        let document = r#"{"version":1,"install":31,"groups":{"games":{"protected":["i-0a"]}}}"#;
        return (config_map(GROUPS, "data", json!({"document.json": document})), "i-0a".to_owned());
    };
    let record: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    (record["configMaps"][0].clone(), record["protectedInstance"].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn the_records_and_tags_of_the_first_release_open_whole() {
    let stage = Stage::new(GroupSpec::new("games").bounds(9, 50).desired(9)).await;
    let nodes = stage.join().await;
    let (map, instance) = as_released();
    let map: Value = serde_json::from_str(&map.to_string().replace(&instance, &nodes[0])).unwrap();
    let document: Value =
        serde_json::from_str(map["data"]["document.json"].as_str().unwrap()).unwrap();
    stage.kube.apply(&map).await;
    stage.aws.set_tag("games", "fleetnode.dev/min-size", Some("2")).await;
    let floor = |floors| format!("{floors}:{}", document["install"]);
    stage.aws.set_tag("games", "fleetnode.dev/floor", Some(&floor("6:9"))).await;
    for node in &nodes[..2] {
        stage.aws.protect("games", node).await;
    }

    let _service = stage.run("--mode alongside --hold 1s").await;
    stage.protects(&[&nodes[1]]).await;
    eventually_eq("MinSize and the floor's tag", (2, floor("2:2")), async || {
        let group = stage.aws.group("games").await;
        (group.min, group.tags["fleetnode.dev/floor"].clone())
    })
    .await;
}
