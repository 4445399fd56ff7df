//! What a caller who does not ask for localhost may read.

use super::World;
use crate::rig::aws::GroupSpec;
use crate::rig::{Crds, Service, objects};

/// As a sidecar proxy would pass on another pod's request.
async fn from_afar(service: &Service, path: &str) -> (u16, String) {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.get(format!("http://{}{path}", service.http_address));
    let reply = request.header("host", "fleetnode.fleetnode.svc").send().await.unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

#[tokio::test]
async fn fleets_are_named_only_on_loopback_unless_asked_for() {
    let world = World::start(&[Crds::Agones], [GroupSpec::new("games")]).await;
    world.kube.apply(&objects::fleet("giant-a", 1, "900")).await;
    world.kube.apply(&objects::fleet("giant-b", 2, "900")).await;
    let service = world.run("--dry-run").serve().await;
    assert!(service.metrics().await.contains("default/giant-a"));
    assert_eq!(from_afar(&service, "/plan").await.0, 403);
    let (_, metrics) = from_afar(&service, "/metrics").await;
    assert!(!metrics.contains("giant"), "{metrics}");
    let sum = metrics.lines().find(|line| line.starts_with("fleetnode_unplaced_replicas"));
    assert!(sum.unwrap().ends_with(" 3.0"), "{sum:?}");

    let open = world.run("--dry-run --metrics-fleet-names").serve().await;
    assert!(from_afar(&open, "/metrics").await.1.contains("default/giant-a"));
    assert_eq!(from_afar(&open, "/plan").await.0, 403);
}
