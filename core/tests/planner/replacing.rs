//! Replacing cordoned, outdated and interrupted nodes.

use fleetnode_core::cloud::{Money, Notice, Price, PriceSource};
use fleetnode_core::cluster::{DELETION_TAINT, Pod, PodKind};
use fleetnode_core::planner::Halt;
use fleetnode_core::pod::Toleration;
use fleetnode_core::retiring::{Cause, MaxRetiring};

use crate::retiring::{numbers, servers};
use crate::world::{MINUTE, World, assert_says, at, pod, taint};

/// Full nodes, each with 6 sessions and 4 ready servers.
fn full(nodes: usize) -> World {
    let mut world = servers(&vec![(6, 4); nodes]);
    world.settings.retire = "cordoned,outdated,interrupted".parse().unwrap();
    world
}

impl World {
    fn new_image(&mut self, revision: &str) {
        self.group(0).revision = Some(revision.into());
        self.group(0).instances.iter_mut().for_each(|it| it.outdated = Some("version 1".into()));
    }

    fn empty(&mut self, node: usize) {
        let gone = std::mem::take(&mut self.node(node).pods).len();
        self.node(node).busy = false;
        self.run(0, self.cluster.nodes.len() - 1, gone);
        self.start_servers();
    }
}

#[test]
fn a_cordoned_node_is_replaced_first_and_then_closed_emptied_and_removed() {
    let mut world = full(2);
    world.node(0).cordoned = true;
    assert_eq!(world.sizes(), (3, 3));
    assert_eq!(numbers(&world.steps().awaiting_room), [1]);
    assert_says(&world.first().reasons, "Room is kept for 10 replicas of default/arena");
    assert_eq!((world.first().waiting, world.first().fleets[0].replicas), (0, 20));
    world.buy();
    assert!(world.retire().close.is_empty(), "the replacement is still booting");

    world.add_node(0);
    let closing = world.retire().close;
    assert_eq!((numbers(&closing), closing[0].cause), (vec![1], Cause::Cordoned));
    let moves = world.steps().moves;
    assert_eq!((moves.len(), moves[0].keep), (1, 1), "5 of the 8 ready servers stay");
    assert!(world.steps().finish.is_empty());

    world.empty(0);
    assert_eq!((world.floor(), numbers(&world.steps().finish)), (2, vec![1]));
}

#[test]
fn a_long_session_on_a_node_that_is_being_replaced_is_never_taken_for_stuck() {
    let mut world = full(1);
    world.node(0).cordoned = true;
    world.add_node(0);
    world.retire();
    for _ in 0..3 {
        assert_eq!(world.wait(20 * MINUTE).floor(), 2);
        assert!(world.plan.unplaced.is_empty());
    }
}

#[test]
fn uncordoning_or_turning_the_cause_off_opens_the_node() {
    let undo: [fn(&mut World); 3] = [
        |world| world.node(0).cordoned = false,
        |world| world.settings.retire = Cause::Surplus.into(),
        |world| world.settings.retire = Default::default(),
    ];
    for undo in undo {
        let mut world = full(1);
        world.node(0).cordoned = true;
        world.add_node(0);
        assert_eq!(numbers(&world.retire().close), [1]);
        undo(&mut world);
        assert_eq!(numbers(&world.steps().open), [1]);
    }
}

#[test]
fn the_cordons_of_others_are_theirs_to_finish() {
    let others: [fn(&mut World); 5] = [
        |world| world.node_shape(0).taints.push(taint(DELETION_TAINT)),
        |world| world.node_shape(0).taints.push(taint("aws-node-termination-handler/spot-itn")),
        |world| world.node(0).cordoned_by_controller = true,
        |world| world.group(0).rolled_by = Some("an EKS update".into()),
        |world| world.node(0).scale_down_disabled = true,
    ];
    for other in others {
        let mut world = full(1);
        world.node(0).cordoned = true;
        world.add_node(0);
        other(&mut world);
        assert_eq!(world.steps(), Default::default());
    }
}

#[test]
fn outdated_nodes_go_so_many_at_a_time() {
    for (most, nodes, expected) in [("10%", 6, 2), ("10%", 30, 3), ("1", 6, 1), ("50%", 6, 3)] {
        let mut world = full(nodes);
        world.settings.max_retiring = most.parse().unwrap();
        world.new_image("2");
        for _ in 0..2 {
            let steps = world.steps();
            assert_eq!(
                (steps.awaiting_room.len(), steps.queued.len()),
                (expected, nodes - expected)
            );
            assert_eq!(world.floor() as usize, nodes + expected, "{most} of {nodes}");
        }
    }
    for wrong in ["0", "0%", "101%", "-1", "some", ""] {
        assert!(wrong.parse::<MaxRetiring>().is_err(), "{wrong}");
    }
}

