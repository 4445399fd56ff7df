//! An Agones Fleet as the target.

use std::time::Duration;

use serde_json::{Value, json};

use super::stage::{Stage, buffer, scaler};
use super::stub::Stub;
use crate::rig::objects::{fleet, object, with};
use crate::rig::{Crds, eventually_eq, stays};

fn fleet_scaler(name: &str, spec: Value) -> Value {
    let target = json!({"apiVersion": "agones.dev/v1", "kind": "Fleet"});
    scaler(name, with(spec, json!({"scaleTargetRef": target, "restoreOriginalReplicas": true})))
}

#[tokio::test]
async fn a_fleet_is_scaled_marked_and_given_back() {
    let stage = Stage::start(&[Crds::Agones]).await;
    tokio::join!(a_buffer(&stage), counters_and_lists(&stage));
}

async fn a_buffer(stage: &Stage) {
    stage.apply(&fleet("arena", 2, "100m")).await;
    for (name, node, state) in [
        ("a", "full", "Allocated"),
        ("b", "full", "Allocated"),
        ("c", "thin", "Allocated"),
        ("d", "full", "Allocated"),
        ("e", "full", "Reserved"),
    ] {
        stage.start_game_server("arena", name, Some(node), state).await;
    }
    let overflow = json!({"labels": {"leave": "arena"}});
    stage
        .apply(&fleet_scaler(
            "arena",
            json!({"policy": buffer("50%", 1, 20), "allocationOverflow": overflow}),
        ))
        .await;
    stage.scales_to("Fleet", "arena", 8).await;
    assert_eq!(stage.list("PodDisruptionBudget").await, [] as [Value; 0], "Agones has its own");

    // Agones spares its Allocated servers, so the count may go below them.
    let marked = async || stage.labelled("GameServer", "leave", "arena").await;
    stage.patch("GameServer", "d", json!({"metadata": overflow})).await;
    stage.edit("arena", json!({"policy": buffer(1, 0, 2)})).await;
    stage.scales_to("Fleet", "arena", 2).await;
    eventually_eq("the marked servers", ["c", "d"], marked).await;
    stays("the marked servers", ["c", "d"], Duration::from_secs(2), marked).await;

    stage.apply(&fleet("arena", 2, "200m")).await;
    stage.start_game_server("arena", "f", Some("thin"), "Allocated").await;
    eventually_eq("the outdated servers", ["a", "b", "c", "d"], marked).await;

    // A FleetAutoscaler that comes later is not fought either.
    stage
        .apply(&object(
            "autoscaling.agones.dev/v1",
            "FleetAutoscaler",
            "other",
            json!({"fleetName": "arena", "policy": buffer(1, 0, 9)}),
        ))
        .await;
    stage.shows("arena", "Ready=False TargetAlreadyOwned", "FleetAutoscaler other").await;
    stage.scale("Fleet", "arena", 9).await;
    stays("the count", 9, Duration::from_secs(2), async || {
        stage.get("Fleet", "arena").await["spec"]["replicas"].take()
    })
    .await;
    stage.delete("FleetAutoscaler", "other").await;
    stage.edit("arena", json!({"policy": buffer(1, 0, 20)})).await;
    stage.scales_to("Fleet", "arena", 6).await;

    stage.edit("arena", json!({"policy": null, "hpa": {"maxReplicas": 3}})).await;
    stage.shows("arena", "Ready=False TargetMismatch", "an Agones Fleet lacks").await;
    stage.delete("FleetScaler", "arena").await;
    stage.goes("FleetScaler", "arena").await;
    assert_eq!(stage.get("Fleet", "arena").await["spec"]["replicas"], 2);
}

async fn counters_and_lists(stage: &Stage) {
    let tallies =
        json!({"counters": {"rooms": {"capacity": 10}}, "lists": {"players": {"capacity": 4}}});
    let priorities = json!([{"type": "Counter", "key": "rooms", "order": "Descending"}]);
    let spec = json!({"scheduling": "Distributed", "priorities": priorities, "template": {"spec": tallies}});
    stage.apply(&with(fleet("lobby", 3, "100m"), json!({"spec": spec}))).await;
    for (name, count) in [("x", 9), ("y", 1), ("z", 8)] {
        stage.start_game_server("lobby", name, Some("node"), "Allocated").await;
        stage
            .patch(
                "GameServer",
                name,
                json!({"status": {"counters": {"rooms": {"count": count, "capacity": 10}}}}),
            )
            .await;
    }
    let policy = |kind: &str, key: &str, size: u32| {
        let block = json!({"key": key, "bufferSize": size, "maxCapacity": 100});
        json!({"policy": {"type": kind, kind.to_lowercase(): block}})
    };
    let overflow = json!({"allocationOverflow": {"labels": {"leave": "lobby"}}});
    stage.apply(&fleet_scaler("lobby", with(policy("Counter", "rooms", 30), overflow))).await;
    stage.shows("lobby", "Ready=False PolicyFailed", "status has no counter \"rooms\"").await;

    let sums = |count, capacity| json!({"count": count, "allocatedCount": count, "capacity": capacity, "allocatedCapacity": capacity});
    stage
        .patch_status(
            "Fleet",
            "lobby",
            json!({"counters": {"rooms": sums(18, 30)}, "lists": {"players": sums(12, 12)}}),
        )
        .await;
    stage.scales_to("Fleet", "lobby", 5).await;
    stage.edit("lobby", policy("List", "players", 13)).await;
    stage.scales_to("Fleet", "lobby", 7).await;

    // The server with the most free rooms is the first to go.
    stage.edit("lobby", policy("Counter", "rooms", 3)).await;
    stage.scales_to("Fleet", "lobby", 2).await;
    eventually_eq("the marked servers", ["y"], async || {
        stage.labelled("GameServer", "leave", "lobby").await
    })
    .await;

    // A webhook gets the Fleet's whole status, and `scale: false` means its `status.replicas`.
    let stub = Stub::start(None);
    stub.answer("/", json!({"response": {"scale": false}}).to_string());
    stage
        .edit("lobby", json!({"policy": {"type": "Webhook", "webhook": {"url": stub.url("/")}}}))
        .await;
    stage.scales_to("Fleet", "lobby", 3).await;
    let status = stage.get("Fleet", "lobby").await["status"].take();
    assert_eq!(stub.requests("/")[0].1["request"]["status"], status);

    stage.delete("Fleet", "lobby").await;
    stage.shows("lobby", "Ready=False TargetNotFound", "Fleet lobby").await;
    stage.delete("FleetScaler", "lobby").await;
    stage.goes("FleetScaler", "lobby").await;
}
