//! Cron lines, schedules, chains and KEDA's trigger.

use super::*;
use crate::demand::Known;
use crate::policy::cron::{Cron, time_zone};

fn firings(line: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let cron = Cron::parse(line, time_zone(zone).unwrap()).unwrap();
    std::iter::successors(cron.next(at(after)), |last| cron.next(*last))
        .take(count)
        .map(|firing| firing.strftime("%m-%d %H:%M").to_string())
        .collect()
}

#[test]
fn cron_syntax() {
    // 1 January 2027 is a Friday.
    for (line, expected) in [
        ("* * * * *", ["01-01 00:01", "01-01 00:02", "01-01 00:03"]),
        ("10/20 1 ? * *", ["01-01 01:10", "01-01 01:30", "01-01 01:50"]),
        ("0 8-18/5,9 * * *", ["01-01 08:00", "01-01 09:00", "01-01 13:00"]),
        ("0 0 * FEB sun-Mon", ["02-01 00:00", "02-07 00:00", "02-08 00:00"]),
        ("0 0 5 * 1", ["01-04 00:00", "01-05 00:00", "01-11 00:00"]),
        ("0 0 */2 * 1", ["01-03 00:00", "01-04 00:00", "01-05 00:00"]),
        ("0 0 */1 * 1", ["01-04 00:00", "01-11 00:00", "01-18 00:00"]),
        ("0 0 31 * *", ["01-31 00:00", "03-31 00:00", "05-31 00:00"]),
    ] {
        assert_eq!(firings(line, "UTC", "2027-01-01T00:00:00Z", 3), expected, "{line}");
    }
    let bad = ["0 0 * * 7", "0 0 L * *", "0 0 * * 1#2", "60 * * * *", "*/0 * * * *", "5-1 * * * *"];
    for line in bad.into_iter().chain(["0 0 0 * * *", ", * * * *", "1-2-3 * * * *", "@daily", ""]) {
        assert!(Cron::parse(line, time_zone("").unwrap()).is_err(), "{line}");
    }
}

#[test]
fn daylight_saving_skips_and_repeats_firings() {
    let new_york = |line, after| firings(line, "America/New_York", after, 3);
    let skipped = new_york("30 2 * * *", "2027-03-13T00:00:00Z");
    assert_eq!(skipped, ["03-13 07:30", "03-15 06:30", "03-16 06:30"]);
    let repeated = new_york("30 1 * * *", "2027-11-07T00:00:00Z");
    assert_eq!(repeated, ["11-07 05:30", "11-07 06:30", "11-08 06:30"]);
    let midnight = firings("0 0 * * *", "America/Havana", "2027-03-13T00:00:00Z", 2);
    assert_eq!(midnight, ["03-13 05:00", "03-15 04:00"]);
}

#[test]
fn a_line_that_never_fires_is_never_active() {
    for line in ["0 0 30 2 *", "@every 24h"] {
        let rules = compile(schedule(line, "1h", "Europe/Berlin", buffer(5, 0, 9))).unwrap();
        for now in [at("2027-01-01T00:00:00Z"), Timestamp::MIN, Timestamp::MAX] {
            assert_eq!(rules.decide(&allocated(0), now), Outcome::Inactive);
            assert_eq!(rules.windows(&allocated(0), now), []);
        }
    }
}

fn afternoon() -> Value {
    chain([schedule("0 14 * * *", "1h", "", buffer(20, 65, 100)), buffer(20, 0, 100)])
}

#[test]
fn a_window_opens_90_seconds_early_and_closes_on_time() {
    for (time, expected, applied) in [
        ("13:58:30", (60, false), "Chain:b:Buffer"),
        ("13:58:31", (65, true), "Chain:a:Schedule"),
        ("14:59:59", (65, true), "Chain:a:Schedule"),
        ("15:00:00", (60, false), "Chain:b:Buffer"),
    ] {
        let now = at(&format!("2027-01-01T{time}Z"));
        assert_eq!(decided(afternoon(), &allocated(40), now), expected, "{time}");
        assert_eq!(compile(afternoon()).unwrap().active(now).next().unwrap().applied(), applied);
    }
}

fn spans(windows: &[Known]) -> Vec<String> {
    let show = |at: Timestamp| at.strftime("%d %H:%M:%S%.f").to_string();
    let span = |window: &Known| {
        format!(
            "{}..{} {}",
            show(window.from),
            window.until.map(show).unwrap_or_default(),
            window.replicas
        )
    };
    windows.iter().map(span).collect()
}

