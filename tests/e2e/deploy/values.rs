//! What the chart makes of its values, with no cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{items, text};
use crate::rig::{CHART, chart_values, helm, objects, render};

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn only<'a>(objects: &'a [Value], kind: &'a str) -> &'a Value {
    let found = Vec::from_iter(of_kind(objects, kind));
    assert_eq!(found.len(), 1, "objects of kind {kind}");
    found[0]
}

#[tokio::test]
async fn bad_values_are_refused_by_name() {
    let webhook = json!({"webhook": {"enabled": true}});
    for (values, words) in [
        (json!({"image": {"repository": ""}}), "set image.repository"),
        (json!({"image": {"repository": "example.test/fleetnode:1"}}), "/image/repository"),
        (json!({"mode": "Plugin"}), "/mode"),
        (json!({"dryrun": true}), "dryrun"),
        (json!({"dryRun": "false"}), "/dryRun"),
        (json!({"groups": {"nodes": []}}), "no groups are chosen"),
        (json!({"groups": {"nodes": ["games"]}}), "/groups/nodes/0"),
        (json!({"groups": {"nodes": ["10:9:games"]}}), "min is above its max"),
        (json!({"groups": {"tags": [""]}}), "/groups/tags/0"),
        (json!({"groups": {"tags": ["asg:tag=a"]}}), "/groups/tags/0"),
        (json!({"aws": {"roleArn": "fleetnode"}}), "/aws/roleArn"),
        (json!({"aws": {"region": "us-east-1a"}}), "/aws/region"),
        (json!({"retire": ["idle"]}), "/retire/0"),
        (json!({"extraArgs": ["--retire=surplus"]}), "extraArgs has --retire"),
        (json!({"hold": "10"}), "/hold"),
        (json!({"forecast": true}), "/forecast"),
        (json!({"maxGrowth": -1}), "/maxGrowth"),
        (json!({"monitoring": {"servicemonitor": true}}), "servicemonitor"),
        (
            json!({"rbac": {"extraTargets": [{"apiGroup": "", "resource": "*"}]}}),
            "/rbac/extraTargets/0",
        ),
        (json!({"extraArgs": ["--dry-run"]}), "extraArgs has --dry-run"),
        (json!({"extraEnv": [{"name": "FLEETNODE_DRY_RUN", "value": "1"}]}), "extraEnv has"),
        (json!({"tls": {"source": "secret"}}), "go together"),
        (json!({"tls": {"secretName": "mine"}}), "go together"),
        (json!({"tls": {"source": "cert-manager"}}), "name a ClusterIssuer"),
        (
            json!({"tls": {"source": "secret", "secretName": "a"}, "fleetScalers": webhook}),
            "tls.caBundle",
        ),
    ] {
        let line = format!("template fleetnode {CHART} -f -");
        helm(&line, &chart_values(values)).await.assert_failure(1, words);
    }
}

/// Each `VERB RESOURCE` of the service's account that is more than a read.
async fn writes(values: Value) -> BTreeSet<String> {
    let objects = render("--no-hooks", values).await;
    let mut writes = BTreeSet::new();
    for rule in objects.iter().flat_map(|object| items(&object["rules"])) {
        for resource in items(&rule["resources"]).map(text) {
            assert_ne!(resource, "secrets");
            let verbs = items(&rule["verbs"]).map(text);
            let verbs = verbs.filter(|verb| !["get", "list", "watch"].contains(verb));
            writes.extend(verbs.map(|verb| format!("{verb} {resource}")));
        }
    }
    writes
}

#[tokio::test]
async fn each_mode_may_write_only_what_it_needs() {
    let without_scalers =
        async |mode| writes(json!({"mode": mode, "fleetScalers": {"enabled": false}})).await;
    let own = [
        "create configmaps",
        "patch configmaps",
        "create leases",
        "update leases",
        "create events",
        "patch events",
    ];
    let own = BTreeSet::from(own.map(str::to_owned));
    assert_eq!(without_scalers("alongside").await, own);
    for mode in ["plugin", "standalone"] {
        assert_eq!(Vec::from_iter(&without_scalers(mode).await - &own), ["patch nodes"]);
    }

    let scalers = writes(json!({"mode": "alongside"})).await;
    assert!(scalers.contains("patch pods") && scalers.contains("patch deployments/scale"));
    for never in ["patch nodes", "delete pods", "patch deployments", "patch fleets"] {
        assert!(!scalers.contains(never), "{never}");
    }
    assert_eq!(writes(json!({"mode": "standalone", "dryRun": true})).await, BTreeSet::new());
}

#[tokio::test]
async fn the_rights_to_retire_come_only_with_retiring() {
    let off = json!({"mode": "alongside", "fleetScalers": {"enabled": false}});
    let with = async |more| writes(objects::with(off.clone(), more)).await;
    let before = with(json!({})).await;
    for on in [json!({"retire": ["surplus"]}), json!({"rbac": {"retiring": true}})] {
        assert_eq!(
            Vec::from_iter(&with(on).await - &before),
            [
                "create pods/eviction",
                "delete ephemeralrunners",
                "delete gameservers",
                "patch gameservers",
                "patch nodes",
                "patch pods"
            ]
        );
    }
    assert_eq!(with(json!({"retire": ["surplus"], "dryRun": true})).await, BTreeSet::new());
}

