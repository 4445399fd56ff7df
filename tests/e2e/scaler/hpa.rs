//! The lifecycle, the HPA, idling, and the HPA of a Canary's primary.

use std::time::Duration;

use serde_json::{Value, json};

use super::stage::{HPA, Stage, buffer, busy_pod, scaler};
use super::stub::Stub;
use crate::rig::objects::{daemon_set, deployment, object, with};
use crate::rig::{Authority, Crds, eventually, stays};

const QUIET: Duration = Duration::from_secs(3);
const QUEUE: &str = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default/queue";
const HITS: &str =
    "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default/deployments.apps/worker/hits";

#[tokio::test]
async fn an_hpa_is_owned_idled_and_copied_for_a_primary() {
    let mut stage = Stage::start(&[Crds::Flagger]).await;
    tokio::join!(the_lifecycle(&stage), refusals(&stage), idling(&stage), a_canary(&stage));

    // Neither further syncs nor a restart change anything.
    let versions = eventually("the last writes", async || {
        let before = stage.versions().await;
        tokio::time::sleep(QUIET).await;
        (stage.versions().await == before).then_some(before)
    })
    .await;
    stays("the objects' versions", versions.clone(), QUIET, async || stage.versions().await).await;
    assert!(stage.service.terminate().await.success());
    stage.service = Stage::serve(&stage.kube, &stage.aws, "").await;
    stays("the objects' versions", versions, QUIET, async || stage.versions().await).await;

    // A promotion that fleetnode was not there to see is caught up with.
    assert!(stage.service.terminate().await.success());
    stage.edit("shop", json!({"primaryReplicas": {"maxReplicas": 70}})).await;
    stage.patch_status("Canary", "shop", json!({"lastPromotedSpec": "three"})).await;
    stage.service = Stage::serve(&stage.kube, &stage.aws, "").await;
    stage.reaches(HPA, "fleetnode-shop-primary", "/spec/maxReplicas", 70).await;
    stage.delete("Canary", "shop").await;
    stage.goes(HPA, "fleetnode-shop-primary").await;
}

async fn the_lifecycle(stage: &Stage) {
    // With an hour between polls, whatever happens here is a watch's doing.
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 60}});
    let hpa = json!({"minReplicas": 2, "maxReplicas": 9, "behavior": behavior});
    let spec = json!({"hpa": hpa, "restoreOriginalReplicas": true, "sync": {"fixedInterval": {"seconds": 3600}}});
    let stored = stage.apply(&scaler("web", spec)).await;
    stage.shows("web", "Ready=False TargetNotFound", "Deployment web does not exist").await;
    stage.shows("web", "Active=Unknown", "").await;
    stage
        .reaches("FleetScaler", "web", "/metadata/finalizers", json!(["fleetnode.dev/finalizer"]))
        .await;

    stage.apply(&deployment("web", 4, "10m")).await;
    stage.shows("web", "Ready=True", "").await;
    let made = stage.get(HPA, "fleetnode-web").await;
    assert_eq!(made["metadata"]["ownerReferences"][0]["uid"], stored["metadata"]["uid"]);
    assert_eq!(made["spec"]["scaleTargetRef"], stored["spec"]["scaleTargetRef"]);
    assert_eq!(made["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"], 60);

    stage.patch(HPA, "fleetnode-web", json!({"spec": {"maxReplicas": 99}})).await;
    stage.reaches(HPA, "fleetnode-web", "/spec/maxReplicas", 9).await;
    stage.delete(HPA, "fleetnode-web").await;
    stage.reaches(HPA, "fleetnode-web", "/spec/minReplicas", 2).await;
    stage.patch("FleetScaler", "web", json!({"metadata": {"labels": {"team": "a"}}})).await;
    stage.reaches(HPA, "fleetnode-web", "/metadata/labels/team", "a").await;
    stage.edit("web", json!({"hpa": {"behavior": null}})).await;
    stage.reaches(HPA, "fleetnode-web", "/spec/behavior", Value::Null).await;

    let foreign = with(made["spec"].clone(), json!({"behavior": null}));
    stage.apply(&object("autoscaling/v2", HPA, "foreign", foreign)).await;
    stage.shows("web", "Ready=False TargetAlreadyOwned", "HorizontalPodAutoscaler foreign").await;
    stage.goes(HPA, "fleetnode-web").await;
    stage.delete(HPA, "foreign").await;
    stage.reaches(HPA, "fleetnode-web", "/spec/minReplicas", 2).await;

    stage.edit("web", json!({"hpa": null, "policy": buffer(7, 0, 9)})).await;
    stage.scales_to("Deployment", "web", 7).await;
    assert_eq!(stage.get(HPA, "fleetnode-web").await, Value::Null);
    stage.delete("FleetScaler", "web").await;
    stage.goes("FleetScaler", "web").await;
    assert_eq!(stage.get("Deployment", "web").await["spec"]["replicas"], 4);
}

