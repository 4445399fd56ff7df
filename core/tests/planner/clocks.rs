//! A wall clock that steps, and stamps from clocks that are wrong.

use std::time::Duration;

use crate::world::{MINUTE, World, at, schedule};

const HOUR: i64 = 60 * MINUTE;

#[test]
fn a_step_forward_ends_no_instance_that_is_seconds_old() {
    let mut world = World::running(3);
    world.fleet().replicas = 12;
    world.buy();
    world.launch(0);
    let early = world.add_node(0);
    world.node(early).ready = false;
    world.plan();
    world.wait(5).clock_step = HOUR;
    world.plan();
    let late = world.wait(5).add_node(0);
    world.node(late).ready = false;
    let group = world.wait(5).first();
    assert_eq!((group.target, group.never_joined.len(), group.removable.len()), (4, 0, 0));
    assert_eq!(world.wait(15 * MINUTE).first().never_joined.len(), 1);
}

#[test]
fn a_step_neither_shortens_nor_lengthens_the_hold_or_the_pause_after_a_failure() {
    for step in [HOUR, -HOUR] {
        let mut world = World::arena(30);
        world.settings.hold = Duration::from_secs(600);
        world.plan();
        world.fleet().replicas = 3;
        world.plan();
        world.wait(100).clock_step = step;
        assert_eq!(world.floor(), 10);
        assert_eq!(world.plan.wake_in(), Some(Duration::from_secs(500)));
        assert_eq!(world.wait(500).floor(), 1);

        world.buy();
        world.fail_launch(0);
        world.plan();
        world.clock_step = 0;
        assert_eq!([world.wait(5 * MINUTE - 1).floor(), world.wait(1).floor()], [0, 1]);
    }
}

#[test]
fn a_stamp_in_the_future_does_not_keep_a_dead_node_alive() {
    let mut world = World::running(30);
    world.plan();
    (world.node(0).ready, world.node(0).ready_changed) = (false, at(1000 * HOUR));
    world.node(0).pods.clear();
    assert_eq!(world.sizes(), (10, 10));
    assert_eq!(world.wait(5 * MINUTE).sizes(), (10, 11));
}

#[test]
fn a_schedule_follows_the_wall_clock() {
    let mut world = World::arena(0);
    world.fleet().known = vec![schedule(HOUR, 2 * HOUR, 30)];
    assert_eq!(world.floor(), 0);
    world.clock_step = HOUR;
    assert_eq!(world.floor(), 10);
}
