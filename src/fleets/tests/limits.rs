//! What holds demand down: quotas, scheduling gates and cluster-autoscaler's flags.

use fleetnode_core::cluster::ClusterLimits;

use super::*;

fn quota(spec: Value) -> Value {
    object("v1", "ResourceQuota", "limit", spec)
}

#[test]
fn a_quota_leaves_a_fleet_what_its_tightest_limit_in_scope_does() {
    let resources =
        json!({"requests": {"cpu": "1"}, "limits": {"memory": "2Gi", "nvidia.com/gpu": 1}});
    let spec = json!({"priorityClassName": "high", "containers": [{"resources": resources}]});
    let web =
        with(followed(deployment("web", 90, "1")), json!({"spec": {"template": {"spec": spec}}}));
    let class = |operator, name| {
        let scope = json!({"scopeName": "PriorityClass", "operator": operator, "values": [name]});
        json!({"hard": {"pods": 3}, "scopeSelector": {"matchExpressions": [scope]}})
    };
    for (spec, most) in [
        (json!({"hard": {"pods": "0"}}), Some(0)),
        (json!({"hard": {"count/pods": "7", "requests.cpu": "9500m"}}), Some(7)),
        (json!({"hard": {"cpu": "9500m"}}), Some(9)),
        (json!({"hard": {"limits.memory": "9Gi"}}), Some(4)),
        (json!({"hard": {"requests.nvidia.com/gpu": 2}}), Some(2)),
        (json!({"hard": {"services": 0, "requests.storage": 0}}), None),
        (json!({"hard": {"pods": 3}, "scopes": ["NotTerminating", "NotBestEffort"]}), Some(3)),
        (json!({"hard": {"pods": 3}, "scopes": ["Terminating"]}), None),
        (json!({"hard": {"pods": 3}, "scopes": ["BestEffort"]}), None),
        (class("In", "high"), Some(3)),
        (class("In", "low"), None),
        (class("NotIn", "high"), None),
    ] {
        assert_eq!(
            World::of([web.clone(), quota(spec.clone())]).demand("web").quota,
            most,
            "{spec}"
        );
    }
    let elsewhere =
        with(quota(json!({"hard": {"pods": 0}})), json!({"metadata": {"namespace": "b"}}));
    assert_eq!(World::of([web, elsewhere]).demand("web").quota, None);
}

#[test]
fn fleets_share_what_other_pods_leave_of_a_quota() {
    let limit = quota(json!({"hard": {"pods": 20}}));
    let mut world = World::of([limit.clone(), node("n0"), followed(deployment("a", 1000, "1"))]);
    for pod in [pod("a", 0, "1", "n0"), pod("other", 0, "1", "n0"), pod("other", 1, "1", "n0")] {
        world.put(&pod);
    }
    assert_eq!(world.demand("a").quota, Some(18));
    world.put(&followed(deployment("b", 4, "1")));
    assert_eq!((world.demand("a").quota, world.demand("b").quota), (Some(14), Some(4)));
    world.put(&followed(deployment("b", 900, "1")));
    assert_eq!((world.demand("a").quota, world.demand("b").quota), (Some(10), Some(8)));
    // Admission counts a pod before any watch shows it.
    world.put(&with(limit, json!({"status": {"used": {"pods": 20}}})));
    assert_eq!((world.demand("a").quota, world.demand("b").quota), (Some(1), Some(0)));
}

#[test]
fn nothing_is_bought_for_pods_that_admission_will_refuse() {
    let range = |limit| object("v1", "LimitRange", "range", json!({"limits": [limit]}));
    let each = |limit| range(with(json!({"type": "Container"}), limit));
    let hard = |hard| quota(json!({"hard": hard}));
    for (objects, floor, cause) in [
        (vec![each(json!({"default": {"cpu": "2"}})), hard(json!({"limits.cpu": 12}))], 2, ""),
        (vec![each(json!({"max": {"cpu": "2"}, "min": {"cpu": "1"}}))], 10, ""),
        (vec![each(json!({"min": {"memory": "1Mi"}})), hard(json!({"memory": "9Gi"}))], 10, ""),
        (vec![hard(json!({"requests.memory": "9Gi"}))], 0, "needs requests.memory"),
        (vec![hard(json!({"limits.cpu": 99}))], 0, "needs limits.cpu"),
        (vec![each(json!({"max": {"cpu": "1"}}))], 0, "main's cpu is above the maximum"),
        (vec![each(json!({"min": {"cpu": "2"}}))], 0, "below the minimum"),
        (vec![each(json!({"default": {"cpu": "500m"}}))], 0, "above the default limit"),
        (vec![range(json!({"type": "Pod", "max": {"cpu": "1"}}))], 0, "the pod's cpu"),
    ] {
        let mut world = World::of(objects);
        world.put(&followed(deployment("web", 30, "1100m")));
        let problems = world.now().problems.concat();
        assert_eq!((world.floor(), problems.is_empty()), (floor, cause.is_empty()), "{problems}");
        assert!(problems.contains(cause), "{problems}");
        // A webhook may have mended what the template lacks.
        world.put(&node("n0"));
        world.put(&pod("web", 0, "1100m", "n0"));
        assert_eq!(world.floor(), 10, "{cause}");
    }
}

