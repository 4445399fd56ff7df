//! CronJobs and Jobs.

use std::time::Duration;

use super::*;
use crate::rig::objects::{object, owned_by, pod_spec, running_pod};
use crate::rig::stays;

fn job_spec(pods: u32, cpu: &str) -> Value {
    let spec = with(pod_spec(cpu), json!({"restartPolicy": "Never"}));
    json!({"parallelism": pods, "completions": pods, "template": {"spec": spec}})
}

#[tokio::test]
async fn a_cron_jobs_nodes_are_ready_before_its_time_and_its_run_buys_no_more() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), games());
    let cron = |name, minutes| {
        let template = json!({"spec": job_spec(6, "1100m")});
        let spec =
            json!({"schedule": cron_in(minutes), "timeZone": "Etc/UTC", "jobTemplate": template});
        object("batch/v1", "CronJob", name, spec)
    };
    let report = kube.apply(&followed(cron("report", 30))).await;
    kube.apply(&followed(cron("later", 90))).await;
    kube.apply(&cron("not-opted-in", 30)).await;
    let run = command(&aws, "run --hold 0s --boot-time 1h --refresh-interval 1s");
    let service = run.kube(&kube).serve().await;
    eventually_eq("the group", 2, async || aws.desired("games").await).await;
    let nodes = kube.join(&aws.group("games").await.provider_ids()).await;
    eventually_eq("the nodes", 2, async || service.group("games").await["ready"].clone()).await;
    assert_eq!(service.group("games").await["waiting"], 0);

    // The run starts, and no other is to come.
    kube.patch("CronJob", "report", json!({"spec": {"suspend": true}})).await;
    wants(&service, "report", 0).await;
    let owned =
        |object, owner| with(object, json!({"metadata": {"ownerReferences": owned_by(owner)}}));
    let job = followed(object("batch/v1", "Job", "report-1", job_spec(6, "1100m")));
    let job = kube.apply(&owned(job, &report)).await;
    kube.apply(&owned(running_pod("report-1-a", "1100m", &nodes[0]), &job)).await;
    eventually_eq("the pods", 5, async || service.group("games").await["waiting"].clone()).await;
    assert_eq!((replicas(&service.plan().await, "report"), aws.desired("games").await), (6, 2));
}

#[tokio::test]
async fn a_jobs_pod_runs_to_its_end_on_a_retiring_node_which_then_goes() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), games());
    let instances = launch(&aws, 2).await;
    let nodes = kube.join(&instances).await;
    let job = kube.apply(&followed(object("batch/v1", "Job", "work", job_spec(3, "400m")))).await;
    for (name, node) in [("a", &nodes[0]), ("b", &nodes[0]), ("last", &nodes[1])] {
        let owner = json!({"metadata": {"ownerReferences": owned_by(&job)}});
        kube.apply(&with(running_pod(name, "400m", node), owner)).await;
    }
    let service = retirer(&kube, &aws).await;
    wants(&service, "work", 3).await;
    eventually_eq("the mark", "surplus", async || mark(&kube, "Pod", "last").await).await;
    let state = async || {
        let runs = kube.get("Pod", "last").await["metadata"]["deletionTimestamp"].is_null();
        (runs, aws.desired("games").await)
    };
    stays("the pod and its node", (true, 2), Duration::from_secs(3), state).await;

    kube.patch_status("Pod", "last", json!({"phase": "Succeeded"})).await;
    kube.patch_status("Job", "work", json!({"succeeded": 1, "active": 2})).await;
    let left = async || aws.group("games").await.provider_ids();
    eventually_eq("the instances", instances[..1].to_vec(), left).await;
    assert_eq!(mark(&kube, "Node", &nodes[0]).await, Value::Null);
}
