//! Trends and margins.

use fleetnode_core::demand::Known;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A replica more every two seconds, decided every `sync` seconds.
fn ramp(sync: i64) -> impl Fn(i64) -> u32 + Copy {
    move |second| 100 + (second / sync * sync / 2) as u32
}

#[test]
fn a_ramp_is_covered_within_five_minutes_however_it_is_sampled() {
    for sync in [5, 15, 30, 45] {
        let (mut story, ramp) = (Story::new(), ramp(sync));
        story.play(0..5 * MINUTE, ramp);
        for second in (5 * MINUTE..HOUR).step_by(5) {
            let (forecast, needed) = (story.see(second, ramp(second)), ramp(second + 120));
            assert!((needed..needed + 150).contains(&forecast), "{sync} {second}: {forecast}");
        }
    }
}

#[test]
fn the_number_of_calls_changes_nothing() {
    let (mut seldom, mut often) = (Story::new(), Story::new());
    seldom.play(0..1800, ramp(30));
    for call in 0..1800 * 3 {
        often.see(call / 3, ramp(30)(call / 3));
    }
    assert_eq!(often.see(1800, 1000), seldom.see(1800, 1000));
}

#[test]
fn a_slower_boot_looks_further_ahead() {
    let mut story = Story::new();
    story.boot_times.insert("games".into(), Duration::from_secs(600));
    story.play(0..HOUR, ramp(30));
    assert!(story.demand().forecast >= ramp(30)(HOUR + 600));
}

#[test]
fn one_jump_is_no_trend_and_nor_are_two() {
    let mut story = Story::new();
    assert_eq!(story.play(0..HOUR, |second| if second < 600 { 10 } else { 200 }), 0);
    let twice = |second: i64| [10, 200, 400][(second / 180).min(2) as usize];
    assert_eq!(Story::new().play(0..HOUR, twice), 0);
    let over_a_minute = |second: i64| 10 + 190 * (second - 600).clamp(0, 60) as u32 / 60;
    assert_eq!(Story::new().play(0..HOUR, over_a_minute), 0);
}

#[test]
fn a_jump_in_a_restless_fleet_gets_its_usual_margin_and_no_more() {
    let mut story = Story::new();
    story.play(0..HOUR, noisy(20, 1));
    let highest = story.play(HOUR..2 * HOUR, noisy(200, 1));
    assert!((201..=245).contains(&highest), "{highest}");
}

#[test]
fn a_fleet_that_goes_flat_gets_nothing_spare_and_is_left_to_sleep() {
    let mut story = Story::new();
    assert!(story.play(0..HOUR, noisy(160, 10)) > 170);
    story.play(HOUR..HOUR + 11 * MINUTE, |_| 160);
    assert_eq!(story.play(HOUR + 11 * MINUTE..DAY, |_| 160), 0);
    story.see(DAY, 160);
    assert_eq!(story.wake, DAY + 5 * MINUTE);
    story.see(DAY + 1, 161);
    assert_eq!(story.wake, DAY + 10);
}

#[test]
fn the_forecast_stops_at_the_scalers_max() {
    let mut story = Story::new();
    story.demand().max_replicas = Some(420);
    assert_eq!(story.play(0..600, ramp(30)), 420);
}

#[test]
fn a_fleets_own_level_overrides_the_flag() {
    let mut paused = Story::new();
    paused.demand().forecast_level = Some(Level::Off);
    assert_eq!(paused.play(0..HOUR, ramp(30)), 0);

    let mut chosen = Story { level: Level::Off, ..Story::new() };
    chosen.demand().forecast_level = Some(Level::Lean);
    assert!(chosen.play(0..HOUR, ramp(30)) > ramp(30)(HOUR));
}

#[test]
fn the_margin_grows_with_the_level_and_with_the_errors() {
    let spare = |level, spread| {
        let mut story = Story { level, ..Story::new() };
        story.play(0..6 * HOUR, noisy(1000, spread));
        story.see(6 * HOUR, 1000).saturating_sub(1000)
    };
    let by_level = [Level::Lean, Level::Balanced, Level::Eager].map(|level| spare(level, 50));
    assert!(by_level.is_sorted_by(|less, more| less < more), "{by_level:?}");
    assert!(spare(Level::Balanced, 5) * 5 < by_level[1]);
}