#[test]
fn a_templates_gates_hold_before_any_pod_shows_them() {
    let gates = json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": "queue"}]}}}});
    let mut world = World::of([with(followed(deployment("web", 30, "1100m")), gates)]);
    assert_eq!(world.floor(), 0);
    for at in 0..30 {
        world.put(&with(pod("web", at, "1100m", ""), json!({"spec": {"nodeName": null}})));
    }
    assert_eq!(world.floor(), 10);
}

#[test]
fn no_node_is_bought_for_a_template_that_names_its_node() {
    let fixed = json!({"spec": {"template": {"spec": {"nodeName": "n0"}}}});
    let world = World::of([with(followed(deployment("web", 30, "1100m")), fixed), node("n0")]);
    assert_eq!((world.floor(), world.plan(NOW).unplaced[0].replicas), (0, 30));
}

#[test]
fn gated_replicas_are_bought_for_once_their_gates_lift() {
    let mut world = World::of([followed(deployment("web", 30, "1100m"))]);
    let pending = |at| with(pod("web", at, "1100m", ""), json!({"spec": {"nodeName": null}}));
    for at in 0..30 {
        let gates = if at < 3 { json!([]) } else { json!([{"name": "queue"}]) };
        world.put(&with(pending(at), json!({"spec": {"schedulingGates": gates}})));
    }
    assert_eq!((world.floor(), world.now().pending.len()), (1, 3));
    assert!(world.demand("web").decided_by.contains("scheduling gates (27)"));
    assert!((3..30).all(|at| world.put(&pending(at))));
    assert_eq!(world.floor(), 10);
}

#[test]
fn cluster_autoscalers_flags_are_read_from_its_pod() {
    let autoscaler = |namespace: &str, container: Value| {
        let pod = object("v1", "Pod", "ca", json!({"containers": [container]}));
        with(pod, json!({"metadata": {"namespace": namespace}}))
    };
    let line = "exec /ca --max-nodes-total 20 --cores-total=0:$(CORES) --memory-total='4:64'";
    let mut world = World::of([autoscaler(
        "scaling",
        json!({
            "image": "registry.example.test/autoscaling/cluster-autoscaler:v1.31.5",
            "command": ["sh", "-c", line.replace("0:$(CORES)", "$(CORES)")],
            "args": ["--gpu-total=a100:0:8", "--startup-taint=a", "--ignore-taint", "b", "--status-taint=c"],
            "env": [{"name": "CORES", "value": "0:80"}, {"name": "KEY", "valueFrom": {}}],
        }),
    )]);
    let cluster = world.now();
    let gpus = vec![("a100".to_owned(), 8)];
    let limits = ClusterLimits { nodes: Some(20), cores: Some(80), memory: Some(64 << 30), gpus };
    assert_eq!(cluster.limits, limits);
    assert_eq!(
        (cluster.startup_taints.concat(), cluster.status_taints.concat()),
        ("ab".into(), "c".into())
    );

    let command = ["./cluster-autoscaler", "--max-nodes-total=0", "--cores-total=many"];
    assert!(world.put(&autoscaler("kube-system", json!({"command": command}))));
    assert_eq!(world.now().limits, ClusterLimits::default(), "the one in kube-system counts");
    assert!(world.now().problems[0].contains("--cores-total=many cannot be read"));
    let other = autoscaler(
        "kube-system",
        json!({"args": ["--max-nodes-total=1", "--like=cluster-autoscaler"]}),
    );
    assert_eq!(World::of([other]).now().limits.nodes, None);
}

#[test]
fn no_object_is_too_large_to_plan_around() {
    let entry = |at: u32| with(buffer(5, 0, 50), json!({"id": at.to_string()}));
    let chain = json!({"type": "Chain", "chain": Vec::from_iter((0..101).map(entry))});
    let policies = vec![json!({"type": "Pods", "value": 1, "periodSeconds": 60}); 33];
    let slow = json!({"spec": {"behavior": {"scaleUp": {"policies": policies}}}});
    let expander = |text: String| {
        let map = object("v1", "ConfigMap", "cluster-autoscaler-priority-expander", json!({}));
        with(map, json!({"data": {"priorities": text}}))
    };
    for (object, words) in [
        (autoscaler("arena", chain), "spec.policy.chain: has more than 100 entries"),
        (with(hpa("web", 1, 9), slow), "policies: has more than 32"),
        (expander(format!("1: [{}]", "a,".repeat(1001))), "more than 1000 patterns"),
        (expander(format!("1: [{}]", r"'\w{99}',".repeat(999))), "is too complex"),
    ] {
        let world = World::of([fleet("arena", 3, "1100m"), object]);
        assert!(world.now().problems[0].contains(words), "{:?}", world.now().problems);
        assert_eq!(world.floor(), 1);
    }
}
