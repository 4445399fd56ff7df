//! Real processes through a hand-over, a crash, and a minute without AWS or the API server.

use std::time::Duration;

use tonic::Code;

use super::tls::Certificates;
use super::{World, assert_refused, node_of};
use crate::rig::aws::{Fault, GroupSpec};
use crate::rig::{Crds, Service, eventually_eq, objects, stays};

const HALF_A_MINUTE: Duration = Duration::from_secs(30);

async fn start() -> World {
    World::start(&[Crds::Agones], [GroupSpec::new("games")]).await
}

/// Grows a fleet to three nodes, one of them busy.
async fn three_nodes(world: &World, service: &Service) -> Vec<String> {
    world.kube.apply(&objects::fleet("arena", 9, "1100m")).await;
    world.grows_to("games", 3).await;
    let instances = world.join(service, "games").await;
    world.kube.start_game_server("arena", "match", Some(node_of(&instances[0])), "Allocated").await;
    instances
}

async fn serves_the_next_rise_and_lost_no_node(world: &World, before: &[String]) {
    world.kube.scale("Fleet", "arena", 24).await;
    world.grows_to("games", 8).await;
    let now = world.instances("games").await;
    assert!(before.iter().all(|id| now.contains(id)) && world.terminations() == 0, "{now:?}");
}

async fn leads(service: &Service) -> bool {
    service.metric("fleetnode_leader").await == Some(1.0)
}

async fn comes_to_lead(service: &Service) {
    eventually_eq("leadership", true, async || leads(service).await).await;
}

async fn answered(service: &Service, method: &str) -> bool {
    let series = format!(r#"fleetnode_grpc_requests_total{{method="{method}",code="OK"}}"#);
    service.metric(&series).await.is_some()
}

#[tokio::test]
async fn a_standby_forwards_and_takes_over_after_sigterm_and_after_a_crash() {
    let (world, tls) = (start().await, Certificates::new());
    let replica = |flags: &str| world.run(flags).arg("--leader-elect").args(tls.flags()).serve();
    // Longer than any wait of this test, so only a freed Lease can be taken in time.
    let first = replica("--lease-duration=10m").await;
    comes_to_lead(&first).await;
    let second = replica("").await;
    let instances = three_nodes(&world, &second).await;
    // While the leader takes its own nodes to be on their way, it adds none on request.
    eventually_eq("the leader's ready nodes", 3, async || {
        first.group("games").await["ready"].clone()
    })
    .await;

    let grpc = tls.client(&second);
    let reaches =
        async |leader| grpc.try_groups().await.is_ok() && answered(leader, "NodeGroups").await;
    eventually_eq("a read reaches the leader", true, async || reaches(&first).await).await;
    grpc.increase("games", 1).await.unwrap();
    assert_eq!(grpc.target_size("games").await, 4);
    assert_refused(grpc.delete("games", &instances[..1]).await, Code::FailedPrecondition, "busy");
    assert!(answered(&first, "NodeGroupIncreaseSize").await && !leads(&second).await);
    assert!(!second.metrics().await.contains("fleetnode_actions_total{"), "a standby wrote");
    assert_eq!(world.aws.calls_to("SetDesiredCapacity").len(), 2);

    assert!(first.terminate().await.success());
    comes_to_lead(&second).await;
    grpc.increase("games", 1).await.unwrap();

    let third = replica("").await;
    let grpc = tls.client(&third);
    eventually_eq("a read reaches the leader", true, async || {
        grpc.instances("games").await.len() == 5 && answered(&second, "NodeGroupNodes").await
    })
    .await;
    second.kill().await;
    assert_refused(grpc.increase("games", 1).await, Code::Unavailable, "cannot forward");
    eventually_eq("leadership, with reads going on", true, async || {
        assert!(grpc.target_size("games").await == 5 && grpc.min_size("games").await >= 3);
        leads(&third).await
    })
    .await;
    serves_the_next_rise_and_lost_no_node(&world, &instances).await;
    assert_eq!(world.kube.get("Lease", "fleetnode").await["spec"]["leaseTransitions"], 2);
}

#[tokio::test]
async fn a_minute_without_aws() {
    let world = start().await;
    let service = world.run("").serve().await;
    let (grpc, instances) = (service.grpc(), three_nodes(&world, &service).await);
    eventually_eq("instances", true, async || grpc.group_for(&instances[2]).await.is_some()).await;

    world.aws.fail("*", Fault::Hang);
    world.kube.scale("Fleet", "arena", 15).await;
    for fault in [Fault::Hang, Fault::Down] {
        world.aws.fail("*", fault);
        assert_refused(grpc.increase("games", 1).await, Code::Unavailable, "");
        stays("what reads give", (3, true, 200), HALF_A_MINUTE, async || {
            let stranger = format!("aws:///us-east-1a/i-{:017x}", fastrand::u64(..));
            assert_eq!(grpc.group_for(&stranger).await, None);
            let owner = grpc.group_for(&instances[1]).await.unwrap();
            (grpc.target_size("games").await, owner.min_size >= 3, service.get("/readyz").await.0)
        })
        .await;
    }
    world.aws.heal();
    world.grows_to("games", 5).await;
    serves_the_next_rise_and_lost_no_node(&world, &instances).await;
}

#[tokio::test]
async fn a_minute_without_the_api_server() {
    let world = start().await;
    let (link, kubeconfig) = world.kube.link();
    let service = world.run("--leader-elect").env("KUBECONFIG", kubeconfig).serve().await;
    let (grpc, instances) = (service.grpc(), three_nodes(&world, &service).await);
    let sizes = async || (grpc.min_size("games").await, grpc.target_size("games").await);

    // First the network drops packets. Meanwhile, unseen, a second node becomes busy.
    link.freeze();
    world
        .kube
        .start_game_server("arena", "unseen", Some(node_of(&instances[1])), "Allocated")
        .await;
    assert_refused(grpc.delete("games", &instances[1..2]).await, Code::Unavailable, "");
    stays("minSize and target", (3, 3), HALF_A_MINUTE, sizes).await;
    assert!(!leads(&service).await, "it leads on an expired Lease");

    link.cut();
    world.aws.clear_calls();
    assert_refused(grpc.increase("games", 1).await, Code::Unavailable, "not the leader");
    stays("minSize and target", (3, 3), HALF_A_MINUTE, sizes).await;
    assert_eq!(service.metric("fleetnode_watches_stale").await, Some(1.0));
    assert!(world.aws.writes().is_empty());

    link.mend();
    serves_the_next_rise_and_lost_no_node(&world, &instances).await;
}
