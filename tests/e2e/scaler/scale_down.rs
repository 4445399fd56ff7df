//! Buffers on Deployments and StatefulSets, with the real controllers and scheduler.

use std::time::Duration;

use serde_json::{Value, json};

use super::stage::{Stage, buffer, busy_pod, scaler};
use crate::rig::objects::{deployment, object, pod_spec, with};
use crate::rig::{Crds, eventually, eventually_eq, stays};

const EXAMPLE: &str = include_str!("../../../examples/fleetscaler/buffer.yaml");

#[tokio::test]
async fn a_buffer_grows_with_its_group_and_shrinks_by_idle_pods_only() {
    let mut stage = Stage::start_with(&[Crds::ArgoRollouts], 4, "").await;
    stage.kube.start_controllers("deployment,replicaset,statefulset");
    stage.kube.start_scheduler();
    a_deployment(&stage).await;
    a_rollout_of_it(&stage).await;
    a_stateful_set(&stage).await;
    an_argo_rollout(&stage).await;
    another_kind(&stage).await;
}

async fn a_deployment(stage: &Stage) {
    let example: Vec<Value> = serde_saphyr::from_multiple(EXAMPLE).unwrap();
    stage.apply(&with(example[1].clone(), json!({"spec": {"replicas": 12}}))).await;
    let first = stage.pods("transcoder", 12).await;
    for pod in &first {
        eventually("a node", async || {
            stage.get("Pod", pod).await["spec"]["nodeName"].is_string().then_some(())
        })
        .await;
    }
    stage.label(&first, "busy", "true").await;

    // With an hour between syncs, all of this is the work of the first. Three pods fit a node.
    stage
        .apply(&with(
            example[0].clone(),
            json!({"spec": {"sync": {"fixedInterval": {"seconds": 3600}}}}),
        ))
        .await;
    stage.scales_to("Deployment", "transcoder", 17).await;
    eventually_eq("the group", 6, async || stage.aws.desired("pool").await).await;
    stage.tells("Scaled", "from 12 to 17: 12 allocated + buffer 5").await;
    stage.reaches("FleetScaler", "transcoder", "/status/nodeGroups", json!(["pool"])).await;
    let status = stage.get("FleetScaler", "transcoder").await["status"].take();
    assert_eq!((&status["originalReplicas"], &status["desiredReplicas"]), (&json!(12), &json!(17)));
    assert_eq!(
        (&status["lastAppliedPolicy"], &status["ableToScale"]),
        (&json!("Buffer"), &json!(true))
    );

    // The pods that a ReplicaSet would remove first are the busy ones: the newest.
    stage.join(&stage.aws.group("pool").await.provider_ids()).await;
    let mut busy = stage.pods("transcoder", 17).await;
    for pod in &busy {
        stage.reaches("Pod", pod, "/status/conditions/0/status", "True").await;
        stage.patch_status("Pod", pod, json!({"phase": "Running"})).await;
    }
    busy.retain(|pod| !first.contains(pod));
    stage.label(&busy, "busy", "true").await;
    stage.label(&first, "busy", "false").await;
    stage
        .edit(
            "transcoder",
            json!({"policy": buffer(2, 0, 100), "sync": {"fixedInterval": {"seconds": 1}}}),
        )
        .await;
    let left = stage.pods("transcoder", 7).await;
    assert!(busy.iter().all(|pod| left.contains(pod)), "{busy:?} are not all in {left:?}");

    // As cluster-autoscaler would, before it removes a node.
    let evict = async |pod: &str| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        stage
            .request("POST", &format!("{}/eviction?dryRun=All", stage.path("Pod", pod)), &eviction)
            .await
            .0
    };
    assert_eq!(evict(&busy[0]).await, 429);
    assert_eq!(evict(left.iter().find(|pod| !busy.contains(pod)).unwrap()).await, 201);

    // Below the allocated pods it marks the excess, and follows it down.
    stage.edit("transcoder", json!({"policy": buffer(1, 0, 3)})).await;
    assert_eq!(stage.pods("transcoder", 5).await, busy);
    stage.shows("transcoder", "ScaleDownSafe=True Held", "that many pods are allocated").await;
    stage.tells("ScalingLimited", "limited to maxReplicas 3").await;
    stage.tells("AllocationOverflow", "Marked 2 of 5").await;
    let marked = stage.labelled("Pod", "draining", "true").await;
    assert_eq!(marked.len(), 2);
    stage.label(&marked, "busy", "false").await;
    busy.retain(|pod| !marked.contains(pod));
    assert_eq!(stage.pods("transcoder", 3).await, busy);
}

