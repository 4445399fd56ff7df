//! HPAs, KEDA and FleetScalers.

use fleetnode_core::forecast::Level;

use super::*;

/// An HPA whose last sync, from `before` replicas, was limited. `block` is its one metric's.
fn held_back(before: u32, block: &str, field: &str, target: Value, current: Value) -> Value {
    let kind = format!("{}{}", block[..1].to_uppercase(), &block[1..]);
    let status = json!({
        "currentReplicas": before,
        "currentMetrics": [{"type": kind, block: {"current": {field: current}}}],
        "conditions": [{"type": "ScalingLimited", "status": "True", "reason": "ScaleUpLimit"}],
    });
    let metrics = json!([{"type": kind, block: {"target": {field: target}}}]);
    with(hpa("web", 1, 100), json!({"spec": {"metrics": metrics}, "status": status}))
}

fn wanted(replicas: u32, ready: u32, hpa: Value) -> Vec<u32> {
    let web = with(deployment("web", replicas, "1"), json!({"status": {"readyReplicas": ready}}));
    known(&World::of([web, hpa]).demand("web"))
}

#[test]
fn an_hpa_that_is_held_back_wants_what_its_metrics_call_for() {
    let cpu = |before, now: u32| {
        held_back(before, "resource", "averageUtilization", json!(50), json!(now))
    };
    assert_eq!(wanted(20, 10, cpu(10, 300)), [60]);
    assert_eq!(wanted(20, 20, cpu(10, 300)), [60], "the count after the step does not inflate it");
    assert_eq!(wanted(20, 5, cpu(10, 300)), [30], "unready pods have no load");
    assert_eq!(wanted(20, 10, cpu(10, 3000)), [100], "within its max");
    assert_eq!((wanted(10, 10, cpu(10, 55)), wanted(10, 10, cpu(10, 56))), (vec![], vec![12]));
    let rate = held_back(4, "pods", "averageValue", json!("1k"), json!("4500"));
    assert_eq!(wanted(8, 4, rate), [18]);
    assert_eq!(wanted(8, 2, held_back(4, "object", "value", json!(10), json!("55"))), [11]);
    // 10 over 3 pods shows as 3334m.
    assert_eq!(
        wanted(6, 1, held_back(3, "external", "averageValue", json!("1"), json!("3334m"))),
        [10]
    );
}

