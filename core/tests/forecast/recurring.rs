//! Jumps that recur.

use fleetnode_core::demand::Known;

use super::*;

const NOON: i64 = 12 * HOUR;

#[test]
fn the_fourth_jump_of_an_hour_day_or_week_is_bought_for_one_boot_time_ahead() {
    for period in [HOUR, DAY, WEEK] {
        let (mut story, demand) = (Story::new(), pulse(period, 1800, 600));
        let fourth = 3 * period + 1800;
        assert_eq!(story.play(0..fourth - 3 * MINUTE, demand), 0, "{period}");
        assert_eq!(story.play(fourth - 3 * MINUTE..fourth - 2 * MINUTE, demand), 500, "{period}");
        story.play(fourth - 2 * MINUTE..fourth, demand);
        assert_eq!(story.demand().forecast, 500);
        assert_eq!(story.play(fourth..fourth + 50 * MINUTE, demand), 0);
    }
}

#[test]
fn a_jump_that_stops_is_bought_for_twice_more_and_then_never() {
    for period in [HOUR, DAY] {
        let mut story = Story::new();
        story.play(0..4 * WEEK, pulse(period, 1800, 600));
        assert_eq!(story.play(4 * WEEK..4 * WEEK + 2 * period, |_| 50), 500);
        assert_eq!(story.play(4 * WEEK + 2 * period..7 * WEEK, |_| 50), 0, "{period}");
        assert!(!String::from_utf8(story.learned.encode()).unwrap().contains("series"));
    }
}

#[test]
fn a_weekday_jump_outlasts_the_weekend() {
    let demand = |second| if second % WEEK < 5 * DAY { pulse(DAY, NOON, HOUR)(second) } else { 50 };
    let mut story = Story::new();
    let met: Vec<bool> =
        (0..26).map(|day| story.play(day * DAY..(day + 1) * DAY, demand) == 500).collect();
    assert_eq!(met[7..12], [false, true, true, true, true], "Monday has come only once");
    assert_eq!(met[21..26], [true; 5]);
}

#[test]
fn a_jump_whose_time_wanders_is_met_from_its_earliest() {
    let late = [0, 70, -40, -60];
    let demand = |second: i64| pulse(DAY, NOON + late[(second / DAY) as usize], HOUR)(second);
    let mut story = Story::new();
    story.play(0..3 * DAY + NOON - 60 - 2 * MINUTE, demand);
    assert_eq!(story.demand().forecast, 500);
    assert_eq!(story.demand().forecast_basis, "a jump that recurs daily");
}

#[test]
fn jumps_at_other_times_each_day_are_not_bought_for() {
    let demand = |second: i64| pulse(DAY, NOON + second / DAY * 1000, HOUR)(second);
    assert_eq!(Story::new().play(0..WEEK, demand), 0);
}

#[test]
fn a_jump_on_top_of_a_changing_base_is_added_to_it() {
    let demand = |second: i64| 100 * (1 + second / DAY) as u32 + pulse(DAY, NOON, HOUR)(second);
    let mut story = Story::new();
    story.play(0..3 * DAY + NOON - 2 * MINUTE, demand);
    assert_eq!(story.demand().forecast, 900);
}

#[test]
fn a_jump_is_found_in_noise_and_over_several_steps() {
    let demand = |second: i64| {
        let steps = ((second % DAY - NOON) / 30).clamp(0, 5) as u32;
        noisy(50, 3)(second) + if second % DAY < NOON + HOUR { 90 * steps } else { 0 }
    };
    let mut story = Story::new();
    story.play(0..3 * DAY + NOON + 30 - 2 * MINUTE, demand);
    assert!((503..600).contains(&story.demand().forecast), "{}", story.demand().forecast);
}

#[test]
fn a_fleet_at_zero_is_woken_for_and_its_lead_and_max_hold() {
    let demand = |second| pulse(DAY, NOON, HOUR)(second) - 50;
    let mut story = Story::new();
    story.demand().lead = Duration::from_secs(20 * 60);
    story.play(0..3 * DAY + NOON - 22 * MINUTE, demand);
    assert_eq!(story.demand().forecast, 450);
    story.demand().max_replicas = Some(300);
    assert_eq!(story.see(3 * DAY + NOON - 22 * MINUTE, 0), 300);
}

