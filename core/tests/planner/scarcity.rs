//! Limits on the whole cluster, and fleets that compete for the last nodes.

use fleetnode_core::cluster::ClusterLimits;

use crate::world::{GIB, GPU, World, assert_says, pod};

#[test]
fn cluster_autoscalers_limits_hold_and_count_every_node() {
    let none = ClusterLimits::default;
    for (limits, flag) in [
        (ClusterLimits { nodes: Some(7), ..none() }, "--max-nodes-total"),
        (ClusterLimits { cores: Some(8 + 6 * 4 + 3), ..none() }, "--cores-total"),
        (ClusterLimits { memory: Some(6 * 16 * GIB as u64), ..none() }, "--memory-total"),
        (
            ClusterLimits { gpus: vec![("t4".into(), 12), ("a100".into(), 0)], ..none() },
            "--gpu-total",
        ),
    ] {
        let mut world = World::arena(30);
        world.template(0).capacity.set(GPU, 2);
        world.template(0).labels.insert("k8s.amazonaws.com/accelerator".into(), "t4".into());
        let foreign = world.add_foreign_node();
        world.node_shape(foreign).capacity.cpu = 8000;
        world.cluster.limits = limits;
        for _ in 0..2 {
            assert_eq!(world.sizes(), (6, 6), "{flag}");
            world.assert_unplaced(12, &format!("cluster-autoscaler's {flag}"));
            world.settle();
        }
    }
}

/// The first fleet's replicas with room, over all groups.
fn room_for_the_first(world: &mut World) -> u32 {
    let shares = world.plan().groups.iter().flat_map(|group| &group.fleets);
    shares.filter(|share| share.fleet.name == "arena").map(|share| share.replicas).sum()
}

#[test]
fn a_runaway_fleet_gives_back_the_empty_nodes_that_another_needs() {
    let mut world = World::of(&["a", "b"]);
    world.settings.max_nodes_total = Some(20);
    world.add_fleet("arena", pod(1130), 3).groups = vec!["b".into()];
    world.add_fleet("runaway", pod(1200), i32::MAX as u32).groups = vec!["a".into()];
    world.buy();
    world.boot();
    assert_eq!(world.floors(), [19, 1]);

    world.fleet().replicas = 30;
    assert_eq!(world.floors(), [10, 1], "the limit holds until the nodes have gone");
    assert_eq!(world.first().removable.len(), 9);
    world.scale_down();
    for _ in 0..2 {
        assert_eq!(world.floors(), [10, 10]);
        world.buy();
    }
    world.fleet().replicas = 300;
    assert_eq!(world.floors(), [10, 10], "neither gets more than the other");
}

#[test]
fn a_groups_max_is_shared_and_what_one_fleet_leaves_goes_to_the_other() {
    for (replicas, with_room) in [(12, 12), (30, 30), (300, 30)] {
        let mut world = World::arena(replicas);
        world.group(0).cloud.max = 20;
        world.add_fleet("runaway", pod(3000), u32::MAX);
        assert_eq!((room_for_the_first(&mut world), world.floor()), (with_room, 20));
        assert_says(&world.first().reasons, "at its max of 20");
    }
}

#[test]
fn the_nodes_that_a_fleet_already_runs_on_count_towards_its_share() {
    let mut world = World::running(30);
    world.group(0).cloud.max = 20;
    world.fleet().replicas = 300;
    world.add_fleet("lobby", pod(1000), 300);
    assert_eq!(room_for_the_first(&mut world), 30);
}
