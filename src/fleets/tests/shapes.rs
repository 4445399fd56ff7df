//! What is read from a pod's spec.

use fleetnode_core::pod::PodShape;

use super::*;

fn shape(spec: Value) -> Arc<PodShape> {
    let web =
        with(followed(deployment("web", 1, "1")), json!({"spec": {"template": {"spec": spec}}}));
    World::of([web]).demand("web").shape
}

fn claims(shape: &PodShape) -> Vec<(&str, u32, u32)> {
    shape.claims.iter().map(|claim| (&*claim.name, claim.takes, claim.per_node)).collect()
}

#[test]
fn requests_are_the_schedulers() {
    let asks = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = |cpu| with(asks(cpu), json!({"restartPolicy": "Always"}));
    let limit = json!({"resources": {"limits": {"cpu": 2}}});
    for (spec, cpu) in [
        (json!({"containers": [asks("1"), asks("250m")]}), 1250),
        (json!({"initContainers": [asks("3"), asks("2")]}), 3000),
        (json!({"initContainers": [sidecar("500m"), asks("100m")]}), 1500),
        (json!({"initContainers": [sidecar("500m"), asks("2"), sidecar("100m")]}), 2500),
        (json!({"containers": [limit]}), 2000),
        (json!({"containers": [with(limit.clone(), asks("0"))]}), 0),
        (with(asks("3"), json!({"overhead": {"cpu": "250m"}})), 3250),
        (limit.clone(), 1000),
        (with(limit.clone(), json!({"containers": [asks("0")]})), 0),
        (with(limit.clone(), json!({"containers": [{}]})), 2000),
    ] {
        assert_eq!(shape(spec.clone()).requests.cpu, cpu, "{spec}");
    }
    let pages = |size| json!({"resources": {"limits": {"hugepages-2Mi": size}}});
    let pooled = shape(with(pages("4Gi"), json!({"containers": [pages("1Gi")]})));
    assert_eq!(pooled.requests.get("hugepages-2Mi"), 4 << 30);
    let gpu = shape(json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}));
    assert_eq!((gpu.requests.get("nvidia.com/gpu"), gpu.requests.pods), (1, 1));
}

#[test]
fn ports_are_claims() {
    let ports = json!({"containers": [{"ports": [{"containerPort": 80}, {"containerPort": 53, "hostPort": 53, "protocol": "UDP"}]}]});
    assert_eq!(claims(&shape(ports.clone())), [("host port 53/UDP", 1, 1)]);
    assert_eq!(
        claims(&shape(with(ports, json!({"hostNetwork": true}))))[1],
        ("host port 80/TCP", 1, 1)
    );

    let arena = |ports| {
        World::of([with(
            fleet("arena", 9, "1m"),
            json!({"spec": {"template": {"spec": {"ports": ports}}}}),
        )])
    };
    let mixed = json!([{"protocol": "TCPUDP"}, {"portPolicy": "Passthrough"}, {"range": "voice"}, {"portPolicy": "None"}]);
    assert_eq!(
        claims(&arena(mixed).demand("arena").shape),
        [("Agones' default port range", 2, 1001), ("Agones' voice port range", 1, 1001)]
    );
    assert_eq!(arena(json!([{"portPolicy": "Static", "hostPort": 7777}])).floor(), 9);
    assert_eq!(arena(json!(vec![json!({}); 300])).floor(), 3);
}

#[test]
fn node_affinity_and_tolerations_reach_the_planner() {
    let gpu = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, "metadata": {"labels": {"gen": "5"}}});
    let floor = |bound: u32, tolerations: Value| {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "gen", "operator": "Gt", "values": [bound]}]}]});
        let affinity =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
        let spec =
            json!({"template": {"spec": {"affinity": affinity, "tolerations": tolerations}}});
        let web = with(followed(deployment("web", 8, "1")), json!({"spec": spec}));
        World::of([with(node("n0"), gpu.clone()), web]).floor()
    };
    assert_eq!(floor(4, json!([{"operator": "Exists", "effect": ""}])), 2);
    assert_eq!(floor(4, json!([{"key": "gpu", "effect": "NoSchedule"}])), 2);
    assert_eq!(floor(4, json!([{"key": "gpu", "value": "a100"}])), 0);
    assert_eq!(floor(5, json!([{"operator": "Exists"}])), 0);
}

#[test]
fn a_daemon_sets_pods_share_one_shape_and_show_what_was_injected() {
    let logs = with(deployment("logs", 0, "100m"), json!({"kind": "DaemonSet"}));
    let on = |at: u32| {
        let terms = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [at]}]}]});
        let affinity =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
        with(
            owned(pod("logs", at, "150m", &format!("n{at}")), &logs),
            json!({"spec": {"affinity": affinity}}),
        )
    };
    let world = World::of([on(0), on(1), node("n0"), node("n1"), logs.clone()]);
    let cluster = world.now();
    assert!(Arc::ptr_eq(&cluster.nodes[0].pods[0].shape, &cluster.nodes[1].pods[0].shape));
    assert_eq!(
        (cluster.daemon_sets[0].requests.cpu, world.count(Role::Daemon), world.floor()),
        (150, 2, 0)
    );
}
