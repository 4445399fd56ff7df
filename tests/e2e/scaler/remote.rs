//! Webhook, Wasm, Schedule and Chain policies, and each object's own timer.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::stage::{Stage, buffer, busy_pod, scaler};
use super::stub::Stub;
use crate::rig::aws::DISCOVER;
use crate::rig::objects::{deployment, with};
use crate::rig::{Authority, Identity, eventually, fleetnode, stays};

/// An Extism plugin. `scale` answers with the request's `allocatedReplicas` plus the config value
/// `spare`, each of one digit; the other exports misbehave.
const MODULE: &str = r#"(module
  (import "extism:host/env" "input_load_u8" (func $input (param i64) (result i32)))
  (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
  (import "extism:host/env" "store_u8" (func $store (param i64 i32)))
  (import "extism:host/env" "load_u8" (func $load (param i64) (result i32)))
  (import "extism:host/env" "config_get" (func $config (param i64) (result i64)))
  (import "extism:host/env" "output_set" (func $output (param i64 i64)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{\"response\":{\"scale\":true,\"replicas\":?}}")
  (data (i32.const 64) "spare")
  (data (i32.const 96) "\"allocatedReplicas\":")
  (func $to_host (param $from i32) (param $length i32) (result i64) (local $block i64)
    (local.set $block (call $alloc (i64.extend_i32_u (local.get $length))))
    (loop $next
      (local.set $length (i32.sub (local.get $length) (i32.const 1)))
      (call $store (i64.add (local.get $block) (i64.extend_i32_u (local.get $length)))
                   (i32.load8_u (i32.add (local.get $from) (local.get $length))))
      (br_if $next (local.get $length)))
    (local.get $block))
  (func (export "scale") (result i32) (local $at i64) (local $matched i32)
    (loop $search
      (local.set $matched (select (i32.add (local.get $matched) (i32.const 1)) (i32.const 0)
        (i32.eq (call $input (local.get $at)) (i32.load8_u offset=96 (local.get $matched)))))
      (local.set $at (i64.add (local.get $at) (i64.const 1)))
      (br_if $search (i32.lt_u (local.get $matched) (i32.const 20))))
    (i32.store8 (i32.const 37) (i32.sub
      (i32.add (call $input (local.get $at))
               (call $load (call $config (call $to_host (i32.const 64) (i32.const 5)))))
      (i32.const 48)))
    (call $output (call $to_host (i32.const 0) (i32.const 40)) (i64.const 40))
    (i32.const 0))
  (func (export "spin") (loop $ever (br $ever)))
  (func (export "hoard") (drop (memory.grow (i32.const 2000))))
  (func (export "trap") unreachable)
  (func (export "mute")))"#;

fn scale_to(replicas: u32) -> String {
    json!({"response": {"uid": "any", "scale": true, "replicas": replicas}}).to_string()
}

fn webhook(url: String) -> Value {
    json!({"type": "Webhook", "webhook": {"url": url}})
}

/// Waits for a failure whose cause is made from a reply, and so is only in the log.
async fn fails_in_private(stage: &Stage, name: &str, cause: &str) {
    let scaler = format!("default/{name}");
    eventually(cause, async || {
        let logs = stage.service.logs();
        logs.lines().any(|line| line.contains(&scaler) && line.contains(cause)).then_some(())
    })
    .await;
    stage.shows(name, "Ready=False PolicyFailed", "fleetnode's log has the cause").await;
    let public = json!([stage.list("FleetScaler").await, stage.list("Event").await]).to_string();
    assert!(!public.contains(cause), "{cause} is in {public}");
}

async fn start(stage: &Stage, name: &str, spec: Value) {
    stage.apply(&deployment(name, 3, "10m")).await;
    stage.apply(&scaler(name, spec)).await;
}

#[tokio::test]
async fn remote_and_timed_policies() {
    let (mut stage, stub, proxy) = (Stage::start(&[]).await, Stub::start(None), Stub::start(None));
    // Agones takes no notice of a proxy. This one knows no path, so it would fail every policy.
    assert!(stage.service.terminate().await.success());
    let run = fleetnode(&format!("run {DISCOVER} --forecast=off")).envs(stage.aws.env());
    let run = run.env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", "127.0.0.1");
    stage.service = run.kube(&stage.kube).serve().await;
    // This one hangs all through the test, and holds nobody up.
    stub.hang("/hang");
    start(&stage, "stuck", json!({"policy": webhook(stub.url("/hang"))})).await;
    tokio::join!(
        a_webhook(&stage, &stub),
        a_webhook_with_tls(&stage),
        a_webhook_with_its_own_authority(&stage),
        redirects(&stage, &stub),
        its_own_listener(&stage, &stub),
        a_module(&stage, &stub),
        a_chain(&stage, &stub),
        a_timer(&stage, &stub),
    );
    stage.shows("stuck", "Ready=False PolicyFailed", "no answer in 15s").await;
    assert_eq!(stage.get("Deployment", "stuck").await["spec"]["replicas"], 3);
    stage.delete("FleetScaler", "stuck").await;
    stage.goes("FleetScaler", "stuck").await;
    assert!(stage.service.terminate().await.success());
}

async fn a_webhook(stage: &Stage, stub: &Stub) {
    stage.apply(&busy_pod("hook", "hook-1", "node")).await;
    stub.answer("/hook", scale_to(8));
    start(stage, "hook", json!({"policy": webhook(stub.url("/hook"))})).await;
    stage.scales_to("Deployment", "hook", 8).await;
    let (_, review) = stub.requests("/hook").pop().unwrap();
    let status =
        json!({"replicas": 0, "readyReplicas": 0, "reservedReplicas": 0, "allocatedReplicas": 1});
    let request = json!({"uid": review["request"]["uid"].as_str().unwrap(), "name": "hook", "namespace": "default", "status": status});
    assert_eq!(review, json!({"request": request, "response": null}));

    for (reply, cause) in [
        ("<html>".to_owned(), "not JSON"),
        ("{}".to_owned(), "no response"),
        (scale_to(1) + &" ".repeat(1 << 20), "more than 1024 KiB"),
    ] {
        stub.answer("/hook", reply);
        fails_in_private(stage, "hook", cause).await;
    }
    stub.answer("/hook", json!({"response": {"scale": false, "replicas": 1}}).to_string());
    stage.shows("hook", "Ready=True", "").await;
    assert_eq!(stage.get("Deployment", "hook").await["spec"]["replicas"], 8);
    stub.answer("/hook", r#"{"Response": {"Scale": true}}"#);
    stage.scales_to("Deployment", "hook", 1).await;
}

async fn a_webhook_with_tls(stage: &Stage) {
    let authority = Authority::new();
    let stub = Stub::start(Some(&authority.server()));
    stub.answer("/", scale_to(6));
    let trusting = |authority: &Authority| {
        let bundle = json!({"webhook": {"caBundle": STANDARD.encode(authority.pem())}});
        json!({"policy": with(webhook(stub.url("/")), bundle)})
    };
    start(stage, "tls", trusting(&Authority::new())).await;
    stage.shows("tls", "Ready=False PolicyFailed", "certificate").await;
    stage.edit("tls", trusting(&authority)).await;
    stage.scales_to("Deployment", "tls", 6).await;
}

/// As `openssl req -x509` makes it: one certificate that is both the authority and the server's.
async fn a_webhook_with_its_own_authority(stage: &Stage) {
    let self_signed = |host: &str, last_year| {
        let mut params = rcgen::CertificateParams::new([host.to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        Identity { cert: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    };
    stage.apply(&deployment("pinned", 3, "10m")).await;
    let [good, other] = [(); 2].map(|()| self_signed("localhost", 4000));
    let (expired, misnamed) = (self_signed("localhost", 2001), self_signed("other.test", 4000));
    for (served, trusted, condition, words) in [
        (&other, &good, "Ready=False", "certificate"),
        (&expired, &expired, "Ready=False", "expired"),
        (&misnamed, &misnamed, "Ready=False", "not valid for name"),
        (&good, &good, "Ready=True", ""),
    ] {
        let stub = Stub::start(Some(served));
        stub.answer("/", scale_to(6));
        let bundle = json!({"webhook": {"caBundle": STANDARD.encode(&trusted.cert)}});
        stage
            .apply(&scaler("pinned", json!({"policy": with(webhook(stub.url("/")), bundle)})))
            .await;
        stage.shows("pinned", condition, words).await;
    }
    stage.scales_to("Deployment", "pinned", 6).await;
}

async fn redirects(stage: &Stage, stub: &Stub) {
    for (code, replicas, posts) in [(307, 5, true), (302, 6, false)] {
        let to = format!("/moved-{code}");
        stub.answer(&to, scale_to(replicas));
        stub.redirect("/moving", code, &to);
        start(stage, "moved", json!({"policy": webhook(stub.url("/moving"))})).await;
        stage.scales_to("Deployment", "moved", replicas).await;
        assert_eq!(stub.requests(&to)[0].1["request"].is_object(), posts, "{code}");
    }
    stub.redirect("/moving", 307, "/moving");
    fails_in_private(stage, "moved", "redirected 10 times").await;
}

async fn its_own_listener(stage: &Stage, stub: &Stub) {
    assert_eq!(stage.service.get("/plan").await.0, 200);
    let plan = format!("http://{}/plan", stage.service.http_address);
    stub.redirect("/to-plan", 302, &plan);
    let by_name = plan.replace("127.0.0.1", "localhost");
    for (name, url) in [("direct", plan), ("named", by_name), ("led", stub.url("/to-plan"))] {
        let wasm = json!({"from": {"url": {"url": url}}, "hash": "0".repeat(64)});
        start(stage, name, json!({"policy": {"type": "Wasm", "wasm": wasm}})).await;
        fails_in_private(stage, name, "403 Forbidden").await;
    }
}

async fn a_module(stage: &Stage, stub: &Stub) {
    let module = wat::parse_str(MODULE).unwrap();
    let hash: String = Sha256::digest(&module).iter().map(|byte| format!("{byte:02X}")).collect();
    stub.answer("/module", module);
    let wasm = json!({"from": {"url": {"url": stub.url("/module")}}, "config": {"spare": "4"}, "hash": hash});
    start(stage, "wasm", json!({"policy": {"type": "Wasm", "wasm": wasm}})).await;
    stage.scales_to("Deployment", "wasm", 4).await;
    stage.apply(&busy_pod("wasm", "wasm-1", "node")).await;
    stage.scales_to("Deployment", "wasm", 5).await;
    assert_eq!(stub.requests("/module").len(), 1, "one download serves every sync");

    for (change, words) in [
        (json!({"function": "hoard"}), "needs more than 64 MiB"),
        (json!({"function": "spin"}), "ran too long"),
    ] {
        stage.edit("wasm", json!({"policy": {"wasm": change}})).await;
        stage.shows("wasm", "Ready=False PolicyFailed", words).await;
    }
    for (change, cause) in [
        (json!({"function": "trap"}), "unreachable"),
        (json!({"function": "mute"}), "not JSON"),
        (json!({"function": "absent"}), "Function not found"),
        (json!({"function": "scale", "config": {"spare": "1"}, "hash": "0".repeat(64)}), "SHA-256"),
    ] {
        stage.edit("wasm", json!({"policy": {"wasm": change}})).await;
        fails_in_private(stage, "wasm", cause).await;
    }
    assert_eq!(stage.get("Deployment", "wasm").await["spec"]["replicas"], 5);

    // The limits hold before the export is reached, too.
    // Few instructions, which take hours.
    let filling = "(memory 1000) (start $start) (func $start (loop $ever
        (memory.fill (i32.const 0) (i32.const 1) (i32.const 65000000)) (br $ever)))";
    for (name, body, words) in [
        ("/filling", filling, "ran too long"),
        ("/huge", "(memory 2000)", "needs more than 64 MiB"),
        ("/endless", "(func $start (loop $ever (br $ever))) (start $start)", "ran too long"),
    ] {
        let text = format!(r#"(module {body} (func (export "scale")))"#);
        stub.answer(name, wat::parse_str(text).unwrap());
        let wasm = json!({"from": {"url": {"url": stub.url(name)}}, "hash": null});
        stage.edit("wasm", json!({"policy": {"wasm": wasm}})).await;
        stage.shows("wasm", "Ready=False PolicyFailed", words).await;
    }
}

async fn a_chain(stage: &Stage, stub: &Stub) {
    let from = |start: Timestamp| json!({"type": "Schedule", "schedule": {"between": {"start": start}, "policy": buffer(20, 0, 99)}});
    let chain = |start| {
        let entries = [
            ("event", from(start)),
            ("broken", webhook(stub.url("/absent"))),
            ("default", buffer(7, 0, 99)),
        ];
        json!({"type": "Chain", "chain": entries.map(|(id, entry)| with(entry, json!({"id": id})))})
    };
    let next_year = Timestamp::now() + SignedDuration::from_hours(9000);
    start(
        stage,
        "chain",
        json!({"policy": from(next_year), "sync": {"fixedInterval": {"seconds": 3600}}}),
    )
    .await;
    stage.shows("chain", "Ready=True", "").await;
    assert_eq!(
        stage.get("Deployment", "chain").await["spec"]["replicas"],
        3,
        "no schedule is active"
    );

    stage.edit("chain", json!({"policy": chain(next_year)})).await;
    stage.scales_to("Deployment", "chain", 7).await;
    stage
        .tells("ChainPolicy", "Applying Chain:default:Buffer, after Chain:broken:Webhook failed")
        .await;

    // A window opens on time, however far off the next tick is.
    stage
        .edit("chain", json!({"policy": chain(Timestamp::now() + SignedDuration::from_secs(6))}))
        .await;
    stage.scales_to("Deployment", "chain", 20).await;
    stage
        .reaches("FleetScaler", "chain", "/status/lastAppliedPolicy", "Chain:event:Schedule")
        .await;
}

async fn a_timer(stage: &Stage, stub: &Stub) {
    let calls = async |path: &str| stub.requests(path).len();
    let called = async |path: &str, times| {
        eventually(path, async || (calls(path).await >= times).then_some(())).await
    };
    for path in ["/first", "/second"] {
        stub.answer(path, scale_to(3));
    }
    start(stage, "timer", json!({"policy": webhook(stub.url("/first"))})).await;
    called("/first", 3).await;

    stage.edit("timer", json!({"policy": webhook(stub.url("/second"))})).await;
    called("/second", 2).await;
    let before = calls("/first").await;
    called("/second", 5).await;
    assert_eq!(calls("/first").await, before, "a new generation ends the old timer");

    stage.delete("FleetScaler", "timer").await;
    stage.goes("FleetScaler", "timer").await;
    let before = calls("/second").await;
    stays("calls after deletion", before, Duration::from_secs(3), async || calls("/second").await)
        .await;
}
