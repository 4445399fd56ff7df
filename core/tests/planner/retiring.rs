//! Closing surplus nodes, emptying them, and opening them again.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cluster::{Pod, PodKind};
use fleetnode_core::planner::{NodeRef, RetireSteps};
use fleetnode_core::pod::{HOSTNAME, Toleration};
use fleetnode_core::retiring::{Causes, RETIRE_TAG, Retiring};

use crate::world::{MINUTE, World, ZONE, add_rule, assert_says, at, pod};

/// Nodes with room for 10 servers, each with so many sessions and ready servers. Retiring is on.
pub(crate) fn servers(nodes: &[(usize, usize)]) -> World {
    let mut world = World::of(&["games"]);
    world.settings.retire = Causes::ALL;
    world.add_fleet("arena", pod(390), nodes.iter().map(|it| (it.0 + it.1) as u32).sum());
    for &(sessions, ready) in nodes {
        let node = world.add_node(0);
        world.run(0, node, sessions + ready);
        world.node(node).pods.iter_mut().take(sessions).for_each(|it| it.kind = PodKind::Session);
    }
    world.start_servers();
    world
}

pub(crate) fn numbers(nodes: &[NodeRef]) -> Vec<usize> {
    nodes.iter().map(|node| node.name[2..].parse().unwrap()).collect()
}

impl World {
    pub(crate) fn start_servers(&mut self) {
        for node in &mut self.cluster.nodes {
            for pod in node.pods.iter_mut().filter(|pod| pod.fleet.is_some()) {
                (pod.pinned, pod.ready) = (true, pod.kind == PodKind::Idle);
            }
            node.busy = node.pods.iter().any(|pod| pod.kind == PodKind::Session);
        }
    }

    pub(crate) fn steps(&mut self) -> RetireSteps {
        self.first().retire.clone()
    }

    fn place_of(&self, node: &NodeRef) -> usize {
        self.cluster.nodes.iter().position(|it| it.name == node.name).unwrap()
    }

    /// Plans, and carries out the steps.
    pub(crate) fn retire(&mut self) -> RetireSteps {
        let steps = self.steps();
        for (nodes, closed) in [(&steps.open, false), (&steps.close, true)] {
            for node @ &NodeRef { cause, deadline, .. } in nodes {
                let retiring = Retiring { cause, since: at(self.seconds), deadline };
                self.node(self.place_of(node)).retiring = closed.then_some(retiring);
            }
        }
        for it in &steps.moves {
            let (node, mut idle) = (self.place_of(&it.node), 0);
            self.node(node).pods.retain(|pod| {
                idle += u32::from(pod.ready);
                !pod.ready || idle <= it.keep
            });
        }
        for node in &steps.finish {
            let node = self.place_of(node);
            assert!(!self.node(node).busy);
            self.remove_node(node);
        }
        steps
    }

    fn ready_servers(&mut self) -> usize {
        self.pods().filter(|pod| pod.ready).count()
    }
}

#[test]
fn the_nodes_with_the_fewest_sessions_close_once_they_have_been_surplus_for_a_while() {
    let mut world = servers(&[(5, 1), (1, 1), (4, 1), (2, 1)]);
    world.settings.hold = Duration::from_secs(30);
    assert!(world.steps().close.is_empty());
    assert_eq!(world.plan.wake_at, Some(at(2 * MINUTE)));
    assert_eq!(numbers(&world.wait(2 * MINUTE).retire().close), [2, 4]);
    assert_eq!((world.sizes(), numbers(&world.steps().closed)), ((4, 4), vec![4, 2]));
    assert_says(&world.first().reasons, "retiring 2 nodes");

    world.retire();
    world.schedule(false);
    world.start_servers();
    assert!(world.steps().finish.is_empty(), "sessions are waited for");
    world.node(1).pods.clear();
    world.start_servers();
    assert!(world.steps().finish.is_empty(), "and then the floor's hold");
    assert_eq!(numbers(&world.wait(30).steps().finish), [2]);
}

#[test]
fn room_is_kept_for_the_forecast_and_the_operators_min() {
    let mut world = servers(&[(2, 0); 5]);
    assert_eq!(world.steps().close.len(), 4);
    world.fleet().forecast = 11;
    assert_eq!(world.steps().close.len(), 3);
    world.group(0).cloud.min = 3;
    assert_eq!(world.retire().close.len(), 2);
    world.group(0).cloud.min = 4;
    assert_eq!(world.steps().open.len(), 1);
}

#[test]
fn returning_demand_opens_the_fullest_closed_nodes_before_anything_is_bought() {
    let mut world = servers(&[(4, 0), (3, 0), (2, 0), (1, 0)]);
    assert_eq!(numbers(&world.retire().close), [4, 3, 2]);
    for (replicas, open, target) in
        [(16, &[][..], 4), (17, &[2], 4), (40, &[2, 3, 4], 4), (41, &[2, 3, 4], 5)]
    {
        world.fleet().replicas = replicas;
        assert_eq!((numbers(&world.steps().open), world.sizes().1), (open.to_vec(), target));
    }
    world.fleet().replicas = 10;
    world.add_unschedulable(pod(3000), 1);
    assert_eq!(numbers(&world.steps().open), [3], "a pod of no fleet, which fits only there");
}

