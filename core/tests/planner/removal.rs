//! Nodes that offer no room, and nodes that may go.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::InstanceId;
use fleetnode_core::cluster::{Pod, REMOVAL_TAINT, Role};

use crate::world::{MINUTE, World, assert_says, at, pod, taint};

fn removable(world: &mut World) -> Vec<&str> {
    world.first().removable.iter().map(InstanceId::as_str).collect()
}

#[test]
fn an_image_roll_buys_four_at_once_and_lets_the_drained_ones_go() {
    let mut world = World::running(30);
    (0..4).for_each(|node| world.node(node).cordoned = true);
    assert_eq!(world.sizes(), (14, 14));
    assert_says(&world.first().reasons, "4 instances are cordoned");
    (0..4).for_each(|node| world.node(node).pods.clear());
    assert_eq!(world.sizes(), (10, 14));
    world.settle();
    assert_eq!(removable(&mut world), ["i-001", "i-002", "i-003", "i-004"]);
}

#[test]
fn the_hold_buys_nothing_for_a_cordon_or_a_drain() {
    let mut pinned = World::running(30);
    pinned.settings.hold = Duration::from_secs(600);
    pinned.pods().for_each(|pod| pod.pinned = true);
    pinned.node(0).cordoned = true;
    assert_eq!(pinned.sizes(), (10, 10), "pods that cannot be evicted stay");

    let mut drained = World::running(2);
    drained.settings.hold = Duration::from_secs(600);
    let second = drained.add_node(0);
    let moved = drained.node(0).pods.pop().unwrap();
    drained.node(second).pods.push(moved);
    drained.node_shape(second).taints.push(taint("ToBeDeletedByClusterAutoscaler"));
    assert_eq!(drained.sizes(), (2, 2));
    drained.node(second).pods.clear();
    assert_eq!(drained.sizes(), (1, 2));
}

#[test]
fn a_dead_node_is_replaced_and_sits_above_the_floor() {
    let mut world = World::running(30);
    (world.node(0).ready, world.node(0).ready_changed) = (false, at(world.seconds));
    assert_eq!(world.sizes(), (10, 10), "it may be back in a moment");
    assert_eq!(world.plan.wake_at, Some(at(world.seconds + 5 * MINUTE)));
    world.wait(5 * MINUTE).node(0).pods.iter_mut().for_each(|pod| pod.role = Role::Terminating);
    assert_eq!(world.sizes(), (10, 11));
    world.buy();
    assert_eq!(removable(&mut world), ["i-001"]);
}

#[test]
fn an_instance_that_never_joins_is_replaced_and_sits_above_the_floor() {
    let mut world = World::running(27);
    world.fleet().replicas = 30;
    let lost = world.launch(0);
    assert_eq!(world.sizes(), (10, 10));
    assert!(world.wait(15 * MINUTE - 1).first().never_joined.is_empty());
    assert_eq!(world.wait(1).first().never_joined, [lost]);
    assert_eq!(world.sizes(), (10, 11));

    world.group(0).cloud.max = 10;
    assert_eq!(world.sizes(), (9, 10), "also at max");
    world.group(0).cloud.max = 50;
    world.group(0).cloud.min = 10;
    world.fleet().replicas = 27;
    assert_eq!(world.sizes(), (10, 11), "also at min");
}

#[test]
fn a_node_that_is_never_set_up_is_replaced_but_a_working_one_whose_agent_restarts_is_not() {
    let mut world = World::running(3);
    world.fleet().replicas = 6;
    world.add_node(0);
    (0..2).for_each(|node| {
        world.node_shape(node).taints.push(taint("node.cilium.io/agent-not-ready"))
    });
    assert_eq!(world.sizes(), (2, 2));
    assert_eq!(world.wait(15 * MINUTE).sizes(), (2, 3));
}

#[test]
fn a_slow_group_gets_longer_to_join() {
    let mut world = World::arena(3);
    world.boot_times.insert("games".into(), Duration::from_secs(20 * 60));
    world.buy();
    world.launch(0);
    world.plan();
    assert!(world.wait(39 * MINUTE).first().never_joined.is_empty());
    assert_eq!(world.wait(MINUTE).first().never_joined.len(), 1);
}

/// Four nodes that run only a DaemonSet, and a hold of ten minutes that has just begun.
fn idle() -> World {
    let mut world = World::arena(0);
    world.settings.hold = Duration::from_secs(600);
    world.cluster.daemon_sets.push(Arc::new(pod(100)));
    world.group(0).desired = 4;
    world.boot();
    world.plan();
    world
}

