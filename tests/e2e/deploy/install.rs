//! The chart's life on a real API server: install, upgrade and uninstall.

use std::time::Duration;

use serde_json::{Value, json};

use super::kubelet::Release;
use super::{followed, items, read, text};
use crate::rig::aws::{Aws, GroupSpec};
use crate::rig::grpc::Grpc;
use crate::rig::objects::{object, with};
use crate::rig::{Kube, Service, eventually, eventually_eq, free_port, render, stays};

const CRD: &str = "fleetscalers.fleetnode.dev";

async fn start() -> (Kube, Aws) {
    let (kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    aws.create_group(GroupSpec::new("games").bounds(1, 50).desired(1)).await;
    (kube, aws)
}

#[tokio::test]
async fn each_mode_installs_buys_nodes_and_uninstalls() {
    let (kube, aws) = start().await;
    for (mode, nodes) in [("plugin", 3), ("standalone", 5), ("alongside", 7)] {
        let groups = json!({"nodes": [], "tags": ["fleetnode-test"]});
        let release = Release::install(&kube, json!({"mode": mode, "groups": groups})).await;
        let service = release.replica("only").await.envs(aws.env()).serve().await;
        assert_probes_answer(&kube, &service).await;
        assert_notes_commands_work(&release, &aws).await;
        kube.apply(&followed("arena", nodes, "3")).await;
        eventually_eq("desired capacity", nodes, async || aws.desired("games").await).await;
        let held = if mode == "alongside" { nodes } else { 1 };
        eventually_eq("MinSize", held, async || aws.group("games").await.min).await;
        assert!(!service.logs().contains("forbidden"), "{}", service.logs());

        let (uninstalled, ()) = tokio::join!(release.uninstall(), async {
            let job = eventually("the Job", async || kube.list("Job").await.pop()).await;
            let command = release.command(&release.create_pod(&job, "release").await).await;
            let (released, ()) = tokio::join!(command.envs(aws.env()).output(), async {
                let replicas = async || {
                    kube.get("Deployment", "fleetnode/fleetnode").await["spec"]["replicas"].take()
                };
                eventually_eq("the Deployment's replicas", 0, replicas).await;
                let min = async || aws.group("games").await.min;
                stays("MinSize, while a pod runs", held, Duration::from_secs(2), min).await;
                assert!(service.terminate().await.success());
                kube.delete("Pod", "fleetnode/only").await;
            });
            released.success();
            kube.delete("Pod", "fleetnode/release").await;
            complete(&kube, &job).await;
        });
        uninstalled.success();

        let group = aws.group("games").await;
        assert_eq!((group.min, group.desired), (1, nodes), "{mode}");
        assert!(!group.tags.keys().any(|key| key.starts_with("fleetnode.dev/")), "{group:?}");
        assert_eq!(leftovers(&kube).await, [""; 0], "{mode}");
        assert!(!kube.get("CustomResourceDefinition", CRD).await.is_null());
    }
}

async fn assert_probes_answer(kube: &Kube, service: &Service) {
    let container = &kube.get("Pod", "fleetnode/only").await["spec"]["containers"][0];
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let get = &container[probe]["httpGet"];
        assert_eq!((text(&get["port"]), service.get(text(&get["path"])).await.0), ("http", 200));
    }
}

/// They take all their settings from the pod's variables.
async fn assert_notes_commands_work(release: &Release<'_>, aws: &Aws) {
    for (command, words) in [("doctor", "rbac"), ("plan", "games")] {
        let output = release.exec("only", command).await.envs(aws.env()).output().await;
        assert!(output.code == 0 && output.stdout.contains(words), "{output:?}");
    }
}

/// What the Job controller would write.
async fn complete(kube: &Kube, job: &Value) {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    let status =
        json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
    kube.patch_status("Job", &format!("fleetnode/{}", text(&job["metadata"]["name"])), status)
        .await;
}

