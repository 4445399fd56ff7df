//! Writes that get no reply, and writes that must not be made.

use fleetnode_core::cloud::{ChosenBy, InstanceState};

use super::*;

const SET_DESIRED: &str = "SetDesiredCapacity";
const PROTECT: &str = "SetInstanceProtection";

#[test]
fn a_raise_that_lands_after_a_higher_one_ends_no_instance() {
    for (restart, by_autoscaler) in [(false, false), (true, false), (false, true)] {
        let (mut story, _) = running(Mode::Plugin, 0);
        story.fail(SET_DESIRED, Some(CloudError::Unavailable));
        story.scale(18, 10);
        story.fail(SET_DESIRED, None);
        if restart {
            story.restart();
        }
        if by_autoscaler {
            story.watch = Box::new(|cluster| cluster.stale = true);
            story.plan();
            story.ask(Request::Increase(8)).unwrap();
            story.watch = Box::new(|_| {});
            story.wait(BOOT + 10);
        } else {
            story.scale(36, BOOT + 20);
        }
        let live = story.live();
        assert_eq!(live.len(), 12);
        story.edit(|group| group.desired = 6);
        story.wait(200);
        assert_eq!((story.desired(), story.live(), story.protected()), (12, live, vec![]));
    }
}

#[test]
fn a_raise_over_one_with_no_reply_waits_until_the_running_instances_are_protected() {
    let (story, live) = running(Mode::Plugin, 0);
    story.fail(SET_DESIRED, Some(CloudError::Unavailable));
    story.ask(Request::Increase(2)).unwrap_err();
    story.fail(SET_DESIRED, None);
    story.fail(PROTECT, Some(CloudError::Throttled));
    story.ask(Request::Increase(4)).unwrap_err();
    story.fail(PROTECT, None);
    story.ask(Request::Increase(4)).unwrap();
    // The first raise lands, and the cloud may choose old instances as well as new ones.
    story.edit(|group| group.desired = 6);
    assert_eq!(story.live()[..4], live);
}

#[test]
fn a_raise_is_never_below_one_that_may_have_landed() {
    let (mut story, _) = running(Mode::Plugin, 0);
    story.fail(SET_DESIRED, Some(CloudError::Unavailable));
    story.ask(Request::Increase(8)).unwrap_err();
    story.fail(SET_DESIRED, None);
    story.scale(18, 10);
    assert_eq!(story.desired(), 12);
}

#[test]
fn nothing_is_lowered_while_a_busy_instance_is_unprotected() {
    for seen_by_watches in [false, true] {
        let (mut story, live) = running(Mode::Plugin, 0);
        story.fail(PROTECT, Some(CloudError::Denied));
        story.cluster.cloud.limit_capacity(&story.name, Some(4));
        story.ask(Request::Increase(2)).unwrap();
        story.set_busy(&live[3], true);
        if seen_by_watches {
            story.wait(10);
        }
        assert!(matches!(story.ask(Request::Decrease(2)), Err(Refusal::Unsafe(_))));
        story.wait(300);
        assert_eq!(story.desired(), 6);

        // With no session to lose, failover works without the permission.
        story.set_busy(&live[3], false);
        story.wait(10);
        story.ask(Request::Decrease(2)).unwrap();
        assert_eq!(
            (story.desired(), story.stored()["groups"]["games"].get("protected")),
            (4, None)
        );
    }
}

#[test]
fn a_busy_instance_that_is_not_yet_in_service_stops_a_cancel() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.cluster.cloud.limit_capacity(&story.name, Some(4));
    story.ask(Request::Increase(2)).unwrap();
    story.set_busy(&live[3], true);
    story.plan();
    story.edit(|group| group.instances[3].state = InstanceState::Pending);
    assert!(matches!(story.ask(Request::Decrease(2)), Err(Refusal::Unsafe(_))));
}

#[test]
fn a_terminate_with_no_reply_is_not_repeated_while_it_may_land() {
    const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";
    let (mut story, live) = running(Mode::Plugin, 0);
    story.scale(0, HOLD + 10);
    story.fail(TERMINATE, Some(CloudError::Unavailable));
    story.delete(&live[..1]).unwrap_err();
    story.fail(TERMINATE, None);
    story.wait(50);
    assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unavailable(_))));
    story.delete(&live[1..2]).unwrap();
    story.wait(10);
    story.delete(&live[..1]).unwrap();
    assert_eq!(story.desired(), 2);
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

#[test]
fn no_write_reaches_a_group_that_is_not_this_clusters() {
    for mode in [Mode::Plugin, Mode::Alongside, Mode::Standalone] {
        let mut story = Story::new(mode, 0, 50);
        story.edit(|group| {
            (group.chosen_by, group.desired) = (ChosenBy::SharedTag, 3);
            group.tags.insert("kubernetes.io/cluster/other".to_owned(), "owned".to_owned());
        });
        story.watch = Box::new(|cluster| cluster.nodes.clear());
        story.scale(30, 30 * 60);
        let delete = Request::Delete { instances: story.live(), placeholders: true };
        for request in [Request::Increase(1), Request::Decrease(1), delete] {
            assert!(
                matches!(story.ask(request), Err(Refusal::Unsafe(why)) if why.contains("alone"))
            );
        }
        let calls = story.cluster.cloud.stats().calls;
        assert!(calls.keys().all(|(call, _)| call.starts_with("Describe")), "{calls:?}");
    }
}

#[test]
fn no_pod_lands_on_a_node_whose_terminate_call_may_still_land() {
    const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";
    let no_reply: fn(String) -> CloudError = CloudError::Unavailable;
    for (error, tainted_for_a_minute) in [(no_reply, 1), (CloudError::Throttled, 0)] {
        let (mut story, live) = running(Mode::Plugin, 0);
        story.fail(TERMINATE, Some(error));
        story.delete(&live[..1]).unwrap_err();
        story.wait(60);
        assert_eq!(story.tainted(), tainted_for_a_minute);
        story.wait(30);
        assert_eq!(story.tainted(), 0);
    }
}
