//! From decided, known and forecast replicas to a floor.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cluster::{Pod, Role};
use fleetnode_core::planner::Memory;
use fleetnode_core::pod::{Claim, PodShape};

use crate::world::{GIB, MINUTE, World, assert_says, at, labels, pod, schedule};

#[test]
fn a_floor_carries_its_arithmetic() {
    let mut world = World::arena(30);
    world.fleet().decided_by = "FleetAutoscaler arena".into();
    let group = world.first();
    assert_eq!((group.floor, group.target, group.waiting), (10, 10, 30));
    assert_eq!(
        serde_json::to_value(&group.reasons).unwrap(),
        serde_json::json!([
            "default/arena wants 30 replicas (decided by FleetAutoscaler arena). Each takes \
             1130m CPU, and a node has room for 3 (3920m CPU), so that makes 10 nodes.",
            "Packed together, all pods need 10 nodes. A node's size comes from the group's template.",
        ])
    );
    assert_eq!((group.fleets[0].replicas, group.fleets[0].coming), (30, 30));
    assert_eq!(world.plan.wake_at, None);
}

#[test]
fn whole_pods_fit_each_node_after_the_daemon_sets_that_run_there() {
    let mut world = World::arena(30);
    let elsewhere = PodShape { node_selector: labels(&[("pool", "gpu")]), ..pod(2000) };
    world.cluster.daemon_sets = vec![Arc::new(elsewhere), Arc::new(pod(300))];
    assert_eq!(world.floor(), 10);
    world.cluster.daemon_sets.push(Arc::new(pod(300)));
    assert_eq!(world.floor(), 15);
    assert_says(&world.first().reasons, "room for 2 (3320m CPU)");
}

#[test]
fn whatever_runs_out_first_sets_the_pods_of_a_node() {
    let claim = |name: &str, takes, per_node| vec![Claim { name: name.into(), takes, per_node }];
    let mut large = pod(100);
    large.requests.memory = 2 * GIB;
    for (shape, floor, words) in [
        (large, 18, "2Gi memory, and a node has room for 7 (15Gi memory)"),
        (pod(0), 3, "1 pod slot, and a node has room for 58"),
        (
            PodShape { claims: claim("dynamic ports", 300, 1001), ..pod(10) },
            40,
            "room for 3 (1001 dynamic ports)",
        ),
        (PodShape { claims: claim("host port 7777/UDP", 1, 1), ..pod(10) }, 50, "room for 1 "),
    ] {
        let mut world = World::of(&["games"]);
        world.add_fleet("arena", shape, 120);
        assert_eq!(world.floor(), floor, "{words}");
        assert_says(&world.first().reasons, words);
    }
}

#[test]
fn fleets_share_nodes_but_not_a_host_port() {
    let mut world = World::arena(0);
    world.add_fleet("large", pod(2900), 10);
    world.add_fleet("small", pod(1000), 10);
    assert_eq!(world.floor(), 10);
    for fleet in &mut world.cluster.fleets {
        let port = Claim { name: "host port 80/TCP".into(), takes: 1, per_node: 1 };
        Arc::make_mut(&mut fleet.shape).claims.push(port);
    }
    assert_eq!(world.floor(), 20);
}

#[test]
fn scattered_busy_servers_keep_their_nodes() {
    let mut world = World::arena(9);
    for _ in 0..9 {
        let node = world.add_node(0);
        world.run(0, node, 1);
    }
    assert_eq!(world.floor(), 3, "pods that can be evicted pack");
    world.pods().for_each(|pod| pod.pinned = true);
    assert_eq!(world.floor(), 9);
    world.fleet().replicas = 27;
    assert_eq!(world.floor(), 9, "their free room is used");
    world.fleet().replicas = 28;
    assert_eq!(world.floor(), 10);
}

#[test]
fn replicas_that_fit_no_gap_get_a_node_but_a_forecast_does_not() {
    let mut world = World::of(&["games"]);
    world.add_fleet("large", pod(3000), 0).forecast = 1;
    world.add_fleet("small", pod(1000), 4);
    for _ in 0..4 {
        let node = world.add_node(0);
        world.run(1, node, 1);
    }
    assert_eq!(world.floor(), 3);
    world.fleet().replicas = 1;
    assert_eq!(world.floor(), 5);
    assert_says(&world.first().reasons, "4 nodes in use, so it takes 1 more: 5 in all");
}

#[test]
fn a_packing_that_stands_is_never_outbid_by_a_worse_one() {
    // Largest first would pair the two of 1700m, and need a third node.
    let mut world = World::of(&["games"]);
    for (name, cpu) in [("a", 1700), ("b", 1200), ("c", 1000)] {
        world.add_fleet(name, pod(cpu), 2);
    }
    for _ in 0..2 {
        let node = world.add_node(0);
        (0..3).for_each(|fleet| world.run(fleet, node, 1));
    }
    assert_eq!(world.floor(), 2);
}

