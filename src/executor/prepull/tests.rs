//! From objects to pulling pods, on a paused clock.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::advance;

use super::pod::{Installation, Size, outcome};
use super::steps::{MOST, Pulls};
use super::wanted::Scene;
use crate::fleets::tests::*;

/// A cluster, and the pulling pods that have been started in it.
struct Story {
    world: World,
    pulls: Pulls,
    pods: Vec<Value>,
}

impl Story {
    fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        Self { world: World::of(objects), pulls: Pulls::default(), pods: Vec::new() }
    }

    /// Carries out one round, and gives the pulls that are then under way as `NODE IMAGE`.
    fn round(&mut self) -> Vec<String> {
        let World { objects, .. } = &self.world;
        let scene = Scene {
            plan: &self.world.plan(NOW),
            cluster: &self.world.now(),
            groups: &[self.world.group()],
            images: &crate::fleets::images(objects, time(NOW)),
        };
        let pods = self.pods.iter().map(|pod| Arc::new(typed(pod.clone())));
        let installation = Installation { namespace: "system".into(), name: "fleetnode".into() };
        let steps = self.pulls.steps(scene, objects, &Vec::from_iter(pods), &installation);
        for deleted in steps.delete {
            self.pods.retain(|pod| pod["metadata"]["name"] != json!(deleted.metadata.name));
        }
        self.pods.extend(steps.start.into_iter().map(|start| start.manifest));
        let words =
            |spec: &Value| format!("{} {}", spec["nodeName"], spec["containers"][0]["image"]);
        let mut all: Vec<_> =
            self.pods.iter().map(|pod| words(&pod["spec"]).replace('"', "")).collect();
        all.sort();
        all
    }

    fn end_all(&mut self, phase: &str) {
        self.pods.iter_mut().for_each(|pod| pod["status"] = json!({"phase": phase}));
    }
}

fn typed(pod: Value) -> Pod {
    serde_json::from_value(pod).unwrap()
}

