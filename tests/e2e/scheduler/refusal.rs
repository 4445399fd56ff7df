//! kube-scheduler refuses a pod for a reason that fleetnode does not model.

use std::time::Duration;

use serde_json::json;

use crate::rig::aws::{DISCOVER, GroupSpec};
use crate::rig::objects::{self, object, with};
use crate::rig::{Aws, Kube, eventually, eventually_eq, fleetnode, stays};

#[tokio::test]
async fn refused_room_buys_a_node_and_a_refused_new_node_stops_the_buying() {
    let (mut kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    // No object shows this rule.
    let term = json!({"matchExpressions": [{"key": "approved", "operator": "Exists"}]});
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    kube.start_scheduler_with(json!({"name": "NodeAffinity", "args": {"addedAffinity": required}}));
    let group = aws.create_group(GroupSpec::new("games").desired(1)).await;
    kube.join(&group.provider_ids()).await;
    let spec = objects::pod_spec("1100m");
    let follow = json!({"metadata": {"annotations": {"fleetnode.dev/follow": "true"}}});
    kube.apply(&with(objects::deployment("web", 2, "1100m"), follow)).await;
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
