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
        (with(limit.clone(), json!({"containers": [{}]})), 2000),
    ] {
        assert_eq!(shape(spec.clone()).requests.cpu, cpu, "{spec}");
    }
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
fn one_pod_a_node_and_zone_spread_are_modelled_and_the_rest_is_named() {
    let required = |kind: &str, app: &str, key: &str| {
        let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
        shape(
            json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        )
    };
    let spread = |key: &str, when: &str| {
        shape(
            json!({"topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": key, "whenUnsatisfiable": when}]}),
        )
    };
    let (host, zone) = ("kubernetes.io/hostname", "topology.kubernetes.io/zone");
    let alone = required("podAntiAffinity", "web", host);
    assert_eq!(claims(&alone), [("anti-affinity to app=web in default", 1, 1)]);
    assert_eq!(spread(zone, "DoNotSchedule").zone_spread, Some(2));
    assert_eq!(spread(zone, "ScheduleAnyway"), shape(json!({})));
    assert!(alone.unmodelled.is_empty());
    for (shape, words) in [
        (required("podAntiAffinity", "db", host), "anti-affinity to other pods"),
        (required("podAntiAffinity", "web", zone), "anti-affinity over topology"),
        (required("podAffinity", "db", host), "pod affinity over"),
        (spread(host, "DoNotSchedule"), "topology spread over"),
        (shape(json!({"volumes": [{"persistentVolumeClaim": {}}]})), "persistent volume"),
    ] {
        assert!(shape.unmodelled[0].contains(words) && shape.claims.is_empty(), "{shape:?}");
    }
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
        let terms = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "values": [at]}]}]});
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

#[test]
fn anti_affinity_that_also_matches_other_pods_is_named() {
    let selector = json!({"matchLabels": {(crate::fleets::agones::tests::ROLE): "gameserver"}});
    let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
    let anti =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let alone = |name| {
        let mut fleet = fleet(name, 3, "1");
        fleet["spec"]["template"]["spec"]["template"]["spec"]["affinity"] = anti.clone();
        fleet
    };
    let server = json!({"metadata": {"labels": selector["matchLabels"]}});
    for (other, named) in [
        (alone("duel"), false),
        (pod("web", 0, "1", "n0"), false),
        (fleet("lobby", 3, "1"), true),
        (with(pod("web", 0, "1", "n0"), server), true),
    ] {
        let warnings = World::of([alone("arena"), other.clone(), node("n0")]).plan(NOW).warnings;
        assert_eq!(warnings.concat().contains("default/arena: not modelled"), named, "{other}");
    }
}

#[test]
fn volume_claim_templates_and_min_domains_are_named() {
    let spread = json!({"topologyKey": "topology.kubernetes.io/zone", "minDomains": 3});
    for (spec, words) in [
        (json!({"volumeClaimTemplates": [{}]}), "persistent volume"),
        (json!({"template": {"spec": {"topologySpreadConstraints": [spread]}}}), "minDomains"),
    ] {
        let set = with(deployment("db", 3, "1"), json!({"kind": "StatefulSet", "spec": spec}));
        assert!(World::of([followed(set)]).plan(NOW).warnings[0].contains(words));
    }
}
