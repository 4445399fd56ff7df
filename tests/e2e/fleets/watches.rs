//! Watches that meet missing CRDs, missing rights, bad objects and a lost API server.

use std::time::Duration;

use futures::StreamExt;

use super::*;
use crate::rig::objects::{deployment, fleet};
use crate::rig::{Link, stays};

async fn is_stale(service: &Service, stale: bool) {
    let metric = async || service.metric("fleetnode_watches_stale").await;
    eventually_eq("staleness", Some(f64::from(u8::from(stale))), metric).await;
}

#[tokio::test]
async fn crds_come_and_go_and_a_bad_object_stops_nothing() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), games());
    // More than one page, with the followed one at the very end.
    let idle = (0..510).map(|at| deployment(&format!("idle-{at}"), 1, "1"));
    let create = async |object: Value| assert_eq!(kube.try_create(&object).await.0, 201);
    futures::stream::iter(idle).for_each_concurrent(8, create).await;
    kube.apply(&annotated(deployment("web", 3, "1100m"), "fleetnode.dev/follow", "true")).await;
    let service = watcher(&aws).kube(&kube).serve().await;
    assert_eq!(replicas(&service.plan().await, "web"), 3);
    assert_eq!(service.plan().await["warnings"], json!([]));

    kube.install(&[Crds::Agones]).await;
    kube.apply(&fleet("arena", 30, "1100m")).await;
    floor_is(&service, 11).await;

    // The CRD's pattern for quantities lets a negative one through.
    kube.apply(&fleet("arena", 3, "-1")).await;
    kube.apply(&fleet("lobby", 3, "1100m")).await;
    warns(&service, "Fleet default/arena: spec.template.spec.template.spec.containers[0]", true)
        .await;
    floor_is(&service, 12).await;
    let plan = command(&aws, "plan -o json").kube(&kube).output().await.json();
    assert_eq!((replicas(&plan, "arena"), replicas(&plan, "lobby")), (0, 3));

    kube.delete("CustomResourceDefinition", "fleets.agones.dev").await;
    floor_is(&service, 1).await;
    warns(&service, "Fleet", false).await;
    is_stale(&service, false).await;
}

/// `run` with a floor of 10 for the Fleet `arena`, once it has lost the API server.
async fn cut_off(kube: &Kube, aws: &Aws) -> (Link, Service) {
    let (link, config) = kube.link();
    kube.apply(&fleet("arena", 30, "1100m")).await;
    let service = watcher(aws).arg("--kubeconfig").arg(config).serve().await;
    floor_is(&service, 10).await;

    link.cut();
    is_stale(&service, true).await;
    (link, service)
}

#[tokio::test]
async fn a_lost_or_silent_api_server_freezes_floors_until_it_is_back() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), games());
    let (link, service) = cut_off(&kube, &aws).await;
    warns(&service, "cannot watch the cluster", true).await;
    kube.delete("Fleet", "arena").await;
    kube.apply(&fleet("lobby", 15, "1100m")).await;
    let floor = async || service.group("games").await["floor"].clone();
    stays("the floor", 10, Duration::from_secs(1), floor).await;
    link.mend();
    floor_is(&service, 5).await;
    is_stale(&service, false).await;

    link.freeze();
    kube.scale("Fleet", "lobby", 21).await;
    is_stale(&service, true).await;
    link.mend();
    floor_is(&service, 7).await;
    is_stale(&service, false).await;
}

#[tokio::test]
async fn an_api_server_without_etcd_is_seen_to_be_stale() {
    let (mut kube, _aws, service) = start(&[]).await;
    is_stale(&service, false).await;
    kube.kill_etcd();
    is_stale(&service, true).await;
    warns(&service, "cannot watch the cluster", true).await;
}

#[tokio::test]
async fn changes_that_the_api_server_no_longer_has_are_caught_up_by_a_list() {
    let forgetful = "--watch-cache=false --etcd-compaction-interval=1s";
    let (kube, aws) = tokio::join!(Kube::start_with(&[Crds::Agones], forgetful), games());
    let (link, service) = cut_off(&kube, &aws).await;
    kube.delete("Fleet", "arena").await;
    let lobby = kube.apply(&fleet("lobby", 15, "1100m")).await;
    let version = lobby["metadata"]["resourceVersion"].as_str().unwrap();
    let then = format!("/api/v1/pods?resourceVersionMatch=Exact&resourceVersion={version}");
    let status = async || kube.request("GET", &then, &Value::Null).await.0;
    eventually_eq("a list of that moment", 410, status).await;

    link.mend();
    floor_is(&service, 5).await;
    is_stale(&service, false).await;
}

#[tokio::test]
async fn only_nodes_pods_and_daemon_sets_must_be_readable() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), games());
    let nobody = kube.kubeconfig_for("nobody");
    let plan = async |config| command(&aws, "plan").arg("--kubeconfig").arg(config).output().await;
    plan(kube.kubeconfig_for("expired")).await.assert_failure(1, "does not accept the credentials");
    plan(nobody.clone()).await.assert_failure(1, "; grant get, list and watch on ");

    let rbac = |kind: &str, body| {
        let head = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "few"}});
        with(head, body)
    };
    let role = |resources: &[&str]| {
        let rule =
            json!({"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]});
        rbac("ClusterRole", json!({"rules": [rule]}))
    };
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "few"},
        "subjects": [{"kind": "User", "name": "nobody"}],
    });
    kube.apply(&role(&["nodes", "pods", "daemonsets"])).await;
    kube.apply(&rbac("ClusterRoleBinding", binding)).await;
    kube.apply(&fleet("arena", 30, "1100m")).await;
    let service = watcher(&aws).arg("--kubeconfig").arg(&nobody).serve().await;
    warns(&service, "grant get, list and watch on fleets.agones.dev", true).await;
    is_stale(&service, false).await;

    kube.apply(&role(&["nodes", "pods", "daemonsets", "fleets"])).await;
    floor_is(&service, 10).await;
    warns(&service, "on fleets.agones.dev", false).await;
}
