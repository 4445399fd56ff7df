//! Which group a fleet's nodes are bought in.

use fleetnode_core::pod::{Effect, Operator, PodShape, Taint, Toleration};
use fleetnode_core::resources::Resources;

use crate::world::{GIB, GPU, World, ZONE, labels, pod, requirement, spread, taint};

fn three_groups() -> World {
    let mut world = World::of(&["a", "b", "c"]);
    world.add_fleet("arena", pod(1130), 30);
    world
}

/// The floors of a first plan, which remembers no earlier choice.
fn floors(world: &World) -> Vec<u32> {
    world.clone().floors()
}

#[test]
fn the_annotation_beats_preferred_affinity_which_beats_priority_which_beats_waste() {
    let mut world = three_groups();
    world.template(2).allocatable.cpu = 3400;
    assert_eq!(floors(&world), [0, 0, 10]);
    world.cluster.priorities = vec![("a".into(), -5), ("b".into(), 10), ("gone".into(), 99)];
    assert_eq!(floors(&world), [0, 10, 0]);
    world.shape().preferred_affinity = vec![(1, vec![requirement("pool", Operator::In, &["a"])])];
    assert_eq!(floors(&world), [10, 0, 0]);
    world.fleet().groups = vec!["c".into(), "a".into()];
    assert_eq!(floors(&world), [0, 0, 10]);
}

#[test]
fn selectors_and_required_affinity_pick_the_same_group_among_few_or_many() {
    let names: Vec<_> = (10..30).map(|number| number.to_string()).collect();
    let term = |operator, values: &[&str]| vec![requirement("pool", operator, values)];
    let affine = |required_affinity| PodShape { required_affinity, ..pod(1130) };
    for shape in [
        PodShape { node_selector: labels(&[("pool", "12")]), ..pod(1130) },
        affine(vec![term(Operator::In, &["12", "99"])]),
        affine(vec![term(Operator::In, &["99"]), term(Operator::Gt, &["11"])]),
        affine(vec![vec![], term(Operator::NotIn, &["10", "11"])]),
    ] {
        for groups in [3, 20] {
            let names: Vec<_> = names[..groups].iter().map(String::as_str).collect();
            let mut world = World::of(&names);
            world.add_fleet("arena", shape.clone(), 30);
            let floors = world.floors();
            assert_eq!((floors[2], floors.iter().sum()), (10, 10), "{shape:?}");
        }
    }
    let mut world = World::arena(2);
    world.shape().node_selector = labels(&[("pool", "other")]);
    world.assert_unplaced(2, "games lacks the label pool=other");
}

#[test]
fn a_taint_keeps_out_pods_that_do_not_tolerate_it() {
    let mut world = World::arena(3);
    world.template(0).taints.push(Taint { value: "games".into(), ..taint("dedicated") });
    world.assert_unplaced(3, "games has the taint dedicated=games:NoSchedule");
    let key = Some("dedicated".to_owned());
    for (toleration, floor) in [
        (Toleration::default(), 1),
        (Toleration { key: key.clone(), value: Some("games".into()), effect: None }, 1),
        (Toleration { key: key.clone(), value: Some("web".into()), effect: None }, 0),
        (Toleration { key, value: None, effect: Some(Effect::NoExecute) }, 0),
    ] {
        world.shape().tolerations = vec![toleration];
        assert_eq!(world.floor(), floor);
    }
}

#[test]
fn accelerators_and_discouraging_taints_are_a_last_resort() {
    let mut world = three_groups();
    world.template(0).allocatable.set(GPU, 2);
    world.template(1).taints.push(Taint { effect: Effect::PreferNoSchedule, ..taint("spare") });
    assert_eq!(floors(&world), [0, 0, 10]);
    world.shape().requests.set(GPU, 1);
    assert_eq!(floors(&world), [15, 0, 0]);
}

