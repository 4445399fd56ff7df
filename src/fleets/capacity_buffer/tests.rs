//! CapacityBuffers.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::planner::{self, Memory, Settings, Snapshot};
use fleetnode_core::retiring::Causes;
use fleetnode_core::time::Now;

use super::API;
use crate::fleets::tests::*;

fn buffer_of(spec: Value) -> Value {
    object(API, "CapacityBuffer", "spare", spec)
}

fn of_web(more: Value) -> Value {
    let web = json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}});
    buffer_of(with(web, more))
}

fn template(name: &str, cpu: &str) -> Value {
    let template = json!({"template": {"spec": pod_spec(cpu)}});
    with(object("v1", "PodTemplate", name, Value::Null), template)
}

#[test]
fn its_count_is_the_least_that_its_fields_allow() {
    for (spec, count) in [
        (json!({"replicas": 7}), 7),
        (json!({"percentage": 25}), 2),
        (json!({"replicas": 7, "percentage": 50}), 5),
        (json!({"replicas": 7, "limits": {"cpu": "3500m", "memory": "1Gi"}}), 3),
    ] {
        let world = World::of([deployment("web", 10, "1"), of_web(spec.clone())]);
        assert_eq!(known(&world.demand("spare")), [count], "{spec}");
    }
}

#[test]
fn it_comes_on_top_of_its_workload_at_the_size_of_its_real_pods() {
    let injected = pod("web", 0, "2", "n0");
    let web = followed(deployment("web", 4, "1"));
    let world = World::of([web, node("n0"), injected, of_web(json!({"percentage": 100}))]);
    let plan = world.plan(NOW);
    assert_eq!((plan.groups[0].floor, plan.groups[0].waiting), (4, 3));
}

#[test]
fn cluster_autoscalers_status_overrules_its_spec_unless_that_has_changed() {
    let spec = json!({"podTemplateRef": {"name": "own"}, "replicas": 8});
    let floor = |ready: &str, seen: u32| {
        let ready =
            json!({"type": "ReadyForProvisioning", "status": ready, "observedGeneration": seen});
        let status =
            json!({"replicas": 3, "podTemplateRef": {"name": "made"}, "conditions": [ready]});
        let patch = json!({"metadata": {"generation": 2}, "status": status});
        let buffer = with(buffer_of(spec.clone()), patch);
        World::of([template("own", "1"), template("made", "4"), buffer]).floor()
    };
    assert_eq!([floor("True", 2), floor("False", 2), floor("True", 1)], [3, 0, 2]);
}

#[test]
fn one_that_cannot_be_sized_is_a_warning() {
    for (buffer, words) in [
        (
            buffer_of(json!({"podTemplateRef": {"name": "a"}, "replicas": 1})),
            "PodTemplate a is not",
        ),
        (of_web(json!({"scalableRef": {"name": "b"}, "replicas": 1})), "Deployment b is not"),
        (of_web(json!({})), "needs replicas, percentage or limits"),
        (of_web(json!({"limits": {"memory": "1Gi"}})), "request none of these"),
        (of_web(json!({"replicas": 1, "provisioningStrategy": "standby"})), "strategy is standby"),
    ] {
        let cluster = World::of([deployment("web", 1, "1"), buffer]).now();
        assert!(cluster.fleets.is_empty() && cluster.problems[0].contains(words), "{words}");
    }
}

#[test]
fn its_room_is_never_given_up_on_and_never_retired() {
    let after_an_hour = |replicas: u32| {
        let job = object("batch/v1", "Job", "work", json!({}));
        let nodes = (0..3).flat_map(|at| {
            [node(&format!("n{at}")), owned(pod("work", at, "1", &format!("n{at}")), &job)]
        });
        let buffer = buffer_of(json!({"podTemplateRef": {"name": "own"}, "replicas": replicas}));
        let world = World::of(nodes.chain([template("own", "1"), buffer]));
        let snapshot = Snapshot {
            cluster: &world.now(),
            groups: &[world.group()],
            boot_times: &BTreeMap::new(),
            settings: &Settings { retire: Causes::ALL, ..Settings::default() },
        };
        let (mut plan, mut memory) = (planner::Plan::default(), Memory::default());
        for seconds in (0..3600).step_by(10) {
            let now = Now::new(time(NOW), Duration::ZERO).after(Duration::from_secs(seconds));
            (plan, memory) = planner::plan(&snapshot, memory, now);
        }
        (plan.groups[0].retire.close.len(), plan.groups[0].waiting, plan.unplaced.len())
    };
    assert_eq!([0, 5, 9].map(after_an_hour), [(2, 0, 0), (1, 0, 0), (0, 0, 0)]);
}

#[test]
fn it_takes_no_quota_and_is_held_to_what_admission_makes_of_its_pods() {
    let own = |more| buffer_of(with(json!({"podTemplateRef": {"name": "small"}}), more));
    let quota = object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": 4}}));
    let web = followed(deployment("web", 2, "1"));
    let world =
        World::of([web.clone(), quota, template("small", "10m"), own(json!({"replicas": 9}))]);
    assert_eq!((world.demand("web").quota, world.demand("spare").quota), (Some(4), None));

    let range = |limit| {
        object(
            "v1",
            "LimitRange",
            "range",
            json!({"limits": [with(limit, json!({"type": "Container"}))]}),
        )
    };
    let world =
        World::of([web, range(json!({"max": {"cpu": "500m"}})), of_web(json!({"replicas": 9}))]);
    assert_eq!(world.floor(), 0);

    let limits = own(json!({"limits": {"cpu": "1", "ephemeral-storage": "3Gi"}}));
    let defaults = range(json!({"defaultRequest": {"ephemeral-storage": "1Gi"}}));
    let world = World::of([template("small", "10m"), defaults, limits]);
    assert_eq!(known(&world.demand("spare")), [3]);
}