#[test]
fn a_node_goes_once_it_has_been_empty_for_the_whole_hold() {
    let mut world = idle();
    assert_eq!(world.plan.wake_at, Some(at(600)));
    world.wait(1).node(0).pods.push(Pod::default());
    world.plan();
    world.node(0).pods.pop();
    world.plan();
    assert!(removable(world.wait(598)).is_empty());
    assert_eq!(removable(world.wait(1)), ["i-002", "i-003", "i-004"]);
    assert_eq!(removable(world.wait(1)), ["i-002", "i-003", "i-004", "i-001"]);
}

#[test]
fn removal_honours_every_reason_to_keep_a_node() {
    type Change = fn(&mut World);
    let cases: [(Change, &[&str]); 11] = [
        (|world| world.node(0).busy = true, &["i-002", "i-003", "i-004"]),
        (|world| world.node(1).scale_down_disabled = true, &["i-001", "i-003", "i-004"]),
        (|world| world.node(2).pods[0].role = Role::Terminating, &["i-001", "i-002", "i-004"]),
        (|world| world.group(0).cloud.min = 3, &["i-001"]),
        (|world| world.fleet().forecast = 6, &["i-001", "i-002"]),
        (|world| world.group(0).terminate_suspended = true, &[]),
        (|world| world.cluster.stale = true, &[]),
        (|world| world.group(0).instances[0].protected = true, &["i-002", "i-003", "i-004"]),
        (
            |world| {
                world.group(0).protects_new_instances = true;
                world.group(0).instances[0].protected = true;
            },
            &["i-001", "i-002", "i-003", "i-004"],
        ),
        // Nodes on their way do not stand in for ready ones.
        (|world| (world.group(0).desired, world.fleet().replicas) = (9, 9), &["i-001"]),
        (
            |world| {
                world.group(0).cloud.min = 3;
                world.node_shape(3).taints.push(taint(REMOVAL_TAINT));
            },
            &["i-004"],
        ),
    ];
    for (case, (change, expected)) in cases.into_iter().enumerate() {
        let mut world = idle();
        change(world.wait(600));
        assert_eq!(removable(&mut world), expected, "case {case}");
    }
}

#[test]
fn of_two_nodes_of_one_instance_the_busy_one_counts() {
    let mut world = idle();
    let mut second = world.node(0).clone();
    (second.name, second.busy) = ("a".into(), true);
    world.cluster.nodes.push(second);
    assert_eq!(removable(world.wait(600)), ["i-002", "i-003", "i-004"]);
}

#[test]
fn room_is_bought_for_the_first_drains_only_and_then_keeps_ahead_of_them() {
    let mut world = World::running(30);
    (0..10).for_each(|node| world.node(node).cordoned = true);
    assert_eq!(world.sizes(), (14, 14));
    for _ in 0..10 {
        world.settle();
        world.node(0).pods.clear();
        world.schedule(true);
        assert!(world.cluster.pending.is_empty(), "an evicted pod has room");
        world.remove_node(0);
        assert!(world.sizes().1 <= 14);
    }
    assert_eq!(world.sizes(), (10, 10));

    let mut reclaimed = World::running(30);
    let notice = taint("aws-node-termination-handler/spot-itn");
    (0..10).for_each(|node| reclaimed.node_shape(node).taints.push(notice.clone()));
    assert_eq!(reclaimed.floor(), 20, "these all go at once");
}

#[test]
fn a_node_that_fleetnode_began_to_remove_is_no_room() {
    let mut world = World::running(3);
    let node = world.add_node(0);
    world.node_shape(node).taints.push(taint(REMOVAL_TAINT));
    world.fleet().replicas = 6;
    assert_eq!(world.sizes(), (2, 3));

    let mut used = World::running(3);
    used.node_shape(0).taints.push(taint(REMOVAL_TAINT));
    assert_eq!(used.sizes(), (1, 1), "nothing evicts a pod that came just before the taint");
}

#[test]
fn a_gap_in_the_watches_delays_a_removal_only_by_its_length() {
    let mut world = World::running(12);
    world.settings.hold = Duration::from_secs(600);
    world.plan();
    world.fleet().replicas = 0;
    (0..4).for_each(|node| world.node(node).pods.clear());
    world.plan();
    for _ in 0..2 {
        world.wait(4 * MINUTE).cluster.stale = true;
        world.plan();
        world.wait(20).cluster.stale = false;
        world.plan();
    }
    assert!(removable(world.wait(2 * MINUTE - 1)).is_empty());
    assert_eq!(world.plan.wake_at, Some(at(world.seconds + 1)));
    assert_eq!(removable(world.wait(1)).len(), 4);
}
