//! kube-scheduler refuses a pod for a reason that fleetnode does not model.

use std::time::Duration;

use serde_json::json;

use super::draw::bound_volume;
use crate::rig::aws::{DISCOVER, GroupSpec};
use crate::rig::objects::{self, object, with};
use crate::rig::{Aws, Kube, eventually, eventually_eq, fleetnode, stays};

#[tokio::test]
async fn refused_room_buys_a_node_and_a_refused_new_node_stops_the_buying() {
    let (mut kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    kube.start_scheduler();
    let group = aws.create_group(GroupSpec::new("games").desired(1)).await;
    kube.join(&group.provider_ids()).await;
    // Only one pod in the cluster may mount it.
    for object in bound_volume("data", "us-east-1a") {
        kube.apply(&with(object, json!({"spec": {"accessModes": ["ReadWriteOncePod"]}}))).await;
    }
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let spec = with(objects::pod_spec("1100m"), json!({"volumes": volumes}));
    let fleet = json!({
        "metadata": {"annotations": {"fleetnode.dev/follow": "true"}},
        "spec": {"template": {"spec": spec}},
    });
    kube.apply(&with(objects::deployment("web", 2, "1"), fleet)).await;
    for name in ["web-0", "web-1"] {
        let pod = object("v1", "Pod", name, spec.clone());
        kube.apply(&with(pod, json!({"metadata": {"labels": {"app": "web"}}}))).await;
    }

    let run = fleetnode("run --mode alongside --forecast off --refresh-interval 1s").arg(DISCOVER);
    let service = run.envs(aws.env()).kube(&kube).serve().await;
    eventually_eq("desired capacity", 2, async || aws.desired("games").await).await;
    kube.join(&aws.group("games").await.provider_ids()).await;
    eventually("the plan to say why", async || {
        let unplaced = service.plan().await["unplaced"].to_string();
        unplaced.contains("refused them a new node").then_some(())
    })
    .await;
    kube.scale("Deployment", "web", 30).await;
    stays("desired capacity", 2, Duration::from_secs(3), async || aws.desired("games").await).await;
}