#[test]
fn pods_that_wait_for_a_closed_node_buy_nothing() {
    let mut world = servers(&[(4, 0), (3, 0), (2, 0)]);
    world.retire();
    world.wait(60 * MINUTE).fleet().replicas = 30;
    world.schedule(true);
    for _ in 0..3 {
        let group = world.wait(MINUTE).first();
        assert_eq!((group.target, group.retire.open.len()), (3, 2));
    }
    world.retire();
    assert_eq!(world.wait(1).sizes(), (3, 3));
}

#[test]
fn half_of_the_buffer_stays_ready_while_its_servers_move() {
    for (ready, least) in [(8, 5), (3, 2), (1, 0)] {
        let mut world = servers(&[(6, 0), (5, 0), (1, ready)]);
        assert_eq!(numbers(&world.retire().close), [3]);
        for _ in 0..3 {
            // A plan that is carried out again, before the new servers start, moves no more.
            (0..2).for_each(|_| drop(world.retire()));
            assert!(world.ready_servers() >= least, "{ready}");
            world.schedule(false);
            world.start_servers();
        }
        assert_eq!((world.node(2).pods.len(), world.ready_servers()), (1, ready));
    }
}

#[test]
fn a_large_buffer_is_moved_although_dozens_of_its_servers_are_always_starting() {
    let mut layout = vec![(2, 8); 20];
    layout.extend([(4, 0), (1, 4)]);
    let mut world = servers(&layout);
    for node in 0..4 {
        world.node(node).pods.iter_mut().for_each(|pod| pod.ready = false);
    }
    assert_eq!(numbers(&world.retire().close), [22]);
    assert_eq!(world.steps().moves[0].keep, 0);
}

#[test]
fn a_node_that_would_not_empty_or_that_cluster_autoscaler_can_empty_stays_open() {
    type Change = fn(&mut World);
    let cases: [(Change, &[usize]); 8] = [
        (|_| {}, &[3]),
        (|world| world.node(2).scale_down_disabled = true, &[2]),
        (|world| world.node(2).pods[0].kind = PodKind::Blocker, &[2]),
        (
            |world| world.node(2).pods = vec![Pod { shape: Arc::new(pod(9)), ..Pod::default() }],
            &[2],
        ),
        (
            |world| {
                let shape = &mut world.node(2).pods[0].shape;
                Arc::make_mut(shape).tolerations.push(Toleration::default());
            },
            &[2],
        ),
        (|world| world.group(0).terminate_suspended = true, &[]),
        (|world| world.cluster.stale = true, &[]),
        (|world| drop(world.group(0).tags.insert(RETIRE_TAG.into(), "none".into())), &[]),
    ];
    for (case, (change, closed)) in cases.into_iter().enumerate() {
        let mut world = servers(&[(7, 0), (6, 0), (1, 0)]);
        change(&mut world);
        world.start_servers();
        assert_eq!(numbers(&world.steps().close), closed, "case {case}");
    }
}

#[test]
fn closing_breaks_no_spread() {
    use fleetnode_core::pod::{RuleKind, Spread};

    for (key, closed) in [(ZONE, &[2][..]), (HOSTNAME, &[])] {
        let mut world = servers(&[(3, 0), (2, 0), (1, 0)]);
        add_rule(world.shape(), RuleKind::Spread(Spread::new(9)), "spread", key);
        for (node, zone) in ["a", "a", "b"].into_iter().enumerate() {
            world.node_shape(node).labels.insert(ZONE.into(), zone.into());
        }
        assert_eq!(numbers(&world.steps().close), closed, "{key}");
    }
}

#[test]
fn a_groups_tag_overrides_the_flag_and_turning_it_off_opens_every_node() {
    let mut world = servers(&[(2, 0); 3]);
    (world.settings.retire, world.settings.count_retirable) = (Causes::default(), true);
    assert_eq!((world.steps().close.len(), world.steps().retirable), (0, 2));
    assert_says(&world.first().reasons, "--retire surplus would free 2 nodes");
    world.group(0).tags.insert(RETIRE_TAG.into(), "surplus".into());
    assert_eq!(world.retire().close.len(), 2);
    world.group(0).tags.insert(RETIRE_TAG.into(), "sometimes".into());
    assert_eq!(world.steps().open.len(), 2);
    assert_says(&world.first().warnings, "\"sometimes\" is not one of");
}

#[test]
fn under_steady_demand_the_group_shrinks_to_its_need_and_no_node_is_opened_again() {
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let nodes: Vec<_> = (0..12).map(|_| (random.usize(1..6), random.usize(..2))).collect();
        let mut world = servers(&nodes);
        world.settings.hold = Duration::from_secs(30);
        for _ in 0..600 {
            // One session ends, and another takes a ready server.
            let node = random.usize(..world.cluster.nodes.len());
            let ending = world.node(node).pods.iter().position(|it| it.kind == PodKind::Session);
            let ended = ending.map(|at| world.node(node).pods.remove(at));
            assert!(world.wait(10).retire().open.is_empty(), "seed {seed}");
            world.schedule(false);
            assert!(world.cluster.pending.is_empty(), "seed {seed}");
            let mut idle: Vec<_> = world.pods().filter(|it| it.kind == PodKind::Idle).collect();
            if ended.is_some() {
                idle.swap_remove(random.usize(..idle.len())).kind = PodKind::Session;
            }
            world.start_servers();
        }
        assert_eq!(
            world.groups[0].desired,
            world.cluster.fleets[0].replicas.div_ceil(10),
            "seed {seed}"
        );
    }
}