#[test]
fn days_on_which_nobody_watched_are_no_misses() {
    let (mut story, demand) = (Story::new(), pulse(DAY, NOON, HOUR));
    story.play(0..3 * DAY, demand);
    story.restart();
    assert_eq!(story.play(9 * DAY..9 * DAY + NOON - 2 * MINUTE, demand), 500);
}

#[test]
fn a_scheduled_jump_ends_with_its_schedule() {
    let mut story = Story::new();
    for day in 0..5 {
        let (from, until) = (at(day * DAY + NOON), Some(at(day * DAY + NOON + HOUR)));
        let reason = String::new();
        story.demand().known = vec![Known { from, until, replicas: 500, scheduled: true, reason }];
        story.play(day * DAY..(day + 1) * DAY, pulse(DAY, NOON, HOUR));
    }
    story.demand().known.clear();
    assert_eq!(story.play(5 * DAY..6 * DAY, |_| 50), 0);
}

#[test]
fn an_expected_jump_that_outgrows_its_past_is_followed_as_a_ramp() {
    let mut story = Story::new();
    story.play(0..3 * DAY + NOON, pulse(DAY, NOON, HOUR));
    let ramp = |second: i64| 50 + 3 * (second - 3 * DAY - NOON) as u32;
    story.play(3 * DAY + NOON..3 * DAY + NOON + 8 * MINUTE, ramp);
    assert!(story.demand().forecast >= ramp(3 * DAY + NOON + 10 * MINUTE));
}

#[test]
fn a_jump_that_has_come_is_not_expected_on_top_of_itself() {
    let demand = |second: i64| 100 * (1 + second / DAY) as u32 + pulse(DAY, NOON, HOUR)(second);
    let fourth = 3 * DAY + NOON;
    for scheduled in [false, true] {
        let mut story = Story::new();
        story.play(0..fourth - HOUR, demand);
        let (from, reason) = (at(fourth), String::new());
        story.demand().known = vec![Known { from, until: None, replicas: 900, scheduled, reason }];
        story.play(fourth - HOUR..fourth, demand);
        story.see(fourth, 450);
        // Between two samples, and then at each.
        assert_eq!(story.see(fourth + 1, 900), 0);
        assert_eq!(story.play(fourth + 5..fourth + 10 * MINUTE, demand), 0, "{scheduled}");
    }
}

#[test]
fn a_jump_from_long_ago_or_from_the_far_future_buys_nothing() {
    for period in [HOUR, DAY, WEEK] {
        let mut story = Story::new();
        story.play(0..3 * period, pulse(period, 20 * MINUTE, 10 * MINUTE));
        for (weeks, forecast) in [(0, 500), (52, 0), (-52, 0)] {
            let (mut later, start) = (story.clone(), 3 * period + weeks * WEEK);
            later.restart();
            assert_eq!(later.play(start..start + HOUR, |_| 50), forecast, "{period} {weeks}");
        }
    }
}

#[test]
fn jumps_that_fall_in_line_only_by_chance_are_soon_not_bought_for() {
    // A jump comes three hours running, and then moves to another quarter of the hour.
    let demand = |second: i64| {
        let (hour, place) = (second / HOUR, second % HOUR / (15 * MINUTE));
        let jumps = hour / 3 % 4 == place && second % (15 * MINUTE) >= 12 * MINUTE;
        if jumps { 500 } else { 50 }
    };
    let mut story = Story::new();
    let bought = (0..48 * 4).map(|quarter| quarter * 15 * MINUTE).filter(|start| {
        let before = story.play(*start..start + 12 * MINUTE, demand);
        story.play(start + 12 * MINUTE..start + 15 * MINUTE, demand);
        before >= 500
    });
    assert_eq!(Vec::from_iter(bought.map(|start| start / HOUR)), [3, 4, 6]);
}
