//! The forecast in `run`, on a real API server.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::aws::{Aws, DISCOVER, GroupSpec};
use crate::rig::objects::fleet;
use crate::rig::{Crds, Kube, Service, eventually, eventually_eq, fleetnode};

const SERVERS_A_NODE: u32 = 3;
const ERROR: &str = r#"fleetnode_forecast_error_ratio{fleet="default/arena",kind="Fleet"}"#;

/// An empty group, and a Fleet that needs three of its nodes.
async fn world() -> (Kube, Aws) {
    let (kube, aws) = tokio::join!(Kube::start(&[Crds::Agones]), Aws::start());
    aws.create_group(GroupSpec::new("games").bounds(0, 200)).await;
    kube.apply(&fleet("arena", 3 * SERVERS_A_NODE, "1100m")).await;
    (kube, aws)
}

async fn serve(kube: &Kube, aws: &Aws, flags: &str) -> Service {
    fleetnode(&format!("run {DISCOVER} {flags}")).envs(aws.env()).kube(kube).serve().await
}

async fn boot_seconds(service: &Service) -> u64 {
    service.group("games").await["bootSeconds"].as_u64().unwrap()
}

#[tokio::test]
async fn the_group_grows_ahead_of_a_ramp_and_the_margin_survives_a_restart() {
    const BOOT_SECONDS: u32 = 15;
    let (kube, aws) = world().await;
    let flags = format!("--boot-time {BOOT_SECONDS}s");
    let service = serve(&kube, &aws, &flags).await;
    eventually_eq("desired capacity", 3, async || aws.desired("games").await).await;

    // One more server each second, until there are nodes for those of one boot time later.
    let start = Instant::now();
    eventually("the group to get ahead", async || {
        let replicas = 9 + start.elapsed().as_secs() as u32;
        kube.scale("Fleet", "arena", replicas).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let room = aws.desired("games").await * SERVERS_A_NODE;
        assert!(room <= replicas + 4 * BOOT_SECONDS, "room for {room} with {replicas} replicas");
        (room >= replicas + BOOT_SECONDS).then_some(())
    })
    .await;
    service.logged("default/arena has a forecast of").await;
    assert!(service.metric(ERROR).await.unwrap() > 0.0);

    assert!(service.terminate().await.success());
    let service = serve(&kube, &aws, &flags).await;
    assert!(service.metric(ERROR).await.unwrap() > 0.0);

    assert!(service.terminate().await.success());
    let damage = json!({"binaryData": {"document.bin": "bm9uc2Vuc2U="}});
    kube.patch("ConfigMap", "fleetnode-learned", damage).await;
    let service = serve(&kube, &aws, &flags).await;
    service.logged("learning again").await;
    assert_eq!(service.metric(ERROR).await, Some(0.0));
}

#[tokio::test]
async fn a_boot_time_is_learned_and_passes_to_the_next_leader() {
    let (kube, aws) = world().await;
    let leader = serve(&kube, &aws, "--leader-elect").await;
    eventually_eq("desired capacity", 3, async || aws.desired("games").await).await;
    let instances = aws.group("games").await.provider_ids();
    let listed = async || leader.grpc().instances("games").await.len();
    eventually_eq("the listed instances", 3, listed).await;

    // It starts too late to see the launches, and before anything is stored of them.
    let standby = serve(&kube, &aws, "--leader-elect").await;
    assert_eq!(boot_seconds(&leader).await, 120);
    kube.join(&instances).await;
    eventually_eq("ready nodes", 3, async || leader.group("games").await["ready"].clone()).await;
    let learned = boot_seconds(&leader).await;
    assert_ne!(learned, 120);
    assert_eq!(boot_seconds(&standby).await, 120);

    assert!(leader.terminate().await.success());
    eventually_eq("the new leader's boot time", learned, async || boot_seconds(&standby).await)
        .await;
}
