//! What keeps allocated pods where deletion costs alone would not, and when a FleetScaler lets go.

use serde_json::{Value, json};

use super::stage::{COST, HPA, Stage, buffer, busy_pod, scaler};
use crate::rig::eventually_eq;
use crate::rig::objects::{deployment, owned_by, with};

#[tokio::test]
async fn allocated_pods_are_kept_where_costs_would_not_keep_them() {
    let stage = Stage::start(&[]).await;
    tokio::join!(
        a_rollout_with_no_new_pod(&stage),
        an_hpa_that_is_not_looked_after(&stage),
        marked_pods_go_first(&stage),
        the_holder_keeps_its_target(&stage),
    );
}

async fn a_rollout_with_no_new_pod(stage: &Stage) {
    let web = stage.apply(&deployment("web", 9, "10m")).await;
    for name in ["web-old", "web-new"] {
        let set = json!({"kind": "ReplicaSet", "metadata": {"ownerReferences": owned_by(&web)}});
        stage.apply(&with(deployment(name, 5, "10m"), set)).await;
    }
    stage.apply(&busy_pod("web", "web-1", "node")).await;
    stage.apply(&scaler("web", json!({"hpa": {"maxReplicas": 3}}))).await;
    stage.shows("web", "ScaleDownSafe=True Held", "a rollout is under way").await;
    stage.reaches(HPA, "fleetnode-web", "/spec/minReplicas", 9).await;

    stage.edit("web", json!({"hpa": null, "policy": buffer(1, 0, 9)})).await;
    stage.shows("web", "ScaleDownSafe=True Held", "held at 9 replicas, since a rollout").await;
    stage.scale("ReplicaSet", "web-new", 0).await;
    stage.scales_to("Deployment", "web", 2).await;

    // A restore that is held says so.
    stage.scale("ReplicaSet", "web-new", 5).await;
    stage.edit("web", json!({"policy": buffer(11, 0, 20), "restoreOriginalReplicas": true})).await;
    stage.scales_to("Deployment", "web", 12).await;
    stage.delete("FleetScaler", "web").await;
    stage.tells("FleetScalerDeleted", "stays above its original count, since a rollout").await;
}

async fn an_hpa_that_is_not_looked_after(stage: &Stage) {
    stage.apply(&deployment("api", 2, "10m")).await;
    stage.apply(&scaler("api", json!({"hpa": {"maxReplicas": 9}}))).await;
    let marks = |labels: Value| json!({"allocationOverflow": {"labels": labels}});
    for (edit, reason, words) in [
        (marks(json!({"drain": "yes please"})), "InvalidSpec", "labels[drain]"),
        (marks(json!({"app": "draining"})), "InvalidSpec", "selects its pods by this label"),
        (json!({"scaleTargetRef": {"name": "typo"}}), "TargetNotFound", "typo"),
    ] {
        stage.reaches(HPA, "fleetnode-api", "/spec/maxReplicas", 9).await;
        stage.edit("api", edit).await;
        stage.shows("api", &format!("Ready=False {reason}"), words).await;
        assert_eq!(stage.get(HPA, "fleetnode-api").await, Value::Null, "{words}");
        let mended = json!({"allocationOverflow": null, "scaleTargetRef": {"name": "api"}});
        stage.edit("api", mended).await;
    }
}

async fn marked_pods_go_first(stage: &Stage) {
    let overflow =
        json!({"policy": buffer(1, 0, 2), "allocationOverflow": {"labels": {"go": "yes"}}});
    stage.apply(&with(deployment("db", 3, "10m"), json!({"kind": "StatefulSet"}))).await;
    stage.apply(&deployment("job", 3, "10m")).await;
    for (app, kind) in [("db", "StatefulSet"), ("job", "Deployment")] {
        for ordinal in 0..3 {
            stage.apply(&busy_pod(app, &format!("{app}-{ordinal}"), "node")).await;
        }
        stage
            .apply(&scaler(app, with(overflow.clone(), json!({"scaleTargetRef": {"kind": kind}}))))
            .await;
    }
    let marked = async || stage.labelled("Pod", "go", "yes").await;
    eventually_eq("the marked pods", 2, async || marked().await.len()).await;
    let marked = marked().await;
    assert_eq!(marked[0], "db-2");
    stage.label(&marked[1..], "busy", "false").await;
    stage.reaches("Pod", &marked[1], COST, "-2147483647").await;
}

async fn the_holder_keeps_its_target(stage: &Stage) {
    stage.apply(&scaler("a-older", json!({"policy": buffer(1, 0, 9)}))).await;
    stage.apply(&deployment("shop", 1, "10m")).await;
    stage.apply(&scaler("shop", json!({"policy": buffer(3, 0, 9)}))).await;
    stage.shows("shop", "Ready=True", "").await;
    stage.edit("a-older", json!({"scaleTargetRef": {"name": "shop"}})).await;
    stage.shows("a-older", "Ready=False TargetAlreadyOwned", "FleetScaler shop").await;
    assert_eq!(stage.get("Deployment", "shop").await["spec"]["replicas"], 3);
}