fn windows(policy: Value, now: &str) -> Vec<String> {
    spans(&compile(policy).unwrap().windows(&allocated(40), at(now)))
}

#[test]
fn coming_windows() {
    let coming = windows(afternoon(), "2027-01-01T12:00:00Z");
    assert_eq!(coming.len(), 4);
    assert_eq!(coming[..2], ["01 13:58:30..01 15:00:00 65", "02 13:58:30..02 15:00:00 65"]);
    assert_eq!(windows(afternoon(), "2027-01-01T14:10:00Z")[0], "01 14:10:00..01 15:00:00 65");

    let dense = schedule("*/5 18-19 * * *", "10m", "Asia/Tokyo", buffer(1, 0, 99));
    assert_eq!(windows(dense, "2027-01-01T00:00:00Z")[0], "01 08:58:30..01 11:05:00 41");
    assert!(windows(buffer(1, 0, 99), "2027-01-01T00:00:00Z").is_empty());
}

#[test]
fn the_end_of_a_quiet_window_is_known_demand() {
    let night = chain([schedule("@daily", "6h", "", buffer(1, 0, 99)), buffer(30, 0, 99)]);
    let coming = windows(night, "2027-01-01T05:00:00Z");
    assert_eq!(coming[..2], ["01 05:00:00..01 06:00:00 41", "01 06:00:00..01 23:58:30 70"]);
}

#[test]
fn a_webhook_hides_the_windows_behind_it_only() {
    let webhook = json!({"type": "Webhook", "webhook": {"url": "http://a"}});
    let event = schedule("0 14 * * *", "1h", "", buffer(20, 0, 100));
    assert!(windows(chain([webhook.clone(), event.clone()]), "2027-01-01T00:00:00Z").is_empty());
    assert_eq!(windows(chain([event, webhook]), "2027-01-01T00:00:00Z").len(), 4);
}

#[test]
fn between_includes_both_ends_and_needs_no_duration() {
    let mut policy = schedule("0 3 * * *", "", "", buffer(20, 0, 100));
    policy["schedule"]["between"] =
        json!({"start": "2027-01-02T10:00:00+01:00", "end": "2027-01-02T12:00:00Z"});
    let rules = compile(policy.clone()).unwrap();
    for (time, active) in [("08:59:59", 0), ("09:00:00", 1), ("12:00:00", 1), ("12:00:01", 0)] {
        assert_eq!(rules.active(at(&format!("2027-01-02T{time}Z"))).count(), active, "{time}");
    }
    assert_eq!(rules.next_change(at("2027-01-01T00:00:00Z")), Some(at("2027-01-02T09:00:00Z")));
    assert_eq!(windows(policy, "2027-01-01T00:00:00Z"), ["02 09:00:00..02 12:00:00 60"]);
}

fn trigger(zone: &str, start: &str, end: &str, count: &str) -> Result<CronTrigger, Invalid> {
    let metadata = [("timezone", zone), ("start", start), ("end", end), ("desiredReplicas", count)];
    CronTrigger::new(&metadata.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
}

#[test]
fn a_keda_trigger_runs_from_start_until_just_before_end() {
    let night = trigger("Europe/Berlin", "0 22 * * *", "0 6 * * *", "30").unwrap();
    for (time, expected) in
        [("20:59:59", None), ("21:00:00", Some(30)), ("04:59:59", Some(30)), ("05:00:00", None)]
    {
        assert_eq!(night.replicas_at(at(&format!("2027-01-01T{time}Z"))), expected, "{time}");
    }
    // The clocks go forward in the first night.
    let coming = spans(&night.windows(at("2027-03-27T12:00:00Z"), 25));
    assert_eq!(coming.len(), 4);
    assert_eq!(coming[..2], ["27 21:00:00..28 04:00:00 25", "28 20:00:00..29 04:00:00 25"]);
}

#[test]
fn a_bad_trigger_names_its_key() {
    for (made, key) in [
        (trigger("", "0 1 * * *", "0 2 * * *", "1"), "timezone"),
        (trigger("UTC", "@daily", "0 2 * * *", "1"), "start"),
        (trigger("UTC", "0 1 * * *", "0 1 * * *", "1"), "end"),
        (trigger("UTC", "0 1 * * *", "0 2 * * *", "0"), "desiredReplicas"),
    ] {
        assert_eq!(made.unwrap_err().field, key);
    }
}