#[test]
fn a_roll_halts_when_a_new_instance_does_not_join_and_goes_on_with_the_next_image() {
    let mut world = full(4);
    world.new_image("2");
    world.buy();
    let new = world.launch(0);
    world.launch(0);
    assert_eq!(world.steps().halt, None);
    let steps = world.wait(7 * MINUTE).steps();
    assert_eq!((steps.halt, steps.awaiting_room.len()), (Some(Halt::NotJoined(new)), 0));
    assert_says(&world.first().warnings, "has halted: the new instance i-005 has not joined");

    world.group(0).instances.truncate(4);
    world.group(0).desired = 4;
    assert_eq!(world.wait(20 * MINUTE).sizes(), (4, 4), "it buys no more of them");
    world.new_image("3");
    assert_eq!(world.sizes(), (6, 6));
}

#[test]
fn a_roll_halts_when_a_new_instance_looks_outdated_or_another_rolls_or_launches_fail() {
    type Event = fn(&mut World);
    let events: [(Event, &str); 3] = [
        (
            |world| {
                world.add_node(0);
                world.new_image("2");
            },
            "the new instance i-005 looks outdated too (version 1)",
        ),
        (
            |world| world.group(0).rolled_by = Some("an instance refresh".into()),
            "an instance refresh is",
        ),
        (|world| world.fail_launch(0), "cannot launch"),
    ];
    for (event, words) in events {
        let mut world = full(4);
        world.new_image("2");
        world.buy();
        event(&mut world);
        assert_eq!((world.floor(), world.steps().close.len()), (4, 0), "{words}");
        assert_says(&world.first().reasons, words);
    }
}

#[test]
fn a_full_group_rolls_as_far_as_it_has_room() {
    let mut world = full(2);
    world.group(0).cloud.max = 2;
    world.new_image("2");
    assert_eq!(world.steps().halt, None, "it tries one node at a time first");
    let (steps, node) = (world.steps(), world.node(0).name.clone());
    assert_eq!((steps.halt, steps.close.len()), (Some(Halt::NoRoom(node)), 0));
    world.group(0).cloud.max = 4;
    assert_eq!((world.floor(), world.steps().awaiting_room.len()), (4, 2));

    let mut world = servers(&[(2, 2), (2, 2), (2, 2)]);
    world.settings.retire = Cause::Outdated.into();
    (world.group(0).cloud.min, world.group(0).cloud.max) = (3, 3);
    world.new_image("2");
    world.settings.max_retiring = MaxRetiring::Nodes(3);
    assert_eq!(world.steps().close, []);
    assert_eq!(numbers(&world.retire().close), [1]);
    world.empty(0);
    let steps = world.steps();
    assert_eq!((numbers(steps.renew.as_slice()), steps.finish.len()), (vec![1], 0));
}

#[test]
fn a_group_at_its_min_gets_the_replacement_on_top() {
    let mut world = servers(&[(1, 0), (1, 0)]);
    world.group(0).cloud.min = 2;
    world.node(0).cordoned = true;
    assert_eq!((world.floor(), world.steps().close.len()), (3, 0));
    assert_says(&world.first().reasons, "min of 2, on top of 1 being replaced: 3 in all");
}

#[test]
fn other_pods_are_evicted_last_and_never_beside_a_blocker_or_if_they_would_return() {
    let web = Pod { shape: pod(50).into(), ..Pod::default() };
    let mut tolerant = pod(50);
    tolerant.tolerations.push(Toleration::default());
    for (other, evicted) in [
        (web.clone(), 1),
        (Pod { kind: PodKind::Session, pinned: true, ..web.clone() }, 0),
        (Pod { kind: PodKind::Blocker, pinned: true, ..web.clone() }, 0),
        (Pod { shape: tolerant.into(), ..web.clone() }, 0),
    ] {
        let mut world = servers(&[(0, 0), (1, 0)]);
        world.node(0).pods = vec![web.clone(), other];
        world.node(0).cordoned = true;
        assert_eq!(numbers(&world.retire().close), [1]);
        assert_eq!(world.steps().evict.len(), evicted);
    }
}

#[test]
fn a_spot_warning_closes_moves_and_buys_at_once_and_outlives_the_notice() {
    let mut world = full(1);
    world.node(0).scale_down_disabled = true;
    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(120)));
    assert_eq!(world.sizes(), (2, 2));
    let steps = world.retire();
    assert_eq!(
        (steps.close[0].cause, steps.close[0].deadline),
        (Cause::Interrupted, Some(at(120)))
    );
    assert_eq!(steps.moves[0].keep, 0, "the whole buffer goes");

    let mut called_off = world.clone();
    called_off.group(0).instances[0].notice = None;
    assert_eq!(numbers(&called_off.steps().open), [1]);

    (world.group(0).instances[0].notice, world.memory) = Default::default();
    let steps = world.steps();
    assert_eq!((steps.closed[0].deadline, steps.close.len(), world.floor()), (Some(at(120)), 0, 2));
}

#[test]
fn the_replacement_comes_from_another_group_when_its_own_has_no_capacity() {
    let mut world = full(1);
    world.groups.extend(World::of(&["other"]).groups);
    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(120)));
    world.fail_launch(0);
    assert_eq!(world.floors(), [1, 1]);
}

