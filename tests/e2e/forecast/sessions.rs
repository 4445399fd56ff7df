//! `simulate --sessions` as a user runs it.

use tempfile::TempDir;

use crate::rig::fleetnode;

/// Half an hour at the peak, a fall, and two hours at a quarter.
const FALL: &str = "minutes,players\n0,400\n30,400\n60,100\n180,100\n";

#[tokio::test]
async fn a_spread_fleet_gives_nodes_back_and_no_session_ends() {
    let folder = TempDir::new().unwrap();
    let timeline = folder.path().join("timeline.csv");
    let flags = "--sessions 10m,15m --placement spread --buffer 20 --price 0.5 -o json";
    let command = fleetnode(&format!("simulate - {flags} --timeline")).arg(&timeline);
    let output = command.stdin(FALL).output().await;
    let result = output.json();
    let strategies = result["strategies"].as_array().unwrap();
    let names: Vec<_> = strategies.iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["reactive", "buffer", "fleetnode"]);
    let figures = |name: &str| [0, 1, 2].map(|at| strategies[at][name].as_f64().unwrap());
    assert_eq!(figures("sessionsEnded"), [0.0; 3]);
    let [_, buffer, fleetnode] = figures("meanWaitSeconds");
    assert!(buffer <= fleetnode && fleetnode < 1.0, "{result}");
    for name in ["nodeHours", "billOverUse", "monthlyCost"] {
        let [reactive, _, fleetnode] = figures(name);
        assert!(fleetnode < 0.7 * reactive, "{name}: {result}");
    }

    let warnings: Vec<_> = output.stderr.lines().collect();
    assert_eq!(warnings.len(), 3, "the executor's log is not shown: {warnings:?}");
    for (warning, words) in
        warnings.iter().zip(["than a day", "rows are 30m apart", "like players"])
    {
        assert!(warning.contains(words), "{warning}");
    }
    let timeline = std::fs::read_to_string(timeline).unwrap();
    assert!(timeline.starts_with("seconds,replicas,floor,sessions,waiting,nodes,retiring\n0,420,"));
    assert_eq!(timeline.lines().count(), 1082);
}

#[tokio::test]
async fn bad_flags_and_too_many_sessions_are_refused() {
    for (flags, words) in [
        ("--sessions 32", "write it like 90s"),
        ("--sessions 0s", "from 10s to 24h"),
        ("--sessions 48m,32m", "write the median first"),
        ("--sessions 32m --buffer -5%", "like 5%"),
        ("--sessions 32m --placement tight", "packed, spread"),
        ("--buffer 5%", "--sessions"),
        ("--placement spread", "--sessions"),
        ("--sessions 32m --peak 10000000", "at most 250,000 sessions at once"),
    ] {
        fleetnode(&format!("simulate --example {flags}")).output().await.assert_failure(2, words);
    }
}

#[tokio::test]
async fn a_trace_with_no_sessions_or_no_length_still_gets_figures_and_a_page() {
    let folder = TempDir::new().unwrap();
    let page = folder.path().join("report.html");
    for trace in ["0,0\n1,0", "0,0\n600,0", "0,7\n5,7"] {
        let command = fleetnode("simulate - --sessions 1m --price 1 --report").arg(&page);
        let output = command.stdin(trace).output().await;
        let text = std::fs::read_to_string(&page).unwrap() + output.success();
        assert!(text.matches("<svg").count() == 4 && !text.contains("NaN"), "{trace}");
    }
}

#[tokio::test]
async fn many_sessions_show_progress() {
    let command = fleetnode("simulate - --sessions 24h --pods-per-node 100");
    let output = command.stdin("0,10000\n5000,10000").output().await;
    assert!(output.stderr.contains("replaying with fleetnode: 1%"), "{output:?}");
}
