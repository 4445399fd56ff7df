//! The floor as `MinSize`, and the way back.

use fleetnode_core::min_size::{FLOOR_TAG, FloorTags, OPERATOR_TAG};

use super::*;

/// A group whose operator's min is 2, at a peak of 10.
fn at_peak() -> Story {
    let mut story = Story::new(Mode::Alongside, 2, 50);
    story.scale(30, BOOT + 20);
    assert_eq!(mins(&story), (10, Some("2".to_owned())));
    story
}

/// `MinSize`, and the operator's tag.
fn mins(story: &Story) -> (u32, Option<String>) {
    (story.group().cloud.min, story.group().tags.remove(OPERATOR_TAG))
}

#[test]
fn an_idle_group_is_not_even_tagged() {
    let mut story = Story::new(Mode::Alongside, 2, 50);
    story.scale(3, 120);
    assert_eq!(mins(&story), (2, None));
}

#[test]
fn min_size_falls_after_the_hold_and_desired_capacity_stays() {
    let mut story = at_peak();
    story.restart();
    story.scale(0, HOLD);
    assert_eq!(mins(&story).0, 10);
    story.wait(10);
    assert_eq!((mins(&story).0, story.desired()), (2, 10));
}

#[test]
fn an_outside_edit_becomes_the_operators_min() {
    let mut story = at_peak();
    story.edit(|group| group.cloud.min = 4);
    story.wait(10);
    assert_eq!(mins(&story), (10, Some("4".to_owned())));
    story.scale(0, HOLD + 10);
    assert_eq!(mins(&story).0, 4);

    story.edit(|group| drop(group.tags.insert(OPERATOR_TAG.to_owned(), "3".to_owned())));
    story.wait(HOLD + 20);
    assert_eq!(mins(&story), (3, Some("3".to_owned())));
}

#[test]
fn tags_that_are_deleted_while_fleetnode_is_down_are_restored() {
    let mut story = at_peak();
    story.edit(|group| group.tags.clear());
    story.restart();
    story.wait(10);
    assert_eq!(mins(&story), (10, Some("2".to_owned())));
    story.scale(0, HOLD + 10);
    assert_eq!(mins(&story).0, 2);
}

#[test]
fn an_unregistered_group_is_released() {
    let mut story = at_peak();
    story.set_busy(&story.live()[0], true);
    story.wait(10);
    assert_eq!(story.protected().len(), 1);
    story.cluster.cloud.unregister(&story.name);
    story.wait(10);
    assert_eq!((mins(&story), story.protected(), story.desired()), ((2, None), vec![], 10));
    assert_eq!(story.executor.concerns(story.view.as_ref().unwrap()), []);
}

#[test]
fn another_mode_takes_the_floor_down() {
    let mut story = at_peak();
    story.mode = Mode::Plugin;
    story.restart();
    story.wait(HOLD + 10);
    assert_eq!((mins(&story), story.min_size()), ((2, None), 10));
}

#[test]
fn release_finds_groups_by_their_tags_and_spares_another_installations() {
    let story = Story::new(Mode::Alongside, 9, 50);
    let marks = FloorTags { operator: 2, old: 5, new: 9, install: 0 };
    story.edit(|group| group.tags = marks.tags());
    story.cluster.cloud.unregister(&story.name);
    let release = |all| story.release(true, all);
    assert!(release(false).unwrap().contains("another installation"));
    // The wrong namespace shows no records.
    story.store(None);
    release(false).unwrap();
    assert_eq!(mins(&story).0, 9);
    release(true).unwrap();
    assert_eq!((story.group().cloud.min, story.group().tags.len()), (2, 0));
}

#[test]
fn without_a_cluster_release_keeps_to_the_groups_that_the_flags_name() {
    let story = at_peak();
    story.cluster.cloud.unregister(&story.name);
    assert!(story.release(false, false).unwrap().contains("left alone"));
    assert_eq!(mins(&story).0, 10);
    story.release(true, false).unwrap();
    assert_eq!(mins(&story), (2, None));

    let story = at_peak();
    story.release(false, false).unwrap();
    assert_eq!(mins(&story), (2, None));
}

#[test]
fn another_installations_tags_stay_in_every_mode_and_in_release() {
    for mode in [Mode::Plugin, Mode::Alongside, Mode::Standalone] {
        let mut story = Story::new(mode, 8, 50);
        let tags = FloorTags { operator: 2, old: 8, new: 8, install: 1234 }.tags();
        story.edit(|group| group.tags = tags.clone());
        story.scale(30, 120);
        assert_eq!(story.failures().contains("another installation"), mode == Mode::Alongside);
        story.release(true, false).unwrap();
        assert_eq!((story.group().cloud.min, story.group().tags, story.desired()), (8, tags, 10));
    }
}

