//! HPAs, their metrics and their behavior.

use std::time::Duration;

use crate::fleets::tests::*;

/// An HPA whose last sync, from `before` replicas, was limited. `block` is its one metric's.
pub(in crate::fleets) fn held_back(
    before: u32,
    block: &str,
    field: &str,
    target: Value,
    current: Value,
) -> Value {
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

/// An HPA at 3 pods whose queue calls for 60.
fn queued(scale_up: Value) -> Value {
    let hpa = held_back(3, "external", "averageValue", json!("1"), json!("20"));
    with(hpa, json!({"spec": {"behavior": {"scaleUp": scale_up}}}))
}

fn policy(unit: &str, value: u32, seconds: u32) -> Value {
    json!({"type": unit, "value": value, "periodSeconds": seconds})
}

#[test]
fn only_what_its_policies_allow_within_a_boot_time_is_bought_for() {
    let (slow, double) = (policy("Pods", 2, 600), policy("Percent", 100, 60));
    for (scale_up, replicas) in [
        (json!({"policies": [slow]}), 5),
        (json!({"policies": [policy("Pods", 2, 60)]}), 9),
        (json!({"policies": [double]}), 24),
        (json!({"policies": [slow, double]}), 24),
        (json!({"policies": [slow, double], "selectPolicy": "Min"}), 5),
        (json!({"selectPolicy": "Disabled"}), 3),
    ] {
        let world = World::of([deployment("web", 3, "1100m"), queued(scale_up.clone())]);
        let demand = world.demand("web");
        assert_eq!(demand.reachable(Duration::from_secs(120)), Some(replicas), "{scale_up}");
        assert_eq!(
            (world.floor(), demand.metrics_ask),
            (replicas.div_ceil(3), Some(60)),
            "{scale_up}"
        );
    }
}

#[test]
fn a_period_that_is_used_up_runs_from_the_last_step() {
    let hpa = queued(json!({"policies": [policy("Pods", 2, 600)]}));
    let hpa = with(hpa, json!({"status": {"lastScaleTime": NOW}}));
    let world = World::of([deployment("web", 3, "1100m"), hpa]);
    let floor = |at| world.plan(&format!("2031-03-08T{at}Z")).groups[0].floor;
    assert_eq!(["12:00:00", "12:07:45", "12:08:00"].map(floor), [1, 1, 2]);

    let both = [policy("Pods", 2, 60), policy("Pods", 50, 1800)];
    let hpa = queued(json!({"policies": both, "selectPolicy": "Min"}));
    let hpa = with(hpa, json!({"status": {"lastScaleTime": NOW}}));
    assert_eq!(known(&World::of([deployment("web", 3, "1100m"), hpa]).demand("web"))[..2], [5, 7]);
}

#[test]
fn a_spike_counts_once_it_has_nearly_outlasted_the_stabilization_window() {
    let stabilized =
        json!([{"type": "AbleToScale", "status": "True", "reason": "ScaleUpStabilized"}]);
    let hpa =
        queued(json!({"stabilizationWindowSeconds": 300, "policies": [policy("Pods", 99, 15)]}));
    let hpa = with(hpa, json!({"status": {"conditions": stabilized}}));
    let mut world = World::of([deployment("web", 3, "1100m"), hpa.clone()]);
    let began = Timestamp::now();
    let floor = |world: &World, seconds| {
        world.plan(&(began + Duration::from_secs(seconds)).to_string()).groups[0].floor
    };
    assert_eq!([20, 150, 200].map(|at| floor(&world, at)), [1, 1, 20]);
    assert_eq!(world.demand("web").metrics_ask, None);

    // The controller takes the lowest count of its window.
    let lower = json!([{"type": "External", "external": {"current": {"averageValue": "4"}}}]);
    world.put(&with(hpa, json!({"status": {"currentMetrics": lower}})));
    assert_eq!(floor(&world, 200), 4);
}
