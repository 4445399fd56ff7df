//! The nodes that cluster-autoscaler is given for groups at zero.

use fleetnode_core::resources::parse_millis;
use k8s_pb::api::core::v1::Node;
use prost::Message;
use serde_json::json;
use tonic::Code;

use super::{World, assert_refused, node_of};
use crate::rig::aws::GroupSpec;
use crate::rig::eventually_eq;
use crate::rig::grpc::{Grpc, proto};

async fn template(grpc: &Grpc, group: &str) -> Node {
    let request = proto::NodeGroupTemplateNodeInfoRequest { id: group.to_owned() };
    let reply = grpc.client().node_group_template_node_info(request).await.unwrap();
    Node::decode(&*reply.into_inner().node_bytes).unwrap()
}

/// Capacity and allocatable, in thousandths.
fn offers(node: &Node, resource: &str) -> [i64; 2] {
    let status = node.status.as_ref().unwrap();
    [&status.capacity, &status.allocatable].map(|all| parse_millis(all[resource].string()).unwrap())
}

fn taints(node: Node) -> Vec<String> {
    let taints = node.spec.unwrap().taints.into_iter();
    taints.map(|taint| format!("{}={}:{}", taint.key(), taint.value(), taint.effect())).collect()
}

/// A group of c5.2xlarge (8 CPUs, 16 GiB) and r5.xlarge (4 CPUs, 32 GiB).
fn mixed(name: &str, weights: Option<[u32; 2]>) -> GroupSpec {
    let policy = "MixedInstancesPolicy.LaunchTemplate";
    let template = format!("{policy}.LaunchTemplateSpecification");
    let mut group = GroupSpec::new(name)
        .with(&format!("{template}.LaunchTemplateName"), "games")
        .with(&format!("{template}.Version"), "$Latest");
    for (at, kind) in ["c5.2xlarge", "r5.xlarge"].into_iter().enumerate() {
        let member = format!("{policy}.Overrides.member.{}", at + 1);
        group = group.with(&format!("{member}.InstanceType"), kind);
        if let Some(weights) = weights {
            group = group.with(&format!("{member}.WeightedCapacity"), weights[at]);
        }
    }
    group
}

#[tokio::test]
async fn each_kind_of_group_at_zero_gets_a_node_that_tells_the_truth() {
    let games = GroupSpec::new("games")
        .with("AvailabilityZones.member.2", "us-east-1b")
        .node_tag("label/pool", "games")
        .node_tag("taint/dedicated", "games:NoSchedule")
        .node_tag("resources/ephemeral-storage", "plenty");
    let gpu = GroupSpec::new("gpu").instance_type("g5g.xlarge");
    let managed =
        GroupSpec::new("managed").tag("eks:cluster-name", "c").tag("eks:nodegroup-name", "n");
    let broken = GroupSpec::new("broken").instance_type("z9.nothing");
    let groups =
        [games, gpu, managed, broken, mixed("mixed", None), mixed("weighted", Some([2, 1]))];
    let world = World::start(&[], groups).await;
    let role = "arn:aws:iam::123456789012:role/test";
    world
        .aws
        .eks("/clusters", json!({"name": "c", "roleArn": role, "resourcesVpcConfig": {}}))
        .await;
    let taint = json!({"key": "spot", "effect": "NO_SCHEDULE"});
    let node_group =
        json!({"nodegroupName": "n", "nodeRole": role, "subnets": ["s"], "taints": [taint]});
    world.aws.eks("/clusters/c/node-groups", node_group).await;
    let service = world.run("").serve().await;
    let grpc = service.grpc();

    let node = template(&grpc, "games").await;
    assert_eq!((offers(&node, "cpu"), offers(&node, "pods")), ([4000, 3920], [58_000; 2]));
    assert!(offers(&node, "memory")[1] < (15 << 30) * 1000);
    assert_eq!(node.metadata.as_ref().unwrap().labels["pool"], "games");
    assert_eq!(taints(node), ["dedicated=games:NoSchedule"]);
    let warnings = service.group("games").await["warnings"].to_string();
    assert!(warnings.contains("resources/ephemeral-storage") && warnings.contains("AZRebalance"));

    let node = template(&grpc, "gpu").await;
    assert_eq!(offers(&node, "nvidia.com/gpu"), [1000; 2]);
    assert_eq!(node.metadata.unwrap().labels["kubernetes.io/arch"], "arm64");

    let node = template(&grpc, "mixed").await;
    assert!(offers(&node, "cpu")[0] == 4000 && offers(&node, "memory")[0] <= (16 << 30) * 1000);
    assert_eq!(taints(template(&grpc, "managed").await), ["spot=:NoSchedule"]);

    let node = template(&grpc, "broken").await;
    assert_eq!(offers(&node, "pods"), [0; 2]);
    assert!(node.metadata.unwrap().annotations["fleetnode.dev/no-template"].contains("z9.nothing"));

    assert!(grpc.try_groups().await.unwrap().iter().all(|group| group.id != "weighted"));
    assert_refused(grpc.increase("weighted", 1).await, Code::NotFound, "weighted");
    assert!(service.group("weighted").await["warnings"].to_string().contains("eight"));

    // The last real node is remembered once the group is at zero again.
    let memory = async || offers(&template(&grpc, "games").await, "memory")[1] / 1000;
    grpc.increase("games", 1).await.unwrap();
    let instances = world.join(&service, "games").await;
    eventually_eq("the real node's memory", 15 << 30, memory).await;
    grpc.delete("games", &instances).await.unwrap();
    world.kube.delete("Node", node_of(&instances[0])).await;
    eventually_eq("ready nodes", 0, async || service.group("games").await["ready"].clone()).await;
    assert_eq!(memory().await, 15 << 30);
}
