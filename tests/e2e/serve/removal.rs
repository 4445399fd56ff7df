//! cluster-autoscaler removes nodes through fleetnode.

use futures::future::join_all;
use serde_json::json;
use tonic::Code;

use super::{World, assert_refused, node_of};
use crate::rig::aws::GroupSpec;
use crate::rig::grpc::proto::instance_status::InstanceState;
use crate::rig::{Crds, eventually_eq, objects};

#[tokio::test]
async fn a_node_goes_once_and_only_if_it_is_idle_the_groups_own_and_above_min() {
    let groups =
        [GroupSpec::new("games").bounds(3, 9).desired(7), GroupSpec::new("web").desired(1)];
    let world = World::start(&[Crds::Agones], groups).await;
    let (kube, aws) = (&world.kube, &world.aws);
    let service = world.run("").serve().await;
    let (grpc, games) = (service.grpc(), world.join(&service, "games").await);
    let web = world.join(&service, "web").await;
    kube.apply(&objects::fleet("arena", 1, "1100m")).await;
    kube.start_game_server("arena", "match", Some(node_of(&games[0])), "Ready").await;

    let stranger = "aws:///us-east-1a/i-0123456789abcdef0";
    for foreign in [&web[0], stranger, "aws:///us-east-1a/i-placeholder-web-0"] {
        assert_refused(
            grpc.delete("games", &[&games[1], foreign]).await,
            Code::InvalidArgument,
            "games",
        );
    }
    assert_refused(grpc.delete("games", &games[1..6]).await, Code::OutOfRange, "min of 3");

    // The node was idle when it was chosen.
    kube.set_game_server_state("match", "Allocated").await;
    for batch in [&games[..1], &games[..3]] {
        assert_refused(grpc.delete("games", batch).await, Code::FailedPrecondition, "busy");
    }
    assert_eq!((world.terminations(), aws.desired("games").await), (0, 7));

    // A lifecycle hook keeps the instance listed, and the client asks again.
    aws.linger(true);
    let twice = [&games[1], &games[1]];
    let (first, second) = tokio::join!(grpc.delete("games", &twice), grpc.delete("games", &twice));
    first.and(second).and(grpc.delete("games", &twice).await).unwrap();
    assert_eq!((world.terminations(), grpc.target_size("games").await), (1, 6));
    let listed = grpc.instances("games").await.into_iter().find(|each| each.id == games[1]);
    assert_eq!(listed.unwrap().status.unwrap().instance_state(), InstanceState::InstanceDeleting);

    // The instance is gone, and its Node is still there.
    aws.linger(false);
    eventually_eq("instances", 6, async || grpc.instances("games").await.len()).await;
    assert_eq!(grpc.group_for(&games[1]).await.unwrap().id, "games");
    grpc.delete("games", &twice).await.unwrap();
    assert_eq!((world.terminations(), aws.desired("games").await), (1, 6));

    // The client sends one call for each node, all at once.
    let calls =
        games[2..].iter().map(async |id| grpc.delete("games", &[id]).await.map_err(|e| e.code()));
    let results = join_all(calls).await;
    let count = |result| results.iter().filter(|each| **each == result).count();
    assert_eq!((count(Ok(())), count(Err(Code::OutOfRange))), (3, 2), "{results:?}");
    let left = world.instances("games").await;
    assert!(left.len() == 3 && left.contains(&games[0]), "{left:?}");

    aws.edit("web", "SuspendProcesses", &[("ScalingProcesses.member.1", "Terminate")]).await;
    let warnings = async || service.group("web").await.to_string().contains("Terminate");
    eventually_eq("the plan tells of it", true, warnings).await;
    assert_refused(grpc.delete("web", &web).await, Code::FailedPrecondition, "suspended");
}

#[tokio::test]
async fn the_floor_keeps_no_drained_dead_or_unregistered_instance() {
    let world = World::start(&[Crds::Agones], [GroupSpec::new("games")]).await;
    let (kube, service) = (&world.kube, world.run("").serve().await);
    let grpc = service.grpc();
    kube.apply(&objects::fleet("arena", 30, "1100m")).await;
    world.grows_to("games", 10).await;
    let old = world.join(&service, "games").await;
    // cluster-autoscaler removes nodes only while the target is above minSize.
    let sizes = async || (grpc.min_size("games").await, grpc.target_size("games").await);

    for id in &old[..4] {
        kube.patch("Node", node_of(id), json!({"spec": {"unschedulable": true}})).await;
    }
    eventually_eq("minSize and target in an image roll", (10, 14), sizes).await;
    for id in &old[..4] {
        grpc.delete("games", &[id]).await.unwrap();
        kube.delete("Node", node_of(id)).await;
    }
    assert_eq!(sizes().await, (10, 10));

    // One of the four new instances never registers. Its deletion is at the floor.
    let mut new = world.instances("games").await;
    new.retain(|id| !old.contains(id));
    kube.join(&new[1..]).await;
    grpc.delete("games", &new[..1]).await.unwrap();
    world.grows_to("games", 10).await;
    assert!(!world.join(&service, "games").await.contains(&new[0]));

    let lost = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
    kube.patch_status("Node", node_of(&old[9]), lost).await;
    grpc.delete("games", &old[9..]).await.unwrap();
    eventually_eq("minSize and target after a dead node", (10, 10), sizes).await;
    assert!(!world.instances("games").await.contains(&old[9]) && world.terminations() == 6);
}
