//! Raising desired capacity, and the `minSize` that cluster-autoscaler is given.

use fleetnode_core::cluster::Pod;
use fleetnode_core::demand::{Demand, FleetRef, Known};
use fleetnode_core::pod::PodShape;
use fleetnode_core::policy::{FleetState, Outcome, Policy};
use serde_json::json;

use super::*;

#[test]
fn the_floor_is_bought_at_once_and_its_fall_leaves_desired_capacity_alone() {
    let mut story = Story::new(Mode::Plugin, 0, 50);
    story.scale(30, 10);
    assert_eq!((story.desired(), story.min_size()), (10, 10));
    story.wait(BOOT + 10);
    story.scale(3, HOLD);
    assert_eq!(story.min_size(), 10);
    story.wait(10);
    assert_eq!((story.desired(), story.min_size()), (10, 1));
}

#[test]
fn a_raise_for_many_fleets_names_the_ten_that_want_most() {
    let mut story = Story::new(Mode::Plugin, 0, 100);
    story.watch = Box::new(|cluster| {
        let arena = cluster.fleets.remove(0);
        cluster.fleets.extend((1..=15).map(|replicas| {
            let fleet = Arc::new(FleetRef { name: replicas.to_string(), ..FleetRef::default() });
            Demand { fleet, replicas, ..arena.clone() }
        }));
    });
    let mut actions = story.executor.actions();
    story.wait(10);
    let named = actions.try_recv().unwrap().fleets;
    let named: Vec<u32> = named.iter().map(|fleet| fleet.name.parse().unwrap()).collect();
    assert_eq!(named, [15, 14, 13, 12, 11, 10, 9, 8, 7, 6]);
}

#[test]
fn a_raise_never_undoes_one_that_someone_else_made_since_the_refresh() {
    let mut story = Story::new(Mode::Plugin, 0, 50);
    story.cluster.step(30);
    story.plan();
    story.edit(|group| group.desired = 14);
    story.carry_out();
    assert_eq!(story.desired(), 14);
}

#[test]
fn the_same_plan_twice_or_after_a_restart_gives_the_same_size() {
    let mut story = Story::new(Mode::Plugin, 0, 50);
    story.scale(30, 10);
    story.carry_out();
    story.restart();
    story.wait(20);
    assert_eq!(story.desired(), 10);
}

#[test]
fn after_a_restart_and_while_watches_are_stale_desired_capacity_is_the_min_size() {
    let mut story = Story::new(Mode::Plugin, 1, 50);
    story.edit(|group| group.desired = 7);
    assert_eq!(story.min_size(), 7);
    story.wait(HOLD);
    assert_eq!(story.min_size(), 7);
    story.wait(10);
    assert_eq!(story.min_size(), 1);
    story.watch = Box::new(|cluster| cluster.stale = true);
    story.wait(10);
    assert_eq!(story.min_size(), 7);
}

#[test]
fn a_dry_run_writes_nothing_and_serves_the_operators_min() {
    for mode in [Mode::Plugin, Mode::Alongside, Mode::Standalone] {
        let first = Story::new(mode, 1, 50);
        first.store(None);
        let mut story = Story::start(first.cluster, mode, true);
        let before = story.group();
        story.scale(30, 60);
        assert_eq!(story.ask(Request::Increase(1)), Err(Refusal::DryRun));
        assert_eq!((story.group(), story.min_size()), (before, 1));
        assert!(story.stored().is_null());
    }
}

#[test]
fn a_runaway_fleet_grows_by_one_step_each_boot_time() {
    let mut story = Story::new(Mode::Plugin, 0, 1000);
    story.scale(3000, BOOT);
    assert_eq!((story.desired(), story.min_size()), (100, 100));
    let plan = story.view.as_ref().unwrap().group_plan(&story.name).unwrap();
    assert_eq!(plan.floor, 1000);
    assert!(plan.reasons.to_string().contains("--max-growth"));
    story.wait(20);
    assert_eq!(story.desired(), 200);
    story.wait(BOOT + 10);
    assert_eq!(story.desired(), 400);
}