#[test]
fn the_floor_rises_at_once_and_falls_after_the_hold() {
    let mut world = World::arena(30);
    world.settings.hold = Duration::from_secs(30);
    assert_eq!(world.floor(), 10);
    // No plan was made for an hour, but the floor was right all that time.
    world.wait(3600).fleet().replicas = 15;
    assert_eq!(world.floor(), 10);
    assert_says(&world.first().reasons, "held at 10, not 5");
    world.wait(20).fleet().replicas = 3;
    assert_eq!(world.wait(0).floor(), 10);
    assert_eq!(world.plan.wake_at, Some(at(3630)));
    assert_eq!(world.wait(9).floor(), 10);
    assert_eq!(world.wait(1).floor(), 5);
    assert_eq!(world.wait(20).floor(), 1);
    world.fleet().replicas = 60;
    assert_eq!(world.floor(), 20);
}

#[test]
fn a_terminating_pod_takes_room_and_meets_no_demand() {
    let mut world = World::running(3);
    world.node(0).pods[0].role = Role::Terminating;
    assert_eq!(world.floor(), 2);
}

#[test]
fn a_fleet_that_runs_elsewhere_is_left_alone_unless_it_names_groups() {
    let mut world = World::arena(30);
    let foreign = world.add_foreign_node();
    world.run(0, foreign, 6);
    assert_eq!(world.floor(), 0);
    assert_says(&world.plan.warnings, "default/arena is left alone");
    world.fleet().groups = vec!["games".into()];
    assert_eq!(world.floor(), 8, "a pod on any node is met demand");

    world.fleet().groups.clear();
    let own = world.add_node(0);
    world.run(0, own, 3);
    assert_eq!(world.floor(), 8);
}

#[test]
fn a_fleet_at_zero_is_expected_where_it_last_ran() {
    let mut world = World::arena(6);
    let foreign = world.add_foreign_node();
    world.run(0, foreign, 6);
    world.plan();
    world.node(foreign).pods.clear();
    world.fleet().replicas = 0;
    world.fleet().known = vec![schedule(0, 600, 30)];
    assert_eq!([world.floor(), world.floor()], [0, 0]);

    let mut moved = world.clone();
    moved.shape().node_selector = labels(&[("pool", "games")]);
    assert_eq!(moved.floor(), 10);

    let own = world.add_node(0);
    world.run(0, own, 1);
    world.plan();
    // The instance is gone, and its Node lingers.
    world.group(0).instances.clear();
    world.plan();
    world.node(own).pods.clear();
    assert_eq!(world.floor(), 10);
}

#[test]
fn replicas_held_back_by_a_quota_stop_counting_until_it_gives_way() {
    let mut world = World::running(6);
    (world.fleet().replicas, world.fleet().forecast) = (30, 33);
    world.buy();
    assert_eq!(world.wait(10 * MINUTE).floor(), 11, "room on its way is no room yet");
    for _ in 0..9 {
        world.add_node(0);
        world.plan();
        world.wait(1);
    }
    assert_eq!(world.wait(15 * MINUTE - 10).floor(), 11);
    assert_eq!(world.wait(10).floor(), 2);
    world.assert_unplaced(24, "had room for 15m");
    world.scale_down();
    assert_eq!((world.wait(60 * MINUTE).floor(), world.groups[0].desired), (2, 2));

    world.fleet().replicas = 33;
    assert_eq!(world.floor(), 3, "further replicas get their own chance");
    world.schedule(true);
    assert_eq!(world.floor(), 11, "pods exist, so the quota has been raised");
    assert!(world.plan.unplaced.is_empty());
}

#[test]
fn a_fleet_that_always_has_a_few_pods_to_come_is_not_stuck() {
    let mut world = World::arena(3);
    for _ in 0..40 {
        world.settle();
        world.wait(MINUTE).fleet().replicas += 1;
        assert_eq!(world.floor(), world.fleet().replicas.div_ceil(3));
        assert!(world.plan.unplaced.is_empty());
    }
}

#[test]
fn small_and_large_pods_replaced_all_day_keep_the_floor_near_the_packed_figure() {
    for pack in [true, false] {
        let mut random = fastrand::Rng::with_seed(7);
        let mut world = World::of(&["games"]);
        // Eight nodes, each with one large pod and three small ones; the forecast needs a ninth.
        world.add_fleet("large", pod(2500), 8).forecast = 9;
        world.add_fleet("small", pod(400), 20);
        for _ in 0..1440 {
            world.settle();
            let node = random.usize(..world.cluster.nodes.len());
            let pods = &mut world.node(node).pods;
            if !pods.is_empty() {
                pods.swap_remove(random.usize(..pods.len()));
            }
            assert!((9..=10).contains(&world.floor()), "{:#?}", world.plan);
            world.schedule(pack);
            world.wait(MINUTE).plan();
            world.scale_down();
        }
    }
}

