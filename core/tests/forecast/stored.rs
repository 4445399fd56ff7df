//! What is learned, as it is kept.

use fleetnode_core::forecast::{MAX_ENCODED_BYTES, Unreadable};

use super::*;

/// Clusters hold text like this. It must stay readable, and so must never be edited.
const VERSION_1: &str = r#"{"version":1,
  "groups":[{"name":"games","seen":1767830400,"boots":[80,75,90]}],
  "fleets":[{"name":"Fleet/default/arena","seen":1767830400,"errors":[4.0,10000.0],
    "series":[{"every":86400,"due":1767873600,"misses":0,
      "jumps":[[1767614400,50,500],[1767700800,50,500],[1767787200,50,500]]}]}]}"#;

#[test]
fn version_1_is_read() {
    use fleetnode_core::cloud::{Bounds, Group};

    let mut story =
        Story { learned: Learned::decode(VERSION_1.as_bytes()).unwrap(), ..Story::new() };
    let groups = [Arc::new(Group::new("games".into(), Bounds { min: 0, max: 9 }))];
    story.boot_times = story.learned.boot_times(&story.cluster, &groups, None, at(3 * DAY));
    assert_eq!(story.boot_times["games"], Duration::from_secs(80));
    assert_eq!(story.error(), 0.02);
    assert!(story.play(3 * DAY..3 * DAY + 12 * HOUR - 80, |_| 50) > 500);
}

#[test]
fn a_margin_survives_a_restart() {
    let mut story = Story::new();
    story.play(0..HOUR, noisy(1000, 50));
    let error = story.error();
    story.restart();
    assert!(error > 0.01 && (story.error() - error).abs() < 1e-6);
    story.see(HOUR, 1000);
    assert!(story.see(HOUR + 10, 1001) > 1020);
}

#[test]
fn a_fleet_that_was_stored_without_scores_goes_on_with_its_trend_and_margin() {
    let mut story =
        Story { learned: Learned::decode(VERSION_1.as_bytes()).unwrap(), ..Story::new() };
    story.see(3 * DAY, 999);
    assert_eq!(story.see(3 * DAY + 10, 1000), 1030);
    assert_eq!(story.demand().forecast_basis, "its trend and margin");
}

#[test]
fn scores_and_the_daily_pattern_survive_a_restart() {
    let mut story = Story::new();
    story.play(0..23 * HOUR, waves);
    let (before, rule) = (story.learned.encode(), story.demand().forecast_basis);
    assert!(String::from_utf8_lossy(&before).contains(r#""daily":["#));
    story.restart();
    assert_eq!(story.learned.encode(), before);
    story.play(23 * HOUR..23 * HOUR + 5 * MINUTE, waves);
    assert_eq!(story.demand().forecast_basis, rule);
    assert!(rule.contains("latest"), "{rule}");
}

#[test]
fn scores_go_before_any_fleet_does() {
    let mut story = Story::new();
    story.cluster.fleets.extend((0..3000).map(|number| fleet(&number.to_string())));
    for second in (0..10 * MINUTE).step_by(10) {
        let replicas = noisy(100, 3)(second);
        story.cluster.fleets.iter_mut().for_each(|demand| demand.replicas = replicas);
        story.see(second, noisy(1000, 30)(second));
    }
    let json = story.learned.encode();
    assert!(json.len() <= MAX_ENCODED_BYTES);
    let stored: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let fleets = stored["fleets"].as_array().unwrap();
    assert_eq!((fleets.len(), &fleets[0]["name"]), (3001, &"Fleet/default/arena".into()));
    assert!(fleets[0]["rules"].is_object() && fleets[3000]["rules"].is_null());
}

#[test]
fn what_cannot_be_read_says_why() {
    let newer = Learned::decode(br#"{"version":2,"fleets":7}"#).unwrap_err();
    assert_eq!(newer.to_string(), "it has version 2, and this fleetnode reads version 1");
    let far_off = VERSION_1.replace("1767873600", &i64::MAX.to_string());
    for damaged in ["", "[]", &VERSION_1[..99], &far_off] {
        assert!(
            matches!(Learned::decode(damaged.as_bytes()), Err(Unreadable::Damaged(_))),
            "{damaged}"
        );
    }
}

#[test]
fn any_number_of_fleets_fits_and_recurring_jumps_are_the_last_to_go() {
    let mut story = Story::new();
    story.play(0..3 * DAY, pulse(DAY, 12 * HOUR, HOUR));
    story.cluster.fleets.extend((0..4000).map(|number| fleet(&format!("{number:0>250}"))));
    for (tick, replicas) in [1000, 1000, 5000].into_iter().chain([5000; 12]).enumerate() {
        story.cluster.fleets.iter_mut().for_each(|demand| demand.replicas = replicas);
        story.see(3 * DAY + 10 * tick as i64, 50);
    }
    let size = story.learned.encode().len();
    assert!((MAX_ENCODED_BYTES / 2..=MAX_ENCODED_BYTES).contains(&size), "{size}");

    story.restart();
    story.cluster.fleets.truncate(1);
    assert_eq!(story.play(3 * DAY + HOUR..3 * DAY + 12 * HOUR, |_| 50), 500);
}

#[test]
fn a_fleet_that_has_gone_is_forgotten_after_a_day() {
    let mut story = Story::new();
    story.play(0..HOUR, noisy(100, 5));
    let gone = std::mem::replace(story.demand(), fleet("other")).fleet;
    story.play(HOUR..DAY, |_| 1);
    assert!(story.learned.error(&gone).is_some());
    story.play(DAY..DAY + 2 * HOUR, |_| 1);
    assert_eq!(story.learned.error(&gone), None);
}
