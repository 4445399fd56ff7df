//! Groups of other clusters, and instances that may be theirs.

use fleetnode_core::cloud::ChosenBy;
use fleetnode_core::planner::{Memory, Ownership};

use crate::world::{MINUTE, World, assert_says, labels, pod};

/// A key and a value, with `*` for the cluster's name.
const CONVENTIONS: [(&str, &str); 5] = [
    ("kubernetes.io/cluster/*", "owned"),
    ("k8s.io/cluster-autoscaler/*", "owned"),
    ("eks:cluster-name", "*"),
    ("alpha.eksctl.io/cluster-name", "*"),
    ("KubernetesCluster", "*"),
];

fn tag(world: &mut World, group: usize, (key, value): (&str, &str), cluster: &str) {
    world.group(group).tags.insert(key.replace('*', cluster), value.replace('*', cluster));
}

/// A fleet of 12, and two empty groups: `a` of the cluster `staging`, and `b` of `prod`.
fn two_clusters() -> World {
    let mut world = World::of(&["a", "b"]);
    world.add_fleet("arena", pod(1130), 12);
    tag(&mut world, 0, CONVENTIONS[0], "staging");
    tag(&mut world, 1, CONVENTIONS[0], "prod");
    world
}

fn ours(world: &mut World) -> Vec<bool> {
    world.plan().groups.iter().map(|group| group.ownership.is_ours()).collect()
}

#[test]
fn another_clusters_group_gets_no_demand_and_loses_nothing_whatever_the_tags() {
    for (theirs, own) in CONVENTIONS.iter().flat_map(|theirs| CONVENTIONS.map(|own| (*theirs, own)))
    {
        let mut world = World::of(&["a", "b"]);
        world.add_fleet("arena", pod(1130), 12);
        world.settings.max_nodes_total = Some(4);
        tag(&mut world, 0, theirs, "staging");
        tag(&mut world, 1, own, "prod");
        (0..3).for_each(|_| drop(world.launch(0)));
        world.add_node(1);
        world.schedule(true);
        for minutes in [0, 20] {
            assert_eq!(world.wait(minutes * MINUTE).floors(), [0, 4], "{theirs:?} {own:?}");
            let group = world.first();
            assert!(matches!(group.ownership, Ownership::Foreign { .. }));
            assert_eq!((group.target, group.never_joined.len()), (0, 0));
            assert_says(
                &group.warnings,
                "tagged for the cluster staging, and this cluster is prod",
            );
        }
    }
}

#[test]
fn a_word_that_both_clusters_put_in_their_tags_proves_nothing() {
    let mut world = two_clusters();
    (0..2).for_each(|group| tag(&mut world, group, CONVENTIONS[1], "games"));
    world.add_node(1);
    assert_eq!(ours(&mut world), [false, true]);

    let mut world = World::of(&["a", "b"]);
    for (group, word) in ["games", "web"].into_iter().enumerate() {
        tag(&mut world, group, CONVENTIONS[2], "prod");
        tag(&mut world, group, CONVENTIONS[1], word);
    }
    assert_eq!(ours(&mut world), [true, true]);
    world.add_node(1);
    assert_eq!(ours(&mut world), [true, true]);
}

#[test]
fn nothing_is_sized_until_a_node_shows_which_of_two_clusters_this_is() {
    let mut world = two_clusters();
    assert_eq!((ours(&mut world), world.floors()), (vec![false, false], vec![0, 0]));
    world.assert_unplaced(12, "no node shows whether");

    let mut labelled = world.clone();
    let node = labelled.add_foreign_node();
    labelled.node_shape(node).labels = labels(&[("alpha.eksctl.io/cluster-name", "prod")]);
    assert_eq!(labelled.floors(), [0, 4]);

    world.add_node(1);
    assert_eq!(world.floors(), [0, 4]);
    world.remove_node(0);
    assert_eq!(world.floors(), [0, 4], "back at zero");
    let stored = std::mem::take(&mut world.memory).stored();
    world.memory.restore(stored.clone());
    assert_eq!(world.floors(), [0, 4], "after a restart");

    let mut other = two_clusters();
    other.memory.restore(stored);
    other.add_node(0);
    assert_eq!(ours(&mut other), [true, false], "a backup of prod, restored to staging");
}

#[test]
fn a_group_at_zero_that_the_user_chose_needs_no_set_up() {
    for (chosen_by, floor) in [(ChosenBy::Name, 4), (ChosenBy::OwnTag, 4), (ChosenBy::SharedTag, 0)]
    {
        let mut world = World::arena(12);
        world.add_foreign_node();
        world.group(0).chosen_by = chosen_by;
        assert_eq!(world.floor(), 4, "no tag names a cluster");
        tag(&mut world, 0, CONVENTIONS[2], "prod");
        world.buy();
        (0..floor).for_each(|_| drop(world.launch(0)));
        assert_eq!(world.floor(), floor, "{chosen_by:?}");
        (world.settings.from_files, world.memory) = (true, Memory::default());
        assert_eq!(world.floor(), 4, "manifests have no nodes to go by");
    }
    let mut world = two_clusters();
    world.group(1).chosen_by = ChosenBy::Name;
    assert_eq!(world.floors(), [0, 4]);
}

#[test]
fn a_group_that_came_with_instances_which_do_not_join_is_left_alone() {
    let mut world = World::arena(30);
    world.add_foreign_node();
    (0..3).for_each(|_| drop(world.launch(0)));
    let mut tagged = world.clone();
    tag(&mut tagged, 0, CONVENTIONS[0], "staging");
    assert_eq!(tagged.first().ownership, Ownership::NotJoined { instances: 3 });

    let mut discovered = world.clone();
    discovered.group(0).chosen_by = ChosenBy::SharedTag;
    assert_eq!(discovered.first().ownership, Ownership::NotJoined { instances: 3 });

    assert_eq!(world.floor(), 10, "they may be booting");
    let group = world.wait(15 * MINUTE).first();
    assert_eq!((group.ownership.is_ours(), group.target, group.never_joined.len()), (false, 0, 0));
    world.add_node(0);
    assert_eq!(world.first().never_joined.len(), 3, "a sibling has joined");
}

#[test]
fn without_a_joined_sibling_only_a_launch_that_was_asked_for_is_ended() {
    for (replicas, ended) in [(3, 1), (0, 0)] {
        let mut world = World::arena(replicas);
        world.buy();
        world.launch(0);
        world.plan();
        assert_eq!(world.wait(15 * MINUTE).first().never_joined.len(), ended);
        world.group(0).instances[0].protected = true;
        assert!(world.first().never_joined.is_empty());
    }
}

#[test]
fn an_instance_that_has_lost_its_node_is_ours_to_end() {
    let mut world = World::arena(0);
    world.add_node(0);
    world.plan();
    world.cluster.nodes.clear();
    world.plan();
    assert_eq!(world.wait(15 * MINUTE).first().never_joined.len(), 1);
}
