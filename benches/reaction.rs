//! Time from a Fleet update to SetDesiredCapacity, on a real API server and moto.
//!
//! Each sample runs from just before the update is sent until the call reaches moto, so it
//! includes the API server's write and the read of the group that comes before every raise.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "it shares the tests' rig"
)]

#[path = "../tests/e2e/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use rig::aws::{DISCOVER, GroupSpec};
use rig::{Aws, Crds, Kube, eventually, eventually_eq, fleetnode, objects};

const SAMPLES: usize = 300;
/// The group goes back to zero at this size, since moto lists a large one far slower than AWS.
const LARGEST: u32 = 15;

#[tokio::main]
async fn main() {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), Aws::start());
    aws.create_group(GroupSpec::new("games")).await;
    kube.apply(&objects::fleet("arena", 0, "1100m")).await;
    let run = fleetnode("run --forecast off --hold 0s --refresh-interval 2s");
    let service = run.arg(DISCOVER).envs(aws.env()).kube(&kube).serve().await;
    let shows = async |field: &str, size: u32| {
        eventually_eq(field, size, async || service.group("games").await[field].clone()).await;
    };

    let mut times = Vec::new();
    for size in (1..=LARGEST).cycle().take(SAMPLES) {
        aws.clear_calls();
        let sent = Instant::now();
        kube.scale("Fleet", "arena", size * 3).await;
        let call = eventually("the raise", async || aws.calls_to("SetDesiredCapacity").pop()).await;
        assert_eq!(call.get("DesiredCapacity"), size.to_string());
        times.push(call.at - sent);
        shows("desired", size).await;
        if size == LARGEST {
            kube.scale("Fleet", "arena", 0).await;
            shows("floor", 0).await;
            aws.set_desired("games", 0).await;
            shows("desired", 0).await;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    times.sort();
    let [p50, p99, most] =
        [50, 99, 100].map(|percent| times[(SAMPLES * percent).div_ceil(100) - 1]);
    println!("Fleet update to SetDesiredCapacity, {SAMPLES} samples");
    println!("p50 {p50:.1?}, p99 {p99:.1?} (target 250ms), max {most:.1?}");
}
