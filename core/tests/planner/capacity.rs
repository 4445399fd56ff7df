//! Groups that cannot give what is asked of them.

use std::time::Duration;

use fleetnode_core::cloud::InstanceState;
use fleetnode_core::planner::Memory;

use crate::world::{MINUTE, World, assert_says, at, pod};

/// The fleet `arena` with 30 replicas, which would rather run in `a` than in `b`.
fn two_groups() -> World {
    let mut world = World::of(&["a", "b"]);
    world.add_fleet("arena", pod(1130), 30).groups = vec!["a".into(), "b".into()];
    world
}

fn cancel(world: &mut World) {
    let group = world.group(0);
    group.desired -= group.missing();
    group.launch_failure = None;
}

#[test]
fn a_failed_launch_drops_the_floor_at_once_and_spills_for_good() {
    let mut world = two_groups();
    world.settings.hold = Duration::from_secs(600);
    world.buy();
    (0..4).for_each(|_| drop(world.launch(0)));
    world.wait(20).fail_launch(0);
    assert_eq!(world.floors(), [4, 6]);
    let failed = world.first();
    assert_eq!((failed.target, failed.cancel_missing), (4, true));
    assert_says(&failed.warnings, "a launch failed (no capacity)");

    cancel(&mut world);
    assert!(!world.first().cancel_missing);
    assert_eq!(world.wait(6 * MINUTE).floors(), [4, 6], "even if b has not been raised yet");
    world.buy();
    world.memory = Memory::default();
    assert_eq!(world.floors(), [4, 6], "also after a restart");
    world.fleet().replicas = 36;
    assert_eq!(world.floors(), [6, 6], "new demand goes to the first choice again");
}

#[test]
fn a_failing_group_is_tried_again_after_5_minutes_doubling_to_30() {
    let mut world = World::arena(30);
    for minutes in [5, 10, 20, 30, 30] {
        world.buy();
        assert_eq!(world.groups[0].desired, 10);
        world.wait(10).fail_launch(0);
        world.assert_unplaced(30, "a launch failed");
        assert_eq!(world.plan.wake_at, Some(at(world.seconds + minutes * MINUTE)));
        // The cloud's own retry of the same purchase is no second failure.
        world.wait(10).fail_launch(0);
        world.plan();
        cancel(&mut world);
        assert_eq!(world.wait(minutes * MINUTE - 11).floor(), 0);
        world.wait(1);
    }
    world.settle();
    world.fleet().replicas = 60;
    world.buy();
    world.wait(10).fail_launch(0);
    assert_eq!(world.floor(), 10);
    assert_eq!(world.wait(5 * MINUTE).floor(), 20, "a launch that works ends the run of failures");
}

#[test]
fn a_failed_launch_leaves_the_operators_min() {
    let mut world = World::arena(30);
    world.group(0).cloud.min = 2;
    world.buy();
    world.fail_launch(0);
    assert_eq!(world.sizes(), (2, 2));
}

#[test]
fn a_group_at_max_spills_and_the_spill_stays_when_max_is_raised() {
    let mut world = two_groups();
    world.group(0).cloud.max = 7;
    assert_eq!(world.floors(), [7, 3]);
    assert_says(&world.first().reasons, "at its max of 7");
    world.group(0).cloud.max = 50;
    assert_eq!(world.floors(), [7, 3]);
    world.fleet().replicas = 21;
    assert_eq!(world.floors(), [7, 0], "the last choice is the first to go");
}

#[test]
fn a_group_that_cannot_launch_counts_for_the_instances_that_it_has() {
    let mut world = two_groups();
    world.add_node(0);
    world.group(0).desired = 5;
    world.group(0).launch_suspended = true;
    assert_eq!(world.floors(), [1, 9]);
    assert_says(&world.first().reasons, "Launch process is suspended");
    assert_says(&world.first().warnings, "not counted on");
}

#[test]
fn a_refused_group_is_not_sized() {
    let mut world = two_groups();
    world.add_node(0);
    world.group(0).refused = Some("its capacity is in vCPUs".into());
    assert_eq!(world.floors(), [0, 10]);
    assert!(world.first().removable.is_empty());
    world.fleet().groups.pop();
    world.assert_unplaced(30, "a is not sized: its capacity is in vCPUs");
}

#[test]
fn a_group_with_a_broken_template_says_so_and_the_others_go_on() {
    let mut world = two_groups();
    world.group(0).template = Err("launch template lt-1 is gone".into());
    assert_eq!(world.floors(), [0, 10]);
    assert_says(&world.first().warnings, "lt-1 is gone");
}

#[test]
fn instances_that_are_not_capacity_offer_no_room() {
    let mut world = World::arena(6);
    for state in [InstanceState::Terminating, InstanceState::Inactive] {
        let node = world.add_node(0);
        world.run(0, node, 1);
        let group = world.group(0);
        group.instances[node].state = state;
        group.desired -= 1;
    }
    let group = world.first();
    assert_eq!((group.floor, group.target, group.ready, group.waiting), (2, 2, 0, 4));
}

#[test]
fn pods_that_go_pending_while_nodes_boot_buy_nothing_twice() {
    let mut world = World::arena(30);
    world.settings.buy_for_unschedulable = true;
    world.buy();
    world.schedule(true);
    assert_eq!((world.cluster.pending.len(), world.sizes()), (30, (10, 10)));
    (0..3).for_each(|_| drop(world.launch(0)));
    let booting = world.add_node(0);
    world.node(booting).ready = false;
    world.add_node(0);
    world.schedule(true);
    let group = world.wait(MINUTE).first();
    assert_eq!((group.target, group.ready, group.coming, group.waiting), (10, 1, 9, 27));
}

#[test]
fn max_nodes_total_counts_every_node_and_serves_decided_replicas_first() {
    let mut world = World::of(&["a", "b"]);
    let first = world.add_fleet("arena", pod(1130), 9);
    (first.groups, first.forecast) = (vec!["a".into()], 90);
    world.add_fleet("lobby", pod(1130), 15).groups = vec!["b".into()];
    world.add_foreign_node();
    world.settings.max_nodes_total = Some(10);
    for _ in 0..2 {
        assert_eq!(world.floors(), [4, 5]);
        assert!(world.plan.unplaced.is_empty());
        world.buy();
    }
    world.cluster.fleets[1].replicas = 18;
    world.assert_unplaced(3, "--max-nodes-total");
}

#[test]
fn a_group_grows_again_as_soon_as_another_zone_delivers() {
    let mut world = World::arena(30);
    world.buy();
    world.wait(10).fail_launch(0);
    assert_eq!(world.floor(), 0);
    world.wait(10).launch(0);
    world.group(0).launch_failure = None;
    assert_eq!(world.sizes(), (10, 10));
}
