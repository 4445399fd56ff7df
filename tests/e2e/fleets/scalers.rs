//! KEDA, Flagger and FleetScalers.

use super::workloads::hpa;
use super::*;
use crate::rig::objects::{deployment, fleet, object, owned_by, pod_spec, running_pod};

/// A trigger whose window is under way.
fn cron(desired: &str) -> Value {
    let metadata = json!({"timezone": "UTC", "start": cron_in(-10), "end": cron_in(60), "desiredReplicas": desired});
    json!({"type": "cron", "metadata": metadata})
}

#[tokio::test]
async fn keda_is_followed_with_its_cron_triggers_its_pauses_and_its_jobs() {
    let (kube, _aws, service) = start(&[Crds::Keda]).await;
    let web = deployment("web", 2, "100m");
    let spec = json!({"scaleTargetRef": {"name": "web"}, "maxReplicaCount": 25, "triggers": [cron("400")]});
    let scaled = object("keda.sh/v1alpha1", "ScaledObject", "web", spec);
    kube.apply(&web).await;
    let stored = kube.apply(&scaled).await;
    let ready = |status, reason| json!({"conditions": [{"type": "Ready", "status": status, "reason": reason}]});
    kube.patch_status("ScaledObject", "web", ready("False", "ScaledObjectCheckFailed")).await;
    warns(&service, "has no HPA, so KEDA scales nothing", true).await;
    wants(&service, "web", 2).await;

    // KEDA makes an HPA with the same bounds, and then calls the object ready.
    let metadata = json!({"name": "keda-hpa-web", "ownerReferences": owned_by(&stored)});
    kube.apply(&with(hpa(&web, 1), json!({"metadata": metadata, "spec": {"maxReplicas": 25}})))
        .await;
    kube.patch_status("ScaledObject", "web", ready("True", "ScaledObjectReady")).await;
    wants(&service, "web", 25).await;
    kube.apply(&annotated(scaled, "autoscaling.keda.sh/paused-replicas", "3")).await;
    wants(&service, "web", 3).await;

    let template = json!({"spec": with(pod_spec("100m"), json!({"restartPolicy": "Never"}))});
    let job = json!({"parallelism": 2, "template": template});
    let queue = json!({"type": "aws-sqs-queue", "metadata": {}});
    let spec = json!({"jobTargetRef": job, "triggers": [queue]});
    kube.apply(&object("keda.sh/v1alpha1", "ScaledJob", "encode", spec)).await;
    let label = json!({"metadata": {"labels": {"scaledjob.keda.sh/name": "encode"}}});
    kube.apply(&object("batch/v1", "Job", "unrelated", job.clone())).await;
    for name in ["encode-a", "encode-b"] {
        kube.apply(&with(object("batch/v1", "Job", name, job.clone()), label.clone())).await;
    }
    wants(&service, "encode", 4).await;
    kube.patch("ScaledJob", "encode", json!({"spec": {"triggers": [cron("9")]}})).await;
    wants(&service, "encode", 18).await;

    kube.patch("ScaledJob", "encode", json!({"spec": {"triggers": [cron("many")]}})).await;
    warns(&service, "ScaledJob default/encode: spec.triggers[0].metadata.desiredReplicas", true)
        .await;
    wants(&service, "encode", 4).await;
}

#[tokio::test]
async fn a_canary_gets_a_second_copy_and_then_the_primarys_surge() {
    let (kube, _aws, service) = start(&[Crds::Flagger]).await;
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "service": {"port": 80},
        "analysis": {"interval": "10m", "threshold": 5, "stepWeight": 10, "maxWeight": 50},
    });
    kube.apply(&deployment("web", 0, "1100m")).await;
    kube.apply(&deployment("web-primary", 12, "1100m")).await;
    kube.apply(&object("flagger.app/v1beta1", "Canary", "web", spec)).await;
    floor_is(&service, 4).await;
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    for (phase, floor) in [("Progressing", 8), ("Promoting", 9), ("Succeeded", 4)] {
        let status = json!({"phase": phase, "canaryWeight": 10, "lastTransitionTime": now});
        kube.patch_status("Canary", "web", status).await;
        floor_is(&service, floor).await;
    }
}

#[tokio::test]
async fn allocated_pods_jobs_and_opted_out_servers_keep_their_nodes() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), games());
    kube.install_crd(include_str!("../../../deploy/crd/fleetscalers.yaml")).await;
    let instances = launch(&aws, 4).await;
    let nodes = kube.join(&instances).await;
    let service = command(&aws, "run --hold 0s --forecast off").kube(&kube).serve().await;

    let label = |labels| json!({"metadata": {"labels": labels}});
    let busy = label(json!({"app": "worker", "busy": "true"}));
    kube.apply(&deployment("worker", 1, "100m")).await;
    kube.apply(&with(running_pod("worker-0", "100m", &nodes[0]), busy)).await;
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "worker"},
        "allocatedSelector": {"matchLabels": {"busy": "true"}},
        "policy": {"type": "Buffer", "buffer": {"bufferSize": 5, "maxReplicas": 50}},
    });
    kube.apply(&object("fleetnode.dev/v1alpha1", "FleetScaler", "worker", spec)).await;
    wants(&service, "worker", 6).await;

    kube.apply(&annotated(fleet("arena", 2, "100m"), "fleetnode.dev/follow", "false")).await;
    kube.start_game_server("arena", "arena-0", Some(&nodes[1]), "Reserved").await;
    kube.start_game_server("arena", "arena-1", Some(&nodes[3]), "Ready").await;
    let job = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "render", "uid": "1"}]);
    let job = json!({"metadata": {"ownerReferences": job}});
    kube.apply(&with(running_pod("render-0", "100m", &nodes[2]), job)).await;
    let sessions = ["FleetScaler worker", "Reserved game server", "a Job's pod"];
    for (instance, words) in instances.iter().zip(sessions) {
        let refusal = service.grpc().delete("games", &[instance]).await.unwrap_err();
        assert!(refusal.message().contains(words), "{refusal}");
    }
    service.grpc().delete("games", &instances[3..]).await.unwrap();
    assert_eq!(aws.group("games").await.provider_ids(), instances[..3]);
}
