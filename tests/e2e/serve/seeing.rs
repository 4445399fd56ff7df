//! A fleet's rise and fall, as gRPC, metrics and Events show it.

use std::time::Duration;

use serde_json::Value;

use super::World;
use crate::rig::aws::GroupSpec;
use crate::rig::{Crds, eventually, eventually_eq, objects, stays};

async fn event(world: &World, words: &str) -> Value {
    eventually(words, async || {
        let events = world.kube.list("Event").await.into_iter();
        events
            .into_iter()
            .find(|event| event["message"].as_str().is_some_and(|it| it.contains(words)))
    })
    .await
}

#[tokio::test]
async fn the_floor_is_served_as_min_size_and_explained() {
    let groups = [GroupSpec::new("games"), GroupSpec::new("theirs").untagged()];
    let world = World::start(&[Crds::Agones], groups).await;
    let odd = GroupSpec::new(r"odd\n").with("LaunchTemplate.LaunchTemplateName", "games");
    world.aws.create_group(odd.with("LaunchTemplate.Version", "$Latest").bounds(0, 0)).await;
    let service = world.run("").serve().await;
    let grpc = service.grpc();

    let fleet = world.kube.apply(&objects::fleet("arena", 24, "1100m")).await;
    world.grows_to("games", 8).await;
    world.kube.scale("Fleet", "arena", 30).await;
    world.grows_to("games", 10).await;
    // Until the pods come, the client may remove none of the early nodes.
    stays("minSize", 10, Duration::from_secs(4), async || grpc.min_size("games").await).await;

    for (series, value) in [
        (r#"group_floor_nodes{group="games"}"#, 10.0),
        (r#"group_desired_nodes{group="games"}"#, 10.0),
        (r#"group_ready_nodes{group="games"}"#, 0.0),
        (r#"group_waiting_pods{group="games"}"#, 30.0),
        (r#"group_boot_seconds{group="games"}"#, 120.0),
        (r#"group_max_nodes{group="odd\\n"}"#, 0.0),
        (r#"actions_total{group="games",action="NodesAdded"}"#, 2.0),
        (r#"aws_calls_total{operation="SetDesiredCapacity",outcome="ok"}"#, 2.0),
        ("leader", 1.0),
    ] {
        let series = format!("fleetnode_{series}");
        eventually_eq(&series, Some(value), async || service.metric(&series).await).await;
    }
    let instances = world.join(&service, "games").await;
    assert_eq!(grpc.group_for(&instances[0]).await.unwrap().min_size, 10);
    for series in [r#"registry_lookups_total{result="hit"}"#, "plan_duration_seconds_count"] {
        assert!(service.metric(&format!("fleetnode_{series}")).await >= Some(1.0), "{series}");
    }

    // Each raise has an Event of its own, on the fleet, with its arithmetic.
    for words in ["from 0 to 8 nodes", "from 8 to 10 nodes"] {
        let event = event(&world, words).await;
        assert_eq!(event["involvedObject"]["uid"], fleet["metadata"]["uid"]);
        assert_eq!(event["reason"], "NodesAdded");
    }

    world.kube.scale("Fleet", "arena", 3).await;
    eventually_eq("minSize", 1, async || grpc.min_size("games").await).await;
    assert_eq!(world.aws.desired("games").await, 10);
    grpc.delete("games", &instances[..1]).await.unwrap();
    assert_eq!(event(&world, "terminated").await["involvedObject"]["name"], "fleetnode-groups");

    assert!(world.aws.writes().iter().all(|call| call.group() != "theirs"));
    assert_eq!(service.get("/healthz").await, (200, "ok\n".to_owned()));
    assert_eq!(service.get("/none").await.0, 404);
}
