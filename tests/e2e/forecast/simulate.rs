//! `simulate` as a user runs it.

use serde_json::Value;
use tempfile::TempDir;

use crate::rig::{fleetnode, test_data};

/// 16 replicas for ten minutes, then 48 for ten.
const STEP_UP: &str = "time,pods\n0,16\n590,16\n600,48\n1190,48\n";

/// A strategy's wait in pod-hours and cost in node-hours.
fn figures(result: &Value, name: &str) -> (f64, f64) {
    let strategies = result["strategies"].as_array().unwrap();
    let strategy = strategies.iter().find(|strategy| strategy["name"] == name).unwrap();
    (strategy["waitPodHours"].as_f64().unwrap(), strategy["nodeHours"].as_f64().unwrap())
}

#[tokio::test]
#[cfg_attr(not(test_data), ignore = "FLEETNODE_TEST_DATA is not set")]
async fn real_traces_meet_their_targets_with_one_setting() {
    for (file, reference, less_wait, extra, against_headroom) in [
        ("traces/worldcup98.csv", (245.5, 3138.8), 15.0, 0.09, 1.3),
        ("traces/nyc-taxi.csv", (237.8, 12_726.0), 50.0, 0.015, 10.0),
    ] {
        let trace = test_data(file).expect("FLEETNODE_TEST_DATA");
        let result = fleetnode("simulate --peak 2000 -o json").arg(trace).output().await.json();
        let [reactive, headroom, fleetnode, oracle] =
            ["reactive", "headroom", "fleetnode", "oracle"].map(|name| figures(&result, name));
        let near = |a: f64, b: f64, within| (a / b - 1.0).abs() < within;
        assert!(
            near(reactive.0, reference.0, 0.01) && near(reactive.1, reference.1, 0.01),
            "{result}"
        );
        assert!(oracle.0 == 0.0 && near(oracle.1, reactive.1, 0.01), "{result}");
        assert!(fleetnode.0 * less_wait <= reactive.0, "{result}");
        assert!(fleetnode.1 <= reactive.1 * (1.0 + extra), "{result}");
        assert!(near(headroom.1, fleetnode.1, 0.001), "{result}");
        assert!(fleetnode.0 * against_headroom <= headroom.0, "{result}");
    }
}

#[tokio::test]
async fn it_gives_the_four_strategies_their_price_and_a_timeline() {
    let folder = TempDir::new().unwrap();
    let timeline = folder.path().join("floors.csv");
    let command =
        fleetnode("simulate - -o json --boot-time 3m --price 0.3 --timeline").arg(&timeline);
    let result = command.stdin(STEP_UP).output().await.json();
    // 32 replicas wait three minutes. One node runs for 20 minutes, and two for 10, or 13 if early.
    assert_eq!(figures(&result, "reactive"), (1.6, 40.0 / 60.0));
    assert_eq!(figures(&result, "oracle"), (0.0, 46.0 / 60.0));
    assert!((result["strategies"][0]["cost"].as_f64().unwrap() - 0.2).abs() < 1e-9);

    let timeline = std::fs::read_to_string(timeline).unwrap();
    let rows: Vec<&str> = timeline.lines().collect();
    assert_eq!(rows.len(), 121);
    assert_eq!([rows[0], rows[60], rows[61]], ["seconds,replicas,floor", "590,16,1", "600,48,3"]);
}

#[tokio::test]
async fn the_manual_shows_what_the_example_prints() {
    let printed = fleetnode("simulate --example --price 0.68").output().await;
    assert!(include_str!("../../../docs/simulate.md").contains(printed.success()), "{printed:?}");
}

#[tokio::test]
async fn bad_input_gets_its_line_a_remedy_and_status_2() {
    for (trace, words) in [
        ("", "line 1: the file is empty; export"),
        (
            "t,v\n01/02/2026 10:00,1\n01/02/2026 11:00,2",
            "pass --date-order dmy or --date-order mdy",
        ),
        ("time,a,b\n0,1,2\n60,1,2", "line 1: there are several value columns"),
        ("time,a\n0,1\n60,-2", "line 3: -2 is negative"),
        ("time,a\n0,1\n60,\u{1b}[2J", "line 3: '\\u{1b}[2J' is not a number"),
        ("time,a\n0,1\n60,1e30", "line 3: the value is more than 10000000 replicas; scale"),
        ("time,a\n0,1\n9000000000,1", "a trace may span at most 400"),
    ] {
        fleetnode("simulate -").stdin(trace).output().await.assert_failure(2, words);
    }
    for (flags, words) in [
        ("no-such.csv", "no-such.csv: No such file"),
        ("--example --pods-per-node 0", "--pods-per-node"),
        ("--example --price NaN", "like 0.17"),
        ("--example --report no/such/folder.html", "its folder does not exist"),
    ] {
        fleetnode(&format!("simulate {flags}")).output().await.assert_failure(2, words);
    }
}

#[tokio::test]
async fn an_output_never_replaces_the_trace() {
    let folder = TempDir::new().unwrap();
    let trace = folder.path().join("trace.csv");
    std::fs::write(&trace, STEP_UP).unwrap();
    let command =
        fleetnode("simulate --timeline").arg(folder.path().join("./trace.csv")).arg(&trace);
    command.output().await.assert_failure(2, "would replace the trace");
    assert_eq!(std::fs::read_to_string(trace).unwrap(), STEP_UP);
}

#[tokio::test]
async fn only_a_long_trace_shows_progress() {
    let month = fleetnode("simulate - -o json").stdin("0,5\n2592000,5").output().await;
    assert!(month.stderr.starts_with("replaying: 1%"), "{month:?}");
    assert_eq!(figures(&month.json(), "fleetnode").0, 0.0);
    assert_eq!(fleetnode("simulate -").stdin(STEP_UP).output().await.stderr, "");
}
