//! An allocated pod outlives scale-downs and rollouts, under the real controller manager.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::stage::{
    BINDING, COST, CRD, HPA, POLICY, Stage, buffer, busy_pod, install_policy, scaler,
};
use crate::rig::aws::DISCOVER;
use crate::rig::objects::{deployment, object, owned_by, with};
use crate::rig::{Crds, Kube, eventually, eventually_eq, fleetnode, stays};

const REPLICA_SETS: &str = "system:serviceaccount:kube-system:replicaset-controller";
const SHARED: &str = "system:kube-controller-manager";
const QUIET: Duration = Duration::from_secs(2);

/// Whether the admission policy lets this user, with every right, delete a pod.
async fn may_delete(kube: &Kube, user: &str, pod: &str, params: DeleteParams) -> bool {
    let config = kube::config::Kubeconfig::read_from(kube.admin_kubeconfig()).unwrap();
    let mut config =
        kube::Config::from_custom_kubeconfig(config, &Default::default()).await.unwrap();
    config.auth_info.impersonate = Some(user.to_owned());
    config.auth_info.impersonate_groups = Some(vec!["system:masters".to_owned()]);
    let pods = kube::Api::<Pod>::namespaced(config.try_into().unwrap(), "default");
    let refusal = pods.delete(pod, &params.dry_run()).await.err().map(|error| error.to_string());
    assert!(refusal.iter().all(|it| it.contains("kept by FleetScaler web")), "{refusal:?}");
    refusal.is_none()
}

#[tokio::test]
async fn the_policy_refuses_only_workload_controllers_and_only_the_targets_allocated_pods() {
    let kube = Kube::start(&[]).await;
    let may = async |user, pod| may_delete(&kube, user, pod, DeleteParams::default()).await;
    let pod = |name: &str, set: &str, patch: Value| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": set, "uid": "1"}});
        let labels = json!({"pod-template-hash": "abc", "job": "7"});
        let meta = json!({"metadata": {"labels": labels, "ownerReferences": owned_by(&owner)}});
        with(with(busy_pod("web", name, "node"), meta), patch)
    };
    let labelled = |labels| json!({"metadata": {"labels": labels}});
    let tainted =
        json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}});
    let pods = [
        ("allocated", "web-abc", json!({}), false),
        ("tainted", "web-abc", tainted, false),
        ("idle", "web-abc", labelled(json!({"busy": "false"})), true),
        ("no-job", "web-abc", labelled(json!({"job": null})), true),
        ("other-job", "web-abc", labelled(json!({"job": "8"})), true),
        ("done", "web-abc", labelled(json!({"done": ""})), true),
        ("spare", "web-abc", labelled(json!({"tier": "spare"})), true),
        ("paid", "web-abc", labelled(json!({"tier": "paid"})), false),
        ("failed", "web-abc", json!({"status": {"phase": "Failed"}}), true),
        ("of-another", "web-api-abc", json!({}), true),
        ("of-no-primary", "web-primary-abc", json!({}), true),
        ("bare", "", json!({"metadata": {"ownerReferences": null, "labels": null}}), true),
    ];
    for (name, set, patch, _) in &pods {
        kube.apply(&pod(name, set, patch.clone())).await;
    }

    install_policy(&kube).await;
    stays("a deletion without the CRD", true, QUIET, async || may(REPLICA_SETS, "allocated").await)
        .await;
    kube.install_crd(CRD).await;
    let expressions = json!([
        {"key": "job", "operator": "Exists"},
        {"key": "job", "operator": "In", "values": ["6", "7"]},
        {"key": "done", "operator": "DoesNotExist"},
        {"key": "tier", "operator": "NotIn", "values": ["spare"]},
    ]);
    let spec =
        json!({"allocatedSelector": {"matchExpressions": expressions}, "policy": buffer(1, 0, 9)});
    kube.apply(&scaler("web", spec)).await;
    eventually_eq("a deletion", false, async || may(REPLICA_SETS, "allocated").await).await;
    for (name, _, _, deletable) in &pods {
        assert_eq!(may(REPLICA_SETS, name).await, *deletable, "{name}");
    }
    for user in [
        "alice",
        "system:node:node",
        "system:serviceaccount:kube-system:generic-garbage-collector",
        "system:serviceaccount:kube-system:pod-garbage-collector",
        "system:serviceaccount:kube-system:namespace-controller",
        "system:serviceaccount:kube-system:node-controller",
    ] {
        assert!(may(user, "allocated").await, "{user}");
    }
    assert!(!may(SHARED, "allocated").await);
    assert!(may(SHARED, "tainted").await);
    assert!(may_delete(&kube, SHARED, "allocated", DeleteParams::background()).await);

    kube.patch_status("FleetScaler", "web", json!({"primary": "web-primary"})).await;
    eventually_eq("the primary's", false, async || may(REPLICA_SETS, "of-no-primary").await).await;
    kube.delete("CustomResourceDefinition", "fleetscalers.fleetnode.dev").await;
    eventually_eq("without the CRD", true, async || may(REPLICA_SETS, "allocated").await).await;
}

