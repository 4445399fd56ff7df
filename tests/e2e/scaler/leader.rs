//! Only the leader's controller writes.

use std::time::Duration;

use serde_json::json;

use super::stage::{Stage, buffer, busy_pod, scaler};
use crate::rig::objects::deployment;
use crate::rig::{eventually_eq, stays};

#[tokio::test]
async fn the_controller_stops_with_the_lease_and_goes_on_when_it_is_back() {
    let stage = Stage::start_with(&[], 0, "--leader-elect").await;
    stage.apply(&deployment("web", 1, "100m")).await;
    stage.apply(&scaler("web", json!({"policy": buffer(2, 2, 10)}))).await;
    stage.scales_to("Deployment", "web", 2).await;

    let other = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    stage.patch("Lease", "fleetnode", other).await;
    let leads = async || stage.service.metric("fleetnode_leader").await;
    eventually_eq("leadership", Some(0.0), leads).await;
    stage.apply(&busy_pod("web", "web-1", "elsewhere")).await;
    let before = stage.versions().await;
    stays("every object", before, Duration::from_secs(3), async || stage.versions().await).await;

    stage.patch("Lease", "fleetnode", json!({"spec": {"holderIdentity": null}})).await;
    stage.scales_to("Deployment", "web", 3).await;
}
