//! Time from a Spot warning on the queue to the node's taint and the raise, on a real API server.
//! `FLEETNODE_BENCH_WARNINGS` is how many come one by one, and then all at once.
//!
//! A time runs from just before the message is sent until the raise has reached AWS and a read of
//! the Node shows the taint. Each node is filled by one session, so each warning needs a new one.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "it shares the tests' rig"
)]

#[path = "../tests/e2e/rig/mod.rs"]
mod rig;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use rig::aws::{DISCOVER, GroupSpec, Xml, spot_warning};
use rig::{Aws, Crds, Kube, eventually_eq, fleetnode, objects};
use serde_json::json;
use tokio::sync::mpsc;

const PATIENCE: Duration = Duration::from_secs(60);
/// What each call to SQS is made to take, on top of its wait for a message.
const SQS_LATENCY: Duration = Duration::from_millis(20);

/// The group's desired capacity, and when it was set.
type Size = Arc<Mutex<(u32, Instant)>>;

fn id(n: u32) -> String {
    format!("i-{n:017x}")
}

/// The proxy keeps the group's instances itself, since moto lists hundreds far slower than AWS.
async fn create_group(aws: &Aws, nodes: u32) -> Size {
    aws.create_group(GroupSpec::new("games").bounds(0, nodes * 3)).await;
    let size = Arc::new(Mutex::new((nodes, Instant::now())));
    let (written, listed) = (size.clone(), size.clone());
    aws.fake(move |call| {
        if call.action == "SetDesiredCapacity" {
            *written.lock() = (call.get("DesiredCapacity").parse().unwrap(), call.at);
        }
        call.action.starts_with("Set").then(|| call.answer(""))
    });
    aws.rewrite_group("games", move |group| {
        let instance = |n| {
            Xml::parse(&format!(
                "<member><InstanceId>{}</InstanceId><AvailabilityZone>us-east-1a</AvailabilityZone>\
                 <LifecycleState>InService</LifecycleState>\
                 <ProtectedFromScaleIn>{}</ProtectedFromScaleIn></member>",
                id(n),
                n < nodes
            ))
        };
        let desired = listed.lock().0;
        group.set("DesiredCapacity", desired);
        group.at("Instances").children = (0..desired).map(instance).collect();
    });
    size
}

/// Serves one queue, since moto takes seconds to hand out 200 messages. Gives the server's URL.
async fn serve_queue() -> (String, mpsc::UnboundedSender<String>) {
    let (send, queue) = mpsc::unbounded_channel::<String>();
    let queue = Arc::new(tokio::sync::Mutex::new(queue));
    let answer = move |headers: HeaderMap, _: String| async move {
        let mut bodies = Vec::new();
        if headers["x-amz-target"] == "AmazonSQS.ReceiveMessage" {
            let receive = async { queue.lock().await.recv_many(&mut bodies, 10).await };
            let _ = tokio::time::timeout(Duration::from_secs(20), receive).await;
        }
        tokio::time::sleep(SQS_LATENCY).await;
        let messages = bodies.iter().map(|body| json!({"Body": body, "ReceiptHandle": "handle"}));
        json!({"Messages": Vec::from_iter(messages), "Successful": [], "Failed": []}).to_string()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (url, send)
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::main]
async fn main() {
    let count = std::env::var("FLEETNODE_BENCH_WARNINGS").map_or(200, |text| text.parse().unwrap());
    let nodes: u32 = count * 2;
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), Aws::start());
    let (size, (sqs, queue)) = (create_group(&aws, nodes).await, serve_queue().await);
    kube.apply(&objects::fleet("arena", nodes, "3")).await;
    for name in (0..nodes).map(id) {
        kube.join(&[format!("aws:///us-east-1a/{name}")]).await;
        kube.start_game_server("arena", &name, Some(&name), "Allocated").await;
    }
    let config = kube.kubeconfig_for(&kube.chart_account(json!({"retire": ["interrupted"]})).await);
    let run = fleetnode("run --forecast off --retire interrupted --interruption-queue");
    let run = run.arg(format!("{sqs}/123456789012/notices")).env("AWS_ENDPOINT_URL_SQS", &sqs);
    let service = run.arg(DISCOVER).envs(aws.env()).env("KUBECONFIG", config).serve().await;
    eventually_eq("ready nodes", nodes, async || service.group("games").await["ready"].take())
        .await;
    tokio::time::sleep(Duration::from_secs(2)).await;

    // The times to the last taint and to the last raise.
    let warn = async |warned: Range<u32>| {
        let now = Timestamp::now();
        let warnings: Vec<_> = warned.clone().map(|n| spot_warning(&id(n), now)).collect();
        let sent = Instant::now();
        warnings.into_iter().for_each(|warning| queue.send(warning).unwrap());
        for name in warned.clone().map(id) {
            let taint =
                async || kube.get("Node", &name).await["spec"]["taints"][0]["value"].clone();
            until("the taint", async || taint().await == "interrupted").await;
        }
        let tainted = sent.elapsed();
        until("the raise", async || size.lock().0 >= nodes + warned.end).await;
        let (desired, at) = *size.lock();
        assert_eq!(desired, nodes + warned.end, "one new node for each warning");
        (tainted, at - sent)
    };

    let mut times = Vec::new();
    for n in 0..count {
        let (tainted, raised) = warn(n..n + 1).await;
        times.push(tainted.max(raised));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    times.sort();
    let [p50, p99, most] =
        [50, 99, 100].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]);
    println!("A warning to the taint and the raise, {count} samples among {nodes} nodes");
    println!("p50 {p50:.1?}, p99 {p99:.1?} (target 1s), max {most:.1?}");

    let (tainted, raised) = warn(count..nodes).await;
    println!(
        "{count} warnings at once: all tainted in {tainted:.1?}, raised in {raised:.1?} (target 5s)"
    );
}
