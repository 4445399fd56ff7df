//! Canaries.

use fleetnode_core::forecast::Level;

use crate::fleets::tests::*;

pub(in crate::fleets) fn canary(status: Value) -> Value {
    let analysis = json!({"interval": "1m", "stepWeight": 10, "maxWeight": 50});
    let spec = json!({"targetRef": {"name": "web"}, "analysis": analysis});
    with(object("flagger.app/v1beta1", "Canary", "web", spec), json!({"status": status}))
}

#[test]
fn a_canary_peaks_at_twice_the_replicas_and_the_surge() {
    let mut world = World::of([deployment("web", 0, "1"), deployment("web-primary", 16, "1")]);
    let early = json!({"phase": "Progressing", "canaryWeight": 10, "lastTransitionTime": NOW});
    let late = with(early.clone(), json!({"canaryWeight": 40}));
    let phase = |phase| json!({"phase": phase});
    for (status, floor) in [
        (phase("Initialized"), 4),
        (phase("Waiting"), 4),
        (early, 8),
        (late, 9),
        (phase("WaitingPromotion"), 9),
        (phase("Promoting"), 9),
        (phase("Finalising"), 4),
        (phase("Succeeded"), 4),
        (phase("Failed"), 4),
    ] {
        world.put(&canary(status.clone()));
        assert_eq!(world.floor(), floor, "{status}");
    }
}

#[test]
fn a_new_image_is_bought_for_before_flagger_notices_it() {
    let mut web = deployment("web", 0, "1");
    web["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2".into();
    let mut world = World::of([web, deployment("web-primary", 16, "1")]);
    // A failed or gated change stays different from the primary, and does not run.
    for (phase, floor) in [("Succeeded", 8), ("Failed", 4), ("Waiting", 4)] {
        world.put(&canary(json!({"phase": phase})));
        assert_eq!(world.floor(), floor, "{phase}");
    }
}

#[test]
fn a_canary_with_a_scaler_starts_at_its_minimum_and_each_pod_counts_once() {
    let scaler =
        json!({"spec": {"autoscalerRef": {"kind": "HorizontalPodAutoscaler", "name": "web"}}});
    let world = World::of([
        annotated(deployment("web", 0, "1"), "fleetnode.dev/groups", "games"),
        deployment("web-primary", 16, "1"),
        hpa("web", 3, 50),
        hpa("web-primary", 3, 50),
        with(canary(json!({"phase": "Progressing"})), scaler),
    ]);
    let (second, primary) = (world.demand("web"), world.demand("web-primary"));
    assert_eq!((world.now().fleets.len(), second.replicas, primary.replicas), (2, 3, 16));
    assert_eq!((second.forecast_level, primary.groups), (Some(Level::Off), vec!["games".into()]));
}

#[test]
fn a_canary_in_files_has_no_primary_yet() {
    let mut world = World::of([deployment("web", 16, "1"), canary(json!({}))]);
    world.from_files = true;
    assert_eq!(world.floor(), 4);
    world.put(&canary(json!({"phase": "Promoting"})));
    assert_eq!(world.floor(), 9);
}

#[test]
fn in_files_the_primary_has_the_targets_scaler_with_its_own_bounds() {
    let scaler = json!({"kind": "HorizontalPodAutoscaler", "name": "web"});
    let own = with(scaler.clone(), json!({"primaryScalerReplicas": {"minReplicas": 60}}));
    for (scaler, phase, serving, replicas) in [
        (&scaler, "Progressing", "web-primary", 30),
        (&own, "Progressing", "web-primary", 60),
        (&own, "Initialized", "web", 60),
    ] {
        let canary = canary(json!({"phase": phase}));
        let canary = with(canary, json!({"spec": {"autoscalerRef": scaler}}));
        let mut world = World::of([deployment("web", 1, "1"), hpa("web", 30, 99), canary]);
        world.from_files = true;
        assert_eq!(world.demand(serving).replicas, replicas, "{scaler} {phase}");
    }

    let spec = json!({"hpa": {"maxReplicas": 9}, "primaryReplicas": {"minReplicas": 7}});
    let scaler = with(fleet_scaler("web", Value::Null), json!({"spec": spec}));
    let mut world = World::of([deployment("web", 1, "1"), scaler, canary(json!({}))]);
    world.from_files = true;
    assert_eq!(world.demand("web").replicas, 7);
}

#[test]
fn a_promotion_to_larger_pods_is_bought_for_at_their_size() {
    let promoting = canary(json!({"phase": "Promoting"}));
    let world =
        World::of([deployment("web", 2, "4"), deployment("web-primary", 16, "1"), promoting]);
    // At the end of the roll 16 new pods run beside a surge's worth of old ones and the second copy.
    assert_eq!(world.floor(), 16 + 1 + 2);
}

#[test]
fn no_second_copy_is_bought_for_a_primary_that_runs_elsewhere() {
    let mut world = World::of([
        deployment("web", 0, "1"),
        deployment("web-primary", 16, "1"),
        canary(json!({"phase": "Progressing"})),
        node("other"),
    ]);
    assert_eq!(world.floor(), 9);
    world.put(&pod("web-primary", 0, "1", "other"));
    assert_eq!(world.floor(), 0);
}

#[test]
fn in_files_a_scaler_may_point_at_the_primary_that_flagger_will_make() {
    for (status, floor) in [
        (json!({}), 16),
        (json!({"phase": "Initialized"}), 16),
        (json!({"phase": "Progressing"}), 22),
    ] {
        let mut world =
            World::of([deployment("web", 6, "1100m"), hpa("web-primary", 48, 99), canary(status)]);
        world.from_files = true;
        assert_eq!((world.floor(), world.now().problems.len()), (floor, 0));
    }
}

#[test]
fn during_analysis_the_primarys_next_images_are_the_targets() {
    let of = |name, image: &str| {
        let mut workload = followed(deployment(name, 1, "1"));
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        workload
    };
    for (phase, next) in [("Progressing", "web:2"), ("Failed", "web:1")] {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let canary = object("flagger.app/v1beta1", "Canary", "web", json!({"targetRef": target}));
        let canary = with(canary, json!({"status": {"phase": phase}}));
        let world = World::of([canary, of("web", "web:2"), of("web-primary", "web:1")]);
        let images = crate::fleets::images(&world.objects, time(NOW));
        let primary = &images[&world.demand("web-primary").fleet];
        assert!(primary.current.references().eq(["web:1"]) && primary.next.references().eq([next]));
    }
}
