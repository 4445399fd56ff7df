//! What belongs to a group's next node, and what only happened to one.

use std::sync::Arc;

use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::PodShape;

use crate::world::{GIB, GPU, MINUTE, World, ZONE, labels, pod, taint};

const TYPE: &str = "node.kubernetes.io/instance-type";
const DISK: &str = "ephemeral-storage";

fn taint_all(world: &mut World, key: &str) {
    (0..world.cluster.nodes.len()).for_each(|node| world.node_shape(node).taints.push(taint(key)));
}

/// Two groups, of which the first has just been joined by 4 nodes with this taint.
fn joined_with(key: &str) -> World {
    let mut world = World::of(&["a", "b"]);
    world.add_fleet("arena", pod(1130), 12);
    world.buy();
    world.wait(MINUTE).boot();
    taint_all(&mut world, key);
    world
}

#[test]
fn a_taint_put_on_running_nodes_is_theirs_alone() {
    for seen_before in [true, false] {
        let mut world = World::arena(0);
        (0..2).for_each(|_| _ = world.add_node(0));
        if seen_before {
            world.plan();
        }
        taint_all(world.wait(MINUTE), "maintenance");
        world.fleet().replicas = 6;
        assert_eq!(world.sizes(), if seen_before { (2, 4) } else { (0, 0) });
        (0..2).for_each(|_| world.remove_node(0));
        assert_eq!(world.sizes(), (2, 2), "{seen_before}");
    }
}

#[test]
fn a_startup_taint_needs_no_flag() {
    for (key, minutes) in [("cni.istio.io/not-ready", 14), ("example.com/warming", 4)] {
        let mut world = joined_with(key);
        assert_eq!(
            [world.floors(), world.wait(minutes * MINUTE).floors()],
            [[4, 0], [4, 0]],
            "{key}"
        );
        assert_eq!(world.first().target, 4);
    }
}

#[test]
fn cluster_autoscalers_flags_name_startup_and_status_taints() {
    let (mut startup, mut status) = (joined_with("example.com/x"), joined_with("example.com/x"));
    startup.cluster.startup_taints.push("example.com/x".into());
    status.cluster.status_taints.push("example.com/x".into());
    for mut world in [startup, status] {
        assert_eq!([world.floors(), world.wait(14 * MINUTE).floors()], [[4, 0], [4, 0]]);
        assert_eq!(world.first().model.as_ref().unwrap().taints, []);
    }

    let mut world = World::running(4);
    world.cluster.status_taints.push("example.com/x".into());
    taint_all(&mut world, "example.com/x");
    world.fleet().replicas = 6;
    assert_eq!(world.floor(), 3, "a node with a status taint is no room");
}

#[test]
fn a_taint_that_new_nodes_join_with_and_keep_is_the_groups() {
    let mut world = joined_with("dedicated");
    world.plan();
    assert_eq!(world.wait(5 * MINUTE).floors(), [0, 4]);
    (0..4).for_each(|_| world.remove_node(0));
    world.group(1).cloud.max = 0;
    world.assert_unplaced(12, "b is at its max");
}

#[test]
fn what_taints_every_node_after_it_joins_does_not_have_each_replaced() {
    let mut world = World::arena(3);
    for _ in 0..10 {
        world.buy();
        world.wait(MINUTE).boot();
        world.plan();
        world
            .cluster
            .nodes
            .iter_mut()
            .for_each(|it| Arc::make_mut(&mut it.shape).taints = vec![taint("late")]);
        world.wait(1);
    }
    assert_eq!(world.groups[0].desired, 2);
    world.assert_unplaced(3, "has the taint late");
}

#[test]
fn not_every_taint_of_node_kubernetes_io_passes() {
    let mut world = World::of(&["a", "b"]);
    world.add_fleet("arena", pod(1130), 12);
    world.template(0).taints.push(taint("node.kubernetes.io/role"));
    assert_eq!(world.floors(), [0, 4]);
}

/// A group of the types `small` and `large`, which have one GPU and so many.
fn mixed(replicas: u32, gpus: i64) -> World {
    let mut world = World::arena(replicas);
    world.template(0).capacity.set(GPU, 1);
    world.template(0).allocatable.set(GPU, 1);
    let types = [("small", 1), ("large", gpus)].map(|(name, gpus)| {
        let mut shape = NodeShape::clone(world.template(0));
        shape.labels.insert(TYPE.into(), name.into());
        shape.capacity.set(GPU, gpus);
        Arc::new(shape)
    });
    (world.group(0).mixed, world.group(0).types) = (true, types.into());
    world
}

#[test]
fn a_mixed_groups_real_node_is_believed_about_its_devices_and_its_disk() {
    for (gpus_of_type, floor) in [(1, 10), (2, 20), (4, 40)] {
        let mut world = mixed(40, gpus_of_type);
        world.template(0).capacity.set(DISK, 20 * GIB);
        world.template(0).allocatable.set(DISK, 17 * GIB);
        *world.shape() = pod(100);
        world.shape().requests.set(GPU, 1);
        world.shape().requests.set(DISK, 100 * GIB);
        world.add_node(0);
        let real = world.node_shape(0);
        real.labels.insert(TYPE.into(), "large".into());
        for resources in [&mut real.capacity, &mut real.allocatable] {
            resources.set(GPU, 4);
            resources.set(DISK, 900 * GIB);
        }
        assert_eq!(world.floor(), floor, "{gpus_of_type}");
    }
}

#[test]
fn a_label_put_on_one_of_two_nodes_is_not_the_groups() {
    for labelled in 0..2 {
        let mut world = World::arena(12);
        world.add_node(0);
        world.add_node(0);
        world.node_shape(labelled).labels.insert("debug".into(), "true".into());
        world.shape().node_selector = labels(&[("debug", "true")]);
        assert!(world.floor() <= 2, "{:#?}", world.plan);
    }
}

#[test]
fn an_unknown_disk_buys_one_node_which_is_then_believed() {
    for (disk, floor) in [(130 * GIB, 4), (65 * GIB, 6), (17 * GIB, 0)] {
        let mut world = World::arena(12);
        world.template(0).allocatable.set(DISK, 17 * GIB);
        world.group(0).disk_guessed = true;
        world.shape().requests.set(DISK, 30 * GIB);
        assert_eq!(world.floor(), 1);
        world.assert_unplaced(9, "one node first");
        assert!(world.plan.groups[0].reasons.to_string().contains("disk is a guess"));
        world.add_node(0);
        world.node_shape(0).allocatable.set(DISK, disk);
        assert_eq!(world.floor(), floor);
    }
}

#[test]
fn a_daemon_set_of_one_type_or_zone_counts_on_any_next_node() {
    for (label, floor) in
        [((TYPE, "large"), 6), ((ZONE, "b"), 6), ((TYPE, "other"), 4), ((ZONE, "c"), 4)]
    {
        let mut world = mixed(12, 1);
        world.group(0).zones = vec!["a".into(), "b".into()];
        world
            .cluster
            .daemon_sets
            .push(Arc::new(PodShape { node_selector: labels(&[label]), ..pod(900) }));
        assert_eq!(world.floor(), floor, "{label:?}");
    }
}

#[test]
fn a_new_node_with_other_labels_than_expected_is_not_replaced_at_once() {
    let mut world = World::running(3);
    world.shape().node_selector = labels(&[("pool", "games")]);
    world.fleet().replicas = 6;
    world.buy();
    world.boot();
    world.node_shape(1).labels = labels(&[("pool", "spot")]);
    assert!(world.first().target <= 2);
    world.assert_unplaced(3, "lacks the labels");
}
