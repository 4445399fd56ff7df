//! All fifteen calls as bytes, bad requests, health and reflection.

use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::bytes::{double, int, nested, text};
use super::{World, assert_refused};
use crate::rig::aws::GroupSpec;
use crate::rig::{Service, eventually_eq};

const PROVIDER: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

/// One call with no generated code: the reply's bytes, or its status.
async fn raw(service: &Service, path: &str, fields: &[Vec<u8>]) -> Result<Vec<u8>, Code> {
    let message = fields.concat();
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let client = reqwest::Client::builder().http2_prior_knowledge().no_proxy().tls_certs_only([]);
    let request = client.build().unwrap().post(format!("http://{}/{path}", service.grpc_address));
    let reply =
        request.header("content-type", "application/grpc").body(frame).send().await.unwrap();
    match reply.headers().get("grpc-status") {
        Some(code) => Err(Code::from_bytes(code.as_bytes())),
        None => Ok(reply.bytes().await.unwrap()[5..].to_vec()),
    }
}

async fn call(service: &Service, method: &str, fields: &[Vec<u8>]) -> Result<Vec<u8>, Code> {
    raw(service, &format!("{PROVIDER}/{method}"), fields).await
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// A node as the client sends it, with a label and an annotation.
fn node(provider_id: &str) -> Vec<u8> {
    let entry = |field| nested(field, &[text(1, "key"), text(2, "value")]);
    nested(1, &[text(1, provider_id), text(2, "a-node"), entry(3), entry(4)])
}

#[tokio::test]
async fn every_call_has_the_field_numbers_of_both_generations() {
    let games = GroupSpec::new("games").bounds(1, 5).desired(1).tag("fleetnode.dev/price", "0.25");
    let games = games.node_tag("autoscaling-options/scaledownunneededtime", "1m30s");
    let world = World::start(&[], [games, GroupSpec::new("plain")]).await;
    let service = world.run("").serve().await;
    let first = world.join(&service, "games").await.remove(0);

    reads(&service, &first).await;
    options_and_template(&service).await;
    bad_requests(&world, &service, &first).await;
    health_and_reflection(&service).await;

    let id = text(2, "games");
    assert_eq!(call(&service, "NodeGroupIncreaseSize", &[int(1, 2), id.clone()]).await, Ok(vec![]));
    assert_eq!(call(&service, "NodeGroupTargetSize", &[text(1, "games")]).await, Ok(int(1, 3)));
    assert_eq!(
        call(&service, "NodeGroupDeleteNodes", &[node(&first), id.clone()]).await,
        Ok(vec![])
    );
    world.aws.limit_capacity("games", Some(2));
    service.grpc().increase("games", 2).await.unwrap();
    assert_eq!(call(&service, "NodeGroupDecreaseTargetSize", &[int(1, -1), id]).await, Ok(vec![]));
    assert_eq!(call(&service, "NodeGroupTargetSize", &[text(1, "games")]).await, Ok(int(1, 3)));
    assert!(!world.instances("games").await.contains(&first));
}

async fn reads(service: &Service, instance: &str) {
    let games = [text(1, "games"), int(2, 1), int(3, 5), text(4, "games (floor 1, max 5)")];
    let plain = [text(1, "plain"), int(3, 50), text(4, "plain (floor 0, max 50)")];
    let running = nested(1, &[text(1, instance), nested(2, &[int(1, 1)])]);
    let (seconds, pod) = ([int(1, 1_700_000_000)], [nested(1, &[text(1, "pod")])]);
    let later = [int(1, 1_700_007_200)];
    let times =
        [nested(2, &seconds), nested(3, &later), nested(4, &seconds), nested(5, &later)].concat();
    for (method, request, reply) in [
        ("Refresh", vec![], Ok(vec![])),
        ("Cleanup", vec![], Ok(vec![])),
        ("NodeGroups", vec![], Ok([nested(1, &games), nested(1, &plain)].concat())),
        ("NodeGroupForNode", vec![node(instance)], Ok(nested(1, &games))),
        ("NodeGroupForNode", vec![node("")], Ok(nested(1, &[]))),
        ("NodeGroupForNode", vec![node("gce://project/zone/name")], Ok(nested(1, &[]))),
        ("NodeGroupTargetSize", vec![text(1, "games")], Ok(int(1, 1))),
        ("NodeGroupNodes", vec![text(1, "games")], Ok(running)),
        ("GPULabel", vec![], Ok(text(1, "k8s.amazonaws.com/accelerator"))),
        ("PricingNodePrice", vec![node(instance), times], Ok(double(1, 0.5))),
        ("PricingPodPrice", vec![nested(1, &pod), nested(4, &pod)], Ok(double(1, 0.001))),
    ] {
        assert_eq!(call(service, method, &request).await, reply, "{method}");
    }
    let types = call(service, "GetAvailableGPUTypes", &[]).await.unwrap();
    assert!(types.starts_with(&nested(1, &[text(1, "nvidia-a10g")])), "{types:?}");
}

async fn options_and_template(service: &Service) {
    let old = |field, seconds: i64| nested(field, &[int(1, seconds * 1_000_000_000)]);
    let new = |field, seconds| nested(field, &[int(1, seconds)]);
    let merged =
        [double(1, 0.5), old(3, 90), old(4, 20), old(5, 30), new(8, 90), new(9, 20), new(10, 30)];
    for durations in [[old(3, 10), old(4, 20), old(5, 30)], [new(8, 10), new(9, 20), new(10, 30)]] {
        let defaults = nested(2, &[double(1, 0.5), durations.concat()]);
        let ask =
            async |id| call(service, "NodeGroupGetOptions", &[text(1, id), defaults.clone()]).await;
        assert_eq!(ask("games").await, Ok(nested(1, &merged)));
        assert_eq!(ask("plain").await, Err(Code::Unimplemented), "the client's own stay in force");
    }

    let reply = call(service, "NodeGroupTemplateNodeInfo", &[text(1, "plain")]).await.unwrap();
    let node = [reply[3..reply.len() / 2].to_vec()];
    assert_eq!(reply, [nested(1, &node), nested(2, &node)].concat());
    assert!(contains(&node[0], &nested(1, &[text(1, "cpu"), nested(2, &[text(1, "4000m")])])));
}

async fn bad_requests(world: &World, service: &Service, instance: &str) {
    let grpc = service.grpc();
    for method in ["TargetSize", "Nodes", "TemplateNodeInfo", "GetOptions"] {
        let reply = call(service, &format!("NodeGroup{method}"), &[text(1, "nope")]).await;
        assert_eq!(reply, Err(Code::NotFound), "{method}");
    }
    assert_refused(grpc.increase("nope", 1).await, Code::NotFound, "nope");
    assert_refused(grpc.decrease("", -1).await, Code::NotFound, "no group");
    assert_refused(grpc.delete(&"x".repeat(100_000), &[instance]).await, Code::NotFound, "x…");
    for delta in [0, -1, i32::MIN] {
        assert_refused(grpc.increase("games", delta).await, Code::InvalidArgument, "positive");
    }
    for delta in [0, 1] {
        assert_refused(grpc.decrease("games", delta).await, Code::InvalidArgument, "negative");
    }
    for delta in [5, i32::MAX] {
        assert_refused(grpc.increase("games", delta).await, Code::OutOfRange, "max of 5");
    }
    assert_refused(
        grpc.decrease("games", i32::MIN).await,
        Code::FailedPrecondition,
        "delete nodes",
    );
    for malformed in ["", "i-123", "aws:///us-east-1a/"] {
        assert_refused(
            grpc.delete("games", &[malformed]).await,
            Code::InvalidArgument,
            "provider ID",
        );
    }
    assert_eq!(call(service, "NodeGroupForNode", &[]).await, Err(Code::InvalidArgument));
    assert_eq!(call(service, "NodeGroupIncreaseSize", &[vec![0xff]]).await, Err(Code::Internal));
    assert_eq!(call(service, "NoSuchCall", &[]).await, Err(Code::Unimplemented));

    // A dry run serves reads, and refuses each write.
    let dry = world.run("--dry-run").serve().await;
    let grpc = dry.grpc();
    assert_eq!(grpc.min_size("games").await, 1);
    assert_refused(grpc.increase("games", 1).await, Code::FailedPrecondition, "--dry-run");
    assert_refused(grpc.decrease("games", -1).await, Code::FailedPrecondition, "--dry-run");
    assert_refused(grpc.delete("games", &[instance]).await, Code::FailedPrecondition, "--dry-run");
    assert!(world.aws.writes().is_empty(), "{:?}", world.aws.writes());

    let taken = world.run(&format!("--grpc-address={}", service.grpc_address));
    taken.output().await.assert_failure(1, "change --grpc-address");
}

async fn health_and_reflection(service: &Service) {
    let mut health = HealthClient::new(service.grpc().0);
    for name in ["", PROVIDER] {
        eventually_eq("health", ServingStatus::Serving, async || {
            let request = HealthCheckRequest { service: name.to_owned() };
            health.check(request).await.unwrap().get_ref().status()
        })
        .await;
    }
    for version in ["v1", "v1alpha"] {
        let path = format!("grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        let listed = raw(service, &path, &[text(7, "*")]).await.unwrap();
        assert!(contains(&listed, PROVIDER.as_bytes()));
        let described = raw(service, &path, &[text(4, PROVIDER)]).await.unwrap();
        assert!(contains(&described, b"NodeGroupIncreaseSizeRequest"));
    }
}
