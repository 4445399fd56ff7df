//! The writes that FleetScalers in a steady state make, as the API server counts them.
//!
//! `FLEETNODE_BENCH_SCALERS` sets how many there are; the default is 1,000.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../tests/e2e/rig/mod.rs"]
mod rig;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use rig::aws::{Aws, DISCOVER, GroupSpec};
use rig::objects::{deployment, object, running_pod, with};
use rig::{Kube, eventually, fleetnode};
use serde_json::{Value, json};

const INTERVAL: Duration = Duration::from_secs(10);
const ROUNDS: u32 = 6;

/// What the controller writes. A plain `fleetnode run` also writes ConfigMaps and a Lease.
const RESOURCES: [&str; 6] = [
    "fleetscalers",
    "deployments",
    "pods",
    "horizontalpodautoscalers",
    "poddisruptionbudgets",
    "events",
];

/// A Deployment with a busy pod, under a Buffer, a Chain or an HPA in turn.
fn workload(index: usize) -> [Value; 3] {
    let name = format!("app-{index}");
    let buffer = json!({"type": "Buffer", "buffer": {"bufferSize": 2, "maxReplicas": 9}});
    let never = json!({"between": {"start": "2999-01-01T00:00:00Z"}, "policy": buffer});
    let chain = json!([{"id": "event", "type": "Schedule", "schedule": never}, buffer]);
    let mode = match index % 3 {
        0 => json!({"policy": buffer}),
        1 => json!({"policy": {"type": "Chain", "chain": chain}}),
        _ => json!({"hpa": {"minReplicas": 3, "maxReplicas": 9, "idleReplicas": 0}}),
    };
    let spec = json!({
        "scaleTargetRef": {"name": name},
        "allocatedSelector": {"matchLabels": {"busy": "true"}},
        "allocationOverflow": {"labels": {"draining": "true"}},
        "sync": {"fixedInterval": {"seconds": INTERVAL.as_secs()}},
    });
    let labels = json!({"metadata": {"labels": {"app": name, "busy": "true"}}});
    [
        deployment(&name, 1, "10m"),
        with(running_pod(&name, "10m", "elsewhere"), labels),
        object("fleetnode.dev/v1alpha1", "FleetScaler", &name, with(spec, mode)),
    ]
}

/// The writes, and the reads of single objects, that the API server has served.
async fn requests(kube: &Kube) -> (u64, u64) {
    let config = kube::config::Kubeconfig::read_from(kube.admin_kubeconfig()).unwrap();
    let config = kube::Config::from_custom_kubeconfig(config, &Default::default()).await.unwrap();
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let text = kube::Client::try_from(config).unwrap().request_text(request).await.unwrap();
    let sum = |wanted: &dyn Fn(&str) -> bool| {
        let lines = text
            .lines()
            .filter(|line| line.starts_with("apiserver_request_total{") && wanted(line));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
    };
    let has = |line: &str, label: &str, values: &[&str]| {
        values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")))
    };
    (
        sum(&|line| {
            has(line, "resource", &RESOURCES) && !has(line, "verb", &["GET", "LIST", "WATCH"])
        }),
        sum(&|line| has(line, "resource", &RESOURCES) && has(line, "verb", &["GET"])),
    )
}

#[tokio::main]
async fn main() -> ExitCode {
    let count = std::env::var("FLEETNODE_BENCH_SCALERS").map_or(1000, |text| text.parse().unwrap());
    let (kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    aws.create_group(GroupSpec::new("pool")).await;
    kube.install_crd(include_str!("../deploy/crd/fleetscalers.yaml")).await;
    let objects = stream::iter((0..count).flat_map(workload));
    objects.for_each_concurrent(8, async |object| drop(kube.apply(&object).await)).await;

    let (loaded, _) = requests(&kube).await;
    let start = Instant::now();
    let _service = fleetnode(&format!("run {DISCOVER}")).envs(aws.env()).kube(&kube).serve().await;
    eventually("every FleetScaler to have scaled", async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let scalers = kube.list("FleetScaler").await;
        scalers.iter().all(|scaler| scaler["status"]["desiredReplicas"] == 3).then_some(())
    })
    .await;
    let converged = start.elapsed();

    // One more round, for the last Events.
    tokio::time::sleep(INTERVAL).await;
    let before = requests(&kube).await;
    tokio::time::sleep(INTERVAL * ROUNDS).await;
    let after = requests(&kube).await;
    let (writes, reads) = (after.0 - before.0, after.1 - before.1);

    println!("{count} FleetScalers, each syncing every {INTERVAL:?}");
    println!("from the start to a steady state: {converged:.1?}, {} writes", before.0 - loaded);
    println!("in the next {:?}: {reads} reads, {writes} writes (target: 0)", INTERVAL * ROUNDS);

    // A controller that had stopped would make no writes either.
    let more = with(workload(0)[1].clone(), json!({"metadata": {"name": "one-more"}}));
    kube.apply(&more).await;
    let replicas = async || kube.get("Deployment", "app-0").await["spec"]["replicas"].take();
    eventually("the next sync", async || (replicas().await == 4).then_some(())).await;
    if writes == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