#[tokio::test]
async fn settings_reach_the_service_and_the_uninstall() {
    let role = "arn:aws:iam::123456789012:role/fleetnode";
    let objects = render(
        "",
        json!({
            "image": {"digest": format!("sha256:{}", "0".repeat(64))},
            "groups": {"tags": ["a", "b=c d"], "nodes": ["0:5:x", "1:2:$(y)"]},
            "aws": {"roleArn": role},
            "forecast": false,
            "maxGrowth": 0,
            "retire": ["surplus"],
            "maxNodesTotal": 1_000_000,
            "ipv6": true,
            "tls": {"source": "secret", "secretName": "mine"},
            "podLabels": {"app.kubernetes.io/component": "mine"},
        }),
    )
    .await;
    let account = only(&objects, "ServiceAccount");
    assert_eq!(account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"], role);
    let [service, job] =
        ["Deployment", "Job"].map(|kind| &only(&objects, kind)["spec"]["template"]);
    for pod in [&service["spec"], &job["spec"]] {
        assert_eq!(pod["serviceAccountName"], account["metadata"]["name"]);
        assert_eq!(pod["enableServiceLinks"], false);
        let container = &pod["containers"][0];
        assert!(text(&container["image"]).starts_with("example.test/fleetnode@sha256:"));
        for (name, value) in [
            ("FLEETNODE_NODE_GROUP_AUTO_DISCOVERY", "asg:tag=a,b=c d"),
            ("FLEETNODE_NODES", "0:5:x 1:2:$$(y)"),
            ("FLEETNODE_FORECAST", "off"),
            ("FLEETNODE_MAX_GROWTH", "0"),
            ("FLEETNODE_RETIRE", "surplus"),
            ("FLEETNODE_MAX_NODES_TOTAL", "1000000"),
        ] {
            let want = json!({"name": name, "value": value});
            assert!(items(&container["env"]).any(|have| *have == want), "{want}: {container}");
        }
    }
    assert!(
        items(&service["spec"]["containers"][0]["args"])
            .any(|arg| arg == "--grpc-address=[::]:8086")
    );
    let selector = &only(&objects, "Deployment")["spec"]["selector"]["matchLabels"];
    assert_eq!(service["metadata"]["labels"], *selector);
    assert_ne!(job["metadata"]["labels"], *selector, "the Job would wait for itself");
}

#[tokio::test]
async fn cert_manager_issues_both_ends_from_one_issuer() {
    let values =
        json!({"tls": {"source": "cert-manager"}, "fleetScalers": {"webhook": {"enabled": true}}});
    let objects = render("-n kube-system", values).await;
    assert_eq!(of_kind(&objects, "Secret").count(), 0);
    let issued = |secret: &Value| {
        of_kind(&objects, "Certificate").find(|each| each["spec"]["secretName"] == *secret).unwrap()
    };
    let pod = &only(&objects, "Deployment")["spec"]["template"]["spec"];
    let (server, client) =
        (issued(&pod["volumes"][0]["secret"]["secretName"]), issued(&json!("fleetnode-client")));
    assert_eq!(server["spec"]["dnsNames"], json!(["fleetnode.kube-system.svc"]));
    assert_eq!(server["spec"]["issuerRef"], client["spec"]["issuerRef"]);
    let issuer = of_kind(&objects, "Issuer")
        .find(|each| each["metadata"]["name"] == server["spec"]["issuerRef"]["name"]);
    assert_eq!(issued(&issuer.unwrap()["spec"]["ca"]["secretName"])["spec"]["isCA"], true);
    let webhook = &only(&objects, "ValidatingWebhookConfiguration")["metadata"];
    let from = format!("kube-system/{}", text(&server["metadata"]["name"]));
    assert_eq!(webhook["annotations"]["cert-manager.io/inject-ca-from"], from);
}

#[tokio::test]
async fn monitoring_is_for_this_installation_and_its_mode() {
    for (mode, groups) in [("plugin", 2), ("alongside", 1)] {
        let monitoring = json!({"serviceMonitor": true, "prometheusRule": true, "dashboard": true, "labels": {"release": "prom"}});
        let objects = render(
            "-n ops",
            json!({"mode": mode, "fullnameOverride": "nodes", "monitoring": monitoring}),
        )
        .await;
        let (monitor, rule) = (only(&objects, "ServiceMonitor"), only(&objects, "PrometheusRule"));
        assert_eq!([monitor, rule].map(|each| &each["metadata"]["labels"]["release"]), ["prom"; 2]);
        assert_eq!(items(&rule["spec"]["groups"]).count(), groups);
        for alert in items(&rule["spec"]["groups"]).flat_map(|group| items(&group["rules"])) {
            // The operator names the job after the Service.
            assert!(text(&alert["expr"]).contains(r#"{job="nodes", namespace="ops""#), "{alert}");
            assert!(!text(&alert["expr"]).contains(r#"job="fleetnode""#), "{alert}");
        }
        let service = only(&objects, "Service");
        assert_eq!(service["metadata"]["name"], "nodes");
        assert_eq!(service["spec"]["ports"][0]["name"], monitor["spec"]["endpoints"][0]["port"]);
        let dashboard = of_kind(&objects, "ConfigMap")
            .find(|map| map["metadata"]["labels"]["grafana_dashboard"] == "1");
        assert_eq!(
            dashboard.unwrap()["data"]["fleetnode.json"],
            super::read(&format!("{CHART}/files/dashboard.json"))
        );
    }
}
