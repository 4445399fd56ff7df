//! Writes that get no reply, and lower sizes that must end no session.

use fleetnode_core::cloud::InstanceState;

use super::*;

#[test]
fn a_busy_instance_that_is_not_yet_in_service_stops_a_cancel() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.sandbox.cloud.limit_capacity(&story.name, Some(4));
    story.ask(Request::Increase(2)).unwrap();
    story.set_busy(&live[3], true);
    story.plan();
    story.edit(|group| group.instances[3].state = InstanceState::Pending);
    assert!(matches!(story.ask(Request::Decrease(2)), Err(Refusal::Unsafe(_))));
}

#[test]
fn nothing_is_lowered_on_a_reply_that_is_not_confirmed() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.edit(|group| group.unconfirmed = true);
    story.wait(10);
    assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unavailable(_))));
    story.scale(18, 10);
    assert_eq!(story.desired(), 6);
}

#[test]
fn nothing_falls_for_a_hold_after_a_new_term_that_the_planner_has_not_heard_of() {
    let mut story = Story::new(Mode::Alongside, 2, 50);
    story.scale(30, BOOT + 20);
    story.scale(0, HOLD);
    *story.term.lock() = Some(Term::new(2));
    story.wait(HOLD);
    assert_eq!((story.group().cloud.min, story.min_size()), (10, 10));
    story.wait(10);
    assert_eq!((story.group().cloud.min, story.min_size()), (2, 2));
}

#[test]
fn a_node_whose_replica_can_be_allocated_is_protected_and_can_still_go_once_it_is_empty() {
    for mode in [Mode::Plugin, Mode::Standalone] {
        let (mut story, live) = running(mode, 0);
        story.watch = Box::new(|cluster| {
            cluster.nodes.iter_mut().for_each(|node| node.may_become_busy = !node.pods.is_empty());
        });
        story.wait(10);
        let protected = story.protected();
        assert_eq!(protected.len(), 2);
        if mode == Mode::Plugin {
            story.delete(&protected[..1]).unwrap();
            assert_eq!(story.live().len(), live.len() - 1);
        } else {
            story.scale(0, HOLD + 30);
            assert_eq!(story.desired(), 0);
        }
    }
}
