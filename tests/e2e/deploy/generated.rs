//! Files that are made from others. `FLEETNODE_REWRITE=1 scripts/test generated` rewrites them.

use std::fmt::Write;
use std::process::Command;

use serde_json::{Value, json};

use super::read;
use crate::rig::{CHART, fleetnode, helm, root, tool};

const REWRITE: &str = "FLEETNODE_REWRITE=1 scripts/test generated";

fn assert_fresh(path: &str, want: &str) {
    let file = root().join(path);
    let fresh = std::fs::read_to_string(&file).is_ok_and(|have| have == want);
    if !fresh && std::env::var_os("FLEETNODE_REWRITE").is_some() {
        return std::fs::write(file, want).unwrap();
    }
    assert!(fresh, "{path} is stale; run {REWRITE}");
}

/// A packaged chart cannot reach outside its folder.
#[test]
fn the_charts_crd_is_the_generated_one() {
    assert_fresh(
        &format!("{CHART}/files/fleetscalers.yaml"),
        &read("deploy/crd/fleetscalers.yaml"),
    );
}

#[tokio::test]
async fn the_plain_manifests_are_the_charts() {
    for mode in ["plugin", "alongside", "standalone"] {
        let values = json!({
            "mode": mode,
            "image": {"repository": "registry.invalid/fleetnode"},
            "groups": {"tags": ["REPLACE_TAGS"]},
            "aws": {"roleArn": "arn:aws:iam::000000000000:role/fleetnode"},
            // A committed key would be everyone's.
            "tls": {"source": "secret", "secretName": "fleetnode-tls"},
            "fleetScalers": {"installCRD": false},
        });
        let output =
            helm(&format!("template fleetnode {CHART} -n fleetnode -f - --no-hooks"), &values)
                .await;
        let mut file = format!(
            "# fleetnode in {mode} mode. docs/install.md says what to replace before you apply it.\n\
             # Generated from the chart by: {REWRITE}\n\
             apiVersion: v1\nkind: Namespace\nmetadata:\n  name: fleetnode\n"
        );
        let helms = |line: &&str| {
            line.is_empty() || line.starts_with("# Source:") || line.ends_with("managed-by: Helm")
        };
        for line in output.success().lines().filter(|line| !helms(line)) {
            writeln!(file, "{line}").unwrap();
        }
        assert_fresh(&format!("deploy/manifests/{mode}.yaml"), &file);
    }
}

#[tokio::test]
async fn the_reference_is_the_help() {
    let top = help("").await;
    let mut page = format!(
        "# Command reference\n\n\
         This page is `--help` for every command. `{REWRITE}` rewrites it.\n\
         The chart's settings are in [values.yaml](../{CHART}/values.yaml).\n\n\
         - Every flag can be set as the variable shown with it. The flag wins.\n\
         - Durations are written as in Go: `90s`, `1h30m`.\n\
         - AWS settings come from the SDK's usual variables and files, such as `AWS_REGION` and `AWS_PROFILE`.\n\
         - Results go to standard output, and logs to standard error. Every command takes the logging flags.\n\
         - The exit status is 0 when done, 1 on failure, and 2 for bad usage or bad input.\n\n\
         ```text\n{top}\n```\n"
    );
    let (_, commands) = top.split_once("Commands:\n").unwrap();
    let commands = commands.lines().take_while(|line| !line.is_empty());
    let commands = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|name| !["", "help"].contains(name)) {
        let help = help(command).await;
        write!(page, "\n## `{command}`\n\n```text\n{}\n```\n", without_logging(&help)).unwrap();
    }
    assert!(page.contains("--grpc-address"), "{page}");
    assert_fresh("docs/reference.md", &page);
}

async fn help(command: &str) -> String {
    let output = fleetnode(&format!("{command} --help")).output().await;
    Vec::from_iter(output.success().trim_end().lines().map(str::trim_end)).join("\n")
}

fn without_logging(help: &str) -> String {
    let mut logging = false;
    let kept = help.lines().filter(|line| {
        if !line.is_empty() && !line.starts_with(' ') {
            logging = *line == "Logging:";
        }
        !logging
    });
    Vec::from_iter(kept).join("\n").trim_end().to_owned()
}

#[test]
fn a_release_has_one_version_and_one_compiler() {
    let chart: Value = serde_saphyr::from_str(&read(&format!("{CHART}/Chart.yaml"))).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    let rust = env!("CARGO_PKG_RUST_VERSION");
    assert!(read("Dockerfile").contains(&format!("FROM rust:{rust}-")));
    assert!(read(".github/workflows/release.yaml").contains(&format!("rustup default {rust}\n")));
}

#[test]
fn the_release_workflow_passes_actionlint() {
    let mut command = Command::new(tool("actionlint"));
    command.arg("-shellcheck").arg(tool("shellcheck")).arg(".github/workflows/release.yaml");
    let output = command.current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
