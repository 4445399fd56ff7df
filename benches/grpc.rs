//! Latency of the gRPC calls that read, and what they cost in AWS calls.
//!
//! `cargo bench --bench grpc [-- GROUPS [SECONDS]]`, after `scripts/tools`. Each group has 25
//! instances. One client on loopback makes cluster-autoscaler's calls one after another, and each
//! time is a whole round trip.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../tests/e2e/rig/mod.rs"]
mod rig;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rig::aws::{Aws, DISCOVER, GroupSpec};
use rig::grpc::{Grpc, proto};
use rig::{Kube, fleetnode};

const INSTANCES_A_GROUP: u32 = 25;
/// Nodes of no registered group, which the client asks about in every loop.
const STRANGERS: u32 = 100;
const LOOP_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Times(BTreeMap<&'static str, Vec<Duration>>);

impl Times {
    async fn of<T>(&mut self, name: &'static str, call: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let reply = call.await;
        self.0.entry(name).or_default().push(start.elapsed());
        reply
    }

    fn print(self) {
        println!(
            "{:<30}{:>8}{:>10}{:>10}   target: p99 under 1 ms",
            "call", "count", "p50 ms", "p99 ms"
        );
        for (name, mut times) in self.0 {
            times.sort();
            let [p50, p99] =
                [50, 99].map(|rank| times[times.len() * rank / 100].as_secs_f64() * 1e3);
            let verdict = if p99 < 1.0 { "met" } else { "MISSED" };
            println!("{name:<30}{:>8}{p50:>10.3}{p99:>10.3}   {verdict}", times.len());
        }
    }
}

/// One loop of the client. The calls that it makes once a loop are made once a group, for samples.
async fn one_loop(grpc: &Grpc, times: &mut Times) {
    let mut client = grpc.client();
    for proto::NodeGroup { id, .. } in grpc.try_groups().await.unwrap() {
        times.of("Refresh", client.refresh(proto::RefreshRequest {})).await.unwrap();
        times.of("NodeGroups", grpc.try_groups()).await.unwrap();
        times.of("NodeGroupTargetSize", grpc.target_size(&id)).await;
        let request = proto::NodeGroupTemplateNodeInfoRequest { id: id.clone() };
        let template = client.node_group_template_node_info(request);
        times.of("NodeGroupTemplateNodeInfo", template).await.unwrap();
        let defaults = Some(Default::default());
        let request = proto::NodeGroupAutoscalingOptionsRequest { id: id.clone(), defaults };
        times.of("NodeGroupGetOptions", client.node_group_get_options(request)).await.unwrap();
        let instances = times.of("NodeGroupNodes", grpc.instances(&id)).await;
        assert_eq!(instances.len(), INSTANCES_A_GROUP as usize);
        for instance in instances {
            let owner = times.of("NodeGroupForNode", grpc.group_for(&instance.id)).await;
            assert_eq!(owner.unwrap().id, id);
        }
    }
    for stranger in 0..STRANGERS {
        let id = format!("aws:///us-east-1a/i-{stranger:017x}");
        assert_eq!(times.of("NodeGroupForNode (no group)", grpc.group_for(&id)).await, None);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<u32>().ok());
    let (groups, seconds) = (numbers.next().unwrap_or(200), numbers.next().unwrap_or(180));
    let (kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    for number in 0..groups {
        let group = GroupSpec::new(&format!("group-{number}")).desired(INSTANCES_A_GROUP);
        let group = group.node_tag("autoscaling-options/scaledownunneededtime", "5m");
        kube.join(&aws.create_group(group).await.provider_ids()).await;
    }
    let service = fleetnode(&format!("run {DISCOVER}")).envs(aws.env()).kube(&kube).serve().await;
    let grpc = service.grpc();

    // Strangers are new only once: three loops take them into the negative cache.
    for _ in 0..3 {
        one_loop(&grpc, &mut Times::default()).await;
        tokio::time::sleep(LOOP_PAUSE).await;
    }
    aws.clear_calls();
    let (start, mut times) = (Instant::now(), Times::default());
    while start.elapsed().as_secs() < seconds.into() {
        one_loop(&grpc, &mut times).await;
        tokio::time::sleep(LOOP_PAUSE).await;
    }
    let (calls, minutes) = (aws.calls().len(), start.elapsed().as_secs_f64() / 60.0);

    println!("{groups} groups, {} instances with their nodes\n", groups * INSTANCES_A_GROUP);
    times.print();
    let rate = calls as f64 / minutes;
    println!("\n{calls} AWS calls in {minutes:.1} minutes: {rate:.1} a minute (target: at most 5)");
}
