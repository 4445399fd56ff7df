//! Pulling pods, with no more rights than the chart gives for them. The test plays the kubelet.

use super::*;
use crate::rig::objects::{deployment, object};

#[tokio::test]
async fn an_early_node_gets_a_restricted_pulling_pod_that_keeps_no_node_and_is_cleaned_up() {
    let (kube, aws) = tokio::join!(Kube::start(&[]), games());
    let enforce =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    kube.patch("Namespace", "default", enforce).await;
    let defaults = json!({"limits": [{"type": "Container", "default": {"cpu": "2"}}]});
    kube.apply(&object("v1", "LimitRange", "defaults", defaults)).await;
    let plain = crate::rig::objects::pod("plain", "1");
    let enforced = async || {
        kube.request("POST", &format!("{}?dryRun=All", kube.path("Pod", "")), &plain).await.0
    };
    eventually_eq("a pod that is not restricted", 403, enforced).await;

    let setup = json!({"name": "setup", "image": "example.test/setup", "resources": {"limits": {"cpu": "1"}}});
    let private = json!({"imagePullSecrets": [{"name": "registry"}], "initContainers": [setup]});
    let mut web = with(
        followed(deployment("web", 6, "1100m")),
        json!({"spec": {"template": {"spec": private}}}),
    );
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "2"});
    kube.apply(&web).await;
    let nodes = kube.join(&launch(&aws, 2).await).await;

    let account = kube.chart_account(json!({"mode": "standalone", "prepull": true})).await;
    let config = kube.kubeconfig_for(&account);
    let line =
        "run --mode standalone --hold 1s --boot-time 10s --forecast off --refresh-interval 1s";
    let run = |more: &str| command(&aws, &format!("{line} {more}")).env("KUBECONFIG", &config);
    let doctor = || command(&aws, "doctor --mode standalone --prepull");
    let report = doctor().kube(&kube).output().await.stdout;
    assert!(report.contains("cannot create, delete pods"), "{report}");
    let report = doctor().env("KUBECONFIG", &config).output().await.stdout;
    assert!(report.contains("may do all that `run` does"), "{report}");
    let dry = run("--prepull --dry-run").serve().await;
    dry.logged(&format!("would pull example.test/main, example.test/setup onto node {}", nodes[0]))
        .await;
    assert!(dry.terminate().await.success() && kube.list("Pod").await.is_empty());

    let pulling = async |count: usize| {
        eventually_eq("the pulling pods", count, async || kube.list("Pod").await.len()).await;
        kube.list("Pod").await
    };
    let service = run("--prepull").serve().await;
    let pods = pulling(2).await;
    let pod = pods.iter().find(|pod| pod["spec"]["nodeName"] == nodes[0]).unwrap();
    let containers = &pod["spec"]["containers"];
    assert_eq!(
        [&containers[0]["image"], &containers[1]["image"]],
        ["example.test/main", "example.test/setup"]
    );
    assert_eq!(containers[0]["resources"]["requests"], json!({"cpu": "0", "memory": "0"}));
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "registry"}]));
    assert_eq!(pod["metadata"]["ownerReferences"][0]["kind"], "Node");
    let group = service.group("games").await;
    assert_eq!([&group["floor"], &group["waiting"]], [2, 6]);

    // No image has the command, so each container fails once its image is there.
    let failed = containers.as_array().unwrap().iter().map(|it| {
        let state = json!({"terminated": {"exitCode": 128, "reason": "StartError"}});
        json!({"name": it["name"], "image": it["image"], "imageID": "sha256:0", "ready": false, "restartCount": 0, "state": state})
    });
    let status = json!({"phase": "Failed", "containerStatuses": Vec::from_iter(failed)});
    kube.patch_status("Pod", pod["metadata"]["name"].as_str().unwrap(), status).await;
    assert_eq!(pulling(1).await[0]["spec"]["nodeName"], nodes[1]);

    assert!(service.terminate().await.success());
    command(&aws, "release").env("KUBECONFIG", kube.admin_kubeconfig()).output().await.success();
    assert!(kube.list("Pod").await.is_empty());
    let service = run("--prepull").serve().await;
    pulling(2).await;
    assert!(service.terminate().await.success());
    let service = run("").serve().await;
    pulling(0).await;
    assert!(service.terminate().await.success());

    // A finalizer keeps these pods on their nodes, and the nodes go all the same.
    let _service = run("--prepull").serve().await;
    for pod in pulling(2).await {
        let kept = json!({"metadata": {"finalizers": ["example.test/kept"]}});
        kube.patch("Pod", pod["metadata"]["name"].as_str().unwrap(), kept).await;
    }
    kube.scale("Deployment", "web", 0).await;
    eventually_eq("the group", 0, async || aws.desired("games").await).await;
}
