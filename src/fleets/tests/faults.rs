//! Objects that cannot be read, and updates that do not matter.

use super::*;

#[test]
fn an_unreadable_fleet_keeps_its_last_version_and_the_others_go_on() {
    let mut world = World::of([fleet("arena", 30, "1100m"), fleet("never-read", 30, "lots")]);
    assert!(world.put(&fleet("arena", 3, "1100 m")));
    world.put(&fleet("lobby", 3, "1100m"));
    assert_eq!(world.floor(), 11);
    let field = "spec.template.spec.template.spec.containers[0].resources.requests.cpu";
    let problem = format!("Fleet default/arena: {field}: \"1100 m\" is not a quantity");
    assert!(world.now().problems[0].starts_with(&problem), "{:?}", world.now().problems);

    assert!(world.put(&fleet("arena", 30, "1100m")), "the mended object clears its problem");
    assert_eq!(world.now().problems.len(), 1);
}

#[test]
fn a_bad_policy_or_annotation_does_not_hide_a_rise() {
    let mut world = World::of([fleet("arena", 1, "1"), autoscaler("arena", buffer(5, 0, 50))]);
    world.put(&autoscaler("arena", buffer(5, 60, 50)));
    assert_eq!(world.demand("arena").replicas, 5);
    world.put(&annotated(fleet("arena", 9, "1"), "fleetnode.dev/lead", "soon"));
    assert_eq!((world.demand("arena").replicas, world.now().problems.len()), (9, 2));
}

#[test]
fn what_cannot_be_read_may_be_busy() {
    let set = server_set(&fleet("arena", 1, "1"), "a");
    let [ready_pod, ready] = server(&set, 0, "n0", "Ready");
    let [pod_alone, _] = server(&set, 1, "n1", "Ready");
    let [odd_pod, odd] = server(&set, 2, "n2", "Draining");
    let nodes = ["n0", "n1", "n2", "n3"].map(node);
    let broken = pod("web", 0, "lots", "n3");
    let mut world = World::of(nodes.into_iter().chain([
        ready_pod,
        ready.clone(),
        pod_alone,
        odd_pod,
        odd,
        broken,
    ]));
    assert_eq!(world.busy_nodes(), ["n1", "n2", "n3"]);
    world.put(&with(ready, json!({"spec": {"ports": 7}})));
    assert_eq!(world.busy_nodes(), ["n0", "n1", "n2", "n3"]);
    assert!(world.now().nodes.iter().all(|node| node.pods.len() == 1 && node.pods[0].pinned));
}

#[test]
fn an_unreadable_node_keeps_its_pods_and_is_not_removed() {
    let broken = with(node("n0"), json!({"status": {"allocatable": {"cpu": "many"}}}));
    let plan = World::of([broken, pod("web", 0, "1", "n0")]).plan(NOW);
    assert_eq!((plan.groups[0].floor, plan.groups[0].removable.len()), (1, 0));
}

#[test]
fn updates_that_no_plan_could_see_trigger_none() {
    let [server_pod, server] = server(&server_set(&fleet("arena", 1, "1"), "a"), 0, "n0", "Ready");
    let beat = json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": NOW}]);
    let metrics =
        json!([{"type": "Resource", "resource": {"current": {"averageUtilization": 71}}}]);
    for (object, noise, signal) in [
        (node("n0"), json!({"conditions": beat}), json!({"spec": {"unschedulable": true}})),
        (
            server_pod,
            json!({"podIP": "192.0.2.1"}),
            json!({"metadata": {"deletionTimestamp": NOW}}),
        ),
        (
            server,
            json!({"counters": {"players": {"count": 3}}}),
            json!({"status": {"state": "Allocated"}}),
        ),
        (hpa("web", 1, 9), json!({"currentMetrics": metrics}), json!({"spec": {"minReplicas": 2}})),
        (fleet("arena", 1, "1"), json!({"readyReplicas": 1}), json!({"spec": {"replicas": 2}})),
    ] {
        let mut world = World::of([object.clone()]);
        assert!(
            !world.put(&annotated(with(object.clone(), json!({"status": noise})), "note", "x")),
            "{noise}"
        );
        assert!(world.put(&with(object, signal.clone())), "{signal}");
    }
}
