//! The session model, on a few hours of made-up demand.

use fleetnode_core::forecast::Level;
use serde_json::Value;

use super::arrivals::Arrivals;
use super::comparison::smallest;
use super::replay::{Outcome, Strategy, replay};
use super::*;
use crate::sim::trace::{Point, Trace};
use crate::sim::{Progress, Steps, example};

const ALONE: Strategy = Strategy::Autoscaler { most_wait: u64::MAX };

fn scenario(lengths: &str, placement: Placement) -> Scenario {
    Scenario {
        model: Model::default(),
        hold: Duration::from_secs(30),
        lengths: lengths.parse().unwrap(),
        placement,
        buffer: "5%".parse().unwrap(),
    }
}

/// Rows of minutes and values.
fn trace(name: &str, rows: &[(u32, u32)]) -> Trace {
    let point = |(minutes, value): &(u32, u32)| Point {
        line: 1,
        seconds: f64::from(minutes * 60),
        value: f64::from(*value),
    };
    Trace { name: Some(name.to_owned()), points: rows.iter().map(point).collect() }
}

fn steps(rows: &[(u32, u32)]) -> Steps {
    trace("sessions", rows).steps("", None).unwrap()
}

fn run(steps: &Steps, scenario: &Scenario, strategy: Strategy) -> Outcome {
    replay(steps, scenario, strategy, &mut Progress::hidden())
}

fn near(value: f64, expected: f64, within: f64) -> bool {
    (value / expected - 1.0).abs() < within
}

#[test]
fn lengths_have_their_median_and_p90_and_are_cut_at_four_times_that() {
    let lengths: Lengths = "10m,2h".parse().unwrap();
    let mut arrivals = Arrivals::new(lengths);
    let mut drawn: Vec<_> = (0..400).flat_map(|_| arrivals.sustaining(30_000)).collect();
    drawn.sort();
    let minutes =
        |share: f64| drawn[(share * (drawn.len() - 1) as f64) as usize].as_secs_f64() / 60.0;
    assert!(near(minutes(0.5), 10.0, 0.05) && near(minutes(0.9), 120.0, 0.05));
    assert_eq!(minutes(1.0), 480.0);
    let in_progress = drawn.iter().sum::<Duration>().as_secs_f64() / 4000.0;
    assert!(near(in_progress, 30_000.0, 0.03), "{in_progress}");
}

#[test]
fn flags_are_read_or_refused() {
    assert_eq!("32m".parse::<Lengths>(), "32m, 48m".parse());
    assert_eq!("1m,1m".parse::<Lengths>().unwrap().mean_steps().round(), 6.0);
    for text in ["", "32", "0s", "9s", "25h", "48m,32m", "1m,2m,3m", "1m,"] {
        assert!(text.parse::<Lengths>().is_err(), "{text}");
    }
    for (text, idle) in [("40", 40), ("2.5%", 26), ("0", 16), ("1%", 16), ("1000%", 10_010)] {
        let buffer: Buffer = text.parse().unwrap();
        assert_eq!((&*buffer.to_string(), buffer.replicas(1001, 16)), (text, idle));
    }
    for text in ["", "%", "-1", "-1%", "1.5", "NaN%", "inf%", "1001%", "1000001"] {
        assert!(text.parse::<Buffer>().is_err(), "{text}");
    }
}

#[test]
fn a_warm_start_has_no_queue_no_spare_node_and_no_wave() {
    for placement in [Placement::Packed, Placement::Spread] {
        let outcome = run(&steps(&[(0, 1000), (60, 1000)]), &scenario("32m", placement), ALONE);
        let first = outcome.samples[0];
        assert_eq!((first.sessions, first.waiting, first.nodes), (1000, 0, 66));
        assert!(outcome.samples.iter().all(|it| it.sessions.abs_diff(1000) < 120));
    }
}

#[test]
fn the_first_day_of_a_longer_trace_is_left_out() {
    let scenario = scenario("10m", Placement::Packed);
    let outcome = run(&steps(&[(0, 20), (1200, 20), (1201, 0), (1560, 0)]), &scenario, ALONE);
    assert_eq!((outcome.arrived, outcome.room.sessions), (0, 0));
    let nodes = outcome.samples.last().unwrap().nodes;
    assert!(
        near(outcome.node_hours(), 2.0 * f64::from(nodes), 0.01),
        "the buffer's, for two hours"
    );
    assert_eq!(replay::warm_up(&steps(&[(0, 1), (1440, 1)])), 0);
}

