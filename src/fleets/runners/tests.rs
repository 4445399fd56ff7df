//! Runner scale sets.

use fleetnode_core::cluster::PodKind::{Idle, Session};

use super::API;
use crate::fleets::tests::*;

/// Four of its runners fit a node.
fn scale_set(more: Value) -> Value {
    let spec = with(json!({"template": {"spec": pod_spec("1")}}), more);
    object(API, "AutoscalingRunnerSet", "ci", spec)
}

fn set(name: &str, replicas: Option<u32>, created: &str) -> Value {
    let set = object(API, "EphemeralRunnerSet", name, json!({"replicas": replicas}));
    owned(with(set, json!({"metadata": {"creationTimestamp": created}})), &scale_set(json!({})))
}

/// A runner of this set, and its pod on `n0`.
fn runner(number: u32, set: &Value, patch: Value) -> [Value; 2] {
    let runner = object(API, "EphemeralRunner", &format!("ci-{number}"), json!({}));
    let runner = owned(with(runner, patch), set);
    [owned(pod("ci", number, "1", "n0"), &runner), runner]
}

fn with_job() -> Value {
    json!({"status": {"phase": "Running", "jobId": "7"}})
}

#[test]
fn a_scale_set_wants_its_listeners_count_and_no_less_than_its_minimum() {
    let mut world = World::of([scale_set(json!({"minRunners": 2, "maxRunners": 50}))]);
    assert_eq!((world.demand("ci").replicas, world.demand("ci").max_replicas), (2, Some(50)));
    world.put(&set("ci-a", Some(30), NOW));
    assert_eq!((world.floor(), &*world.demand("ci").fleet.kind), (8, "AutoscalingRunnerSet"));

    let [_, failed] = runner(0, &set("ci-a", None, NOW), json!({"status": {"phase": "Failed"}}));
    world.put(&failed);
    assert_eq!(world.demand("ci").replicas, 29);
    assert_eq!(World::of([scale_set(json!({})), set("ci-a", None, NOW)]).floor(), 0);
}

#[test]
fn after_a_change_the_old_sets_jobs_come_on_top_of_the_new_sets_count() {
    let (old, new) = (set("ci-z", Some(9), "2031-03-01T00:00:00Z"), set("ci-a", Some(3), NOW));
    let runners =
        [runner(0, &old, with_job()), runner(1, &old, json!({})), runner(2, &new, json!({}))];
    let all = [scale_set(json!({})), node("n0"), old, new];
    let world = World::of(all.into_iter().chain(runners.into_iter().flatten()));
    assert_eq!((world.now().fleets.len(), world.demand("ci").replicas), (1, 4));
    assert_eq!((world.count(Role::Replica), world.count(Role::Outgoing), world.floor()), (2, 1, 1));
}

#[test]
fn a_runner_is_a_session_unless_it_is_known_to_have_no_job() {
    let set = set("ci-a", Some(1), NOW);
    let deleted = json!({"metadata": {"deletionTimestamp": NOW}});
    for (patch, kind) in [
        (json!({"status": {"phase": "Running", "jobId": "", "jobRequestId": 0}}), Idle),
        (with_job(), Session),
        (json!({"status": {"jobRequestId": 12}}), Session),
        (json!({"status": {"jobId": ["unreadable"]}}), Session),
        (with(with_job(), deleted.clone()), Session),
        (deleted.clone(), Session),
        (with(with_job(), json!({"status": {"phase": "Succeeded"}})), Idle),
    ] {
        let all = [scale_set(json!({})), node("n0"), set.clone()];
        let world = World::of(all.into_iter().chain(runner(0, &set, patch.clone())));
        let node = &world.now().nodes[0];
        assert_eq!((node.pods[0].kind, node.busy), (kind, kind == Session), "{patch}");
        assert!(node.pods[0].pinned);
    }

    let [pod, idle] = runner(0, &set, json!({}));
    let mut world = World::of([node("n0"), pod.clone()]);
    assert_eq!(world.busy_nodes(), ["n0"]);
    world.put(&idle);
    assert!(world.busy_nodes().is_empty() && world.now().nodes[0].may_become_busy);
    world.put(&with(idle, deleted.clone()));
    world.put(&with(pod, deleted));
    assert!(world.busy_nodes().is_empty());
}

#[test]
fn a_runner_whose_set_is_yet_to_be_seen_counts_by_its_label() {
    let labelled = json!({"metadata": {"labels": {super::SCALE_SET_LABEL: "ci"}}});
    let runner = runner(0, &set("ci-a", Some(1), NOW), with(with_job(), labelled));
    let world = World::of([scale_set(json!({})), node("n0")].into_iter().chain(runner));
    assert_eq!((world.demand("ci").replicas, world.count(Role::Replica)), (1, 1));
}

#[test]
fn a_listener_keeps_no_node_busy() {
    let listener = object(API, "AutoscalingListener", "ci", json!({}));
    let world = World::of([node("n0"), owned(pod("listener", 0, "1", "n0"), &listener)]);
    assert_eq!(world.now().nodes[0].pods[0].kind, Idle);
}

#[test]
fn a_job_outranks_safe_to_evict() {
    let own = set("ci-a", Some(1), NOW);
    let [pod, runner] = runner(0, &own, with_job());
    let safe = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
    let pod = with(pod, json!({"metadata": {"annotations": safe}}));
    let world = World::of([scale_set(json!({})), node("n0"), own, pod, runner]);
    assert_eq!(world.now().nodes[0].pods[0].kind, Session);
}
