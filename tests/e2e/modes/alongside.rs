//! `alongside` mode: the floor as `MinSize`, and `release`.

use serde_json::json;

use super::*;
use crate::rig::aws::Fault;
use crate::rig::eventually;

const MODE: &str = "--mode alongside --hold 1s";
const OPERATOR_TAG: &str = "fleetnode.dev/min-size";

impl Stage {
    /// Waits for this `MinSize` and this operator's tag.
    async fn has_mins(&self, min: u32, operator: Option<&str>) {
        eventually_eq("MinSize and its tag", (min, operator.map(str::to_owned)), async || {
            let mut group = self.aws.group("games").await;
            (group.min, group.tags.remove(OPERATOR_TAG))
        })
        .await;
    }
}

#[tokio::test]
async fn the_operators_min_survives_terraform_and_comes_back() {
    let stage = Stage::new(GroupSpec::new("games").bounds(2, 50).desired(2)).await;
    let tags = stage.aws.group("games").await.tags;
    let service = stage.run(MODE).await;
    stage.scale(30).await;
    stage.has_mins(10, Some("2")).await;
    let raise = stage.aws.calls_to("UpdateAutoScalingGroup").remove(0);
    assert_eq!([raise.get("MinSize"), raise.get("DesiredCapacity")], ["10", "10"]);
    assert_eq!(stage.aws.calls_to("SetDesiredCapacity").len(), 0);
    assert_eq!(stage.command("groups -o json").output().await.json()[0]["min"], 2);

    service.kill().await;
    for key in [OPERATOR_TAG, "fleetnode.dev/floor"] {
        stage.aws.set_tag("games", key, None).await;
    }
    let service = stage.run(MODE).await;
    stage.has_mins(10, Some("2")).await;

    stage.aws.set_min("games", 4).await;
    stage.has_mins(10, Some("4")).await;
    stage.scale(0).await;
    stage.has_mins(4, Some("4")).await;
    assert_eq!(stage.aws.desired("games").await, 10);

    stage.scale(36).await;
    stage.has_mins(12, Some("4")).await;
    assert!(service.terminate().await.success());
    // With no cluster, and flags that name another group, its tags may be anyone's.
    let release = |more| {
        let line = format!("release --node-group-auto-discovery asg:tag=none {more}");
        fleetnode(&line).envs(stage.aws.env()).output()
    };
    assert!(release("").await.success().contains("left alone"));
    stage.has_mins(12, Some("4")).await;
    assert!(release("--all").await.success().contains("MinSize 12 set back to 4"));
    let group = stage.aws.group("games").await;
    assert_eq!((group.min, group.desired, group.tags), (4, 12, tags));
}

#[tokio::test]
async fn no_kill_between_two_calls_makes_a_peak_the_minimum() {
    let stage = Stage::new(GroupSpec::new("games").bounds(1, 50).desired(1)).await;
    for (action, replicas) in [("CreateOrUpdateTags", 30), ("UpdateAutoScalingGroup", 36)] {
        stage.aws.clear_calls();
        // AWS carries the call out, and the process dies before it hears so.
        stage.aws.fail(action, Fault::HoldReply);
        stage.scale(replicas).await;
        let service = stage.run(MODE).await;
        eventually(action, async || stage.aws.calls_to(action).pop()).await;
        stage.has_mins(if replicas == 30 { 1 } else { 12 }, Some("1")).await;
        service.kill().await;
        stage.aws.heal();
    }
    stage.scale(0).await;
    let _service = stage.run(MODE).await;
    stage.has_mins(1, Some("1")).await;

    stage.scale(45).await;
    stage.has_mins(15, Some("1")).await;
    stage.aws.set_tag("games", "fleetnode-test", None).await;
    stage.has_mins(1, None).await;
}

#[tokio::test]
async fn release_waits_for_the_service_to_stop() {
    let stage = Stage::new(GroupSpec::new("games")).await;
    stage.scale(9).await;
    let service = stage.run(MODE).await;
    stage.has_mins(3, Some("0")).await;
    service.terminate().await;
    stage.kube.apply(&objects::deployment("fleetnode", 1, "100m")).await;
    let labels = json!({"metadata": {"labels": {"app": "fleetnode"}}});
    stage.kube.apply(&objects::with(objects::running_pod("old", "100m", "any"), labels)).await;

    let release = stage.command("release --stop-deployment fleetnode");
    let release = release.env("KUBECONFIG", stage.kube.admin_kubeconfig()).output();
    let kubelet = async {
        let replicas =
            async || stage.kube.get("Deployment", "fleetnode").await["spec"]["replicas"].clone();
        eventually_eq("its replicas", 0, replicas).await;
        crate::rig::stays("MinSize", 3, A_WHILE, async || stage.aws.group("games").await.min).await;
        stage.kube.delete("Pod", "old").await;
    };
    tokio::join!(release, kubelet).0.success();
    stage.has_mins(0, None).await;
}