#[test]
fn a_recommendation_waits_for_room_and_one_for_its_replacement_buys_nothing() {
    let mut world = full(1);
    world.group(0).instances[0].notice = Some(Notice::Rebalance);
    assert_eq!((world.floor(), world.steps().close.len()), (2, 0));
    world.add_node(0);
    world.group(0).instances[1].notice = Some(Notice::Rebalance);
    let closing = world.retire().close;
    assert_eq!((numbers(&closing), closing[0].deadline, world.floor()), (vec![1], None, 2));

    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(120)));
    assert_eq!(world.steps().close[0].deadline, Some(at(120)));
}

#[test]
fn price_takes_the_cheapest_replica_and_not_the_cheapest_node() {
    let mut world = World::of(&["large", "small", "unpriced"]);
    world.add_fleet("arena", pod(1130), 3);
    world.template(0).allocatable.cpu *= 2;
    for (group, hourly) in [(0, 300_000), (1, 200_000)] {
        world.group(group).price = Some(Price { hourly: Money(hourly), source: PriceSource::Tag });
    }
    assert_eq!(world.clone().floors(), [0, 1, 0]);
    world.settings.prefer_price = true;
    assert_eq!(world.clone().floors(), [1, 0, 0]);
    world.cluster.priorities = vec![("unpriced".into(), 1)];
    assert_eq!(world.floors(), [0, 0, 1], "the user's order comes first");
}

#[test]
fn cordoning_a_whole_group_moves_every_pod_to_the_group_of_higher_priority() {
    let mut world = full(1);
    world.groups.extend(World::of(&["patched"]).groups);
    world.cluster.priorities = vec![("patched".into(), 10)];
    assert_eq!(world.floors(), [1, 0]);
    world.node(0).pods.push(Pod { shape: pod(1000).into(), ..Pod::default() });
    world.node(0).cordoned = true;
    assert_eq!(world.floors(), [1, 2]);
    world.buy();
    world.boot();
    assert_eq!(numbers(&world.steps().close), [1]);
}

#[test]
fn an_instance_that_was_asked_for_before_the_new_image_halts_nothing() {
    let mut world = full(4);
    world.group(0).desired = 5;
    world.new_image("2");
    world.buy();
    world.add_node(0);
    world.new_image("2");
    assert_eq!(world.steps().halt, None);
}

#[test]
fn a_roll_says_when_the_replacement_in_another_group_does_not_come() {
    let mut world = full(1);
    world.groups.extend(World::of(&["other"]).groups);
    world.group(0).cloud.max = 1;
    world.new_image("2");
    world.buy();
    assert_eq!((world.floors(), world.steps().halt), (vec![1, 1], None));
    let node = world.node(0).name.clone();
    assert_eq!(world.wait(9 * MINUTE).steps().halt, Some(Halt::Overdue(node)));
}

#[test]
fn a_pod_that_no_new_node_takes_is_never_evicted_and_holds_up_no_other() {
    let mut picky = pod(50);
    picky.node_selector.insert("disk".into(), "local".into());
    let mut world = servers(&[(0, 4), (1, 0), (1, 0)]);
    world.node_shape(0).labels.insert("disk".into(), "local".into());
    world.node(0).pods.push(Pod { shape: picky.into(), ..Pod::default() });
    world.node(1).pods.push(Pod { shape: pod(50).into(), ..Pod::default() });

    let mut cordoned = world.clone();
    (cordoned.node(0).cordoned, cordoned.node(1).cordoned) = (true, true);
    let (steps, node) = (cordoned.steps(), world.node(0).name.clone());
    assert_eq!((steps.halt, numbers(&steps.close)), (Some(Halt::NoRoom(node)), vec![2]));

    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(120)));
    let steps = world.steps();
    assert_eq!((steps.moves.len(), steps.evict.len()), (1, 0));
}

#[test]
fn a_pod_that_tolerates_the_taint_does_not_keep_a_fleet_from_moving() {
    let (mut world, mut tolerant) = (full(1), pod(50));
    tolerant.tolerations.push(Toleration::default());
    world.node(0).pods.push(Pod { shape: tolerant.into(), ..Pod::default() });
    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(120)));
    let steps = world.steps();
    assert_eq!((steps.moves.len(), steps.evict.len()), (1, 0));
}

#[test]
fn a_deadline_is_heeded_where_nothing_may_be_terminated_and_follows_its_notice() {
    let mut world = full(1);
    world.group(0).terminate_suspended = true;
    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(120)));
    assert_eq!((world.floor(), numbers(&world.retire().close)), (2, vec![1]));
    world.group(0).instances[0].notice = Some(Notice::SpotWarning(at(900)));
    assert_eq!(world.retire().close[0].deadline, Some(at(900)));
    world.add_node(0);
    world.empty(0);
    let steps = world.steps();
    assert_eq!((steps.finish.len(), steps.renew), (0, None));
}

#[test]
fn a_group_that_may_not_launch_is_drained_into_another() {
    let mut world = full(1);
    world.groups.extend(World::of(&["patched"]).groups);
    world.group(0).launch_suspended = true;
    world.floors();
    world.node(0).cordoned = true;
    assert_eq!((world.floors(), world.steps().halt), (vec![1, 1], None));
}
