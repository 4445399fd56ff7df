//! `doctor` on a sound installation and on a broken one.

use serde_json::{Value, json};

use super::iam::{actions, called};
use crate::rig::aws::{DISCOVER, Fault, GroupSpec};
use crate::rig::objects::{node, with};
use crate::rig::{Aws, Crds, Kube, fleetnode};

#[tokio::test]
async fn doctor_passes_what_is_shipped_and_says_how_to_mend_the_rest() {
    let (aws, kube) = tokio::join!(Aws::start(), Kube::start(&[Crds::Agones]));
    kube.install_crd(include_str!("../../../deploy/crd/fleetscalers.yaml")).await;
    let games = aws.create_group(GroupSpec::new("games").desired(1)).await;
    // moto lacks this call.
    aws.fake(|call| call.action.starts_with("GetInstanceTypes").then(|| call.answer("")));
    let doctor = |flags: &str| fleetnode(&format!("doctor {flags}")).arg(DISCOVER).envs(aws.env());

    for mode in ["plugin", "alongside", "standalone"] {
        aws.clear_calls();
        let command = doctor(&format!("--mode {mode} --leader-elect"));
        let output = command.env("KUBECONFIG", kube.kubeconfig_as(mode)).output().await;
        assert_eq!(output.code, 0, "{output:?}");
        assert!(!output.stdout.contains("could not be checked"), "{output:?}");
        assert_eq!(called(&aws), actions(mode), "it tries all of the {mode} policy");
        let real = |call: &crate::rig::aws::Call| {
            call.parameters.values().any(|it| it == "games" || *it == games.instances[0].id)
        };
        assert!(!aws.writes().iter().any(real));
    }
    assert_eq!(aws.group("games").await, games);
    aws.clear_calls();
    doctor("--dry-run").kube(&kube).output().await.success();
    assert_eq!(aws.writes().len(), 0);

    let queue = aws.create_queue("notices").await;
    aws.send(&queue, &["kept".to_owned()]).await;
    for (flags, policy) in [("", "interrupted"), ("--interruption-queue notices", "queue")] {
        aws.clear_calls();
        let output = doctor(&format!("--retire all {flags}")).kube(&kube).output().await;
        assert!(!output.stdout.contains("could not be checked"), "{output:?}");
        assert_eq!(output.stdout.contains("notices can be read"), policy == "queue", "{output:?}");
        let policies = ["plugin", "outdated", policy].into_iter().flat_map(actions).collect();
        assert_eq!((called(&aws), aws.queued(&queue).await), (policies, 1));
    }

    let taints = json!([{"key": "games", "effect": "NoSchedule"}]);
    let extra = json!({"metadata": {"labels": {"pool": "a"}}, "spec": {"taints": taints}});
    kube.apply(&with(node(&games.instances[0].provider_id), extra)).await;
    let risky = GroupSpec::new("risky")
        .instance_type("z9.huge")
        .tag("k8s.io/cluster-autoscaler/enabled", "");
    aws.create_group(risky.with("AvailabilityZones.member.2", "us-east-1b")).await;
    aws.fail("SetInstanceProtection", Fault::Deny);
    aws.fail("DescribeNodegroup", Fault::Deny);
    let command = doctor("--mode standalone --nodes 0:1:typo --interruption-queue none -o json");
    let output = command.env("KUBECONFIG", kube.kubeconfig_as("alongside")).output().await;
    output.assert_failure(1, "5 checks failed");
    let findings: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    for (status, check, words) in [
        ("fail", "aws", "no group named typo"),
        ("fail", "iam", "autoscaling:SetInstanceProtection is denied"),
        ("warn", "iam", "eks:DescribeNodegroup is denied"),
        ("fail", "queue", "make none with deploy/interruption-queue.yaml"),
        ("fail", "group risky", "z9.huge"),
        ("warn", "group risky", "AZRebalance"),
        ("warn", "group risky", "no tag kubernetes.io/cluster/NAME"),
        ("warn", "group risky", "cluster-autoscaler may be sizing it too"),
        ("warn", "group games", "node-template/label/pool=a"),
        ("warn", "group games", "node-template/taint/games=:NoSchedule"),
        ("ok", "crds", "FleetScalers; absent: KEDA, Flagger"),
        ("fail", "rbac", r#"{apiGroups: [""], resources: [nodes], verbs: [patch]}"#),
    ] {
        let is_it = |it: &Value| {
            it["status"] == status
                && it["check"] == check
                && it["message"].as_str().unwrap().contains(words)
        };
        assert!(findings.iter().any(is_it), "no {status} for {check}, {words:?}: {findings:#?}");
    }

    let output = doctor("").without_env("AWS_REGION").output().await;
    output.assert_failure(1, "2 checks failed");
    assert!(output.stdout.contains("set AWS_REGION") && output.stdout.contains("--kubeconfig"));
}
