//! ScaledObjects and ScaledJobs.

use fleetnode_core::forecast::Level;

use crate::fleets::hpa::tests::held_back;
use crate::fleets::tests::*;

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

fn scaled_job(spec: Value) -> Value {
    let template = json!({"jobTargetRef": {"template": {"spec": pod_spec("1100m")}}});
    object("keda.sh/v1alpha1", "ScaledJob", "encode", with(template, spec))
}

fn job(name: &str) -> Value {
    let label = json!({"metadata": {"labels": {"scaledjob.keda.sh/name": "encode"}}});
    with(object("batch/v1", "Job", name, json!({})), label)
}

/// When [`cron`] is active.
const OPEN: &str = "2031-03-08T15:00:00Z";

fn floor_when_open(objects: impl IntoIterator<Item = Value>) -> u32 {
    World::of(objects).plan(OPEN).groups[0].floor
}

#[test]
fn cron_under_a_formula_gets_the_least_that_the_formula_can_come_to() {
    let triggers = [with(cron(30), json!({"name": "c"})), json!({"type": "rabbitmq", "name": "q"})];
    let long = format!("{}c{}", "(".repeat(5000), ")".repeat(5000));
    for (formula, target, replicas) in [
        ("c + q", "1", Some(30)),
        ("max(c, q)", "1", Some(30)),
        ("(c+q*3)/2", "2", Some(8)),
        ("c > 0 ? c * 1.5 : q", "1", Some(45)),
        ("q >= 5 ? c + q : ceil(c / 4)", "1", Some(8)),
        ("min(c, q)", "1", None),
        ("c - q", "1", None),
        ("c / q", "1", None),
        ("c + q", "0", None),
        ("mean([c, q])", "1", Some(15)),
        ("q > c ? q : c", "1", Some(30)),
        ("c <= q ? q : c", "1", Some(30)),
        ("q > c ? c : q", "1", None),
        ("c == 0 ? q : sum([c, abs(q), q ?? 0])", "1", Some(30)),
        ("c != 0 && q >= 0 ? round(c / 4) : 0", "1", Some(8)),
        ("q == 0 or c < 1 ? 0 : c", "1", None),
        ("median([c, q])", "1", None),
        ("c +", "1", None),
        (&long, "1", None),
    ] {
        let modifiers = json!({"scalingModifiers": {"formula": formula, "target": target}});
        let scaler = scaled_object(json!({"advanced": modifiers, "triggers": triggers}));
        let world = World::of([deployment("web", 0, "1"), scaler]);
        assert_eq!(known(&world.demand("web")).first().copied(), replicas, "{formula}");
        assert_eq!(world.now().problems.is_empty(), replicas.is_some(), "{formula}");
    }
}

#[test]
fn a_scaled_object_that_keda_has_refused_buys_nothing() {
    let ready = json!([{"type": "Ready", "status": "False", "reason": "ScaledObjectCheckFailed"}]);
    let scaler = scaled_object(json!({"minReplicaCount": 4, "triggers": [cron(18)]}));
    let scaler = with(scaler, json!({"status": {"conditions": ready}}));
    let mut world = World::of([deployment("web", 0, "1100m"), scaler]);
    assert_eq!(world.plan(OPEN).groups[0].floor, 0);
    assert!(world.now().problems[0].contains("not Ready (ScaledObjectCheckFailed) and has no HPA"));
    world.put(&hpa("web", 4, 100));
    assert_eq!(world.plan(OPEN).groups[0].floor, 6);

    let ready = json!([{"type": "Ready", "status": "False", "reason": "ScaledJobCheckFailed"}]);
    let jobs =
        with(scaled_job(json!({"triggers": [cron(18)]})), json!({"status": {"conditions": ready}}));
    assert_eq!(floor_when_open([jobs]), 0);
}

#[test]
fn a_cron_window_fills_no_faster_than_the_hpas_behavior() {
    let policies = json!([{"type": "Pods", "value": 2, "periodSeconds": 600}]);
    let slow = with(
        hpa("web", 1, 100),
        json!({"spec": {"behavior": {"scaleUp": {"policies": policies}}}}),
    );
    assert_eq!(floor_when_open([deployment("web", 3, "1100m"), scaled_object(json!({})), slow]), 2);
}

#[test]
fn in_files_a_window_fills_from_its_start_as_its_scaled_objects_behavior_allows() {
    let policies = json!([{"type": "Pods", "value": 2, "periodSeconds": 600}]);
    let config = json!({"behavior": {"scaleUp": {"policies": policies}}});
    let peak = with(cron(90), json!({"metadata": {"start": "0 15 * * *"}}));
    let mut world = World::of([
        deployment("web", 3, "4"),
        scaled_object(json!({
            "minReplicaCount": 3,
            "advanced": {"horizontalPodAutoscalerConfig": config},
            "triggers": [cron(30), peak],
        })),
    ]);
    world.from_files = true;
    let floor = |at| world.plan(&format!("2031-03-08T{at}:00Z")).groups[0].floor;
    let times = ["13:00", "13:59", "14:05", "14:59", "19:00", "20:05", "21:05", "22:00"];
    assert_eq!(times.map(floor), [3, 5, 5, 17, 30, 32, 44, 3]);
}

