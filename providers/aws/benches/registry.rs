//! A registry hit with 5,000 instances in 200 groups. The target is under 1 µs.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::hint::black_box;
use std::net::Ipv4Addr;

use criterion::{Criterion, criterion_group, criterion_main};
use fleetnode_aws::{CloudProvider, Endpoint, Registry};
use futures::FutureExt;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpListener;

const GROUPS: u64 = 200;
const EACH: u64 = 25;

fn id(n: u64) -> String {
    format!("i-0{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn listing() -> String {
    let instance = |n| {
        format!(
            "<member><InstanceId>{}</InstanceId><AvailabilityZone>us-east-1a</AvailabilityZone>\
             <LifecycleState>InService</LifecycleState></member>",
            id(n)
        )
    };
    let group = |n: u64| {
        let instances: String = (n * EACH..(n + 1) * EACH).map(instance).collect();
        format!(
            "<member><AutoScalingGroupName>g{n}</AutoScalingGroupName><Instances>{instances}\
             </Instances><Tags><member><Key>ours</Key></member></Tags></member>"
        )
    };
    let groups: String = (0..GROUPS).map(group).collect();
    format!(
        "<DescribeAutoScalingGroupsResponse><DescribeAutoScalingGroupsResult><AutoScalingGroups>\
         {groups}</AutoScalingGroups></DescribeAutoScalingGroupsResult>\
         </DescribeAutoScalingGroupsResponse>"
    )
}

/// A registry that has read the listing from a loopback server, which answers that one call.
async fn load() -> Registry {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let registry = Registry::at(Endpoint {
        url: format!("http://{}", listener.local_addr().unwrap()),
        region: "us-east-1".to_owned(),
        access_key_id: "bench".to_owned(),
        secret_access_key: "bench".to_owned(),
    });
    tokio::spawn(async move {
        let ((mut stream, _), body) = (listener.accept().await.unwrap(), listing());
        stream.readable().await.unwrap();
        let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(reply.as_bytes()).await.unwrap();
        copy(&mut stream, &mut sink()).await
    });
    registry.discover("asg:tag=ours".parse().unwrap());
    registry.refresh().await.unwrap();
    registry
}

fn hit(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let registry = runtime.block_on(load());
    let cloud: &dyn CloudProvider = &registry;
    let nodes: Vec<_> =
        (0..GROUPS * EACH).map(|n| format!("aws:///us-east-1a/{}", id(n))).collect();
    let mut nodes = nodes.iter().cycle();
    criterion.bench_function("registry hit, 5,000 instances (target: under 1 µs)", |bencher| {
        bencher.iter(|| {
            let owner = cloud.group_for(black_box(nodes.next().unwrap())).now_or_never();
            owner.unwrap().unwrap().unwrap()
        });
    });
}

criterion_group!(benches, hit);
criterion_main!(benches);