#[test]
fn a_disk_of_unknown_size_stops_no_pod() {
    let mut world = World::arena(30);
    world.shape().requests.set("ephemeral-storage", 10 * GIB);
    assert_eq!(world.floor(), 10);
    world.template(0).allocatable.set("ephemeral-storage", 25 * GIB);
    assert_eq!(world.floor(), 15);
}

#[test]
fn room_that_is_paid_for_is_used_before_the_first_choice_grows() {
    let mut world = three_groups();
    world.fleet().groups = vec!["a".into(), "b".into()];
    let node = world.add_node(1);
    world.run(0, node, 1);
    world.add_node(1);
    world.add_node(2);
    assert_eq!(world.floors(), [8, 2, 0]);
}

#[test]
fn a_choice_by_waste_is_not_made_again_when_demand_grows() {
    let mut world = World::of(&["large", "small"]);
    world.template(0).allocatable = Resources::new(16_000, 15 * GIB, 110);
    world.add_fleet("arena", pod(1130), 3);
    world.buy();
    assert_eq!(world.floors(), [0, 1]);
    world.fleet().replicas = 14;
    assert_eq!(world.floors(), [1, 1]);
    world.buy();
    assert_eq!(world.floors(), [1, 1], "nothing more is bought");
}

#[test]
fn a_fleet_with_one_choice_is_not_crowded_out_by_one_with_many() {
    let mut world = three_groups();
    world.group(0).cloud.max = 10;
    world.add_fleet("lobby", pod(1000), 30).groups = vec!["a".into()];
    assert_eq!(world.floors(), [10, 10, 0]);
}

#[test]
fn an_occupied_node_with_a_taint_of_its_own_offers_no_room() {
    let mut world = World::running(4);
    world.node_shape(0).taints.push(taint("investigating"));
    world.node_shape(1).taints.push(taint("investigating"));
    world.add_node(0);
    world.wait(3600).fleet().replicas = 5;
    assert_eq!(world.floor(), 3);
}

fn per_zone() -> World {
    let mut world = three_groups();
    for (group, zone) in ["1a", "1b", "1c"].into_iter().enumerate() {
        world.group(group).zones = vec![zone.into()];
        world.template(group).labels.insert(ZONE.into(), zone.into());
    }
    spread(world.shape(), "arena", ZONE);
    world
}

#[test]
fn a_spread_over_zones_buys_in_each_zones_group() {
    let mut world = per_zone();
    assert_eq!(floors(&world), [4, 4, 4]);
    for _ in 0..6 {
        let node = world.add_node(0);
        world.run(0, node, 3);
    }
    assert_eq!(floors(&world), [6, 2, 2], "running pods count");
}

#[test]
fn a_full_zone_holds_back_a_spread() {
    let mut world = per_zone();
    world.group(2).cloud.max = 1;
    assert_eq!(world.floors(), [2, 2, 1]);
    world.assert_unplaced(19, "c is at its max of 1");
}

#[test]
fn the_cap_on_all_nodes_is_shared_among_the_zones_of_a_spread() {
    let mut world = per_zone();
    world.settings.max_nodes_total = Some(6);
    assert_eq!(world.floors(), [2, 2, 2]);
    world.assert_unplaced(12, "--max-nodes-total");
    world.buy();
    assert_eq!(world.floors(), [2, 2, 2]);
}

#[test]
fn a_group_that_spans_zones_serves_a_spread_but_no_single_zone() {
    let mut world = World::arena(30);
    world.group(0).zones = vec!["1a".into(), "1b".into()];
    world.template(0).labels.insert(ZONE.into(), "1a".into());
    spread(world.shape(), "arena", ZONE);
    world.shape().required_affinity = vec![vec![requirement(ZONE, Operator::In, &["1a", "1b"])]];
    assert_eq!(world.floor(), 10);
    world.shape().node_selector = labels(&[(ZONE, "1a")]);
    world.assert_unplaced(30, "games spans zones");
}