/// With an hour between syncs, whatever happens is a watch's doing, or the API server's.
fn hourly(name: &str, spec: Value) -> Value {
    let base = json!({"hpa": {"maxReplicas": 20}, "sync": {"fixedInterval": {"seconds": 3600}}});
    scaler(name, with(base, spec))
}

/// Starts a workload of 6 under a FleetScaler, and then allocates 3 of its pods.
async fn allocate(stage: &Stage, name: &str, spec: Value) -> Vec<String> {
    let pods = stage.pods(name, 6).await;
    stage.apply(&hourly(name, spec)).await;
    stage.shows(name, "ScaleDownSafe=True AdmissionPolicy", "").await;
    stage.label(&pods[3..], "busy", "true").await;
    pods[3..].to_vec()
}

async fn stay(stage: &Stage, name: &str, busy: &[String]) {
    let left = async || {
        Vec::from_iter(
            stage.labelled("Pod", "app", name).await.into_iter().filter(|it| busy.contains(it)),
        )
    };
    stays(name, busy.to_vec(), QUIET, left).await;
}

fn new_template() -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}})
}

/// No pod becomes ready here, so a rollout must not wait for that.
fn hasty(name: &str) -> Value {
    let strategy = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
    with(deployment(name, 6, "10m"), json!({"spec": {"strategy": strategy}}))
}

#[tokio::test]
async fn an_allocated_pod_outlives_scale_downs_and_rollouts() {
    let mut stage = Stage::start(&[Crds::ArgoRollouts, Crds::Keda]).await;
    stage.kube.start_controllers(
        "deployment,replicaset,statefulset,garbagecollector,horizontalpodautoscaling --use-service-account-credentials",
    );
    tokio::join!(
        a_scale_down(&stage),
        beside_the_users_autoscaler(&stage),
        a_rollout(&stage),
        a_rollout_that_may_end_them(&stage, "ended", hasty("ended")),
        a_rollout_that_may_end_them(&stage, "remade", recreated("remade")),
        a_stateful_set(&stage),
        an_argo_rollout(&stage),
    );

    // The condition follows the policy.
    let actions = |action| json!({"spec": {"validationActions": [action]}});
    stage.patch(BINDING, "fleetnode.default", actions("Audit")).await;
    stage.shows("rolled", "ScaleDownSafe=False NoAdmissionPolicy", "").await;
    stage.patch(BINDING, "fleetnode.default", actions("Deny")).await;
    stage.shows("rolled", "ScaleDownSafe=True", "").await;
    stage
        .patch(
            POLICY,
            "fleetnode.default",
            json!({"spec": {"validations": [{"expression": "true"}]}}),
        )
        .await;
    stage.shows("rolled", "ScaleDownSafe=False AdmissionPolicyNotInForce", "").await;
    stage.delete(POLICY, "fleetnode.default").await;
    stage.shows("rolled", "ScaleDownSafe=False NoAdmissionPolicy", "").await;
}

async fn a_scale_down(stage: &Stage) {
    stage.apply(&deployment("scaled", 6, "10m")).await;
    let busy = allocate(stage, "scaled", json!({})).await;
    for pod in &busy {
        stage.reaches("Pod", pod, COST, "2147483647").await;
    }
    stage.scale("Deployment", "scaled", 0).await;
    assert_eq!(stage.pods("scaled", 3).await, busy);
    stay(stage, "scaled", &busy).await;

    // A person and the garbage collector still get through.
    stage.delete("Pod", &busy[0]).await;
    stage.delete("Deployment", "scaled").await;
    stage.pods("scaled", 0).await;
}

