//! CapacityBuffers, and an upgrade with RBAC from before the optional kinds.

use super::*;
use crate::rig::objects::{deployment, object, pod_spec};
use crate::rig::render;

#[tokio::test]
async fn a_capacity_buffer_is_spare_room_and_without_the_rights_to_new_kinds_a_warning() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::CapacityBuffers]), games());
    kube.apply(&followed(deployment("web", 3, "1100m"))).await;
    let template = json!({"spec": null, "template": {"spec": pod_spec("1100m")}});
    kube.apply(&with(object("v1", "PodTemplate", "chunk", Value::Null), template)).await;
    let spec = json!({"podTemplateRef": {"name": "chunk"}, "replicas": 6});
    kube.apply(&object("autoscaling.x-k8s.io/v1alpha1", "CapacityBuffer", "spare", spec)).await;
    let service = watcher(&aws).kube(&kube).serve().await;
    floor_is(&service, 3).await;
    assert_eq!(service.group("games").await["waiting"], 3);
    assert_eq!(service.plan().await["warnings"], json!([]));

    let mut rbac =
        json!(render("-s templates/rbac.yaml", json!({"dryRun": true})).await).to_string();
    for resource in ["cronjobs", "podtemplates", "capacitybuffers"] {
        rbac = rbac.replace(resource, "nothing");
    }
    let config =
        kube.kubeconfig_for(&kube.account_from(serde_json::from_str(&rbac).unwrap()).await);
    let service = watcher(&aws).env("KUBECONFIG", &config).serve().await;
    warns(&service, "grant get, list and watch on capacitybuffers", true).await;
    floor_is(&service, 1).await;
    assert_eq!(service.metric("fleetnode_watches_stale").await, Some(0.0));
    let doctor = command(&aws, "doctor --dry-run").env("KUBECONFIG", &config).output().await;
    assert!(doctor.success().contains("cannot list, watch cronjobs"), "{}", doctor.stdout);
}