/// The release's objects that still exist.
async fn leftovers(kube: &Kube) -> Vec<String> {
    let mut found = Vec::new();
    for kind in
        "Deployment Job Service Secret ConfigMap ServiceAccount Role RoleBinding ClusterRole"
            .split(' ')
    {
        for object in kube.list(kind).await {
            let (name, labels) = (text(&object["metadata"]["name"]), &object["metadata"]["labels"]);
            // The rig's own accounts are copies of the chart's, with a number for a name.
            let rigs = name.ends_with(|last: char| last.is_ascii_digit());
            if labels["app.kubernetes.io/instance"] == "fleetnode" && !rigs {
                found.push(format!("{kind} {name}"));
            }
        }
    }
    found
}

#[tokio::test]
async fn a_dry_run_changes_nothing_and_neither_does_its_uninstall() {
    let (kube, aws) = start().await;
    let release = Release::install(&kube, json!({"mode": "alongside", "dryRun": true})).await;
    kube.apply(&followed("arena", 4, "3")).await;
    aws.clear_calls();
    let service = release.replica("only").await.envs(aws.env()).serve().await;
    eventually_eq("the floor", 4, async || service.group("games").await["floor"].take()).await;
    assert_notes_commands_work(&release, &aws).await;
    assert!(service.terminate().await.success());
    assert!(!service.logs().contains("forbidden"), "{}", service.logs());
    // Nothing here would run a Job, so an uninstall that had one would fail.
    release.uninstall().await.success();
    assert_eq!(aws.writes().len(), 0);
}

#[tokio::test]
async fn an_upgrade_to_a_dry_run_releases_once() {
    let (kube, aws) = start().await;
    let release = Release::install(&kube, json!({"mode": "alongside"})).await;
    let service = release.replica("only").await.envs(aws.env()).serve().await;
    kube.apply(&followed("arena", 4, "3")).await;
    eventually_eq("MinSize", 4, async || aws.group("games").await.min).await;
    assert!(service.terminate().await.success());
    kube.delete("Pod", "fleetnode/only").await;

    let dry_run = json!({"mode": "alongside", "dryRun": true});
    tokio::join!(release.upgrade(dry_run.clone()), async {
        let job = eventually("the Job", async || kube.list("Job").await.pop()).await;
        let command = release.command(&release.create_pod(&job, "release").await).await;
        command.envs(aws.env()).output().await.success();
        complete(&kube, &job).await;
    });
    assert_eq!(aws.group("games").await.min, 1);
    assert_eq!(kube.get("Deployment", "fleetnode/fleetnode").await["spec"]["replicas"], 1);
    // Nothing here would run a second Job.
    release.upgrade(dry_run).await;
}

#[tokio::test]
async fn rendered_with_no_cluster_the_chart_makes_certificates_only_when_missing() {
    let (kube, aws) = start().await;
    let values = json!({"fleetScalers": {"installCRD": false, "webhook": {"enabled": true}}});
    assert_eq!(render("", values.clone()).await, render("", values.clone()).await);
    let client = async || kube.get("Secret", "kube-system/fleetnode-client").await["data"].take();
    let release = Release::sync(&kube, values.clone()).await;
    let first = client().await;
    let replica = release.replica("only").await.arg("--webhook-address=127.0.0.1:0");
    let service = replica.envs(aws.env()).serve().await;

    kube.delete("Secret", "kube-system/fleetnode-client").await;
    Release::sync(&kube, values).await;
    assert_eq!(client().await, first);
    release.autoscaler(&service.grpc_address).await.try_groups().await.unwrap();
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let webhook = &kube.must("GET", path, &Value::Null).await["items"][0]["webhooks"][0];
    assert_eq!(webhook["clientConfig"]["caBundle"], first["ca.crt"]);
}