#[test]
fn a_schedule_obeys_the_limit_on_growth() {
    let mut story = Story::new(Mode::Plugin, 0, 1000);
    let (from, reason) = (Timestamp::UNIX_EPOCH, "an event".to_owned());
    let event = Known { from, until: None, replicas: 1500, scheduled: true, reason };
    story.watch = Box::new(move |cluster| cluster.fleets[0].known = vec![event.clone()]);
    story.wait(10);
    assert_eq!(story.desired(), 100);
    story.wait(3 * (BOOT + 20));
    assert_eq!(story.desired(), 500);
}

#[test]
fn a_schedule_from_20_to_400_leaves_no_pod_waiting_and_is_bought_just_in_time() {
    let buffer = |least: u32| json!({"bufferSize": 20, "minReplicas": least, "maxReplicas": 500});
    let period = json!({"startCron": "30 0 * * *", "duration": "10m"});
    let peak = json!({"activePeriod": period, "policy": {"type": "Buffer", "buffer": buffer(400)}});
    let chain = json!({"type": "Chain", "chain": [
        {"id": "peak", "type": "Schedule", "schedule": peak},
        {"id": "usual", "type": "Buffer", "buffer": buffer(20)},
    ]});
    let rules = serde_json::from_value::<Policy>(chain).unwrap().compile().unwrap();
    let fleet = FleetState::default();

    let mut story = Story::new(Mode::Plugin, 0, 200);
    let (windows, clock) = (rules.clone(), story.cluster.clone());
    story.watch = Box::new(move |cluster| {
        cluster.fleets[0].known = windows.windows(&FleetState::default(), clock.now());
    });
    story.scale(20, BOOT + 10);
    let (mut bought, mut changed) = (None, None);
    while story.cluster.now().as_second() < 35 * 60 {
        let now = story.cluster.now() + STEP;
        let Outcome::Decided(decision) = rules.decide(&fleet, now) else { panic!("no decision") };
        story.scale(decision.replicas, STEP.as_secs());
        assert_eq!(story.cluster.waiting(), 0, "at {now}");
        bought = bought.or((story.desired() > 7).then_some(now.as_second()));
        changed = changed.or((decision.replicas == 400).then_some(now.as_second()));
    }
    // Agones opens the window 90 s early, and the first step after that sees it.
    assert_eq!((changed, story.desired()), (Some(30 * 60 - 80), 134));
    // The limit on growth makes two steps of it.
    assert!((2 * BOOT..=2 * BOOT + 60).contains(&changed.unwrap().abs_diff(bought.unwrap())));
}

/// Ten nodes are on their way for 30 replicas, and so many more pods of no fleet are pending.
fn booting(more: usize, unmodelled: &[&str]) -> Story {
    let mut story = Story::new(Mode::Plugin, 0, 50);
    let unmodelled = unmodelled.iter().map(|&text| text.to_owned()).collect();
    let shape = Arc::new(PodShape { unmodelled, ..PodShape::clone(&story.cluster.demand.shape) });
    story.scale(30, 10);
    let pod = Pod { shape, unschedulable: true, ..Default::default() };
    story.watch = Box::new(move |cluster| cluster.pending.extend(vec![pod.clone(); more]));
    story.plan();
    story
}

#[test]
fn nodes_that_are_on_their_way_are_not_bought_twice() {
    // From 1.36 it asks for all 10 again, and for 12 with the others; before, just for the 2.
    for (more, delta, size) in [(0, 10, 10), (6, 12, 12), (6, 2, 12), (6, 1, 11)] {
        let story = booting(more, &[]);
        story.ask(Request::Increase(delta)).unwrap();
        assert_eq!(story.desired(), size, "{more} more pods, delta {delta}");
    }
    let story = booting(6, &[]);
    story.ask(Request::Increase(12)).unwrap();
    story.ask(Request::Increase(12)).unwrap();
    assert_eq!(story.desired(), 12);
}

#[test]
fn at_any_other_time_all_of_the_delta_is_added() {
    let story = booting(1, &["pod affinity"]);
    story.ask(Request::Increase(5)).unwrap();
    assert_eq!(story.desired(), 15);

    let mut story = booting(0, &[]);
    story.wait(BOOT + 10);
    story.ask(Request::Increase(2)).unwrap();
    story.wait(10);
    story.ask(Request::Increase(2)).unwrap();
    assert_eq!(story.desired(), 14);
    assert!(matches!(story.ask(Request::Increase(37)), Err(Refusal::OutOfBounds(_))));
    assert_eq!(story.desired(), 14);
}