#[test]
fn the_floor_before_the_last_is_the_operators_if_they_set_it() {
    let mut story = Story::new(Mode::Alongside, 2, 50);
    story.scale(24, BOOT + 20);
    story.scale(12, HOLD + 10);
    assert_eq!(mins(&story).0, 4);
    story.edit(|group| group.cloud.min = 8);
    story.scale(0, 300);
    assert_eq!(mins(&story), (8, Some("8".to_owned())));
}

#[test]
fn a_group_that_is_made_again_keeps_its_min_although_that_was_the_floor() {
    let mut story = Story::new(Mode::Alongside, 2, 50);
    story.edit(|group| group.id = Some("first".to_owned()));
    story.scale(30, BOOT + 20);
    story.edit(|group| (group.id, group.tags) = (Some("second".to_owned()), Default::default()));
    story.restart();
    story.scale(0, 300);
    story.release(true, false).unwrap();
    assert_eq!(mins(&story), (10, None));
}

#[test]
fn no_terraform_apply_loses_the_operators_min() {
    // It writes its own min, new or not, and may delete either tag or both.
    for min in [2, 5, 14] {
        for deleted in [&[][..], &[OPERATOR_TAG], &[FLOOR_TAG], &[OPERATOR_TAG, FLOOR_TAG]] {
            let mut story = Story::new(Mode::Alongside, 2, 50);
            story.scale(15, 10);
            story.scale(30, BOOT + 20);
            story.edit(|group| {
                group.cloud.min = min;
                group.tags.retain(|key, _| !deleted.contains(&key.as_str()));
            });
            story.wait(30);
            assert_eq!(mins(&story).0, min.max(10), "{min}, {deleted:?}");
            story.scale(0, HOLD + 30);
            assert_eq!(mins(&story).0, min, "{deleted:?}");
        }
    }
}

#[test]
fn min_size_rises_in_the_call_that_raises_the_group() {
    let story = at_peak();
    let calls = story.cluster.cloud.stats().calls;
    assert_eq!(calls.get(&("SetDesiredCapacity", "ok")), None);
    assert_eq!(calls[&("UpdateAutoScalingGroup", "ok")], 1);
}

#[test]
fn pods_do_not_wait_for_a_min_size_that_cannot_be_written() {
    let errors = [CloudError::Denied, CloudError::Throttled, CloudError::Unavailable];
    for (operation, error) in errors.into_iter().flat_map(|error: fn(String) -> CloudError| {
        [("CreateOrUpdateTags", error), ("UpdateAutoScalingGroup", error)]
    }) {
        let mut story = Story::new(Mode::Alongside, 2, 50);
        story.fail(operation, Some(error));
        story.scale(30, 30);
        assert_eq!(story.desired(), 10, "{:?}", error(operation.to_owned()));
        assert!(story.failures().contains("cannot set MinSize"));
        let protections = story.cluster.cloud.stats().calls[&("SetInstanceProtection", "ok")];
        assert!(
            protections > 0,
            "a lower size from cluster-autoscaler could end a running instance"
        );
    }
}

#[test]
fn a_floor_or_tags_that_land_late_do_not_become_the_operators_min() {
    for late_tags in [false, true] {
        let mut story = Story::new(Mode::Alongside, 2, 50);
        story.fail("UpdateAutoScalingGroup", Some(CloudError::Unavailable));
        story.scale(18, 10);
        let tags = story.group().tags;
        story.fail("UpdateAutoScalingGroup", None);
        story.scale(36, 40);
        assert_eq!(mins(&story).0, 12);
        story.edit(|group| if late_tags { group.tags = tags } else { group.cloud.min = 6 });
        story.scale(0, 300);
        assert_eq!(mins(&story), (2, Some("2".to_owned())));
    }
}

#[test]
fn the_operators_new_min_outlasts_tags_that_fail_or_land_late() {
    let errors: [fn(String) -> CloudError; 2] = [CloudError::Throttled, CloudError::Unavailable];
    for error in errors {
        let mut story = at_peak();
        story.fail("CreateOrUpdateTags", Some(error));
        story.edit(|group| group.cloud.min = 3);
        story.wait(60);
        story.fail("CreateOrUpdateTags", None);
        story.scale(0, 300);
        assert_eq!(mins(&story), (3, Some("3".to_owned())));
    }

    let mut story = at_peak();
    let late = story.group().tags;
    story.fail("CreateOrUpdateTags", Some(CloudError::Unavailable));
    story.edit(|group| group.tags.clear());
    story.wait(10);
    story.fail("CreateOrUpdateTags", None);
    story.edit(|group| group.cloud.min = 3);
    story.wait(80);
    assert_eq!(mins(&story), (10, Some("3".to_owned())));
    story.edit(|group| group.tags = late);
    story.scale(0, 300);
    assert_eq!(mins(&story), (3, Some("3".to_owned())));
}