async fn refusals(stage: &Stage) {
    stage.apply(&daemon_set("agent", "10m")).await;
    stage.apply(&deployment("plain", 1, "10m")).await;
    stage
        .apply(&with(
            deployment("dying", 1, "10m"),
            json!({"metadata": {"finalizers": ["example.test/slow"]}}),
        ))
        .await;
    stage.delete("Deployment", "dying").await;
    let counter =
        json!({"type": "Counter", "counter": {"key": "rooms", "bufferSize": 1, "maxCapacity": 9}});
    let of = |target| json!({"scaleTargetRef": target, "policy": buffer(5, 0, 9)});
    for (name, spec, reason, words) in [
        ("agent", of(json!({"kind": "DaemonSet"})), "TargetNotScalable", "has no /scale"),
        (
            "odd",
            of(json!({"apiVersion": "example.test/v1", "kind": "Odd"})),
            "TargetNotFound",
            "no namespaced kind Odd",
        ),
        ("dying", of(json!({})), "TargetDeleting", "left alone"),
        ("plain", json!({"policy": counter}), "TargetMismatch", "need an Agones Fleet"),
        ("second", of(json!({"name": "plain"})), "TargetAlreadyOwned", "FleetScaler plain"),
    ] {
        stage.apply(&scaler(name, spec)).await;
        stage.shows(name, &format!("Ready=False {reason}"), words).await;
    }
    for name in ["plain", "dying"] {
        assert_eq!(stage.get("Deployment", name).await["spec"]["replicas"], 1);
    }
}

/// Registers a metrics adapter that answers from the stub.
async fn adapter(stage: &Stage) -> Stub {
    let stub = Stub::start(Some(&Authority::new().server()));
    stage
        .apply(&object(
            "v1",
            "Service",
            "adapter",
            json!({"type": "ExternalName", "externalName": "localhost"}),
        ))
        .await;
    for (group, version) in
        [("external.metrics.k8s.io", "v1beta1"), ("custom.metrics.k8s.io", "v1beta2")]
    {
        let list = json!({"kind": "APIResourceList", "groupVersion": format!("{group}/{version}"), "resources": []});
        stub.answer(&format!("/apis/{group}/{version}"), list.to_string());
        let spec = json!({
            "group": group,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": true,
            "service": {"namespace": "default", "name": "adapter", "port": stub.port},
        });
        let service =
            object("apiregistration.k8s.io/v1", "APIService", &format!("{version}.{group}"), spec);
        stage.must("POST", "/apis/apiregistration.k8s.io/v1/apiservices", &service).await;
    }
    stub
}

async fn idling(stage: &Stage) {
    let stub = adapter(stage).await;
    let set =
        |path, value: &str| stub.answer(path, json!({"items": [{"value": value}]}).to_string());
    let target = json!({"type": "AverageValue", "averageValue": "0.5"});
    let described = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "worker"});
    let metrics = json!([
        {"type": "External", "external": {"metric": {"name": "queue", "selector": {"matchLabels": {"q": "jobs"}}}, "target": target}},
        {"type": "Object", "object": {"metric": {"name": "hits"}, "describedObject": described, "target": target}},
    ]);
    let hpa = json!({"minReplicas": 2, "maxReplicas": 3, "idleReplicas": 0, "cooldownSeconds": 0, "metrics": metrics});
    stage.apply(&deployment("worker", 3, "10m")).await;
    stage.apply(&scaler("worker", json!({"hpa": hpa}))).await;
    let replicas = async || stage.get("Deployment", "worker").await["spec"]["replicas"].take();

    stage.shows("worker", "Active=Unknown MetricUnavailable", "cannot read metric").await;
    stage.edit("worker", json!({"hpa": {"cooldownSeconds": 3600}})).await;
    stage.shows("worker", "Active=Unknown MetricUnavailable", "").await;
    set(QUEUE, "0");
    set(HITS, "0");
    stage.shows("worker", "Active=False ScalerCooldown", "it idles at").await;
    assert_eq!(replicas().await, 3);
    assert_eq!(stub.requests(QUEUE)[0].0.query(), Some("labelSelector=q%3Djobs"));

    stage.edit("worker", json!({"hpa": {"cooldownSeconds": 1}})).await;
    for metric in [QUEUE, HITS] {
        stage.scales_to("Deployment", "worker", 0).await;
        set(metric, "250m");
        stage.scales_to("Deployment", "worker", 2).await;
        stage.shows("worker", "Active=True ScalerActive", "above zero").await;
        set(metric, "0");
    }

    // Above zero, the HPA has to be kept from raising an idle target.
    stage.edit("worker", json!({"hpa": {"idleReplicas": 1}})).await;
    stage.scales_to("Deployment", "worker", 1).await;
    stage.reaches(HPA, "fleetnode-worker", "/spec/maxReplicas", 1).await;
    stage.apply(&busy_pod("worker", "worker-0", "node")).await;
    stage.scales_to("Deployment", "worker", 2).await;
    stage.reaches(HPA, "fleetnode-worker", "/spec/maxReplicas", 3).await;

    // Nor may it go below the allocated pods.
    for name in ["worker-1", "worker-2", "worker-3"] {
        stage.apply(&busy_pod("worker", name, "node")).await;
    }
    stage.reaches(HPA, "fleetnode-worker", "/spec/minReplicas", 4).await;
    stage
        .reaches(
            "Pod",
            "worker-3",
            "/metadata/annotations/controller.kubernetes.io~1pod-deletion-cost",
            "2147483647",
        )
        .await;
    stage.reaches("FleetScaler", "worker", "/status/allocatedReplicas", 4).await;
}

