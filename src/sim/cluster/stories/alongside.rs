//! The floor as `MinSize`, and the way back.

use fleetnode_core::min_size::{Marks, OPERATOR_TAG};

use super::*;
use crate::executor::release_all;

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
    story.sandbox.cloud.unregister(&story.name);
    story.wait(10);
    assert_eq!((mins(&story), story.protected(), story.desired()), ((2, None), vec![], 10));
    assert_eq!(story.executor.concerns(story.outlook.as_ref().unwrap()), []);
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
    let marks = Marks { operator: 2, old: 5, new: 9, install: 0 };
    story.edit(|group| group.tags = marks.tags());
    story.sandbox.cloud.unregister(&story.name);
    let release = |all| block_on(release_all(&*story.sandbox.cloud, Some(&*story.sandbox), all));
    assert!(release(false).unwrap()[0].1.as_ref().unwrap().contains("another installation"));
    // The wrong namespace shows no records.
    story.sandbox.state.lock().document = None;
    release(false).unwrap();
    assert_eq!(mins(&story).0, 9);
    release(true).unwrap();
    assert_eq!((story.group().cloud.min, story.group().tags.len()), (2, 0));
}
