//! `demo`, completions, and what `run` says when it cannot start.

use super::*;
use crate::rig::aws::Fault;

#[tokio::test]
async fn the_demo_shows_nodes_ahead_of_a_rise_and_gone_after_the_fall() {
    let output = fleetnode("demo").output().await;
    let numbers = |line: &str| {
        let cells = line.split_whitespace().take(5).map(|cell| cell.parse().ok());
        <[u32; 5]>::try_from(cells.collect::<Option<Vec<_>>>()?).ok()
    };
    let rows: Vec<_> = output.success().lines().filter_map(numbers).collect();
    let rising = rows.windows(2).filter(|pair| pair[1][1] > pair[0][1]).map(|pair| pair[1]);
    assert!(rising.clone().count() > 3, "{}", output.stdout);
    for [_, replicas, _, floor, nodes] in rising {
        assert!(floor * 3 > replicas && nodes >= floor, "{}", output.stdout);
    }
    assert_eq!(rows[0][1..], rows[rows.len() - 1][1..]);
    assert!(output.stdout.contains("raised games") && output.stdout.contains("reactive"));
    // Some row has nodes that are retiring, and the last has those that this saved.
    let bars = output.stdout.lines().filter(|line| numbers(line).is_some());
    let bars: Vec<_> = bars.filter_map(|line| line.split_whitespace().last()).collect();
    assert!(bars.iter().any(|bar| bar.contains('-')), "{}", output.stdout);
    assert!(bars[bars.len() - 1].ends_with('.'), "{}", output.stdout);
    assert!(output.stdout.contains("Sessions cut short: 0."), "{}", output.stdout);
}

#[tokio::test]
async fn completions_name_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(fleetnode("completions").arg(shell).output().await.success().contains("dry-run"));
    }
}

#[tokio::test]
async fn run_says_why_it_cannot_start() {
    let stage = Stage::new(GroupSpec::new("games")).await;
    let run = |flags: &str| {
        stage.command(&format!("run --grpc-address 127.0.0.1:0 --http-address 127.0.0.1:0 {flags}"))
    };
    for flag in
        ["--hold soon", "--mode auto", "--refresh-interval 0s", "--nodes 5:1:games", "--name A_b"]
    {
        run(flag).output().await.assert_failure(2, flag.split(' ').next().unwrap());
    }

    let mut failures = vec![(
        run("").env("KUBECONFIG", stage.kube.kubeconfig_for("nobody")).output().await,
        "forbidden",
    )];
    stage.aws.fail("*", Fault::Deny);
    failures.push((run("").output().await, "autoscaling:DescribeAutoScalingGroups"));
    for (output, words) in failures {
        output.assert_failure(1, words);
        assert_eq!(output.stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1);
    }
    assert_eq!(stage.aws.writes().len(), 0);
}
