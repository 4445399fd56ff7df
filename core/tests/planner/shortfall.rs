//! What is added when cluster-autoscaler asks for nodes that are already on their way.

use fleetnode_core::pod::PodShape;

use crate::world::{World, labels, pod};

#[test]
fn only_what_does_not_fit_the_nodes_on_their_way_is_added() {
    let mut world = World::arena(30);
    world.buy();
    world.schedule(true);
    assert_eq!(world.shortfall("games", 10), Some(0));
    assert_eq!(world.shortfall("games", 7), Some(3));
    world.add_unschedulable(pod(500), 10);
    assert_eq!(world.shortfall("games", 10), Some(0), "small pods of no fleet fill the gaps");
    world.add_unschedulable(pod(3500), 2);
    assert_eq!(world.shortfall("games", 10), Some(2));
    world.add_unschedulable(pod(9000), 5);
    assert_eq!(world.shortfall("games", 10), Some(2), "these could not run there");
}

#[test]
fn nodes_on_their_way_in_other_groups_count_for_the_pods_that_they_take() {
    let mut world = World::of(&["a", "b"]);
    world.group(1).desired = 4;
    world.add_unschedulable(pod(3000), 5);
    assert_eq!(world.shortfall("a", 0), Some(1));
    world.add_unschedulable(PodShape { node_selector: labels(&[("pool", "b")]), ..pod(2500) }, 3);
    assert_eq!(world.shortfall("a", 0), Some(4));
    world.fail_launch(1);
    assert_eq!(world.shortfall("a", 0), Some(5));
}

#[test]
fn nodes_that_the_scheduler_has_yet_to_notice_count_for_a_minute() {
    let mut world = World::arena(30);
    world.buy();
    world.schedule(true);
    for _ in 0..4 {
        world.add_node(0);
    }
    assert_eq!(world.shortfall("games", 6), Some(0));
    assert_eq!(world.wait(60).shortfall("games", 6), Some(4));
}

#[test]
fn there_is_no_answer_without_a_model_or_for_a_constraint_that_is_not_modelled() {
    let mut world = World::of(&["a", "b", "c"]);
    world.group(2).template = Err("unknown type".into());
    let picky = PodShape { node_selector: labels(&[("pool", "a")]), ..pod(100) };
    world.add_unschedulable(PodShape { unmodelled: vec!["pod affinity".into()], ..picky }, 1);
    let answers = ["a", "b", "c", "gone"].map(|group| world.shortfall(group, 5));
    assert_eq!(answers, [None, Some(0), None, None]);
}