#[test]
fn a_session_that_never_starts_counts_as_waiting() {
    let mut scenario = scenario("10m", Placement::Packed);
    scenario.model.boot_time = Duration::from_secs(3600);
    let outcome = run(&steps(&[(0, 0), (1, 600), (10, 600)]), &scenario, ALONE);
    assert!(outcome.samples.iter().all(|it| it.sessions <= 16));
    assert!(outcome.mean_wait_seconds() > 200.0, "{}", outcome.mean_wait_seconds());
}

#[test]
fn retiring_gives_back_the_nodes_of_a_spread_fleet_and_ends_no_session() {
    let steps = steps(&[(0, 480), (20, 480), (60, 120), (180, 120)]);
    let mut scenario = scenario("10m", Placement::Spread);
    scenario.model.level = Level::Off;
    let [alone, with] = [ALONE, Strategy::Fleetnode].map(|it| run(&steps, &scenario, it));
    let last = |outcome: &Outcome| outcome.samples.last().unwrap().nodes;
    assert!(last(&alone) >= 32 && last(&with) <= 12, "{} and {}", last(&alone), last(&with));
    assert!(with.room.retiring_nodes > 0);
    assert_eq!((with.sessions_ended, with.arrived), (0, alone.arrived));
}

#[test]
fn the_figures_add_up_and_are_the_same_each_time() {
    let steps = steps(&[(0, 50), (20, 300), (40, 300), (60, 50)]);
    let figures = || {
        let scenario = scenario("10m", Placement::Packed);
        let comparison = Comparison::new(&steps, scenario, &mut Progress::hidden());
        serde_json::to_value(Summary::new(&comparison, Some(0.5), Vec::new())).unwrap()
    };
    let summary = figures();
    assert_eq!(summary, figures());
    let number = |value: &Value| value.as_f64().unwrap();
    let strategies = summary["strategies"].as_array().unwrap();
    for it in strategies {
        let hours = number(&it["nodeHours"]);
        let unused: f64 = it["unusedNodeHours"].as_object().unwrap().values().map(number).sum();
        assert!(near(hours / number(&it["billOverUse"]) + unused, hours, 1e-9), "{it}");
        assert!(near(number(&it["monthlyCost"]), hours * 0.5 * 730.0, 0.01), "{it}");
    }
    let [reactive, buffer, fleetnode] =
        [0, 1, 2].map(|at| number(&strategies[at]["meanWaitSeconds"]));
    assert!(buffer <= fleetnode && fleetnode < reactive, "{summary}");
}

#[test]
fn the_search_finds_the_smallest_buffer_from_above_and_below() {
    let outcome = |size: u32| Outcome { waited: 2000 - u64::from(size), ..Outcome::default() };
    for (from, enough, expected) in [
        (0, 13, 13..=13),
        (900, 13, 13..=13),
        (20, 700, 700..=746),
        (50, 1, 4..=4),
        (5, 1500, 1000..=1000),
    ] {
        let (size, found) =
            smallest((4, 1000), (from, outcome(from)), 2000 - enough, |size, _| outcome(size));
        assert!(
            expected.contains(&size) && found.waited == outcome(size).waited,
            "{enough}: {size}"
        );
    }
}

#[test]
fn it_warns_of_coarse_rows_and_of_players() {
    let warnings = |name, minutes, value, scaled| {
        let trace = trace(name, &[(0, 1), (minutes, value), (2 * minutes, 1), (600, 1)]);
        trace_warnings(&trace, scaled, Duration::from_secs(120)).join("\n")
    };
    assert_eq!(warnings("allocated", 2, 5000, false), "");
    assert_eq!(warnings("Players", 1, 90_000, true), "");
    assert!(warnings("allocated", 5, 50, false).starts_with("rows are 5m apart"));
    assert!(warnings("Players", 1, 50, false).contains("look like players"));
    assert!(warnings("value", 1, 90_000, false).contains("up to 90,000, look like players"));
}

#[test]
fn too_much_is_refused_and_a_buffer_that_cannot_keep_up_is_named() {
    let check = |steps: &Steps, lengths| check_size(steps, &scenario(lengths, Placement::Packed));
    assert_eq!(check(&example(None), "32m"), Ok(None));
    assert!(check(&example(None), "1m,1m").unwrap().unwrap().ends_with("--buffer above 17%"));
    assert!(check(&example(Some(100_000)), "1m,1m").unwrap_err().contains("raise --buffer"));
    assert!(check(&example(Some(10_000_000)), "32m").unwrap_err().contains("sessions at once"));
    let long = steps(&[(0, 100_000), (20_000, 100_000)]);
    assert!(check(&long, "32m").unwrap_err().contains("session-hours"));
}
