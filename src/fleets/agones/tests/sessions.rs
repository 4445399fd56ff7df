//! Game servers as they begin, play and end.

use fleetnode_core::cluster::PodKind::{Idle, Session};

use crate::fleets::tests::*;

#[test]
fn a_server_is_a_session_or_may_become_one() {
    let safe = |value| {
        let annotations = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": value});
        json!({"spec": {"template": {"metadata": {"annotations": annotations}}}})
    };
    let always = json!({"spec": {"eviction": {"safe": "Always"}}});
    let rooms = |now: u32| {
        let rooms = |count: u32| json!({"counters": {"rooms": {"count": count, "capacity": 9}}});
        json!({"spec": rooms(1), "status": rooms(now)})
    };
    for (state, patch, kind, may_become_busy) in [
        ("Scheduled", json!({}), Idle, true),
        ("Ready", json!({}), Idle, true),
        ("Ready", rooms(1), Idle, true),
        ("Ready", rooms(2), Session, false),
        ("Ready", json!({"status": {"players": {"count": 1}}}), Session, false),
        ("Ready", always.clone(), Idle, false),
        ("Allocated", json!({}), Session, false),
        ("Allocated", safe("true"), Idle, false),
        ("Allocated", with(safe("false"), always), Session, false),
        ("Shutdown", json!({}), Idle, false),
    ] {
        let arena = fleet("arena", 1, "1");
        let [pod, server] = server(&server_set(&arena, "a"), 0, "n0", state);
        let mut server = with(server, patch.clone());
        // Agones' CRD lets these be null.
        (server["status"]["lists"], server["spec"]["ports"]) = (Value::Null, Value::Null);
        let node = &World::of([arena, pod, server, node("n0")]).now().nodes[0];
        let found = (node.pods[0].kind, node.busy, node.may_become_busy);
        assert_eq!(found, (kind, kind == Session, may_become_busy), "{state} {patch}");
    }
}

#[test]
fn no_node_is_bought_as_sessions_end() {
    // The status still counts all twelve. At 12 replicas Agones replaces those that end.
    for replicas in [3, 12] {
        let status = json!({"status": {"replicas": 12, "allocatedReplicas": 12}});
        let arena = with(fleet("arena", replicas, "970m"), status);
        let set = server_set(&arena, "a");
        let nine = |state| {
            let one = |at| {
                server(
                    &set,
                    at,
                    &format!("n{}", at / 4),
                    if at % 4 > 0 { state } else { "Allocated" },
                )
            };
            Vec::from_iter((0..12).flat_map(one))
        };
        let all = |servers: Vec<Value>| {
            World::of(
                servers.into_iter().chain(["n0", "n1", "n2"].map(node)).chain([arena.clone()]),
            )
        };
        assert_eq!(all(nine("Allocated")).floor(), 3);
        let world = all(nine("Shutdown"));
        assert_eq!((world.demand("arena").replicas, world.floor()), (replicas, 3));

        let deleted = |object: Value| match object["status"]["state"] == "Shutdown" {
            true => with(object, json!({"metadata": {"deletionTimestamp": NOW}})),
            false => object,
        };
        let world = all(nine("Shutdown").into_iter().map(deleted).collect());
        let overdue = "2031-03-08T12:02:00Z";
        assert_eq!((world.floor(), world.now().expires), (3, Some(time(overdue))));
        let floor = world.plan(overdue).groups[0].floor;
        assert_eq!(floor, if replicas == 3 { 3 } else { 6 }, "pods that linger take room");
    }
}

#[test]
fn port_ranges_are_those_of_agones_controller() {
    let env = json!([
        {"name": "MIN_PORT", "value": "7000"},
        {"name": "MAX_PORT", "value": "7003"},
        {"name": "ADDITIONAL_PORT_RANGES", "value": "{\"voice\":[9000,9001]}"},
    ]);
    let containers = json!({"spec": {"template": {"spec": {"containers": [{"env": env}]}}}});
    let controller = with(deployment("agones-controller", 2, "1"), containers);
    let arena = fleet("arena", 12, "1m");
    let mut world = World::of([arena.clone()]);
    assert_eq!(world.floor(), 1);
    assert!(world.put(&controller));
    assert_eq!(world.floor(), 3);
    for object in server(&server_set(&arena, "a"), 0, "n0", "Ready").iter().chain([&node("n0")]) {
        world.put(object);
    }
    assert_eq!(world.floor(), 3, "sized by a running pod");
    let voice = json!({"spec": {"template": {"spec": {"ports": [{"range": "voice"}]}}}});
    assert_eq!(World::of([with(arena, voice), controller]).floor(), 6);
}

#[test]
fn a_fleet_at_zero_gets_the_sidecar_of_agones_controller() {
    let env = json!([
        {"name": "SIDECAR_CPU_REQUEST", "value": "300m"},
        {"name": "SIDECAR_MEMORY_REQUEST", "value": "0"},
        {"name": "SIDECAR_MEMORY_LIMIT", "value": "64Mi"},
    ]);
    let containers = json!({"spec": {"template": {"spec": {"containers": [{"env": env}]}}}});
    let controller = with(deployment("agones-controller", 2, "1"), containers);
    let next = World::of([fleet("arena", 30, "1100m"), controller]).demand("arena").shape;
    assert_eq!((next.requests.cpu, next.requests.memory), (1400, 64 << 20));
}