#[test]
fn replicas_that_fit_nowhere_are_listed_and_buy_nothing() {
    let mut world = World::arena(4);
    world.shape().requests.cpu = 8000;
    world.assert_unplaced(4, "games has 3920m CPU free on a new node, and a pod needs 8000m CPU");
    assert_eq!(world.floor(), 0);
    world.groups.clear();
    world.assert_unplaced(4, "no group is registered");
}

#[test]
fn two_billion_replicas_stop_at_max() {
    let mut world = World::arena(2_000_000_000);
    world.fleet().forecast = u32::MAX;
    world.assert_unplaced(2_000_000_000 - 150, "games is at its max of 50");
    assert_eq!(world.floor(), 50);
    world.group(0).cloud.max = u32::MAX;
    world.add_fleet("small", pod(1), u32::MAX);
    assert_eq!(world.floor(), u32::MAX / 3);
}

#[test]
fn targets_are_absolute_whoever_raised_the_group() {
    let mut world = World::arena(30);
    world.buy();
    world.buy();
    world.memory = Memory::default();
    assert_eq!((world.sizes(), world.first().coming), ((10, 10), 10));
    world.group(0).desired = 40;
    world.settle();
    assert_eq!(world.sizes(), (10, 10));
}

#[test]
fn an_idle_group_stands_at_its_min() {
    let mut world = World::arena(0);
    world.cluster.daemon_sets.push(Arc::new(pod(100)));
    world.group(0).desired = 5;
    world.boot();
    assert_eq!(world.first().reasons.to_string(), "No pod or fleet needs a node here.");
    assert_eq!(world.floor(), 0);
    world.group(0).cloud.min = 2;
    assert_eq!(world.sizes(), (2, 2));
}

#[test]
fn pods_of_no_fleet_take_room_but_are_bought_for_only_in_standalone_mode() {
    let mut world = World::arena(1);
    let node = world.add_node(0);
    world.node(node).pods.push(Pod { shape: Arc::new(pod(3000)), ..Pod::default() });
    world.add_unschedulable(pod(3500), 4);
    world.schedule(true);
    assert_eq!(world.floor(), 2);
    world.settings.buy_for_unschedulable = true;
    assert_eq!(world.floor(), 6, "the fleet's own pending pod counts once");
    world.add_unschedulable(pod(9000), 2);
    world.assert_unplaced(2, "fits no group");
}

#[test]
fn standalone_tries_an_empty_node_for_a_pod_that_it_cannot_judge_and_then_gives_up() {
    let mut world = World::running(1);
    world.settings.buy_for_unschedulable = true;
    world.add_unschedulable(PodShape { unmodelled: vec!["pod affinity".into()], ..pod(100) }, 1);
    assert_eq!(world.floor(), 2);
    assert_says(&world.plan.warnings, "pod affinity");
    world.settle();
    assert_eq!(world.wait(15 * MINUTE).floor(), 1);
    world.assert_unplaced(1, "still do not run");
}

#[test]
fn a_stale_cluster_never_lowers_a_floor() {
    let mut world = World::running(30);
    world.settings.hold = Duration::from_secs(30);
    world.plan();
    world.cluster.stale = true;
    world.cluster.fleets.clear();
    world.cluster.nodes.clear();
    for _ in 0..3 {
        let group = world.wait(20 * MINUTE).first();
        assert_eq!((group.floor, group.target), (10, 10));
        assert!(group.removable.is_empty() && group.never_joined.is_empty());
    }
    world.cluster.stale = false;
    assert_eq!(world.floor(), 10, "the hold starts only now");
    assert_eq!(world.wait(30).floor(), 0);
}

#[test]
fn the_plan_passes_on_what_it_could_not_read_or_model_and_when_to_look_again() {
    let mut world = World::arena(3);
    world.shape().unmodelled.push("a persistent volume".into());
    world.fleet().groups = vec!["games".into(), "gone".into()];
    world.cluster.problems.push("Fleet default/broken: spec.replicas".into());
    world.cluster.expires = Some(at(500));
    assert_eq!(world.floor(), 1);
    for words in
        ["default/arena: not modelled", "persistent volume", "names gone", "default/broken"]
    {
        assert_says(&world.plan.warnings, words);
    }
    assert_eq!(world.plan.wake_at, Some(at(500)));
}

#[test]
fn a_group_of_many_fleets_spells_out_only_the_largest() {
    let mut world = World::of(&["games"]);
    for size in 1..=14 {
        world.add_fleet(&format!("fleet-{size}"), pod(100), size);
    }
    let group = world.first();
    assert!(group.reasons[0].to_string().starts_with("default/fleet-14 "));
    assert_eq!(
        (group.reasons[10].to_string().as_str(), group.fleets.len()),
        ("The group also counts 10 replicas of 4 more fleets.", 14)
    );
}
