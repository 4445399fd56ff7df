//! Plain workloads, and the targets of HPAs.

use super::*;
use crate::rig::objects::{deployment, object};

pub(super) fn hpa(target: &Value, min: u32) -> Value {
    let name = target["metadata"]["name"].as_str().unwrap();
    let reference =
        json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "name": name});
    let spec = json!({"scaleTargetRef": reference, "minReplicas": min, "maxReplicas": 80});
    object("autoscaling/v2", "HorizontalPodAutoscaler", name, spec)
}

#[tokio::test]
async fn a_real_rollout_buys_its_surge_and_a_stateful_set_opts_in() {
    let (mut kube, aws, service) = start(&[]).await;
    kube.start_controllers("deployment,replicaset");
    kube.start_scheduler();
    kube.join(&launch(&aws, 2).await).await;
    let web = annotated(deployment("web", 6, "1100m"), "fleetnode.dev/follow", "true");
    kube.apply(&web).await;
    let bound = async || {
        let pods = kube.list("Pod").await;
        pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count()
    };
    eventually_eq("bound pods", 6, bound).await;
    floor_is(&service, 2).await;

    // No pod becomes ready, so with none allowed to be unavailable the rollout stays at its peak.
    let strategy = json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}});
    let restarted = json!({"metadata": {"annotations": {"restarted": "now"}}});
    kube.patch("Deployment", "web", json!({"spec": {"strategy": strategy, "template": restarted}}))
        .await;
    floor_is(&service, 4).await;

    let db = with(
        deployment("db", 3, "100m"),
        json!({"kind": "StatefulSet", "spec": {"serviceName": "db"}}),
    );
    kube.apply(&annotated(db, "fleetnode.dev/follow", "true")).await;
    wants(&service, "db", 3).await;
}

#[tokio::test]
async fn nodes_are_bought_for_the_pods_that_a_real_quota_and_gates_let_through() {
    let (mut kube, _aws, service) = start(&[]).await;
    kube.start_controllers("deployment,replicaset,resourcequota");
    let quota = |cpu| object("v1", "ResourceQuota", "cpu", json!({"hard": {"requests.cpu": cpu}}));
    kube.apply(&quota("8")).await;
    let hard = async || kube.get("ResourceQuota", "cpu").await["status"]["used"].is_object();
    eventually_eq("the quota's status", true, hard).await;
    let web = annotated(deployment("web", 30, "1100m"), "fleetnode.dev/follow", "true");
    kube.apply(&web).await;
    eventually_eq("the pods admitted", 7, async || kube.list("Pod").await.len()).await;
    wants(&service, "web", 7).await;
    floor_is(&service, 3).await;
    kube.apply(&quota("99")).await;
    floor_is(&service, 10).await;

    let gates = json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": "queue"}]}}}});
    let batch = annotated(deployment("batch", 4, "1100m"), "fleetnode.dev/follow", "true");
    kube.apply(&with(batch, gates)).await;
    let gated = async || {
        let mut pods = kube.list("Pod").await;
        pods.retain(|pod| pod["spec"]["schedulingGates"].is_array());
        (pods.len() == 4).then_some(pods)
    };
    let pods = eventually("the gated pods", gated).await;
    let name = pods[0]["metadata"]["name"].as_str().unwrap();
    kube.patch("Pod", name, json!({"spec": {"schedulingGates": null}})).await;
    wants(&service, "batch", 1).await;
    floor_is(&service, 11).await;
}

#[tokio::test]
async fn an_hpa_leads_to_its_target_of_any_kind() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), games());
    let pools =
        json!({"rbac": {"extraTargets": [{"apiGroup": "example.test", "resource": "pools"}]}});
    let config = kube.kubeconfig_for(&kube.chart_account(pools).await);
    let service = watcher(&aws).env("KUBECONFIG", config).serve().await;
    let web = deployment("web", 8, "100m");
    kube.apply(&web).await;
    kube.apply(&hpa(&web, 1)).await;
    wants(&service, "web", 8).await;
    let load = json!({"name": "cpu", "current": {"averageUtilization": 800}});
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let holds = |(kind, reason)| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": now});
    let conditions = [
        ("AbleToScale", "SucceededRescale"),
        ("ScalingActive", "ValidMetricFound"),
        ("ScalingLimited", "ScaleUpLimit"),
    ];
    let status = json!({
        "currentReplicas": 4,
        "desiredReplicas": 8,
        "currentMetrics": [{"type": "Resource", "resource": load}],
        "lastScaleTime": now,
        "conditions": conditions.map(holds),
    });
    kube.patch_status("HorizontalPodAutoscaler", "web", status).await;
    wants(&service, "web", 40).await;
    // The API server fills in the rest of `behavior`. This period is used up, and the other is not.
    for (seconds, replicas) in [(1800, 8), (1, 40)] {
        let policies = json!([{"type": "Pods", "value": 32, "periodSeconds": seconds}]);
        let behavior = json!({"spec": {"behavior": {"scaleUp": {"policies": policies}}}});
        kube.patch("HorizontalPodAutoscaler", "web", behavior).await;
        wants(&service, "web", replicas).await;
    }

    // The HPA comes before its target's CRD.
    let kind = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"});
    let rollout = with(deployment("shop", 5, "100m"), kind);
    kube.apply(&hpa(&rollout, 1)).await;
    warns(&service, "its Rollout shop is not found", true).await;
    kube.install(&[Crds::ArgoRollouts]).await;
    kube.apply(&rollout).await;
    wants(&service, "shop", 5).await;
    kube.scale("Rollout", "shop", 11).await;
    wants(&service, "shop", 11).await;

    kube.install_crd(POOLS).await;
    let patch = json!({"apiVersion": "example.test/v1", "kind": "Pool", "spec": {"replicas": null, "size": {"workers": 7}}});
    let pool = with(deployment("render", 0, "100m"), patch);
    kube.apply(&pool).await;
    kube.apply(&hpa(&pool, 1)).await;
    wants(&service, "render", 7).await;
    assert_eq!(service.plan().await["warnings"], json!([]));

    // A kind with no `/scale` is not listed, whatever a scaler says.
    kube.apply(&hpa(&object("apps/v1", "ControllerRevision", "keys", json!({})), 1)).await;
    warns(&service, "its ControllerRevision keys is not found", true).await;
    assert!(!service.logs().contains("lost the API server"));
}

/// A kind that keeps its count elsewhere than in `spec.replicas`.
const POOLS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {scale: {specReplicasPath: .spec.size.workers, statusReplicasPath: .status.workers}}
";