#[tokio::test]
async fn cluster_autoscaler_is_served_through_an_upgrade_and_a_rotation() {
    let (kube, aws) = start().await;
    let release = Release::install(&kube, json!({})).await;
    let leader = release.replica("old").await.envs(aws.env()).serve().await;
    eventually_eq("the leader", Some(1.0), async || leader.metric("fleetnode_leader").await).await;
    let before = kube.get("Secret", "kube-system/fleetnode-client").await;

    let notes =
        release.upgrade(json!({"forecast": "eager", "hold": "1m30s", "maxGrowth": 0})).await;
    assert!(notes.contains("- secret: {name: fleetnode-client}"), "{notes}");
    assert_eq!(kube.get("Secret", "kube-system/fleetnode-client").await["data"], before["data"]);
    let standby = release.replica("new").await.envs(aws.env()).serve().await;
    let autoscaler = release.autoscaler(&standby.grpc_address).await;
    eventually("a forwarded increase", async || autoscaler.increase("games", 2).await.ok()).await;
    assert_eq!(aws.desired("games").await, 3);
    assert_eq!(standby.metric("fleetnode_leader").await, Some(0.0));
    assert!(Grpc::plain(&leader.grpc_address).try_groups().await.is_err());

    let stale = release.autoscaler(&leader.grpc_address).await;
    kube.delete("Secret", "fleetnode/fleetnode-tls").await;
    release.upgrade(json!({})).await;
    // Mounting the Secret again changes the files under the running replicas.
    release.command(&kube.get("Pod", "fleetnode/old").await).await;
    let fresh = release.autoscaler(&leader.grpc_address).await;
    eventually("the new certificate", async || fresh.try_groups().await.ok()).await;
    assert!(stale.try_groups().await.is_err());
}

#[tokio::test]
async fn the_api_server_trusts_the_webhook_and_finalizers_come_off_without_it() {
    let (kube, aws) = start().await;
    let webhook = json!({"enabled": true, "failurePolicy": "Fail"});
    let values = json!({"mode": "standalone", "fleetScalers": {"webhook": webhook}});
    let release = Release::install(&kube, values).await;
    let port = free_port();
    route_webhooks_to_loopback(&kube, port).await;
    let command = release.replica("only").await.arg(format!("--webhook-address=127.0.0.1:{port}"));
    let service = command.envs(aws.env()).serve().await;

    kube.apply(&followed("arena", 1, "1")).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "arena"});
    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": 2, "maxReplicas": 9}});
    let selector = json!({"matchLabels": {"busy": "true"}});
    let spec = json!({"scaleTargetRef": target, "allocatedSelector": selector, "policy": policy});
    let scaler = object("fleetnode.dev/v1alpha1", "FleetScaler", "arena", spec);
    eventually("admission", async || (kube.try_create(&scaler).await.0 == 201).then_some(())).await;
    eventually_eq("the replicas", 2, async || {
        kube.get("Deployment", "arena").await["spec"]["replicas"].take()
    })
    .await;
    let (_, refusal) = kube.try_create(&with(scaler, json!({"metadata": {"name": "rival"}}))).await;
    assert!(
        text(&refusal["message"]).contains("validate.fleetscalers.fleetnode.dev\" denied"),
        "{refusal}"
    );

    assert!(service.terminate().await.success());
    kube.delete("FleetScaler", "arena").await;
    assert!(!kube.get("FleetScaler", "arena").await.is_null());
    let lift = json!({"metadata": {"finalizers": null}});
    assert!(read("docs/troubleshooting.md").contains(&lift.to_string()));
    kube.patch("FleetScaler", "arena", lift).await;
    assert!(kube.get("FleetScaler", "arena").await.is_null());
}

/// No Service has a route here. The API server still checks the certificate against its name.
async fn route_webhooks_to_loopback(kube: &Kube, port: u16) {
    let spec = json!({"type": "ExternalName", "externalName": "localhost"});
    kube.patch("Service", "fleetnode/fleetnode", json!({"spec": spec})).await;
    for kind in ["mutating", "validating"] {
        let path = format!(
            "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/fleetnode.fleetnode"
        );
        let mut configuration = kube.must("GET", &path, &Value::Null).await;
        assert_eq!(items(&configuration["webhooks"]).count(), 1);
        configuration["webhooks"][0]["clientConfig"]["service"]["port"] = json!(port);
        kube.must("PUT", &path, &configuration).await;
    }
}

#[tokio::test]
async fn the_api_server_accepts_the_plain_manifests() {
    let kube = Kube::start(&[]).await;
    for mode in ["plugin", "alongside", "standalone"] {
        kube.apply_yaml(&read(&format!("deploy/manifests/{mode}.yaml"))).await;
        let deployment = kube.get("Deployment", "fleetnode/fleetnode").await;
        let env = &deployment["spec"]["template"]["spec"]["containers"][0]["env"];
        assert!(items(env).any(|variable| variable["value"] == mode), "{env}");
    }
}
