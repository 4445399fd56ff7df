//! actions-runner-controller's runner scale sets. The test plays the controller and the listener.

use super::*;
use crate::rig::objects::{object, owned_by, pod_spec, running_pod};

const API: &str = "actions.github.com/v1alpha1";

fn owned(object: Value, owner: &Value) -> Value {
    with(object, json!({"metadata": {"ownerReferences": owned_by(owner)}}))
}

#[tokio::test]
async fn an_idle_runner_leaves_a_retiring_node_a_busy_one_stays_and_a_rise_buys_nodes() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Runners]), games());
    let nodes = kube.join(&launch(&aws, 2).await).await;
    let (stays, goes) = (&*nodes[0], &*nodes[1]);
    let github =
        json!({"githubConfigUrl": "https://example.test/org", "githubConfigSecret": "app"});
    let spec =
        with(github.clone(), json!({"minRunners": 1, "template": {"spec": pod_spec("400m")}}));
    let scale_set = kube.apply(&object(API, "AutoscalingRunnerSet", "ci", spec)).await;
    let runner_spec = with(github, json!({"runnerScaleSetId": 1, "spec": pod_spec("400m")}));
    let spec = json!({"replicas": 4, "patchID": 1, "ephemeralRunnerSpec": runner_spec});
    let set =
        kube.apply(&owned(object(API, "EphemeralRunnerSet", "ci-x7", spec), &scale_set)).await;
    let start = async |name: &str, node: &str, job: &str| {
        let patch = json!({
            "metadata": {"finalizers": ["ephemeralrunner.actions.github.com/finalizer"]},
            "status": {"phase": "Running", "jobId": job},
        });
        let runner = with(object(API, "EphemeralRunner", name, runner_spec.clone()), patch);
        let runner = kube.apply(&owned(runner, &set)).await;
        kube.apply(&owned(running_pod(name, "400m", node), &runner)).await;
    };
    for (name, node, job) in
        [("a", stays, "1"), ("b", stays, "2"), ("busy", goes, "3"), ("idle", goes, "")]
    {
        start(name, node, job).await;
    }

    let service = retirer(&kube, &aws).await;
    let deleted = async |kind: &str, name: &str| {
        kube.get(kind, name).await["metadata"]["deletionTimestamp"].is_string()
    };
    eventually_eq("the idle runner", true, async || deleted("EphemeralRunner", "idle").await).await;
    eventually_eq("the mark", "surplus", async || mark(&kube, "Pod", "busy").await).await;
    for (kind, name) in [("Pod", "idle"), ("Pod", "busy"), ("EphemeralRunner", "busy")] {
        assert!(!deleted(kind, name).await, "{kind} {name}");
    }
    kube.delete("Pod", "idle").await;
    kube.patch("EphemeralRunner", "idle", json!({"metadata": {"finalizers": null}})).await;
    start("moved", stays, "").await;

    // Nine runners fit a node.
    kube.patch("EphemeralRunnerSet", "ci-x7", json!({"spec": {"replicas": 40, "patchID": 2}}))
        .await;
    eventually_eq("the group", 5, async || aws.desired("games").await).await;
    wants(&service, "ci", 40).await;
    assert_eq!(mark(&kube, "Node", goes).await, Value::Null);
}
