//! Host names, volumes, and the rules that pods have about each other.

use std::sync::Arc;

use fleetnode_core::cluster::Pod;
use fleetnode_core::pod::{HOSTNAME, NODE_NAME, Operator, PodShape, RuleKind, Spread};

use crate::world::{World, ZONE, add_rule, pod, requirement, spread, taint};

const ZONES: [&str; 3] = ["a", "b", "c"];

/// `arena`, in one group of three zones.
fn spanning(replicas: u32) -> World {
    let mut world = World::arena(replicas);
    world.group(0).zones = ZONES.map(str::to_owned).into();
    world
}

/// `arena`, and a group for each zone.
fn per_zone(replicas: u32) -> World {
    let mut world = World::of(&ZONES);
    ZONES
        .iter()
        .enumerate()
        .for_each(|(at, zone)| world.group(at).zones = vec![(*zone).to_owned()]);
    world.add_fleet("arena", pod(1130), replicas);
    world
}

fn node_in(world: &mut World, group: usize, zone: &str) -> usize {
    let node = world.add_node(group);
    world.node_shape(node).labels.insert(ZONE.into(), zone.into());
    node
}

fn put(world: &mut World, node: usize, shape: &PodShape) {
    world.node(node).pods.push(Pod { shape: Arc::new(shape.clone()), ..Pod::default() });
}

fn in_zone(zone: &str) -> PodShape {
    PodShape {
        volume_affinity: vec![vec![vec![requirement(ZONE, Operator::In, &[zone])]]],
        ..pod(1130)
    }
}

#[test]
fn nodes_that_are_ruled_out_by_name_are_no_room_and_new_ones_have_a_name() {
    for (key, operator, names, floor) in [
        (HOSTNAME, Operator::NotIn, &["i-001", "other"][..], 4),
        (NODE_NAME, Operator::NotIn, &["i-001", "i-002"], 4),
        (NODE_NAME, Operator::NotIn, &["other"], 2),
        (HOSTNAME, Operator::Exists, &[], 2),
    ] {
        let mut world = World::arena(6);
        for node in 0..2 {
            world.add_node(0);
            put(&mut world, node, &pod(100));
        }
        world.node(1).hostname = Some("other".into());
        world.shape().required_affinity = vec![vec![requirement(key, operator, names)]];
        assert_eq!(world.floor(), floor, "{key} {names:?}");
    }
}

#[test]
fn an_empty_node_that_is_ruled_out_does_not_stand_in_for_a_new_one() {
    let mut world = World::arena(3);
    world.add_node(0);
    world.shape().required_affinity =
        vec![vec![requirement(HOSTNAME, Operator::NotIn, &["i-001"])]];
    assert_eq!(world.sizes(), (2, 2));
    world.add_node(0);
    assert_eq!(world.sizes(), (1, 1));
}

#[test]
fn a_spread_in_a_group_of_three_zones_needs_a_node_in_each() {
    let mut world = spanning(12);
    spread(world.shape(), "arena", ZONE);
    for zone in ZONES {
        let node = node_in(&mut world, 0, zone);
        world.run(0, node, 3);
    }
    assert_eq!(world.floor(), 6);
    world.buy();
    for zone in ["c", "a", "b"] {
        assert_eq!(world.sizes(), (6, 6));
        node_in(&mut world, 0, zone);
    }
    world.fleet().replicas = 30;
    assert_eq!(world.floor(), 12);
}

#[test]
fn a_zone_with_only_a_tainted_node_holds_a_spread_back_unless_taints_are_honored() {
    let mut world = spanning(30);
    world.group(0).zones.pop();
    spread(world.shape(), "arena", ZONE);
    let foreign = world.add_foreign_node();
    world.node_shape(foreign).labels.insert(ZONE.into(), "c".into());
    world.node_shape(foreign).taints.push(taint("infra"));
    assert_eq!(world.floor(), 2);
    world.assert_unplaced(28, "games is held back by the spread of arena");
    world.shape().rules[0].kind =
        RuleKind::Spread(Spread { honors_taints: true, ..Spread::new(1) });
    assert_eq!(world.floor(), 10);
    world.shape().rules[0].kind =
        RuleKind::Spread(Spread { honors_taints: true, min_domains: 3, ..Spread::new(2) });
    world.assert_unplaced(26, "spread");
}