#[test]
fn nothing_is_learned_from_a_stale_cluster_or_across_a_gap() {
    for stale in [true, false] {
        let mut story = Story::new();
        story.play(0..HOUR, noisy(100, 5));
        let error = story.error();
        if stale {
            story.cluster.stale = true;
            story.play(HOUR..2 * HOUR, ramp(30));
            story.cluster.stale = false;
        }
        assert_eq!(story.play(2 * HOUR..3 * HOUR, |_| 5000), 0);
        assert_eq!(story.error(), error);
    }
}

#[test]
fn steps_that_a_schedule_explains_are_no_trend_and_no_error() {
    let stairs = |second: i64| 100 + 100 * (second / 300) as u32;
    let (mut told, mut untold) = (Story::new(), Story::new());
    told.demand().known = (1..12)
        .map(|step| Known {
            from: at(step * 300),
            until: None,
            replicas: stairs(step * 300),
            scheduled: true,
            reason: String::new(),
        })
        .collect();
    assert_eq!((told.play(0..HOUR, stairs), told.error()), (0, 0.0));
    assert!(untold.play(0..HOUR, stairs) > 0 && untold.error() > 0.0);
}

#[test]
fn a_ramp_is_followed_inside_an_open_window() {
    let (mut story, mut plain) = (Story::new(), Story::new());
    for second in (0..600).step_by(10) {
        let (from, until, reason) = (at(second), Some(at(DAY)), String::new());
        story.demand().known = vec![Known { from, until, replicas: 5, scheduled: true, reason }];
        let replicas = 20 + second as u32;
        assert_eq!(story.see(second, replicas), plain.see(second, replicas));
    }
    assert!(story.demand().forecast > 700);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_counts_at_any_times_give_a_forecast_within_bounds(
        calls in prop::collection::vec(
            (
                prop_oneof![20 => 0..40i64, 1 => -DAY..WEEK],
                prop_oneof![0..50u32, any::<u32>(), Just(u32::MAX)],
            ),
            1..400,
        ),
        max in any::<Option<u32>>(),
        boot_time in prop_oneof![0..600u64, Just(u64::MAX)],
    ) {
        let mut story = Story::new();
        story.demand().max_replicas = max;
        story.boot_times.insert("games".into(), Duration::from_secs(boot_time));
        let mut second = 0;
        for (pause, replicas) in calls {
            second += pause;
            let forecast = story.see(second, replicas);
            prop_assert!(forecast == 0 || (forecast > replicas && forecast <= max.unwrap_or(u32::MAX)));
            prop_assert!((0.0..=1.0).contains(&story.error()));
        }
        story.restart();
    }
}

#[test]
fn the_steps_by_which_an_hpa_follows_one_jump_are_no_trend() {
    for pause in [15, 30, 60] {
        let mut story = Story::new();
        story.play(0..HOUR, |_| 1);
        for (step, replicas) in (0..).zip([4, 8, 16, 32, 40, 40, 40, 40]) {
            story.demand().metrics_ask = Some(40).filter(|asked| *asked > replicas);
            let from = HOUR + step * pause;
            assert!(story.play(from..from + pause, |_| replicas) <= 40, "{replicas} {pause}");
        }
    }
}

#[test]
fn a_forecast_stays_within_what_an_hpa_can_reach() {
    let mut story = Story::new();
    story.play(0..HOUR, |second| 100 + second as u32);
    assert!(story.see(HOUR, 3700) > 3800);
    story.demand().scale_up =
        vec![(Duration::from_secs(60), 3710), (Duration::from_secs(600), 9000)];
    assert_eq!(story.see(HOUR, 3700), 3710);
}

#[test]
fn a_step_of_the_wall_clock_teaches_nothing() {
    let mut story = Story::new();
    story.play(0..HOUR, |second| 100 + second as u32);
    let error = story.error();
    let Story { learned, cluster, level, boot_times, .. } = &mut story;
    let stepped = fleetnode_core::time::Now { wall: at(HOUR + 300), ..at(HOUR).into() };
    learned.forecast(cluster, *level, None, boot_times, stepped);
    assert_eq!(story.error(), error);
}
