//! The node that a group is sized by.

use std::sync::Arc;

use fleetnode_core::cluster::{NodeShape, Pod, REMOVAL_TAINT, Role};
use fleetnode_core::planner::Memory;
use fleetnode_core::pod::Toleration;
use fleetnode_core::resources::Resources;

use crate::world::{GIB, GPU, MINUTE, World, assert_says, labels, pod, taint};

const TYPE: &str = "node.kubernetes.io/instance-type";

/// A fleet of 30, and one real node that takes two of them where the template promises three.
fn one_real_node() -> World {
    let mut world = World::arena(30);
    world.template(0).labels.insert(TYPE.into(), "m5.xlarge".into());
    world.add_node(0);
    world.node_shape(0).allocatable.cpu = 3000;
    world
}

#[test]
fn a_real_node_beats_the_template_and_is_remembered_until_the_template_changes() {
    let mut world = one_real_node();
    assert_eq!(world.floor(), 15);
    world.remove_node(0);
    assert_says(&world.first().reasons, "15 nodes. A node's size comes from the group's last node");

    let saved = world.memory.stored();
    world.memory = Memory::default();
    assert_eq!(world.floor(), 10);
    world.memory.restore(saved);
    assert_eq!(world.floor(), 15);

    let template = std::mem::replace(&mut world.group(0).template, Err("throttled".into()));
    assert_eq!(world.floor(), 15);
    world.group(0).template = template;
    assert_eq!(world.floor(), 15, "a template that could not be read has not changed");
    world.template(0).labels.insert("new".into(), String::new());
    assert_eq!(world.floor(), 10);
    assert!(world.memory.stored().nodes.is_empty());
}

#[test]
fn a_remembered_node_is_dropped_if_the_template_changed_during_a_restart() {
    let changes: [fn(&mut NodeShape); 3] = [
        |template| drop(template.labels.insert(TYPE.into(), "m6i.xlarge".into())),
        |template| drop(template.labels.insert("pool".into(), "other".into())),
        |template| template.taints.push(taint("dedicated")),
    ];
    for change in changes {
        let mut world = one_real_node();
        world.shape().tolerations.push(Toleration::default());
        world.plan();
        let saved = std::mem::take(&mut world.memory).stored();
        world.remove_node(0);
        change(world.template(0));
        world.memory.restore(saved);
        assert_eq!(world.floor(), 10);
    }
}

#[test]
fn after_a_change_of_type_old_nodes_lend_their_labels_but_not_their_size() {
    let mut world = one_real_node();
    world.node_shape(0).labels.insert("untagged".into(), "yes".into());
    world.shape().node_selector = labels(&[("untagged", "yes")]);
    world.plan();
    world.wait(MINUTE).template(0).labels.insert(TYPE.into(), "m5.2xlarge".into());
    world.template(0).allocatable.cpu = 7900;
    assert_eq!(world.floor(), 5);
    assert!(world.memory.stored().nodes.is_empty());
}

#[test]
fn passing_taints_do_not_spoil_the_model() {
    for key in [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/disk-pressure",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cilium.io/agent-not-ready",
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        REMOVAL_TAINT,
    ] {
        let mut world = World::arena(30);
        world.add_node(0);
        world.node_shape(0).taints.push(taint(key));
        assert_eq!(world.floor(), 10, "{key}");
        assert_eq!(world.first().model.as_ref().unwrap().taints, [], "{key}");
    }
}

#[test]
fn one_odd_node_does_not_speak_for_the_group() {
    let mut world = World::running(12);
    world.node_shape(0).taints.push(taint("investigating"));
    world.node_shape(1).labels.clear();
    world.shape().node_selector = labels(&[("pool", "games")]);
    world.fleet().replicas = 30;
    assert_eq!(world.floor(), 10);
}

#[test]
fn a_taint_set_by_hand_on_the_last_node_does_not_block_the_group() {
    for (minutes, cordoned) in [(60, false), (0, true)] {
        let mut world = World::arena(0);
        world.add_node(0);
        world.plan();
        world.wait(minutes * MINUTE).node_shape(0).taints.push(taint("maintenance"));
        world.node(0).cordoned = cordoned;
        world.plan();
        world.remove_node(0);
        world.fleet().replicas = 30;
        assert_eq!(world.floor(), 10, "{cordoned}");
    }

    let mut world = World::arena(30);
    world.add_node(0);
    world.node_shape(0).taints.push(taint("untagged"));
    assert_eq!([world.floor(), world.wait(60 * MINUTE).floor()], [0, 0], "it came with this one");
}

#[test]
fn a_gpu_that_is_not_reported_yet_is_on_its_way() {
    let mut world = World::arena(2);
    world.template(0).allocatable.set(GPU, 1);
    world.template(0).labels.insert("gpu".into(), "t4".into());
    world.shape().requests.set(GPU, 1);
    world.shape().node_selector = labels(&[("gpu", "t4")]);
    for node in 0..2 {
        world.add_node(0);
        world.node_shape(node).allocatable.set(GPU, 0);
        world.node_shape(node).labels.remove("gpu");
    }
    world.node(0).pods.push(Pod { shape: Arc::new(pod(100)), ..Pod::default() });
    world.schedule(true);
    assert_eq!(world.wait(5 * MINUTE).sizes(), (2, 2));
    assert!(world.plan.unplaced.is_empty());
    assert_eq!(world.shortfall("games", 0), Some(0));
    assert_eq!(world.memory.stored().nodes["games"].allocatable.get(GPU), 1);
    world.wait(10 * MINUTE).assert_unplaced(2, "fits no group");
}

#[test]
fn a_mixed_group_is_sized_by_the_smallest_of_each_resource() {
    let mut world = World::arena(0);
    for (node, (cpu, memory)) in [(8000, 8 * GIB), (4000, 32 * GIB)].into_iter().enumerate() {
        world.add_node(0);
        world.node_shape(node).allocatable = Resources::new(cpu, memory, 58);
    }
    assert_eq!(
        world.first().model.as_ref().unwrap().allocatable,
        Resources::new(4000, 8 * GIB, 58)
    );
}

#[test]
fn large_nodes_of_a_mixed_group_hold_what_they_hold_and_promise_nothing() {
    let mut world = World::arena(28);
    world.group(0).mixed = true;
    for node in 0..2 {
        world.add_node(0);
        world.node_shape(node).capacity.cpu = 16_000;
        world.node_shape(node).allocatable.cpu = 15_900;
        world.run(0, node, 14);
    }
    assert_eq!(world.floor(), 2);
    world.fleet().replicas = 40;
    assert_eq!(world.floor(), 2 + 4);
}

#[test]
fn a_real_nodes_static_pods_are_expected_on_the_next() {
    let mut world = World::arena(30);
    world.add_node(0);
    world.node(0).pods.push(Pod {
        shape: Arc::new(pod(600)),
        role: Role::Daemon,
        ..Pod::default()
    });
    assert_eq!(world.floor(), 15);
}
