//! The rig itself does what the other tests count on.

use std::process::Command;

use serde_json::json;

use crate::rig::{Crds, Kube, Process, eventually, eventually_eq, objects};

#[tokio::test]
async fn the_control_plane_schedules_a_game_server_on_a_played_node() {
    let mut kube =
        Kube::start(&[Crds::Agones, Crds::Keda, Crds::Flagger, Crds::ArgoRollouts]).await;
    kube.start_scheduler();
    kube.start_controllers("deployment,replicaset");
    let nodes = kube.join(&["aws:///us-east-1a/i-1"]).await;
    kube.apply(&objects::fleet("arena", 2, "1100m")).await;
    kube.apply(&objects::deployment("web", 1, "100m")).await;
    kube.start_game_server("arena", "a", Some(&nodes[0]), "Ready").await;
    kube.start_game_server("arena", "b", None, "Starting").await;
    kube.set_game_server_state("a", "Allocated").await;

    eventually_eq("the pods' nodes", vec![json!("i-1"); 3], async || {
        kube.list("Pod").await.iter().map(|pod| pod["spec"]["nodeName"].clone()).collect::<Vec<_>>()
    })
    .await;
    kube.end_game_server("b").await;
    let status = &kube.get("Fleet", "arena").await["status"];
    assert_eq!((&status["replicas"], &status["allocatedReplicas"]), (&json!(1), &json!(1)));
}

#[tokio::test]
async fn not_even_a_childs_child_outlives_its_guard() {
    let parent = Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]));
    let id: u32 = eventually("its ID", async || parent.logs().trim().parse().ok()).await;
    let sleeps = async || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", &id.to_string()]).output();
        state.unwrap().stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
    };
    assert!(sleeps().await);
    drop(parent);
    eventually_eq("the sleeper runs", false, sleeps).await;
}
