//! Each IAM policy allows exactly the calls that `run` in its mode and `release` really make.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{create_patched_group, create_rarer_groups};
use crate::rig::aws::{DISCOVER, GroupSpec, IMAGE};
use crate::rig::objects::fleet;
use crate::rig::{Aws, Crds, Kube, eventually, eventually_eq, fleetnode};

fn statements(mode: &str) -> Vec<Value> {
    let path = format!("{}/deploy/iam/{mode}.json", env!("CARGO_MANIFEST_DIR"));
    let policy: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    policy["Statement"].as_array().unwrap().clone()
}

fn texts(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap()
}

/// What a policy allows on real groups.
pub(super) fn actions(mode: &str) -> BTreeSet<String> {
    let real = statements(mode).into_iter().filter(|statement| statement["Sid"] != "Doctor");
    real.flat_map(|statement| texts(&statement["Action"])).collect()
}

pub(super) fn called(aws: &Aws) -> BTreeSet<String> {
    aws.calls().iter().map(|call| call.permission()).collect()
}

#[test]
fn writes_are_limited_to_the_clusters_groups_and_doctor_may_try_each() {
    for mode in ["plugin", "alongside", "standalone", "retire", "outdated", "interrupted"] {
        let (mut limited, mut tried) = (BTreeSet::new(), BTreeSet::new());
        for statement in statements(mode) {
            let actions = texts(&statement["Action"]);
            if statement["Sid"] == "Doctor" {
                assert!(statement["Resource"].as_str().unwrap().ends_with("/fleetnode-doctor-*"));
                tried = actions;
            } else if statement["Condition"].to_string().contains("CLUSTER_NAME") {
                limited.extend(actions);
            } else {
                assert!(actions.iter().all(|it| it.contains(":Describe") || it.contains(":Get")));
            }
        }
        assert_eq!(limited, tried, "{mode}");
    }
}

#[test]
fn the_queues_stack_grants_what_the_queues_policy_does() {
    let stack: Value =
        serde_saphyr::from_str(include_str!("../../../deploy/interruption-queue.yaml")).unwrap();
    let policy = &stack["Resources"]["ReadPolicy"]["Properties"]["PolicyDocument"];
    assert_eq!(texts(&policy["Statement"][0]["Action"]), actions("queue"));
}

#[tokio::test]
async fn each_policy_is_exactly_what_its_mode_calls() {
    let kube = Kube::start(&[Crds::Agones]).await;
    for mode in ["plugin", "alongside", "standalone"] {
        let aws = Aws::start().await;
        create_rarer_groups(&aws).await;
        create_patched_group(&aws, IMAGE).await;
        live_through_everything(&aws, &kube, mode).await;
        fleetnode("release").arg(DISCOVER).envs(aws.env()).kube(&kube).output().await.success();
        assert_eq!(called(&aws), actions(mode), "{mode}");

        let limit =
            |it: &Value| it["Condition"]["ForAllValues:StringEquals"].get("aws:TagKeys").map(texts);
        let allowed = statements(mode).iter().find_map(limit).unwrap_or_default();
        let sent = aws.writes().into_iter().flat_map(|call| call.parameters);
        let keys: BTreeSet<_> =
            sent.filter(|(name, _)| name.ends_with(".Key")).map(|it| it.1).collect();
        assert_eq!(keys, allowed, "{mode}");
    }
}

/// A rise, a busy node, a failed launch, a fall and a removal.
async fn live_through_everything(aws: &Aws, kube: &Kube, mode: &str) {
    aws.create_group(GroupSpec::new("games")).await;
    aws.limit_capacity("games", Some(2));
    let mut arena = fleet(mode, 6, "1100m");
    arena["metadata"]["annotations"]["fleetnode.dev/groups"] = "games".into();
    kube.apply(&arena).await;
    let run =
        fleetnode(&format!("run --mode {mode} --hold 1s --forecast off --refresh-interval 1s"));
    let service = run.arg(DISCOVER).envs(aws.env()).kube(kube).serve().await;
    let made = async |action: &str| eventually(action, async || aws.calls_to(action).pop()).await;

    eventually_eq("desired", 2, async || aws.desired("games").await).await;
    let ids = aws.group("games").await.provider_ids();
    let nodes = kube.join(&ids).await;
    kube.start_game_server(mode, mode, Some(&nodes[0]), "Allocated").await;
    made("SetInstanceProtection").await;
    kube.scale("Fleet", mode, 9).await;
    made("DescribeScalingActivities").await;
    eventually_eq("desired", 2, async || aws.desired("games").await).await;
    kube.scale("Fleet", mode, 1).await;
    if mode == "plugin" {
        eventually_eq("minSize", 1, async || service.grpc().min_size("games").await).await;
        service.grpc().delete("games", &[&ids[1]]).await.unwrap();
    }
    if mode != "alongside" {
        made("TerminateInstanceInAutoScalingGroup").await;
    }
    service.terminate().await;
    kube.end_game_server(mode).await;
    kube.delete("Fleet", mode).await;
}