#[test]
fn an_hpa_that_is_not_held_back_or_never_will_scale_wants_no_more() {
    let held = held_back(10, "resource", "averageUtilization", json!(50), json!(300));
    let limited = &held["status"]["conditions"][0];
    let inactive = json!({"type": "ScalingActive", "status": "False"});
    for patch in [
        json!({"status": {"conditions": [{"type": "ScalingLimited", "reason": "DesiredWithinRange"}]}}),
        json!({"status": {"conditions": [limited, inactive]}}),
        json!({"status": {"currentMetrics": [{"type": ""}]}}),
        json!({"spec": {"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}}}),
        json!({"spec": {"behavior": {"scaleUp": {"tolerance": "5"}}}}),
    ] {
        assert_eq!(wanted(20, 10, with(held.clone(), patch.clone())), [0; 0], "{patch}");
    }
    let stabilized =
        json!([{"type": "AbleToScale", "status": "True", "reason": "ScaleUpStabilized"}]);
    assert_eq!(wanted(10, 10, with(held, json!({"status": {"conditions": stabilized}}))), [60]);
}

#[test]
fn an_hpa_raises_its_target_to_its_minimum_but_not_from_zero() {
    let replicas = |written| {
        World::of([deployment("web", written, "1"), hpa("web", 4, 9)]).demand("web").replicas
    };
    assert_eq!([0, 1, 6].map(replicas), [0, 4, 6]);
    let missing = "HorizontalPodAutoscaler default/web: its Deployment web is not found";
    assert_eq!(World::of([hpa("web", 4, 9)]).now().problems, [missing]);
}

fn cron(desired: u32) -> Value {
    let metadata = json!({
        "timezone": "America/New_York",
        "start": "0 9 * * *",
        "end": "0 17 * * *",
        "desiredReplicas": desired.to_string(),
    });
    json!({"type": "cron", "metadata": metadata})
}

fn scaled_object(spec: Value) -> Value {
    let spec = with(json!({"scaleTargetRef": {"name": "web"}, "triggers": [cron(400)]}), spec);
    object("keda.sh/v1alpha1", "ScaledObject", "web", spec)
}

#[test]
fn a_scaled_object_and_its_hpa_are_one_fleet_with_cron_windows_within_its_max() {
    let world =
        World::of([deployment("web", 8, "1"), scaled_object(json!({})), hpa("web", 1, 100)]);
    assert_eq!((world.now().fleets.len(), world.floor()), (1, 2));
    // Daylight saving starts in New York on 9 March.
    let known = world.demand("web").known;
    assert_eq!(
        [known[0].from, known[1].from],
        ["2031-03-08T14:00:00Z", "2031-03-09T13:00:00Z"].map(time)
    );
    let floor = |at| world.plan(&format!("2031-03-08T{at}Z")).groups[0].floor;
    assert_eq!(["13:57:59", "13:58:00", "21:59:59", "22:00:00"].map(floor), [2, 25, 25, 2]);
}

#[test]
fn a_paused_scaled_object_wants_its_count_and_no_more() {
    let held = held_back(10, "resource", "averageUtilization", json!(50), json!(300));
    let held = with(held, json!({"spec": {"minReplicas": 9}}));
    let mut world = World::of([deployment("web", 8, "1"), held]);
    for (key, value, replicas) in
        [("paused-replicas", "3", 3), ("paused", "maybe", 8), ("paused-scale-out", "true", 8)]
    {
        world.put(&annotated(
            scaled_object(json!({})),
            &format!("autoscaling.keda.sh/{key}"),
            value,
        ));
        let demand = world.demand("web");
        assert_eq!((demand.replicas, demand.forecast_level), (replicas, Some(Level::Off)), "{key}");
        assert!(demand.known.is_empty());
    }
}

#[test]
fn keda_holds_its_minimum_unless_it_idles() {
    let replicas = |written, spec| {
        World::of([deployment("web", written, "1"), scaled_object(spec)]).demand("web").replicas
    };
    assert_eq!(replicas(0, json!({})), 0);
    assert_eq!(replicas(0, json!({"minReplicaCount": 3})), 3);
    assert_eq!(replicas(0, json!({"minReplicaCount": 3, "idleReplicaCount": 0})), 0);
    assert_eq!(replicas(1, json!({"minReplicaCount": 3, "idleReplicaCount": 0})), 3);
}

#[test]
fn cron_under_a_formula_is_named_and_not_bought_for() {
    let formula = scaled_object(json!({"advanced": {"scalingModifiers": {"formula": "a / 9"}}}));
    let world = World::of([deployment("web", 1, "1"), formula]);
    assert!(world.demand("web").known.is_empty());
    assert!(world.now().problems[0].contains("cron is not read ahead"));
}

#[test]
fn a_scaled_job_wants_the_pods_of_its_unfinished_jobs() {
    let template = json!({"parallelism": 2, "template": {"spec": pod_spec("1")}});
    let spec = json!({"jobTargetRef": template, "minReplicaCount": 1, "maxReplicaCount": 9, "triggers": [cron(5)]});
    let mut world =
        World::of([object("keda.sh/v1alpha1", "ScaledJob", "encode", spec), node("n0")]);
    assert_eq!((world.demand("encode").replicas, known(&world.demand("encode"))[0]), (2, 12));

    let label = json!({"metadata": {"labels": {"scaledjob.keda.sh/name": "encode"}}});
    let job = |name, patch| {
        with(with(object("batch/v1", "Job", name, template.clone()), label.clone()), patch)
    };
    for job in [
        job("a", json!({})),
        job("b", json!({"spec": {"completions": 3}, "status": {"succeeded": 2}})),
        job("c", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}})),
        job("d", json!({"spec": {"suspend": true}})),
    ] {
        world.put(&job);
    }
    world.put(&owned(with(pod("a", 0, "1", "n0"), label.clone()), &job("a", json!({}))));
    let demand = world.demand("encode");
    assert_eq!(
        (demand.replicas, demand.max_replicas, world.count(Role::Replica)),
        (3, Some(18), 1)
    );
}

#[test]
fn a_scaled_job_that_sums_its_triggers_adds_up_the_open_windows() {
    let late = with(cron(12), json!({"metadata": {"start": "0 15 * * *", "end": "0 20 * * *"}}));
    let spec = json!({
        "jobTargetRef": {"template": {"spec": pod_spec("4")}},
        "scalingStrategy": {"multipleScalersCalculation": "sum"},
        "triggers": [cron(30), late],
    });
    let world = World::of([object("keda.sh/v1alpha1", "ScaledJob", "encode", spec)]);
    let floor = |at| world.plan(&format!("2031-03-08T{at}Z")).groups[0].floor;
    assert_eq!(["19:57:00", "19:58:00", "21:59:00", "22:00:00"].map(floor), [30, 42, 42, 12]);
}

#[test]
fn a_fleet_scalers_allocated_pods_are_busy_and_its_decision_counts_at_once() {
    let busy = |pod| with(pod, json!({"metadata": {"labels": {"busy": "true"}}}));
    let worker = deployment("worker", 3, "1");
    let mut world = World::of(["n0", "n1", "n2"].map(node).into_iter().chain([
        fleet_scaler("worker", buffer(5, 0, 50)),
        busy(pod("worker", 0, "1", "n0")),
        pod("worker", 1, "1", "n1"),
        busy(pod("stranger", 0, "1", "n2")),
    ]));
    assert_eq!(world.busy_nodes(), ["n0", "n2"], "while the target is out of sight");
    world.put(&worker);
    assert_eq!((world.busy_nodes(), world.demand("worker").replicas), (vec!["n0".to_owned()], 6));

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
    let canary = object("flagger.app/v1beta1", "Canary", "web", json!({}));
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
