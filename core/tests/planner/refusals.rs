//! Pods that the scheduler refuses for a reason that the plan cannot see.

use fleetnode_core::cluster::Pod;

use crate::world::{MINUTE, World, assert_says};

fn refuse(world: &mut World, count: usize) {
    world.cluster.pending = vec![Pod { unschedulable: true, ..world.replica(0) }; count];
}

/// One replica runs, and two more are refused the room beside it.
fn refused() -> World {
    let mut world = World::running(1);
    world.fleet().replicas = 3;
    refuse(&mut world, 2);
    assert_eq!(world.floor(), 1);
    assert_eq!(world.wait(19).floor(), 1, "the scheduler gets time to try again");
    assert_eq!(world.wait(1).floor(), 2);
    assert_says(&world.plan.warnings, "refuses its pods the free room of 1 node");
    world.buy();
    world.wait(2 * MINUTE).boot();
    world.plan();
    world
}

#[test]
fn a_new_node_that_is_refused_too_stops_the_buying() {
    let mut world = refused();
    world.wait(20).assert_unplaced(2, "refused them a new node");
    world.fleet().replicas = 30;
    refuse(&mut world, 29);
    for _ in 0..60 {
        world.wait(MINUTE).buy();
        world.scale_down();
        assert!(world.groups[0].desired <= 2);
        assert_eq!(world.plan.unplaced.iter().map(|it| it.replicas).sum::<u32>(), 29);
    }
    assert_eq!(world.groups[0].desired, 1, "the useless node has gone");

    world.shape().requests.cpu += 1;
    assert_eq!(world.floor(), 10, "another template gets its own chance");
}

#[test]
fn buying_goes_on_while_each_new_node_takes_a_pod() {
    let mut world = refused();
    world.run(0, 1, 1);
    refuse(&mut world, 1);
    assert!(world.wait(1).floor() <= 2);
    assert_eq!(world.wait(20).floor(), 3);
    assert!(world.plan.unplaced.is_empty());
}

#[test]
fn a_new_node_that_was_only_slow_ends_the_stop() {
    let mut world = refused();
    assert_eq!(world.wait(MINUTE).floor(), 2);
    world.run(0, 1, 2);
    world.fleet().replicas = 10;
    refuse(&mut world, 7);
    assert_eq!(world.wait(1).floor(), 4);
    assert!(world.plan.unplaced.is_empty());
}

#[test]
fn a_scheduler_that_is_working_through_its_queue_refuses_nothing() {
    let mut world = World::arena(30);
    refuse(&mut world, 30);
    world.buy();
    world.boot();
    for bound in 0..30 {
        assert_eq!(world.wait(15).sizes(), (10, 10));
        assert!(world.plan.unplaced.is_empty() && world.plan.warnings.is_empty());
        world.run(0, bound / 3, 1);
        refuse(&mut world, 29 - bound);
    }
}
