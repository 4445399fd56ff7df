//! The stored records, through lost terms, damage, rollbacks and replies that leave things out.

use fleetnode_core::cloud::InstanceState;
use serde_json::json;

use super::*;

/// The last of four nodes is busy, and protected.
fn protecting() -> (Story, InstanceId) {
    let (mut story, mut live) = running(Mode::Plugin, 0);
    let id = live.remove(3);
    story.set_busy(&id, true);
    story.wait(10);
    assert!(recorded(&story, &id) && story.protected().contains(&id));
    (story, id)
}

fn recorded(story: &Story, id: &InstanceId) -> bool {
    story.stored()["groups"]["games"]["protected"].to_string().contains(id.as_str())
}

#[test]
fn records_that_are_deleted_cut_short_or_emptied_are_written_again() {
    let emptied = r#"{"version":1,"install":7,"groups":{}}"#;
    for damaged in [None, Some(""), Some(r#"{"version":1,"inst"#), Some(emptied)] {
        let (mut story, id) = protecting();
        story.store(damaged);
        story.wait(10);
        assert!(recorded(&story, &id), "{damaged:?}");
    }
}

#[test]
fn a_later_version_is_never_overwritten_and_sessions_are_protected_all_the_same() {
    for restart in [false, true] {
        let (mut story, live) = running(Mode::Plugin, 0);
        story.store(Some(r#"{"version":2}"#));
        if restart {
            story.restart();
        }
        story.wait(10);
        story.set_busy(&live[3], true);
        story.wait(60);
        assert!(story.protected().contains(&live[3]));
        assert!(story.failures().contains("version 2"));
        assert!(story.release(true, true).is_err());
        assert_eq!(story.stored(), json!({"version": 2}));

        story.store(None);
        story.wait(10);
        assert!(recorded(&story, &live[3]) && story.failures().is_empty());
    }
}

#[test]
fn every_term_starts_from_the_stored_records() {
    let (mut story, first) = protecting();
    let second = story.live().remove(2);
    story.set_busy(&second, true);
    // Another replica leads in between, and this one never notices.
    Story { replicas: 6, ..Story::start(story.cluster.clone(), story.mode, false) }.wait(10);
    *story.term.lock() = Some(Term::new(2));
    story.wait(10);
    assert!(recorded(&story, &first) && recorded(&story, &second));
}

#[test]
fn the_record_of_an_instance_stays_until_its_absence_has_lasted() {
    for (away, kept) in [(30, true), (590, true), (620, false)] {
        let (mut story, id) = protecting();
        let instance = story.group().instances.remove(3);
        story.edit(|group| (_, group.desired) = (group.instances.remove(3), 3));
        story.wait(away);
        assert_eq!(recorded(&story, &id), kept, "{away} s");
        story.edit(|group| (_, group.desired) = (group.instances.push(instance), 4));
        story.scale(0, 30);
        assert_eq!(story.protected().contains(&id), !kept);
    }
}

#[test]
fn the_records_of_a_group_stay_until_its_absence_has_lasted() {
    let (mut story, id) = protecting();
    story.cluster.cloud.unregister(&story.name);
    story.fail("DescribeAutoScalingGroups", Some(CloudError::NotFound));
    story.wait(590);
    assert!(recorded(&story, &id));
    story.wait(60);
    assert_eq!(story.stored()["groups"], json!({}));
}

#[test]
fn an_instance_on_standby_is_not_forgotten_when_its_group_is_released() {
    let (mut story, id) = protecting();
    story.edit(|group| (group.instances[3].state, group.desired) = (InstanceState::Inactive, 3));
    story.cluster.cloud.unregister(&story.name);
    story.wait(1200);
    assert!(story.release(true, false).unwrap().contains("stays protected"));
    assert!(recorded(&story, &id));
    story.edit(|group| (group.instances[3].state, group.desired) = (InstanceState::Running, 4));
    story.wait(40);
    assert_eq!(story.protected(), []);
}

#[test]
fn stored_times_from_a_clock_that_was_ahead_or_behind_count_from_the_start_of_the_term() {
    for at in ["1969-12-31T00:00:00Z", "1970-01-02T00:00:00Z"] {
        let (mut story, live) = running(Mode::Plugin, 0);
        let games = json!({"ending": {live[0].as_str(): at}, "lowering": [3, at]});
        story.store(Some(
            &json!({"version": 1, "install": 7, "groups": {"games": games}}).to_string(),
        ));
        story.restart();
        story.wait(10);
        assert!(matches!(story.delete(&live[..1]), Err(Refusal::Unavailable(_))), "{at}");
        story.wait(50);
        story.delete(&live[..1]).unwrap();
    }
}

#[test]
fn a_taint_that_standalone_left_is_lifted_in_any_mode_and_in_a_group_that_is_let_go() {
    let modes = [(Mode::Plugin, true), (Mode::Alongside, true), (Mode::Standalone, false)];
    for (mode, registered) in modes {
        let (mut story, live) = running(Mode::Standalone, 0);
        story.wait(HOLD);
        assert_eq!(story.tainted(), 2);
        if !registered {
            story.cluster.cloud.unregister(&story.name);
        }
        story.mode = mode;
        story.restart();
        story.wait(HOLD + 10);
        assert_eq!((story.tainted(), story.live()), (0, live));
    }
}

#[test]
fn standalone_keeps_an_empty_node_that_the_operator_protected() {
    let (mut story, live) = running(Mode::Standalone, 0);
    story.edit(|group| group.instances[0].protected = true);
    story.scale(0, 300);
    assert_eq!(story.live(), live[..1]);
}
