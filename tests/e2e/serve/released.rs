//! The flags, metrics and JSON fields of version 0.1.0 all still exist.

use serde_json::Value;

use super::World;
use crate::rig::aws::{DISCOVER, GroupSpec};
use crate::rig::{Crds, eventually_eq, fleetnode, objects, test_data};

const GROUPS: &str = "nodes node-group-auto-discovery";
const HOME: &str = "kubeconfig name namespace";
const TUNING: &str = "mode boot-time forecast max-growth max-nodes-total";
const FLAGS: [(&str, &[&str]); 9] = [
    (
        "run",
        &[
            GROUPS,
            HOME,
            TUNING,
            "dry-run hold refresh-interval regenerate-interval grpc-address http-address insecure",
            "tls-cert tls-key tls-client-ca leader-elect lease-duration advertise-ip",
            "fleet-scalers webhook-address webhook-tls-cert webhook-tls-key",
        ],
    ),
    ("groups", &[GROUPS, "output"]),
    ("owner", &[GROUPS, "kubeconfig output"]),
    ("plan", &[GROUPS, HOME, TUNING, "at filename output"]),
    ("release", &[GROUPS, HOME, "all stop-deployment"]),
    ("doctor", &[GROUPS, HOME, "mode dry-run fleet-scalers leader-elect output"]),
    (
        "simulate",
        &[
            "example peak pods-per-node boot-time forecast unneeded-time price",
            "timeline report output column date-order decimal",
        ],
    ),
    ("demo", &["log-level log-format"]),
    ("completions", &[]),
];
const METRICS: &str = "actions aws_calls build forecast_error_ratio grpc_requests \
    group_boot_seconds group_changes_failing group_desired_nodes group_floor_nodes \
    group_launch_failing group_max_nodes group_min_nodes group_ready_nodes group_waiting_pods \
    leader plan_duration_seconds plan_timestamp_seconds plan_warnings ready registry_lookups \
    unplaced_replicas watches_stale";

/// A list from the release's own record, if the test data is there.
fn recorded(pointer: &str) -> Vec<String> {
    let Some(file) = test_data("released/d39d340.json") else { return Vec::new() };
    let record: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    serde_json::from_value(record.pointer(pointer).expect(pointer).clone()).unwrap()
}

#[track_caller]
fn assert_fields(object: &Value, fields: &str) {
    for field in fields.split_whitespace() {
        assert!(object.get(field).is_some(), "{field} is gone from {object}");
    }
}

#[tokio::test]
async fn every_released_flag_exists() {
    for (command, flags) in FLAGS {
        let help = fleetnode(command).arg("--help").output().await;
        let own = flags.iter().flat_map(|flags| flags.split(' ')).map(|flag| format!("--{flag}"));
        for flag in own.chain(recorded(&format!("/flags/{command}"))) {
            let defines = |line: &str| {
                line.trim_start().starts_with('-')
                    && line.split_whitespace().take(2).any(|it| it == flag)
            };
            assert!(help.success().lines().any(defines), "{command} {flag} is gone");
        }
    }
}

#[tokio::test]
async fn every_released_metric_and_json_field_exists() {
    let world = World::start(&[Crds::Agones], [GroupSpec::new("games")]).await;
    world.kube.apply(&objects::fleet("arena", 3, "1100m")).await;
    world.kube.apply(&objects::fleet("giant", 1, "900")).await;
    let service = world.run("").serve().await;
    world.grows_to("games", 1).await;
    service.grpc().try_groups().await.unwrap();
    let own = METRICS.split_whitespace().map(|name| format!("fleetnode_{name}"));
    for name in own.chain(recorded("/metrics")) {
        let declared = format!("# TYPE {name} ");
        eventually_eq(&name, true, async || service.metrics().await.contains(&declared)).await;
    }

    let command = |line: &str| {
        fleetnode(&format!("{line} {DISCOVER} -o json")).envs(world.aws.env()).kube(&world.kube)
    };
    for plan in [service.plan().await, command("plan").output().await.json()] {
        let group = &plan["groups"][0];
        assert_fields(&plan, "at groups unplaced warnings nextChange wakeAt");
        assert_fields(&plan, &recorded("/planKeys").join(" "));
        assert_fields(group, "name min max desired floor target reasons warnings fleets");
        assert_fields(group, "ready coming waiting bootSeconds");
        assert_fields(group, &recorded("/groupKeys").join(" "));
        assert_fields(&group["fleets"][0], "fleet replicas coming");
        assert_fields(&plan["unplaced"][0], "fleet replicas reason");
        assert!(group["reasons"][0].is_string(), "{group}");
    }
    let group = &command("groups").output().await.json()[0];
    assert_fields(group, "name min max desired instances zones template warnings");
    assert_fields(&group["template"], "labels taints allocatable");
    let instance = world.instances("games").await.remove(0);
    assert_fields(&command("owner").arg(instance).output().await.json()[0], "query group");

    let replay =
        fleetnode("simulate - --price 1 -o json").stdin("0,1\n600,90").output().await.json();
    assert_fields(&replay, "series seconds peakReplicas podsPerNode bootSeconds unneededSeconds");
    assert_fields(&replay, "forecast price strategies");
    assert_fields(&replay["strategies"][2], "name waitPodHours nodeHours extraPercent cost");
}