#[test]
fn in_files_only_its_windows_keep_up_the_target_of_cron_triggers() {
    let queue = json!({"type": "rabbitmq"});
    for (triggers, floors) in [(json!([cron(9)]), [0, 3]), (json!([cron(9), queue]), [10, 10])] {
        let scaler = scaled_object(json!({"triggers": triggers}));
        let mut world = World::of([deployment("web", 30, "1100m"), scaler]);
        world.from_files = true;
        assert_eq!([NOW, OPEN].map(|at| world.plan(at).groups[0].floor), floors);
    }
}

#[test]
fn annotations_on_the_scaler_count_where_the_workload_has_none() {
    let (web, scaler) =
        (deployment("web", 0, "1100m"), scaled_object(json!({"triggers": [cron(9)]})));
    let early = annotated(scaler.clone(), "fleetnode.dev/lead", "3h");
    assert_eq!(World::of([web.clone(), early.clone()]).floor(), 3);
    assert_eq!(World::of([annotated(web.clone(), "fleetnode.dev/lead", "1m"), early]).floor(), 0);
    let out = annotated(scaler, "fleetnode.dev/follow", "false");
    assert!(World::of([web, out, hpa("web", 1, 9)]).now().fleets.is_empty());
}

#[test]
fn a_gradual_rollout_replaces_no_running_job() {
    let larger = json!({"jobTargetRef": {"template": {"spec": pod_spec("3000m")}}});
    for gradual in
        [json!({"rollout": {"strategy": "gradual"}}), json!({"rolloutStrategy": "gradual"})]
    {
        let running = (0..12).flat_map(|at| {
            let (job, node_name) = (job(&format!("j{at}")), format!("n{}", at / 3));
            let labels = json!({"metadata": {"labels": job["metadata"]["labels"]}});
            [owned(with(pod("j", at, "1100m", &node_name), labels), &job), job, node(&node_name)]
        });
        let world = World::of(running.chain([scaled_job(with(larger.clone(), gradual))]));
        assert_eq!((world.floor(), world.count(Role::Replica)), (4, 12));
        let reasons = world.plan(NOW).groups[0].reasons.to_string();
        assert!(reasons.contains("has 12 pods of another size"), "{reasons}");
        assert!(reasons.contains("need 4 nodes") && !reasons.contains("12 nodes"), "{reasons}");
    }
}

#[test]
fn a_strategy_that_starts_jobs_at_every_poll_gets_room_for_them() {
    let custom = |share| json!({"strategy": "custom", "customScalingQueueLengthDeduction": 1, "customScalingRunningJobPercentage": share});
    let times = json!({"startTime": "2031-03-08T11:58:50Z", "completionTime": NOW});
    let short = with(job("done"), json!({"spec": {"suspend": true}, "status": times}));
    for (strategy, at_first, with_short_jobs) in [
        (json!({}), 10, 10),
        (json!({"strategy": "eager"}), 100, 30),
        (json!({"strategy": "accurate"}), 100, 30),
        (custom("0.5"), 18, 18),
        (custom("half"), 10, 10),
    ] {
        let spec =
            json!({"scalingStrategy": strategy, "maxReplicaCount": 100, "triggers": [cron(10)]});
        let mut world = World::of([scaled_job(spec)]);
        assert_eq!(known(&world.demand("encode"))[0], at_first, "{strategy}");
        world.put(&short);
        assert_eq!(known(&world.demand("encode"))[0], with_short_jobs, "{strategy}");
    }
}

#[test]
fn cron_triggers_alone_may_be_combined_in_any_way() {
    for (calculation, floor) in [("max", 10), ("sum", 14), ("min", 4), ("avg", 7)] {
        let strategy = json!({"multipleScalersCalculation": calculation});
        let spec = json!({"scalingStrategy": strategy, "triggers": [cron(30), cron(12)]});
        assert_eq!(floor_when_open([scaled_job(spec)]), floor, "{calculation}");
    }
}

#[test]
fn ten_thousand_cron_triggers_come_to_few_windows() {
    let summed = |triggers: Vec<Value>| {
        let strategy = json!({"multipleScalersCalculation": "sum"});
        World::of([scaled_job(
            json!({"scalingStrategy": strategy, "maxReplicaCount": 99_999, "triggers": triggers}),
        )])
    };
    let alike = summed(vec![cron(1); 10_000]);
    assert_eq!((known(&alike.demand("encode")), alike.now().problems.len()), (vec![10_000; 4], 0));

    let start = |at: u32| json!({"metadata": {"start": format!("{} {} {} * *", at % 60, at / 60 % 9, at / 540 + 1)}});
    let distinct = summed((0..10_000).map(|at| with(cron(1), start(at))).collect());
    assert!(distinct.demand("encode").known.len() <= 800);
    assert!(distinct.now().problems[0].contains("only 100 of its cron schedules"));
}

#[test]
fn no_window_is_bought_for_past_a_quota() {
    for (pods, floor) in [(0, 0), (7, 3)] {
        let quota = object("v1", "ResourceQuota", "limit", json!({"hard": {"pods": pods}}));
        let scaler =
            scaled_object(json!({"maxReplicaCount": 100_000, "triggers": [cron(100_000)]}));
        let plan = World::of([deployment("web", 0, "1100m"), scaler, quota]).plan(OPEN);
        assert_eq!(plan.groups[0].floor, floor);
        assert!(format!("{plan:?}").contains("ResourceQuota"), "{plan:?}");
    }
}