async fn a_canary(stage: &Stage) {
    const PRIMARY: &str = "fleetnode-shop-primary";
    stage.apply(&deployment("shop", 0, "10m")).await;
    stage.apply(&deployment("shop-primary", 3, "10m")).await;
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"},
        "service": {"port": 80},
        "analysis": {"interval": "1m", "threshold": 1, "iterations": 3},
    });
    let status = json!({"phase": "Initialized", "lastPromotedSpec": "one"});
    stage
        .apply(&with(
            object("flagger.app/v1beta1", "Canary", "shop", spec),
            json!({"status": status}),
        ))
        .await;
    stage.apply(&scaler("shop", json!({"policy": buffer(5, 0, 9)}))).await;
    stage.shows("shop", "Ready=False TargetMismatch", "Canary shop").await;

    let cpu = |percent: u32| json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}}]);
    let labels = json!({"team/name": "a", "team/old": "x", "other": "b", "team.toolkit.fluxcd.io/name": "c"});
    let spec = json!({
        "policy": null,
        "hpa": {"minReplicas": 2, "maxReplicas": 5, "metrics": cpu(70)},
        "primaryReplicas": {"maxReplicas": 50},
        "primaryMetadataPrefixes": ["team"],
    });
    let stored = stage
        .patch("FleetScaler", "shop", json!({"metadata": {"labels": labels}, "spec": spec}))
        .await;
    stage.shows("shop", "Ready=True", "").await;
    let (uid, made) = (&stored["metadata"]["uid"], stage.get(HPA, PRIMARY).await);
    let primary = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop-primary"});
    assert_eq!(
        made["spec"],
        json!({"scaleTargetRef": primary, "minReplicas": 2, "maxReplicas": 50, "metrics": cpu(70)})
    );
    assert_eq!(
        made["metadata"]["labels"],
        json!({"team/name": "a", "team/old": "x", "fleetnode.dev/scaler-uid": uid})
    );
    assert_eq!(&made["metadata"]["ownerReferences"][0]["uid"], uid);
    assert_eq!(
        stage.get("Deployment", "shop").await["spec"]["replicas"],
        0,
        "that count is Flagger's"
    );
    stage.reaches("PodDisruptionBudget", PRIMARY, "/spec/maxUnavailable", 0).await;

    let metadata =
        json!({"labels": {"team/name": "b", "team/old": null}, "annotations": {"team/note": "n"}});
    let hpa =
        json!({"metrics": cpu(40), "behavior": {"scaleUp": {"stabilizationWindowSeconds": 30}}});
    stage.patch("FleetScaler", "shop", json!({"metadata": metadata, "spec": {"hpa": hpa}})).await;
    stage.patch_status("Canary", "shop", json!({"phase": "Progressing"})).await;
    stage.reaches(HPA, "fleetnode-shop", "/spec/metrics", cpu(40)).await;
    stays("the HPA before promotion", made, QUIET, async || stage.get(HPA, PRIMARY).await).await;

    stage.patch_status("Canary", "shop", json!({"phase": "Promoting"})).await;
    stage.reaches(HPA, PRIMARY, "/spec/metrics", cpu(40)).await;
    let promoted = stage.get(HPA, PRIMARY).await;
    assert_eq!(
        promoted["spec"]["behavior"],
        stage.get(HPA, "fleetnode-shop").await["spec"]["behavior"]
    );
    assert_eq!(
        promoted["metadata"]["labels"],
        json!({"team/name": "b", "fleetnode.dev/scaler-uid": uid})
    );
    assert_eq!(promoted["metadata"]["annotations"], json!({"team/note": "n"}));

    stage
        .patch_status("Canary", "shop", json!({"phase": "Succeeded", "lastPromotedSpec": "two"}))
        .await;
    stage.reaches("FleetScaler", "shop", "/status/lastPromotedSpec", "two").await;
    stage.delete(HPA, PRIMARY).await;
    stage.reaches(HPA, PRIMARY, "/spec", promoted["spec"].clone()).await;

    // Between promotions too, the bounds follow the primary's allocated pods.
    let serving = ["shop-a", "shop-b", "shop-c"].map(str::to_owned);
    for pod in &serving {
        stage.apply(&busy_pod("shop-primary", pod, "node")).await;
    }
    stage.reaches(HPA, PRIMARY, "/spec/minReplicas", 3).await;
    stage.label(&serving, "busy", "false").await;
    stage.reaches(HPA, PRIMARY, "/spec", promoted["spec"].clone()).await;
    stage.reaches(HPA, PRIMARY, "/metadata/annotations", json!({"team/note": "n"})).await;
}
