//! Agones Fleets and FleetAutoscalers.

use super::*;
use crate::rig::objects::{daemon_set, deployment, fleet, object};

fn buffer(size: u32, min: u32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "minReplicas": min, "maxReplicas": 90}})
}

#[tokio::test]
async fn a_fleet_is_followed_through_allocations_a_schedule_and_a_rollout() {
    let (kube, aws, service) = start(&[Crds::Agones]).await;
    let arena = fleet("arena", 30, "1100m");
    kube.apply(&arena).await;
    floor_is(&service, 10).await;
    kube.apply(&daemon_set("logs", "700m")).await;
    floor_is(&service, 15).await;
    kube.delete("DaemonSet", "logs").await;

    // Nothing here plays Agones' autoscaler, so each rise is fleetnode's own reading of the policy.
    kube.scale("Fleet", "arena", 4).await;
    let autoscaler = |policy| {
        let spec = json!({"fleetName": "arena", "policy": policy});
        object("autoscaling.agones.dev/v1", "FleetAutoscaler", "arena", spec)
    };
    kube.apply(&autoscaler(buffer(5, 5))).await;
    wants(&service, "arena", 5).await;
    let nodes = kube.join(&launch(&aws, 2).await).await;
    for (at, state) in ["Allocated", "Allocated", "Ready", "Ready"].into_iter().enumerate() {
        kube.start_game_server("arena", &format!("arena-{at}"), Some(&nodes[at / 3]), state).await;
    }
    wants(&service, "arena", 7).await;

    // The window is half an hour off, and only the lead brings it within reach.
    let period = json!({"startCron": cron_in(30), "duration": "1h"});
    let schedule = json!({"activePeriod": period, "policy": buffer(5, 60)});
    let chain = [
        json!({"id": "event", "type": "Schedule", "schedule": schedule}),
        with(buffer(5, 5), json!({"id": "usual"})),
    ];
    kube.apply(&autoscaler(json!({"type": "Chain", "buffer": null, "chain": chain}))).await;
    let next = async || service.plan().await["nextChange"]["fleet"].clone();
    eventually_eq("the next change", "default/arena", next).await;
    assert_eq!(replicas(&service.plan().await, "arena"), 7);
    let lead = json!({"metadata": {"annotations": {"fleetnode.dev/lead": "40m"}}});
    kube.patch("Fleet", "arena", lead).await;
    wants(&service, "arena", 60).await;
    floor_is(&service, 20).await;
    kube.delete("FleetAutoscaler", "arena").await;
    floor_is(&service, 2).await;

    // The two Allocated servers stay as they are; the two new ones each need a node of their own.
    let surge = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 4}}}});
    kube.apply(&with(fleet("arena", 4, "3"), surge)).await;
    floor_is(&service, 4).await;
    kube.set_game_server_state("arena-0", "Ready").await;
    kube.set_game_server_state("arena-1", "Ready").await;
    floor_is(&service, 6).await;
}

#[tokio::test]
async fn sessions_that_end_together_buy_no_node_and_ports_are_the_controllers() {
    let (kube, aws, service) = start(&[Crds::Agones]).await;
    let nodes = kube.join(&launch(&aws, 3).await).await;
    kube.apply(&fleet("arena", 3, "900m")).await;
    for at in 0..12 {
        let node = Some(&*nodes[at / 4]);
        kube.start_game_server("arena", &format!("arena-{at}"), node, "Allocated").await;
    }
    wants(&service, "arena", 12).await;
    for at in (0..12).filter(|at| at % 4 > 0) {
        kube.shut_down_game_server(&format!("arena-{at}")).await;
        assert_eq!(service.group("games").await["floor"], 3);
    }
    wants(&service, "arena", 3).await;
    assert_eq!(service.group("games").await["floor"], 3);

    let mut controller = deployment("agones-controller", 0, "100m");
    controller["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "MIN_PORT", "value": "7000"}, {"name": "MAX_PORT", "value": "7001"}]);
    kube.apply(&controller).await;
    kube.scale("Fleet", "arena", 12).await;
    floor_is(&service, 6).await;
}
