//! FleetScalers, and the pods that they count as allocated.

use crate::fleets::draft::Decision;
use crate::fleets::flagger::tests::canary;
use crate::fleets::tests::*;

#[test]
fn a_fleet_scalers_allocated_pods_are_busy_and_its_decision_counts_at_once() {
    let busy = |pod| with(pod, json!({"metadata": {"labels": {"busy": "true"}}}));
    let worker = deployment("worker", 3, "1");
    let mut world = World::of(["n0", "n1", "n2"].map(node).into_iter().chain([
        fleet_scaler("worker", buffer(5, 0, 50)),
        busy(pod("worker", 0, "1", "n0")),
        owned(pod("worker", 1, "1", "n1"), &object("apps/v1", "ReplicaSet", "a", json!({}))),
        busy(owned(
            pod("stranger", 0, "1", "n2"),
            &object("apps/v1", "ReplicaSet", "b", json!({})),
        )),
    ]));
    assert_eq!(world.busy_nodes(), ["n0", "n2"], "while the target is out of sight");
    world.put(&worker);
    assert_eq!((world.busy_nodes(), world.demand("worker").replicas), (vec!["n0".to_owned()], 6));
    let ready = world.now().nodes.iter().map(|node| node.may_become_busy).collect::<Vec<_>>();
    assert_eq!(ready, [false, true, false]);

    let decision =
        Decision { replicas: 17, reason: "its webhook".to_owned(), until: Timestamp::MAX };
    world
        .decisions
        .insert(("default".into(), Target::new("apps/v1", "Deployment", "worker")), decision);
    assert_eq!(world.demand("worker").replicas, 17);

    world.put(&annotated(worker, "fleetnode.dev/follow", "false"));
    assert_eq!(world.busy_nodes(), ["n0"]);
    assert!(world.now().nodes[0].pods[0].pinned);
}

#[test]
fn under_a_canary_the_primarys_allocated_pods_are_busy() {
    let canary = canary(json!({}));
    let serving =
        with(pod("web-primary", 0, "1", "n0"), json!({"metadata": {"labels": {"busy": "true"}}}));
    let primary = deployment("web-primary", 1, "1");
    let scaler = fleet_scaler("web", buffer(5, 0, 50));
    let mut world =
        World::of([deployment("web", 0, "1"), primary.clone(), scaler, serving, node("n0")]);
    assert!(world.busy_nodes().is_empty());
    world.put(&owned(primary, &canary));
    assert_eq!(world.busy_nodes(), ["n0"]);
}

#[test]
fn a_refused_fleet_scaler_decides_nothing() {
    let replicas = |reason| {
        let ready = json!({"conditions": [{"type": "Ready", "status": "False", "reason": reason}]});
        let scaler = with(fleet_scaler("web", buffer(5, 0, 50)), json!({"status": ready}));
        World::of([deployment("web", 1, "1"), scaler]).demand("web").replicas
    };
    assert_eq!(["AlreadyScaled", "PolicyFailed"].map(replicas), [1, 5]);
}