/// Two of its pods fit a node.
fn app(name: &str, replicas: u32, image: &str) -> Value {
    let mut app = followed(deployment(name, replicas, "2"));
    app["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    app
}

fn tainted(name: &str, key: &str) -> Value {
    with(
        node(name),
        json!({"spec": {"taints": [{"key": key, "value": "surplus", "effect": "NoSchedule"}]}}),
    )
}

#[tokio::test(start_paused = true)]
async fn only_the_open_nodes_that_wait_for_a_fleet_pull_its_images() {
    let mut story = Story::of([
        app("web", 40, "web:1"),
        app("idle", 0, "idle:1"),
        node("n-empty"),
        tainted("n-starting", "node.cilium.io/agent-not-ready"),
        tainted("n-retiring", fleetnode_core::retiring::RETIRING_TAINT),
        tainted("n-dedicated", "gpu"),
        with(node("n-cordoned"), json!({"spec": {"unschedulable": true}})),
        with(node("n-booting"), json!({"status": {"conditions": []}})),
        node("n-has-it"),
        pod("web", 0, "2", "n-has-it"),
        node("n-full"),
        pod("other", 0, "3", "n-full"),
        node("foreign"),
    ]);
    assert_eq!(story.round(), ["n-empty web:1", "n-starting web:1"]);

    // A new leader takes the pods over, and one on a node that retires goes at once.
    story.pulls = Pulls::default();
    story.world.put(&tainted("n-starting", fleetnode_core::retiring::RETIRING_TAINT));
    assert_eq!(story.round(), ["n-empty web:1"]);
    story.world.put(&app("web", 1, "web:1"));
    assert_eq!(story.round(), ["n-empty web:1"]);
    advance(Duration::from_secs(20)).await;
    assert_eq!(story.round(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_pull_is_repeated_only_after_a_failure_or_an_hour() {
    for (phase, minutes) in [("Succeeded", 60), ("Failed", 5)] {
        let mut story = Story::of([app("web", 1, "web:1"), node("n0"), node("n1")]);
        assert_eq!(story.round(), ["n0 web:1"]);
        story.end_all(phase);
        assert_eq!(story.round(), [""; 0]);
        advance(Duration::from_secs(minutes * 60 - 1)).await;
        assert_eq!(story.round(), [""; 0]);
        advance(Duration::from_secs(1)).await;
        assert_eq!(story.round(), ["n0 web:1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fleets_nodes_pull_its_new_image_once_although_the_rollout_has_not_started() {
    let paused = |image| with(app("web", 2, image), json!({"spec": {"paused": true}}));
    let running =
        [node("n0"), node("n1"), node("n2"), pod("web", 0, "2", "n0"), pod("web", 1, "2", "n1")];
    let mut story = Story::of(running.into_iter().chain([paused("web:1")]));
    assert_eq!(story.round(), [""; 0]);
    story.world.put(&paused("web:2"));
    assert_eq!(story.round(), ["n0 web:2", "n1 web:2"]);
    story.end_all("Failed");
    story.round();
    advance(Duration::from_secs(7200)).await;
    assert_eq!(story.round(), [""; 0]);

    // After a restart, only its status tells.
    story.pulls = Pulls::default();
    story
        .world
        .put(&with(paused("web:2"), json!({"status": {"replicas": 2, "updatedReplicas": 0}})));
    assert_eq!(story.round(), ["n0 web:2", "n1 web:2"]);
}

#[tokio::test(start_paused = true)]
async fn pulling_pods_are_bounded_on_a_node_and_in_all() {
    let small = |at| {
        let mut small = app(&format!("app{at}"), 1, &format!("app:{at}"));
        small["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
        small
    };
    let mut story = Story::of((0..3).map(small).chain([node("n0")]));
    assert_eq!(story.round().len(), 2);
    story.end_all("Succeeded");
    story.round();
    assert_eq!(story.round().len(), 1);

    let nodes = (0..300).map(|at| node(&format!("n{at}")));
    let mut story = Story::of(nodes.chain([app("web", 600, "web:1")]));
    assert_eq!([story.round().len(), story.round().len()], [MOST; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_pulling_pod_takes_no_quota_that_its_fleet_needs() {
    for (hard, pulls) in [(4, 0), (5, 1), (9, 2)] {
        let quota = object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": hard}}));
        let mut story = Story::of([app("web", 4, "web:1"), node("n0"), node("n1"), quota]);
        assert_eq!(story.round().len(), pulls, "{hard}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pulling_pod_gives_its_quota_back_when_the_fleet_grows() {
    let quota = |used: u32| {
        let quota = object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": 6}}));
        with(quota, json!({"status": {"used": {"pods": used}}}))
    };
    let mut story = Story::of([app("web", 4, "web:1"), node("n0"), node("n1"), quota(0)]);
    assert_eq!(story.round().len(), 2);
    story.world.put(&quota(2));
    assert_eq!(story.round().len(), 2);
    story.world.put(&app("web", 6, "web:1"));
    assert_eq!(story.round().len(), 0);
}

#[test]
fn it_requests_the_least_that_a_whole_pod_must() {
    let spec = json!({"limits": [{"type": "Pod", "min": {"cpu": "200m"}}]});
    let world = World::of([object("v1", "LimitRange", "range", spec)]);
    assert_eq!(Size::within(&world.objects, "default").requests, [200, 0]);
}

#[test]
fn it_requests_the_least_that_a_limit_range_allows() {
    const USUAL: i64 = 32 << 20;
    for (limit, requests, limits) in [
        (json!({"defaultRequest": {"cpu": "1"}}), [0, 0], [100, USUAL]),
        (json!({"min": {"cpu": "200m", "memory": "1Mi"}}), [200, 1 << 20], [200, USUAL]),
        (json!({"max": {"cpu": "50m"}}), [0, 0], [50, USUAL]),
        (json!({"maxLimitRequestRatio": {"cpu": "2"}}), [100, USUAL], [100, USUAL]),
    ] {
        let spec = json!({"limits": [with(limit, json!({"type": "Container"}))]});
        let world = World::of([object("v1", "LimitRange", "range", spec)]);
        assert_eq!(Size::within(&world.objects, "default"), Size { requests, limits });
    }
}

#[test]
fn a_container_that_cannot_start_has_pulled_its_image() {
    let container = |state: &str, reason: &str| {
        let state = json!({state: {"reason": reason, "exitCode": 128}});
        json!({"name": "a", "image": "a:1", "imageID": "", "ready": false, "restartCount": 0, "state": state})
    };
    let (pulled, pulling) =
        (container("terminated", "StartError"), container("waiting", "ContainerCreating"));
    let failing = container("waiting", "ImagePullBackOff");
    for (status, expected) in [
        (json!({"phase": "Pending"}), None),
        (json!({"containerStatuses": [pulled, pulling]}), None),
        (json!({"containerStatuses": [failing, pulling]}), None),
        (json!({"phase": "Failed", "containerStatuses": [pulled, pulled]}), Some(Ok(()))),
        (json!({"containerStatuses": [pulled, failing]}), Some(Err("ImagePullBackOff for a:1"))),
        (json!({"phase": "Failed", "reason": "OutOfpods"}), Some(Err("OutOfpods"))),
    ] {
        let pod = typed(json!({"apiVersion": "v1", "kind": "Pod", "status": status}));
        assert_eq!(outcome(&pod), expected.map(|it| it.map_err(str::to_owned)), "{status}");
    }
}