async fn beside_the_users_autoscaler(stage: &Stage) {
    stage.apply(&hasty("beside")).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "beside"});
    let bounds = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 6});
    stage.apply(&object("autoscaling/v2", HPA, "keda-hpa-beside", bounds)).await;
    let triggers = json!([{"type": "rabbitmq", "metadata": {"queueName": "jobs"}}]);
    let keda = json!({"scaleTargetRef": target, "triggers": triggers});
    stage.apply(&object("keda.sh/v1alpha1", "ScaledObject", "beside", keda)).await;
    let marks = json!({"labels": {"drain": "beside"}});
    let spec = json!({"hpa": null, "allocationOverflow": marks, "restoreOriginalReplicas": true});
    let busy = allocate(stage, "beside", spec).await;
    stage.shows("beside", "Ready=True", "").await;
    assert_eq!(stage.get(HPA, "fleetnode-beside").await, Value::Null);

    // The real HPA controller goes below the allocated pods, and fleetnode does not fight it.
    stage.patch(HPA, "keda-hpa-beside", json!({"spec": {"maxReplicas": 1}})).await;
    stage.scales_to("Deployment", "beside", 1).await;
    assert_eq!(stage.pods("beside", 3).await, busy);
    stay(stage, "beside", &busy).await;
    let marked = async || stage.labelled("Pod", "drain", "beside").await;
    assert_eq!(marked().await, [] as [String; 0]);

    stage.patch("Deployment", "beside", new_template()).await;
    eventually_eq("the outdated pods", busy.clone(), marked).await;
    stay(stage, "beside", &busy).await;
    stage.label(&busy, "busy", "false").await;
    assert!(!busy.contains(&stage.pods("beside", 1).await[0]));

    stage.delete("FleetScaler", "beside").await;
    stage.goes("FleetScaler", "beside").await;
    assert_eq!(stage.get("Deployment", "beside").await["spec"]["replicas"], 1);
}

async fn a_rollout(stage: &Stage) {
    stage.apply(&hasty("rolled")).await;
    let busy = allocate(stage, "rolled", json!({})).await;
    stage.patch("Deployment", "rolled", new_template()).await;
    stage.reaches("Deployment", "rolled", "/status/updatedReplicas", 6).await;
    stage.pods("rolled", 9).await;
    stay(stage, "rolled", &busy).await;
    stage.label(&busy, "busy", "false").await;
    assert!(stage.pods("rolled", 6).await.iter().all(|pod| !busy.contains(pod)));
}

/// It makes no new ReplicaSet until the pods of the old one are gone.
fn recreated(name: &str) -> Value {
    with(deployment(name, 6, "10m"), json!({"spec": {"strategy": {"type": "Recreate"}}}))
}

async fn a_rollout_that_may_end_them(stage: &Stage, name: &str, deployment: Value) {
    stage.apply(&deployment).await;
    let busy = allocate(stage, name, json!({"rolloutsMayEndAllocated": true})).await;
    stage.patch("Deployment", name, new_template()).await;
    for pod in &busy {
        stage.goes("Pod", pod).await;
    }
    // A scale-down still may not.
    let busy = stage.pods(name, 6).await;
    stage.label(&busy, "busy", "true").await;
    stage.scale("Deployment", name, 0).await;
    stay(stage, name, &busy).await;
}

async fn a_stateful_set(stage: &Stage) {
    let spec = json!({"podManagementPolicy": "Parallel", "serviceName": "db"});
    stage
        .apply(&with(deployment("db", 6, "10m"), json!({"kind": "StatefulSet", "spec": spec})))
        .await;
    let busy = allocate(stage, "db", json!({"scaleTargetRef": {"kind": "StatefulSet"}})).await;
    let uid = async || stage.get("Pod", "db-5").await["metadata"]["uid"].take();
    let first = uid().await;
    stage.patch("StatefulSet", "db", new_template()).await;
    stays("the allocated pod", first.clone(), QUIET * 2, uid).await;
    stage.label(&busy[2..], "busy", "false").await;
    eventually("its successor", async || uid().await.as_str().filter(|it| first != *it).map(drop))
        .await;
    stage.scale("StatefulSet", "db", 0).await;
    stay(stage, "db", &busy[..2]).await;
}

