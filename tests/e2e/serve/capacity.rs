//! cluster-autoscaler adds nodes through fleetnode, and launches fail.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tonic::Code;

use super::{World, assert_refused, node_of};
use crate::rig::aws::{Fault, GroupSpec};
use crate::rig::grpc::Grpc;
use crate::rig::objects::{self, unschedulable_pod, with};
use crate::rig::{Crds, Service, eventually, eventually_eq, stays};

/// Each placeholder's ID, and its error class or 0.
async fn placeholders(grpc: &Grpc, group: &str) -> (Vec<String>, Vec<i32>) {
    let listed = grpc.instances(group).await.into_iter();
    let listed = listed.filter(|each| each.id.contains("i-placeholder"));
    let errors = listed.map(|each| (each.id, each.status.unwrap().error_info.unwrap_or_default()));
    errors.map(|(id, error)| (id, error.instance_error_class)).unzip()
}

#[tokio::test]
async fn failed_launches_are_reported_and_cancelled_and_nothing_else_is() {
    let groups = ["spot", "slow", "frozen"].map(GroupSpec::new);
    let world =
        World::start(&[], groups.into_iter().chain([GroupSpec::new("odd").desired(4)])).await;
    let (aws, service) = (&world.aws, world.run("").serve().await);
    let grpc = service.grpc();

    // Two of five come up.
    aws.limit_capacity("spot", Some(2));
    grpc.increase("spot", 5).await.unwrap();
    assert_eq!(grpc.target_size("spot").await, 5);
    eventually_eq("error classes", [1; 3], async || placeholders(&grpc, "spot").await.1).await;
    let (failed, came_up) = (placeholders(&grpc, "spot").await.0, world.instances("spot").await);
    assert_eq!(grpc.group_for(&failed[0]).await.unwrap().id, "spot");
    for _ in 0..2 {
        grpc.delete("spot", &failed).await.unwrap();
        assert_eq!((grpc.target_size("spot").await, aws.desired("spot").await), (2, 2));
    }

    // From 1.36 the client takes back the whole increase, though a part of it came.
    aws.limit_capacity("spot", Some(3));
    grpc.increase("spot", 3).await.unwrap();
    grpc.decrease("spot", -3).await.unwrap();
    assert_refused(grpc.decrease("spot", -1).await, Code::FailedPrecondition, "delete nodes");
    let left = world.instances("spot").await;
    assert!(left.len() == 3 && came_up.iter().all(|id| left.contains(id)), "{left:?}");
    assert_eq!((aws.desired("spot").await, world.terminations()), (3, 0));

    // A cancel needs its protection, unless the IAM policy does not allow any.
    aws.limit_capacity("spot", Some(3));
    grpc.increase("spot", 1).await.unwrap();
    aws.fail("SetInstanceProtection", Fault::Refuse);
    assert!(grpc.decrease("spot", -1).await.is_err());
    assert_eq!(aws.desired("spot").await, 4);
    aws.fail("SetInstanceProtection", Fault::Deny);
    grpc.decrease("spot", -1).await.unwrap();
    aws.heal();

    // A failure from before the resize says nothing about it.
    let earlier = Timestamp::now() - SignedDuration::from_mins(1);
    aws.add_failure("slow", earlier, "InsufficientInstanceCapacity");
    aws.rewrite_group("slow", |group| group.at("Instances").children.clear());
    grpc.increase("slow", 2).await.unwrap();
    let classes = async || placeholders(&grpc, "slow").await.1;
    stays("error classes", [0; 2], Duration::from_secs(5), classes).await;
    aws.add_failure("slow", Timestamp::now(), "The image id does not exist");
    eventually_eq("error classes of a bad setting", [99; 2], classes).await;

    aws.edit("frozen", "SuspendProcesses", &[("ScalingProcesses.member.1", "Launch")]).await;
    assert_refused(grpc.increase("frozen", 1).await, Code::FailedPrecondition, "suspended");

    let odd = world.instances("odd").await;
    for (id, state) in odd.iter().zip(["Standby", "Warmed:Stopped", "Dreaming"]) {
        aws.set_state(node_of(id), state);
    }
    let real = async || {
        let listed = grpc.instances("odd").await.into_iter().map(|each| each.id);
        listed.filter(|id| odd.contains(id)).collect::<Vec<_>>()
    };
    eventually_eq("instances in service", &odd[3..], real).await;
    assert_eq!(grpc.group_for(&odd[0]).await, None);
    assert_refused(grpc.delete("odd", &odd[..1]).await, Code::FailedPrecondition, "not in service");
}

/// Makes pods, and waits as the client does before it acts on them.
async fn go_pending(world: &World, service: &Service, pods: impl IntoIterator<Item = Value>) {
    let mut last = Timestamp::now();
    for pod in pods {
        last = Timestamp::now();
        world.kube.apply(&pod).await;
    }
    eventually("a plan since the last pod", async || {
        let at: Timestamp = service.plan().await["at"].as_str()?.parse().ok()?;
        (at > last).then_some(())
    })
    .await;
    let size = world.aws.desired("games").await;
    stays("the size", size, Duration::from_secs(2), async || world.aws.desired("games").await)
        .await;
}

#[tokio::test]
async fn nothing_is_bought_twice_for_a_client_of_either_behaviour() {
    let world = World::start(&[Crds::Agones], [GroupSpec::new("games")]).await;
    let (kube, service) = (&world.kube, world.run("").serve().await);
    let grpc = service.grpc();
    let ask = async |delta| {
        grpc.increase("games", delta).await.unwrap();
        grpc.target_size("games").await
    };
    let batch = |prefix: &'static str| {
        (0..3).map(move |n| unschedulable_pod(&format!("{prefix}{n}"), "1100m"))
    };

    // fleetnode buys two nodes. The fleet's six pods come before the nodes do.
    kube.apply(&objects::fleet("arena", 6, "1100m")).await;
    world.grows_to("games", 2).await;
    let mut servers = Vec::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        kube.start_game_server("arena", name, None, "Starting").await;
        let status = unschedulable_pod(name, "1")["status"].take();
        let patch = json!({"metadata": {"resourceVersion": null}, "status": status});
        servers.push(with(kube.get("Pod", name).await, patch));
    }
    go_pending(&world, &service, servers).await;

    // From 1.36 the client asks for both nodes again, and then for those two and one more.
    assert_eq!(ask(2).await, 2);
    go_pending(&world, &service, batch("web")).await;
    assert_eq!(ask(3).await, 3);
    assert_eq!(ask(3).await, 3);

    // Up to 1.35 it counts the nodes on their way, and asks only for what is short.
    go_pending(&world, &service, batch("job")).await;
    assert_eq!(ask(1).await, 4);

    // Of this pod, fleetnode cannot tell whether it fits.
    let term = json!({"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": "db"}}});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let choosy = with(unschedulable_pod("choosy", "10m"), json!({"spec": {"affinity": affinity}}));
    go_pending(&world, &service, [choosy]).await;
    assert_eq!(ask(1).await, 5);
    kube.delete("Pod", "choosy").await;

    // Once the nodes have long been ready, the client gets what it asks for.
    let ready =
        json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    for id in world.instances("games").await {
        kube.apply(&with(objects::node(&id), json!({"status": {"conditions": [ready]}}))).await;
    }
    eventually_eq("ready nodes", 5, async || service.group("games").await["ready"].clone()).await;
    assert_eq!(ask(2).await, 7);
}
