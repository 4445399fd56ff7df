//! Deletes, cancelled capacity, scale-in protection, and `standalone`'s own removals.

use fleetnode_core::cloud::InstanceState;
use fleetnode_core::cluster::Node;

use super::*;

#[test]
fn a_second_delete_lowers_nothing() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.delete(&[live[0].clone(), live[0].clone()]).unwrap();
    story.restart();
    story.wait(10);
    story.delete(&live[..1]).unwrap();
    assert_eq!((story.desired(), story.live()), (3, live[1..].to_vec()));
}

#[test]
fn a_bad_batch_is_refused_before_anything_is_terminated() {
    let (story, live) = running(Mode::Plugin, 2);
    let foreign = [live[0].clone(), "i-0123".into()];
    assert!(matches!(story.delete(&foreign), Err(Refusal::Invalid(_))));
    assert!(matches!(story.delete(&live[..3]), Err(Refusal::OutOfBounds(_))));
    // The watches have not yet shown this session.
    story.set_busy(&live[1], true);
    assert!(matches!(story.delete(&live[..2]), Err(Refusal::Unsafe(why)) if why.contains("busy")));
    assert_eq!((story.desired(), story.live()), (4, live));
}

#[test]
fn a_second_node_object_of_the_same_machine_does_not_hide_a_session() {
    for first in [true, false] {
        let (mut story, live) = running(Mode::Plugin, 0);
        story.watch = Box::new(move |cluster| {
            let created = Timestamp::MAX;
            let twin = Node { name: "twin".into(), created, ..cluster.nodes[0].clone() };
            cluster.nodes.insert(if first { 0 } else { cluster.nodes.len() }, twin);
        });
        story.wait(10);
        story.set_busy(&live[0], true);
        assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unsafe(_))));
    }
}

#[test]
fn a_node_with_no_usable_provider_id_is_not_taken_for_an_instance_that_never_joined() {
    for (mode, written) in
        [(Mode::Standalone, ""), (Mode::Plugin, "k3s://ip-10-0-0-1"), (Mode::Plugin, "aws:////ID")]
    {
        let (mut story, live) = running(mode, 0);
        story.set_busy(&live[3], true);
        let id = written.replace("ID", live[3].as_str());
        story.watch = Box::new(move |cluster| {
            cluster
                .nodes
                .iter_mut()
                .filter(|it| it.busy)
                .for_each(|it| it.provider_id = id.as_str().into());
        });
        story.wait(20 * 60);
        let refusal = story.delete(&live[3..]);
        assert!(matches!(refusal, Err(Refusal::Unsafe(why)) if why.contains("provider ID")));
        assert!(story.live().iter().all(|id| live.contains(id)), "none is bought in its place");
        assert!(story.live().contains(&live[3]), "{written}");
        assert!(story.view.as_ref().unwrap().plan.groups[0].warnings[0].contains("providerID"));
    }
}

#[test]
fn nothing_is_deleted_while_the_cluster_is_unknown() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.watch = Box::new(|cluster| cluster.stale = true);
    story.wait(10);
    assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unavailable(_))));
    story.restart();
    assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unavailable(_))));
    assert_eq!(story.live(), live);
}

#[test]
fn a_dead_instance_is_replaced_and_not_bought_back_by_an_old_plan() {
    let (mut story, live) = running(Mode::Plugin, 0);
    let dead = story.group().instances[0].provider_id.clone();
    story.watch = Box::new(move |cluster| cluster.nodes.retain(|node| node.provider_id != dead));
    story.scale(12, 20 * 60);
    let (desired, floor) = (story.desired(), story.min_size());
    assert_eq!(desired, floor + 1);
    story.delete(&live[..1]).unwrap();
    story.carry_out();
    assert_eq!(story.desired(), floor);
}

#[test]
fn a_failed_launch_is_cancelled_with_the_running_instances_out_of_the_clouds_reach() {
    let (mut story, _) = running(Mode::Plugin, 0);
    story.cluster.cloud.limit_capacity(&story.name, Some(6));
    story.scale(30, 20);
    assert_eq!(story.desired(), 10, "two instances cannot be protected yet");
    story.wait(BOOT);
    assert_eq!((story.desired(), story.min_size(), story.protected()), (6, 6, story.live()));
    story.wait(80);
    assert_eq!((story.desired(), story.protected()), (6, vec![]));
}

#[test]
fn a_launch_that_fails_altogether_is_cancelled_at_once() {
    let (mut story, _) = running(Mode::Plugin, 0);
    story.cluster.cloud.limit_capacity(&story.name, Some(4));
    story.scale(30, 10);
    assert_eq!(story.desired(), 10);
    story.wait(10);
    assert_eq!(story.desired(), 4);
}

