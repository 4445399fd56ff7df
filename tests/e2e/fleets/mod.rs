//! Every kind of fleet, the watches that carry them, and the `plan` command.

mod agones;
mod buffers;
mod cordon;
mod jobs;
mod plan;
mod prepull;
mod retiring;
mod runners;
mod scalers;
mod watches;
mod workloads;

use serde_json::{Value, json};

use crate::rig::aws::{Aws, GroupSpec};
use crate::rig::objects::with;
use crate::rig::{Crds, Fleetnode, Kube, Service, eventually, eventually_eq, fleetnode};

/// An account with one empty group of 4-CPU nodes.
async fn games() -> Aws {
    let aws = Aws::start().await;
    aws.create_group(GroupSpec::new("games").bounds(0, 200)).await;
    aws
}

/// Gives the group this many instances, and answers their provider IDs.
async fn launch(aws: &Aws, instances: u32) -> Vec<String> {
    aws.set_desired("games", instances).await;
    aws.group("games").await.provider_ids()
}

fn command(aws: &Aws, line: &str) -> Fleetnode {
    fleetnode(line).args(["--nodes", "0:200:games"]).envs(aws.env())
}

/// `run`, with floors that follow demand at once and exactly.
fn watcher(aws: &Aws) -> Fleetnode {
    command(aws, "run --dry-run --hold 0s --forecast off --refresh-interval 1s")
}

/// `run` in `standalone` mode with surplus nodes retired, and the chart's rights for that.
async fn retirer(kube: &Kube, aws: &Aws) -> Service {
    let account = kube.chart_account(json!({"mode": "standalone", "retire": ["surplus"]})).await;
    let flags = "--hold 1s --boot-time 10s --forecast off --refresh-interval 1s";
    let run = command(aws, &format!("run --mode standalone --retire surplus {flags}"));
    run.env("KUBECONFIG", kube.kubeconfig_for(&account)).serve().await
}

/// Why a node or a pod is marked as retiring, or null.
async fn mark(kube: &Kube, kind: &str, name: &str) -> Value {
    let object = kube.get(kind, name).await;
    match kind {
        "Node" => object["spec"]["taints"][0]["value"].clone(),
        _ => object["metadata"]["labels"]["fleetnode.dev/retiring"].clone(),
    }
}

/// A control plane with these CRDs, and `run` on it.
async fn start(crds: &[Crds]) -> (Kube, Aws, Service) {
    let (kube, aws) = tokio::join!(Kube::start(crds), games());
    let service = watcher(&aws).kube(&kube).serve().await;
    (kube, aws, service)
}

/// The replicas that the plan provides for in one fleet of `default`.
fn replicas(plan: &Value, fleet: &str) -> u64 {
    let shares = plan["groups"][0]["fleets"].as_array().unwrap().iter();
    let own = shares.filter(|share| share["fleet"] == format!("default/{fleet}"));
    own.map(|share| share["replicas"].as_u64().unwrap()).sum()
}

async fn wants(service: &Service, fleet: &str, count: u64) {
    let what = format!("the replicas of {fleet}");
    eventually_eq(&what, count, async || replicas(&service.plan().await, fleet)).await;
}

async fn floor_is(service: &Service, floor: u64) {
    eventually_eq("the floor", floor, async || service.group("games").await["floor"].clone()).await;
}

async fn warns(service: &Service, words: &str, warned: bool) {
    let warnings = async || service.plan().await["warnings"].to_string();
    eventually(words, async || (warnings().await.contains(words) == warned).then_some(())).await;
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

fn followed(workload: Value) -> Value {
    annotated(workload, "fleetnode.dev/follow", "true")
}

/// A cron line for the minute that begins this many minutes from now, in UTC.
fn cron_in(minutes: i64) -> String {
    let at = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
    at.strftime("%-M %-H * * *").to_string()
}
