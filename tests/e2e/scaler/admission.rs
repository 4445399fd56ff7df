//! What the CRD refuses and defaults by itself, and what the webhook adds.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::stage::{CRD, Stage, buffer, scaler};
use crate::rig::objects::{object, with};
use crate::rig::{Api, Authority, Crds, Kube, eventually, free_port};

/// The text of each example, by file name.
fn examples() -> Vec<(String, String)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/fleetscaler");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Sends an object through admission without storing it, so that no controller acts on it.
async fn admit(api: &Api, object: &Value) -> Result<Value, String> {
    let path = format!("{}?dryRun=All&fieldValidation=Strict", api.path("FleetScaler", "default/"));
    match api.request("POST", &path, object).await {
        (201, admitted) => Ok(admitted),
        (_, refusal) => Err(refusal["message"].as_str().unwrap().to_owned()),
    }
}

async fn assert_refused(api: &Api, spec: Value, words: &str) {
    let refusal = admit(api, &scaler("web", spec.clone())).await.expect_err(&spec.to_string());
    assert!(refusal.contains(words), "{spec}: {refusal}");
}

fn fleet_target() -> Value {
    json!({"apiVersion": "agones.dev/v1", "kind": "Fleet", "name": "arena"})
}

fn scheduled(when: Value) -> Value {
    json!({"type": "Schedule", "schedule": with(when, json!({"policy": buffer(1, 0, 9)}))})
}

/// No fleetnode runs here, so nothing calls the addresses in the examples.
#[tokio::test]
async fn the_crd_alone_defaults_and_validates() {
    let kube = Kube::start(&[]).await;
    kube.install_crd(CRD).await;
    for (_, text) in examples() {
        kube.apply_yaml(&text).await;
    }
    let stored = kube.list("FleetScaler").await;
    for kind in ["Buffer", "Counter", "List", "Schedule", "Chain", "Webhook", "Wasm"] {
        assert!(
            stored.iter().any(|it| it["spec"]["policy"]["type"] == kind),
            "no example of {kind}"
        );
    }

    let bare = admit(&kube, &scaler("web", json!({"sync": null, "hpa": {"maxReplicas": 3}})))
        .await
        .unwrap();
    let spec = &bare["spec"];
    assert_eq!(
        spec["scaleTargetRef"],
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
    );
    assert_eq!(spec["sync"], json!({"type": "FixedInterval", "fixedInterval": {"seconds": 30}}));
    assert_eq!(spec["hpa"], json!({"minReplicas": 1, "maxReplicas": 3, "cooldownSeconds": 300}));

    // As `kubectl get fleetautoscaler -o yaml` gives it, with nulls and a block that is out of use.
    let pasted = json!({"type": "Schedule", "buffer": buffer(5, 9, 1)["buffer"], "webhook": null, "schedule": {
        "between": {"start": null, "end": null},
        "activePeriod": {"timezone": "", "startCron": "", "duration": ""},
        "policy": buffer(5, 2, 9),
    }});
    let mut object = scaler("web", json!({}));
    object["spec"]["policy"] = pasted;
    admit(&kube, &object).await.unwrap();

    let counter = json!({"key": "rooms", "bufferSize": 5, "minCapacity": 20, "maxCapacity": 10});
    let chain = |entries| json!({"policy": {"type": "Chain", "chain": entries}});
    for (spec, words) in [
        (json!({"allocatedSelector": null}), "exactly one of policy and hpa"),
        (
            json!({"policy": buffer(1, 0, 9), "hpa": {"maxReplicas": 3}}),
            "exactly one of policy and hpa",
        ),
        (json!({"policy": {"type": "Buffer"}}), "spec.policy.buffer:"),
        (json!({"policy": buffer(1, 10, 9)}), "spec.policy.buffer.minReplicas"),
        (json!({"policy": buffer(5, 4, 9)}), "spec.policy.buffer.minReplicas"),
        (json!({"policy": buffer("5%", 0, 9)}), "spec.policy.buffer.minReplicas"),
        (json!({"policy": buffer(0, 0, 9)}), "spec.policy.buffer.bufferSize"),
        (json!({"policy": buffer("0%", 1, 9)}), "spec.policy.buffer.bufferSize"),
        (json!({"policy": buffer("100%", 1, 9)}), "spec.policy.buffer.bufferSize"),
        (json!({"policy": {"type": "Webhook", "webhook": {}}}), "spec.policy.webhook:"),
        (
            json!({"scaleTargetRef": fleet_target(), "policy": {"type": "Counter", "counter": counter}}),
            "spec.policy.counter.minCapacity",
        ),
        (chain(json!([])), "spec.policy.chain:"),
        (chain(json!([buffer(1, 0, 9), buffer(1, 0, 9)])), "an id of its own"),
        (chain(json!([buffer(1, 10, 9)])), "spec.policy.chain[0].buffer.minReplicas"),
        (chain(json!([{"type": "Chain"}])), "spec.policy.chain[0].type"),
        (json!({"hpa": {"minReplicas": 4, "maxReplicas": 3}}), "spec.hpa.minReplicas"),
        (json!({"hpa": {"maxReplicas": 3, "idleReplicas": 1}}), "spec.hpa.idleReplicas"),
        (
            json!({"hpa": {"maxReplicas": 3}, "primaryReplicas": {"minReplicas": 4}}),
            "spec.primaryReplicas.minReplicas",
        ),
        (
            json!({"hpa": {"maxReplicas": 3}, "sync": {"fixedInterval": {"seconds": 0}}}),
            "spec.sync.fixedInterval.seconds",
        ),
    ] {
        assert_refused(&kube, spec, words).await;
    }
}

