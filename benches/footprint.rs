//! Resident memory and idle CPU of `run` against a real API server that holds a large cluster.
//!
//! `FLEETNODE_BENCH_NODES` lists the sizes (default `1000,5000`), and `FLEETNODE_BENCH_IDLE` is
//! the number of seconds that CPU is measured for (default 120). It reads Linux's `/proc`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a benchmark fails by panicking"
)]

#[path = "footprint/objects.rs"]
mod objects;
#[path = "../tests/e2e/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use objects::{NODES_PER_FLEET, PODS_PER_NODE, SERVERS_PER_NODE};
use rig::aws::{Aws, DISCOVER, GroupSpec, Xml};
use rig::{Crds, Kube, Service, fleetnode};

const NODES_PER_GROUP: u32 = 100;
/// Megabytes allowed at these numbers of nodes.
const TARGETS: [(u32, u32); 2] = [(1000, 100), (5000, 300)];

#[tokio::main]
async fn main() {
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    let idle = Duration::from_secs(setting("FLEETNODE_BENCH_IDLE", "120").parse().unwrap());
    // Its watch cache would hold gigabytes, and makes no difference to what a client receives.
    let kube = Kube::start_with(&[Crds::Agones], "--watch-cache=false").await;
    let aws = Aws::start().await;
    let mut loaded = 0;
    for size in setting("FLEETNODE_BENCH_NODES", "1000,5000").split(',') {
        let nodes = size.parse::<u32>().unwrap().next_multiple_of(NODES_PER_GROUP);
        for first in (loaded..nodes).step_by(NODES_PER_GROUP as usize) {
            add_group(&aws, first).await;
        }
        kube.put_in_etcd(objects::cluster(loaded..nodes)).await;
        loaded = nodes;
        measure(&kube, &aws, nodes, idle).await;
    }
}

/// A group that is listed with instances which moto need not launch.
async fn add_group(aws: &Aws, first: u32) {
    let name = format!("games-{}", first / NODES_PER_GROUP);
    aws.create_group(GroupSpec::new(&name).bounds(0, 2 * NODES_PER_GROUP)).await;
    aws.rewrite_group(&name, move |group| {
        group.set("DesiredCapacity", NODES_PER_GROUP);
        let member = |node| {
            let mut member = Xml::default();
            "member".clone_into(&mut member.name);
            member.set("InstanceId", objects::instance(node));
            member.set("AvailabilityZone", "us-east-1a");
            member.set("LifecycleState", "InService");
            member.set("HealthStatus", "Healthy");
            member.set("ProtectedFromScaleIn", false);
            member
        };
        group.at("Instances").children = (first..first + NODES_PER_GROUP).map(member).collect();
    });
}

async fn measure(kube: &Kube, aws: &Aws, nodes: u32, idle: Duration) {
    let started = Instant::now();
    let service = fleetnode("run --dry-run").arg(DISCOVER).envs(aws.env()).kube(kube).spawn();
    while service.get("/readyz").await.0 != 200 {
        service.process.assert_running();
        assert!(started.elapsed() < Duration::from_secs(3600), "{}", service.logs());
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let ready = started.elapsed();
    check(&service, nodes).await;

    let (cpu, from) = (cpu_seconds(&service), Instant::now());
    tokio::time::sleep(idle).await;
    let share = (cpu_seconds(&service) - cpu) / from.elapsed().as_secs_f64();
    let plans = async |part| {
        service.metric(&format!("fleetnode_plan_duration_seconds_{part}")).await.unwrap()
    };
    let target = TARGETS.iter().find(|(size, _)| *size == nodes);
    let target = target.map_or_else(String::new, |(_, most)| format!(" (target: under {most} MB)"));
    println!(
        "{nodes} nodes, {} pods, {} GameServers, {} Fleets:",
        nodes * PODS_PER_NODE,
        nodes * SERVERS_PER_NODE,
        nodes / NODES_PER_FLEET
    );
    println!("  resident    {:.0} MB{target}", megabytes(&service, "VmRSS:"));
    println!("  peak        {:.0} MB", megabytes(&service, "VmHWM:"));
    println!("  heap        {:.0} MB", megabytes(&service, "RssAnon:"));
    println!("  idle CPU    {:.2}% of a core over {idle:?} (target: under 1%)", share * 100.0);
    let count = plans("count").await;
    println!("  planning    {:.0} ms each, {count} times", plans("sum").await / count * 1000.0);
    println!("  ready after {:.0} s, the API server's time included", ready.as_secs_f64());
}

/// The figures mean something only if every object was read and understood.
async fn check(service: &Service, nodes: u32) {
    let plan = service.plan().await;
    assert_eq!(plan["warnings"], json!([]));
    let groups = plan["groups"].as_array().unwrap();
    let ready: u64 = groups.iter().map(|group| group["ready"].as_u64().unwrap()).sum();
    let shares = groups.iter().flat_map(|group| group["fleets"].as_array().unwrap());
    let running =
        |share: &Value| share["replicas"].as_u64().unwrap() - share["coming"].as_u64().unwrap();
    assert_eq!(
        (ready, shares.map(running).sum()),
        (u64::from(nodes), u64::from(nodes * SERVERS_PER_NODE))
    );
}

fn proc_file(service: &Service, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{file}", service.process.id())).unwrap()
}

fn megabytes(service: &Service, field: &str) -> f64 {
    let status = proc_file(service, "status");
    let kibibytes = status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap();
    kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// User and system time, which Linux counts in hundredths of a second.
fn cpu_seconds(service: &Service) -> f64 {
    let stat = proc_file(service, "stat");
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}