#[test]
fn a_spread_that_does_not_count_its_own_pods_spreads_nothing() {
    let mut world = per_zone(3);
    add_rule(world.shape(), RuleKind::Spread(Spread::new(1)), "spread of others", ZONE);
    assert_eq!(world.floors(), [1, 0, 0]);
}

#[test]
fn a_spread_over_nodes_fills_them_unless_one_stays_empty() {
    let mut world = World::arena(12);
    spread(world.shape(), "arena", HOSTNAME);
    assert_eq!(world.floor(), 4);
    world.add_foreign_node();
    assert_eq!(world.floor(), 12);
}

#[test]
fn anti_affinity_over_zones_takes_one_node_in_each() {
    let mut world = per_zone(5);
    let peers = add_rule(world.shape(), RuleKind::AntiAffinity, "anti-affinity to arena", ZONE);
    world.shape().member_of.push(peers);
    assert_eq!(world.floors(), [1, 1, 1]);
    world.assert_unplaced(2, "anti-affinity to arena");
}

#[test]
fn affinity_buys_where_its_peers_are_or_will_be() {
    let mut world = per_zone(9);
    let peers = add_rule(world.shape(), RuleKind::Affinity, "affinity to db", ZONE);
    assert_eq!(world.floors(), [0, 0, 0]);
    world.assert_unplaced(9, "affinity to db");
    let db = PodShape { member_of: vec![peers], ..pod(100) };
    world.add_fleet("db", db.clone(), 1).groups = vec!["c".into()];
    assert_eq!(world.floors(), [0, 0, 3]);
    world.cluster.fleets.pop();
    let node = node_in(&mut world, 1, "b");
    put(&mut world, node, &db);
    assert_eq!(world.floors(), [0, 3, 0]);
}

#[test]
fn affinity_to_a_daemon_set_is_met_by_any_new_node_that_will_run_it() {
    for key in [HOSTNAME, ZONE] {
        let mut world = per_zone(9);
        let peers = add_rule(world.shape(), RuleKind::Affinity, "affinity to agent", key);
        let node_selector = [(ZONE.to_owned(), "b".to_owned())].into();
        let agent = PodShape { member_of: vec![peers], node_selector, ..pod(100) };
        world.cluster.daemon_sets.push(Arc::new(agent));
        assert_eq!(world.floors(), [0, 3, 0], "{key}");
    }
}

#[test]
fn nodes_that_rules_add_are_not_put_down_to_packing() {
    let mut world = spanning(1);
    *world.shape() = in_zone("b");
    let reasons = world.plan().groups[0].reasons.to_string();
    assert!(reasons.contains("spread and volumes, all pods need 3 nodes."), "{reasons}");
}

#[test]
fn a_volume_buys_in_its_zone() {
    let mut world = per_zone(0);
    world.settings.buy_for_unschedulable = true;
    world.add_unschedulable(in_zone("b"), 1);
    assert_eq!(world.floors(), [0, 1, 0]);
    world.fleet().with_volumes = ["c", "x", "c"].map(|zone| Arc::new(in_zone(zone))).into();
    world.fleet().replicas = 3;
    assert_eq!(world.floors(), [0, 1, 1]);
    world.assert_unplaced(1, "volume");
}

#[test]
fn a_group_of_three_zones_grows_until_it_reaches_a_volumes_zone_but_not_for_ever() {
    let mut world = spanning(1);
    *world.shape() = in_zone("b");
    world.buy();
    assert_eq!(world.sizes(), (3, 3));
    let mut lucky = world.clone();
    node_in(&mut lucky, 0, "b");
    assert_eq!(lucky.floor(), 1);

    for zone in ["a", "c", "a"] {
        node_in(&mut world, 0, zone);
    }
    assert_eq!(world.floor(), 0, "the zone has no capacity");
    world.assert_unplaced(1, "spans zones");
}

#[test]
fn two_billion_replicas_that_spread_stop_at_max() {
    let mut world = spanning(2_000_000_000);
    spread(world.shape(), "arena", ZONE);
    spread(world.shape(), "arena", HOSTNAME);
    world.group(0).cloud.max = 3000;
    assert_eq!(world.floor(), 3000);
}