#[test]
fn placeholders_that_the_min_keeps_are_not_reported_as_deleted() {
    let (mut story, _) = running(Mode::Plugin, 4);
    story.cluster.cloud.limit_capacity(&story.name, Some(4));
    story.edit(|group| (group.cloud.min, group.desired) = (6, 6));
    story.wait(10);
    let placeholders = Request::Delete { instances: Vec::new(), placeholders: true };
    assert!(matches!(story.ask(placeholders), Err(Refusal::OutOfBounds(_))));
}

#[test]
fn cluster_autoscalers_failed_launch_is_left_for_it_to_see() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.cluster.cloud.limit_capacity(&story.name, Some(5));
    story.ask(Request::Increase(4)).unwrap();
    story.wait(120);
    assert_eq!(story.desired(), 8);
    // From 1.36 it gives up the whole increase, although one instance came.
    story.ask(Request::Decrease(4)).unwrap();
    assert_eq!((story.desired(), &story.live()[..4]), (5, &live[..]));
    assert!(matches!(story.ask(Request::Decrease(1)), Err(Refusal::Unsafe(_))));

    story.ask(Request::Increase(4)).unwrap();
    story.wait(170);
    assert_eq!(story.desired(), 5, "it never came back for its placeholders");
}

#[test]
fn only_fleetnodes_own_protection_is_lifted_also_after_a_restart() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.edit(|group| group.instances[2].protected = true);
    live[2..].iter().for_each(|id| story.set_busy(id, true));
    story.wait(10);
    assert_eq!(story.protected(), live[2..]);

    story.restart();
    live[2..].iter().for_each(|id| story.set_busy(id, false));
    story.wait(HOLD);
    assert_eq!(story.protected(), live[2..]);
    story.wait(10);
    assert_eq!(story.protected(), live[2..3]);
}

#[test]
fn protection_is_lifted_from_an_instance_that_was_away_on_standby() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.set_busy(&live[3], true);
    story.wait(10);
    story.edit(|group| (group.instances[3].state, group.desired) = (InstanceState::Inactive, 3));
    story.wait(30);
    story.edit(|group| (group.instances[3].state, group.desired) = (InstanceState::Running, 4));
    assert_eq!(story.protected(), live[3..]);
    story.wait(20);
    assert_eq!(story.protected(), []);
}

#[test]
fn a_cancel_does_not_trust_a_read_to_show_that_protection_was_lifted() {
    let (mut story, live) = running(Mode::Plugin, 0);
    live.iter().for_each(|id| story.set_busy(id, true));
    story.cluster.cloud.limit_capacity(&story.name, Some(4));
    story.ask(Request::Increase(2)).unwrap();
    story.wait(10);
    let calls = || story.cluster.cloud.stats().calls[&("SetInstanceProtection", "ok")];
    let before = calls();
    story.ask(Request::Decrease(2)).unwrap();
    assert_eq!(calls(), before + 1);
}

#[test]
fn a_new_leader_does_not_trust_a_read_that_hides_the_last_ones_cancel() {
    let (mut story, live) = running(Mode::Plugin, 0);
    story.cluster.cloud.limit_capacity(&story.name, Some(4));
    story.ask(Request::Increase(2)).unwrap();
    story.ask(Request::Decrease(2)).unwrap();
    story.restart();
    story.edit(|group| group.desired = 6);
    story.wait(10);
    assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unavailable(_))));
    story.wait(10);
    story.delete(&live[..1]).unwrap();
}

#[test]
fn standalone_removes_empty_nodes_after_the_hold_and_keeps_the_annotated_one() {
    let (mut story, live) = running(Mode::Standalone, 0);
    story.watch = Box::new(|cluster| cluster.nodes[0].scale_down_disabled = true);
    story.scale(0, HOLD - 10);
    assert_eq!(story.live(), live);
    story.wait(60);
    assert_eq!((story.desired(), story.live()), (1, live[..1].to_vec()));
}

#[test]
fn standalone_lifts_its_taint_when_demand_returns_or_after_a_restart() {
    for restart in [false, true] {
        let (mut story, live) = running(Mode::Standalone, 0);
        story.wait(HOLD);
        assert_eq!(story.tainted(), 2);
        if restart {
            story.restart();
        }
        story.scale(12, 20);
        assert_eq!((story.tainted(), story.cluster.waiting(), story.live()), (0, 0, live));
    }
}

#[test]
fn standalone_replaces_an_instance_that_never_joins_even_at_max() {
    for max in [1, 5] {
        let mut story = Story::new(Mode::Standalone, 0, max);
        story.scale(3, 20);
        let dead = story.group().instances.remove(0);
        let (id, node) = (dead.id.clone(), dead.provider_id.clone());
        story.watch = Box::new(move |cluster| cluster.nodes.retain(|it| it.provider_id != node));
        story.wait(10 * 60);
        assert!(story.live().contains(&id));
        story.wait(10 * 60);
        assert!(!story.live().contains(&id));
        assert_eq!((story.desired(), story.live().len()), (1, 1));
    }
}