async fn a_rollout_of_it(stage: &Stage) {
    let old = stage.labelled("Pod", "app", "transcoder").await;
    // No new pod becomes ready here, so the rollout stays under way.
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    for pod in &old {
        stage.patch_status("Pod", pod, ready.clone()).await;
    }
    stage.reaches("Deployment", "transcoder", "/status/availableReplicas", 3).await;
    let template = json!({"metadata": {"annotations": {"version": "2"}}});
    stage.patch("Deployment", "transcoder", json!({"spec": {"template": template}})).await;
    eventually_eq("the outdated pods that are marked", old, async || {
        stage.labelled("Pod", "draining", "true").await
    })
    .await;

    stage.delete("FleetScaler", "transcoder").await;
    stage.goes("FleetScaler", "transcoder").await;
    assert_eq!(stage.get("Deployment", "transcoder").await["spec"]["replicas"], 12);
    assert_eq!(stage.list("PodDisruptionBudget").await, [] as [Value; 0]);
}

async fn a_stateful_set(stage: &Stage) {
    let spec = json!({"podManagementPolicy": "Parallel", "serviceName": "runner"});
    stage
        .apply(&with(deployment("runner", 6, "10m"), json!({"kind": "StatefulSet", "spec": spec})))
        .await;
    let runners = stage.pods("runner", 6).await;
    stage.label(&runners[3..4], "busy", "true").await;
    let target = json!({"kind": "StatefulSet"});
    stage
        .apply(&scaler("runner", json!({"scaleTargetRef": target, "policy": buffer(1, 0, 9)})))
        .await;
    assert_eq!(stage.pods("runner", 4).await, runners[..4]);
    stage.shows("runner", "ScaleDownSafe=True Held", "the last pod is allocated").await;
    stage.label(&runners[3..4], "busy", "false").await;
    stage.scales_to("StatefulSet", "runner", 1).await;
}

async fn another_kind(stage: &Stage) {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector"});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": open}, "subresources": {"scale": scale}});
    let spec = json!({"group": "example.test", "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"}, "versions": [version]});
    let crd =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.example.test", spec);
    stage.install_crd(&crd.to_string()).await;
    let rbac = |kind, fields| {
        with(object("rbac.authorization.k8s.io/v1", kind, "pools", Value::Null), fields)
    };
    let rules = json!([{"apiGroups": ["example.test"], "resources": ["*"], "verbs": ["*"]}]);
    stage.apply(&rbac("ClusterRole", json!({"spec": null, "rules": rules}))).await;
    let accounts = json!([{"kind": "Group", "name": "system:serviceaccounts"}]);
    let role = json!({"kind": "ClusterRole", "name": "pools"});
    stage
        .apply(&rbac(
            "ClusterRoleBinding",
            json!({"spec": null, "roleRef": role, "subjects": accounts}),
        ))
        .await;
    let pool = object("example.test/v1", "Pool", "pool", json!({"replicas": 1}));
    stage.apply(&with(pool, json!({"status": {"selector": "app=pool"}}))).await;
    let target = json!({"apiVersion": "example.test/v1", "kind": "Pool"});
    stage
        .apply(&scaler("pool", json!({"scaleTargetRef": target, "policy": buffer(2, 0, 9)})))
        .await;
    stage.scales_to("Pool", "pool", 2).await;
    stage.shows("pool", "ScaleDownSafe=False UnknownRemovalOrder", "Pool").await;
}

async fn an_argo_rollout(stage: &Stage) {
    let spec = json!({"replicas": 9, "template": {"spec": pod_spec("10m")}});
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "argo", spec);
    stage.apply(&with(rollout, json!({"status": {"selector": "app=argo"}}))).await;
    // `crowded` has two more pods than `thin`, so `thin` comes free first.
    for (name, node) in
        [("argo-a", "crowded"), ("argo-b", "crowded"), ("argo-c", "thin"), ("argo-d", "crowded")]
    {
        stage.apply(&busy_pod("argo", name, node)).await;
    }
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"},
        "policy": buffer(1, 0, 3),
        "allocationOverflow": {"labels": {"leave": "yes"}, "annotations": {"why": "excess"}},
    });
    stage.apply(&scaler("argo", spec)).await;
    stage.scales_to("Rollout", "argo", 4).await;
    stage.shows("argo", "ScaleDownSafe=True Held", "that many pods are allocated").await;
    stage.reaches("Pod", "argo-c", "/metadata/annotations/why", "excess").await;
    let marked = async || stage.labelled("Pod", "leave", "yes").await;
    stays("the marked pods", ["argo-c"], Duration::from_secs(2), marked).await;
}
