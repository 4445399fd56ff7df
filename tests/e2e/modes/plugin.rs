//! `plugin` mode: the floor is bought, served as `minSize`, and guarded.

use serde_json::json;

use super::*;
use crate::rig::aws::Fault;
use crate::rig::{eventually, stays};

#[tokio::test]
async fn a_fleet_sizes_its_group_and_nothing_else() {
    let stage = Stage::new(GroupSpec::new("games")).await;
    stage.aws.create_group(GroupSpec::new("other").untagged().desired(1)).await;
    let service = stage.run("--hold 6s").await;
    let grpc = service.grpc();

    stage.scale(30).await;
    stage.reaches(10).await;
    assert_eq!(grpc.min_size("games").await, 10);
    assert_eq!(stage.kube.list("Pod").await.len(), 0, "no pod had to go pending");
    let reasons = service.group("games").await["reasons"].to_string();
    assert!(reasons.contains("30 replicas") && reasons.contains("1130m"), "{reasons}");
    service.logged("raised games from 0 to 10 nodes").await;

    // Once the hold after the start has passed, only the floor holds minSize up.
    stage.aws.set_desired("games", 11).await;
    eventually_eq("the target size", 11, async || grpc.target_size("games").await).await;
    eventually_eq("minSize", 10, async || grpc.min_size("games").await).await;
    let lowered = std::time::Instant::now();
    stage.scale(3).await;
    eventually_eq("minSize", 1, async || grpc.min_size("games").await).await;
    assert!(lowered.elapsed() >= Duration::from_secs(6), "the floor fell before the hold");
    stays("desired capacity", 11, A_WHILE, async || stage.aws.desired("games").await).await;

    let writes = stage.aws.writes();
    let writes: Vec<_> = writes.iter().map(|call| (call.action.as_str(), call.group())).collect();
    assert_eq!(writes, [("SetDesiredCapacity", "games")]);
    assert_eq!(stage.aws.desired("other").await, 1);
    assert!(service.terminate().await.success());
}

#[tokio::test]
async fn a_raise_reads_again_and_outlasts_throttling() {
    let stage = Stage::new(GroupSpec::new("games")).await;
    let service = stage.command("run --forecast off --refresh-interval 1h").serve().await;

    stage.aws.set_desired("games", 14).await;
    stage.scale(30).await;
    eventually_eq("the plan's desired", 14, async || {
        service.group("games").await["desired"].clone()
    })
    .await;
    assert_eq!((stage.aws.desired("games").await, stage.aws.writes().len()), (14, 0));

    stage.aws.fail("SetDesiredCapacity", Fault::Throttle);
    stage.scale(60).await;
    service.logged("cannot raise desired capacity in games").await;
    stage.aws.heal();
    stage.reaches(20).await;

    stage.aws.set_tag("games", "fleetnode-test", None).await;
    stage.scale(90).await;
    eventually_eq("the groups", json!([]), async || service.plan().await["groups"].clone()).await;
    assert_eq!(stage.aws.desired("games").await, 20, "it had lost its tag");
}

#[tokio::test]
async fn a_dry_run_changes_nothing_anywhere() {
    let stage = Stage::new(GroupSpec::new("games").bounds(1, 50).desired(1)).await;
    stage.scale(30).await;
    let service = stage.run("--dry-run --leader-elect").await;
    service.logged("would raise games from 1 to 10").await;
    assert_eq!(service.group("games").await["floor"], 10);
    assert_eq!(service.grpc().min_size("games").await, 1);
    let refusal = service.grpc().increase("games", 1).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::FailedPrecondition);
    assert!(service.terminate().await.success());

    assert_eq!(stage.aws.writes().len(), 0);
    for (kind, name) in [
        ("ConfigMap", "fleetnode-groups"),
        ("ConfigMap", "fleetnode-learned"),
        ("Lease", "fleetnode"),
    ] {
        assert!(stage.kube.get(kind, name).await.is_null(), "{kind} {name}");
    }
}

#[tokio::test]
async fn busy_instances_are_protected_and_other_protection_is_left_alone() {
    let stage = Stage::new(GroupSpec::new("games").desired(3)).await;
    let nodes = stage.join().await;
    let [ours, theirs, later] = &nodes[..] else { panic!("three nodes") };
    stage.aws.protect("games", theirs).await;
    stage.scale(3).await;
    for (server, node) in [("a", ours), ("b", theirs)] {
        stage.kube.start_game_server("arena", server, Some(node), "Allocated").await;
    }
    stage.kube.start_game_server("arena", "c", Some(later), "Ready").await;
    let service = stage.run("--hold 1s").await;
    // A Ready server can be allocated faster than its node can be protected.
    stage.protects(&[ours, theirs, later]).await;

    service.kill().await;
    stage.kube.end_game_server("a").await;
    stage.kube.end_game_server("b").await;
    stage.kube.set_game_server_state("c", "Reserved").await;
    let service = stage.run("--hold 1s").await;
    stage.protects(&[theirs, later]).await;

    assert!(service.terminate().await.success());
    assert!(stage.command("release").output().await.success().contains("protection lifted"));
    stage.protects(&[theirs]).await;
}

#[tokio::test]
async fn demand_moves_to_the_next_group_when_launches_fail() {
    let stage = Stage::new(GroupSpec::new("games")).await;
    stage.aws.create_group(GroupSpec::new("spare")).await;
    stage.aws.limit_capacity("games", Some(4));
    let order = json!({"metadata": {"annotations": {"fleetnode.dev/groups": "games,spare"}}});
    stage.kube.patch("Fleet", "arena", order).await;
    let service = stage.run("--hold 1s").await;

    stage.scale(30).await;
    eventually_eq("the spare group", 6, async || stage.aws.desired("spare").await).await;
    stage.reaches(4).await;
    let came = stage.aws.group("games").await.provider_ids();
    stage.aws.limit_capacity("games", None);
    stays("the instances", came, A_WHILE, async || stage.aws.group("games").await.provider_ids())
        .await;
    assert_eq!(service.grpc().min_size("games").await, 4);
}

#[tokio::test]
async fn ten_deletes_do_not_wait_for_each_other() {
    const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";
    let stage = Stage::new(GroupSpec::new("games").desired(20)).await;
    stage.join().await;
    let (service, aws) = (stage.run("").await, &stage.aws);
    let (grpc, ids) = (service.grpc(), aws.group("games").await.provider_ids());
    let sent = async |count: usize| {
        let enough = async || (aws.calls_to(TERMINATE).len() >= count).then_some(());
        eventually("the calls to terminate", enough).await;
    };

    // One call for ten nodes: all ten are sent before AWS has answered any.
    aws.fail(TERMINATE, Fault::HoldReply);
    let answer = async {
        sent(10).await;
        aws.heal();
    };
    tokio::join!(grpc.delete("games", &ids[..10]), answer).0.unwrap();

    // Ten calls: those that just missed the first round all go in the second.
    aws.fail(TERMINATE, Fault::HoldReply);
    let answer = async {
        sent(11).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        aws.heal();
        aws.fail(TERMINATE, Fault::HoldReply);
        sent(20).await;
        aws.heal();
    };
    let calls = ids[10..].iter().map(async |id| grpc.delete("games", &[id]).await.is_ok());
    assert_eq!(tokio::join!(futures::future::join_all(calls), answer).0, [true; 10]);
    assert_eq!((aws.desired("games").await, aws.calls_to(TERMINATE).len()), (0, 20));
}