/// Argo's controller scales ReplicaSets that it names and labels like this.
async fn an_argo_rollout(stage: &Stage) {
    let rollout = object(
        "argoproj.io/v1alpha1",
        "Rollout",
        "argo",
        deployment("argo", 6, "10m")["spec"].take(),
    );
    let rollout = stage.apply(&with(rollout, json!({"status": {"selector": "app=argo"}}))).await;
    let hash = json!({"rollouts-pod-template-hash": "abc"});
    let set = json!({
        "kind": "ReplicaSet",
        "metadata": {"name": "argo-abc", "ownerReferences": owned_by(&rollout)},
        "spec": {"selector": {"matchLabels": hash}, "template": {"metadata": {"labels": hash}}},
    });
    stage.apply(&with(deployment("argo", 6, "10m"), set)).await;
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"});
    let busy = allocate(stage, "argo", json!({"scaleTargetRef": target})).await;
    for pod in &busy {
        stage.reaches("Pod", pod, COST, "2147483647").await;
    }
    stage.scale("ReplicaSet", "argo-abc", 4).await;
    stage.pods("argo", 4).await;
    stage.scale("ReplicaSet", "argo-abc", 0).await;
    assert_eq!(stage.pods("argo", 3).await, busy);
    stay(stage, "argo", &busy).await;
}

#[tokio::test]
async fn release_takes_off_all_that_the_controller_put_on() {
    let stage = Stage::start(&[]).await;
    let own =
        json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "7"}}});
    stage.apply(&with(busy_pod("web", "web-0", "node"), own)).await;
    for (app, pod) in
        [("web", "web-1"), ("web", "web-2"), ("old", "old-0"), ("old", "old-1"), ("old", "old-2")]
    {
        stage.apply(&busy_pod(app, pod, "node")).await;
    }
    let pods = async || {
        let pods = stage.list("Pod").await.into_iter().map(|mut pod| pod["metadata"].take());
        Vec::from_iter(pods.map(|it| (it["labels"].clone(), it["annotations"].clone())))
    };
    let before = pods().await;
    let marks = json!({"labels": {"leave": "yes"}, "annotations": {"why": "excess"}});
    for app in ["web", "old"] {
        stage.apply(&deployment(app, 3, "10m")).await;
        stage
            .apply(&scaler(app, json!({"hpa": {"maxReplicas": 2}, "allocationOverflow": marks})))
            .await;
        stage.reaches("Pod", &format!("{app}-0"), COST, "2147483647").await;
    }
    for app in ["web", "old"] {
        stage.tells("AllocationOverflow", &format!("in excess of 2: {app}-")).await;
    }
    stage.tells("AllocationOverflow", "Marked 1 of 3").await;
    stage.reaches(HPA, "fleetnode-web", "/spec/minReplicas", 3).await;
    stage.delete("FleetScaler", "old").await;
    stage.goes("FleetScaler", "old").await;
    assert!(stage.service.terminate().await.success());

    let release = async |flags: &str| {
        let command = fleetnode(&format!("release {DISCOVER} {flags}")).envs(stage.aws.env());
        command.kube(&stage.kube).output().await.success().to_owned()
    };
    let untouched = stage.versions().await;
    release("--fleet-scalers=false").await;
    assert_eq!(stage.versions().await, untouched);

    assert!(release("").await.contains("FleetScaler default/web"));
    assert_eq!(pods().await, before);
    assert_eq!(stage.list("PodDisruptionBudget").await, [] as [Value; 0]);
    let spec = stage.get(HPA, "fleetnode-web").await["spec"].take();
    assert_eq!([&spec["minReplicas"], &spec["maxReplicas"]], [1, 2]);
    assert_eq!(stage.get("FleetScaler", "web").await["metadata"]["finalizers"], Value::Null);

    let released = stage.versions().await;
    release("").await;
    assert_eq!(stage.versions().await, released);
}