#[tokio::test]
async fn the_webhook_checks_what_cel_cannot() {
    let (authority, folder, port) = (Authority::new(), tempfile::tempdir().unwrap(), free_port());
    let identity = authority.server();
    let [cert, key] = [("tls.crt", identity.cert), ("tls.key", identity.key)].map(|(name, pem)| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string()
    });
    let flags = format!(
        "--webhook-address=127.0.0.1:{port} --webhook-tls-cert={cert} --webhook-tls-key={key}"
    );
    let stage = Stage::start_with(&[Crds::Agones], 0, &flags).await;

    // Stored before there is a webhook: the controller checks again.
    let bad_cron =
        json!({"policy": scheduled(json!({"activePeriod": {"startCron": "0 0 * * 7"}}))});
    stage.apply(&scaler("early", bad_cron.clone())).await;
    stage
        .shows("early", "Ready=False InvalidSpec", "spec.policy.schedule.activePeriod.startCron")
        .await;

    for (kind, path) in [("Mutating", "mutate"), ("Validating", "validate")] {
        let webhook = json!({
            "name": "fleetscalers.fleetnode.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/{path}"), "caBundle": STANDARD.encode(authority.pem())},
            "rules": [{"apiGroups": ["fleetnode.dev"], "apiVersions": ["*"], "resources": ["fleetscalers"], "operations": ["CREATE", "UPDATE"]}],
        });
        let kind = format!("{kind}WebhookConfiguration");
        let configuration = object("admissionregistration.k8s.io/v1", &kind, "test", Value::Null);
        stage.apply(&with(configuration, json!({"spec": null, "webhooks": [webhook]}))).await;
    }
    eventually("the validating webhook", async || {
        admit(&stage, &scaler("web", bad_cron.clone())).await.err()
    })
    .await;
    let nameless =
        json!({"policy": {"type": "Chain", "chain": [buffer(1, 0, 9), buffer(2, 0, 9)]}});
    let named = eventually("the mutating webhook", async || {
        admit(&stage, &scaler("web", nameless.clone())).await.ok()
    })
    .await;
    assert_eq!(named["spec"]["policy"]["chain"][1]["id"], "1");

    for (file, text) in examples() {
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        admit(&stage, &documents[0]).await.expect(&file);
    }
    assert_refused(&stage, bad_cron, "spec.policy.schedule.activePeriod.startCron: weekday").await;
    for (when, words) in [
        (
            json!({"activePeriod": {"timezone": "Mars/Base"}}),
            "spec.policy.schedule.activePeriod.timezone",
        ),
        (
            json!({"between": {"end": "2001-01-01T00:00:00Z"}}),
            "spec.policy.schedule.between.end: is in the past",
        ),
    ] {
        assert_refused(&stage, json!({"policy": scheduled(when)}), words).await;
    }

    let agones = json!({"fleetName": "arena", "policy": buffer(1, 0, 9)});
    stage.apply(&object("autoscaling.agones.dev/v1", "FleetAutoscaler", "first", agones)).await;
    for (target, owner) in
        [(fleet_target(), "FleetAutoscaler first"), (json!({"name": "early"}), "FleetScaler early")]
    {
        let second = scaler("web", json!({"scaleTargetRef": target, "policy": buffer(1, 0, 9)}));
        let refusal = eventually(owner, async || admit(&stage, &second).await.err()).await;
        assert!(refusal.contains("spec.scaleTargetRef") && refusal.contains(owner), "{refusal}");
    }

    let beside = scaler("web", json!({"scaleTargetRef": fleet_target()}));
    admit(&stage, &beside).await.expect("one that decides no count is no second owner");

    // The webhook must not keep an invalid object from losing its finalizer.
    stage.delete("FleetScaler", "early").await;
    stage.goes("FleetScaler", "early").await;
}
