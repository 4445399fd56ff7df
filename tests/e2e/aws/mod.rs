//! The AWS provider, and the commands that read it.

mod calls;
mod commands;
mod conformance;
mod credentials;
mod doctor;
mod iam;
mod notices;
mod retiring;
mod templates;

use std::sync::LazyLock;

use fleetnode_aws::{CloudProvider, Endpoint, Registry};
use fleetnode_core::gate::{Gate, Permit};
use serde_json::json;

use crate::rig::Aws;
use crate::rig::aws::{GroupSpec, IMAGE};

/// The right to write, for as long as the test runs.
static PERMIT: LazyLock<Permit> = LazyLock::new(|| Gate::sole_writer().permit().unwrap());

/// A registry that has read the groups of `GroupSpec::new`.
async fn registry(aws: &Aws) -> Registry {
    let registry = Registry::at(Endpoint {
        url: aws.url.clone(),
        region: "us-east-1".to_owned(),
        access_key_id: "testing".to_owned(),
        secret_access_key: "testing".to_owned(),
    });
    registry.discover("asg:tag=fleetnode-test".parse().unwrap());
    registry.refresh().await.unwrap();
    registry
}

/// A group whose mixed instances policy overrides the launch template `base` in these fields.
fn mixed(name: &str, base: &str, overrides: &[(&str, &str)]) -> GroupSpec {
    const POLICY: &str = "MixedInstancesPolicy.LaunchTemplate";
    let template = format!("{POLICY}.LaunchTemplateSpecification");
    let spec = GroupSpec::new(name)
        .with(&format!("{template}.LaunchTemplateName"), base)
        .with(&format!("{template}.Version"), "1");
    let field = |name| format!("{POLICY}.Overrides.member.{name}");
    overrides.iter().fold(spec, |spec, (name, value)| spec.with(&field(name), value))
}

/// The group `patched`, of one Spot instance whose image comes from a parameter that now holds
/// `image`. moto knows no parameters, so its replies are changed.
async fn create_patched_group(aws: &Aws, image: &'static str) {
    let data = [("InstanceType", "m5.xlarge"), ("InstanceMarketOptions.MarketType", "spot")];
    aws.create_template("patched", &data).await;
    let spec = GroupSpec::new("patched").with("LaunchTemplate.LaunchTemplateName", "patched");
    aws.create_group(spec.with("LaunchTemplate.Version", "1").desired(1)).await;
    aws.rewrite(move |call, reply| {
        if call.action == "DescribeLaunchTemplateVersions" && reply.body.contains(">patched<") {
            let resolved = call.get("ResolveAlias") == "true";
            reply.body =
                reply.body.replace(IMAGE, if resolved { image } else { "resolve:ssm:/ami" });
        }
    });
}

/// The groups `configured`, `required` and `managed`, which between them need every reading call.
async fn create_rarer_groups(aws: &Aws) {
    let configuration =
        [("LaunchConfigurationName", "old"), ("InstanceType", "t3.medium"), ("ImageId", IMAGE)];
    aws.call("autoscaling", "CreateLaunchConfiguration", &configuration).await;
    aws.create_group(GroupSpec::new("configured").with("LaunchConfigurationName", "old")).await;

    let requirements = [
        ("InstanceRequirements.VCpuCount.Min", "4"),
        ("InstanceRequirements.MemoryMiB.Min", "8192"),
    ];
    aws.create_template("wishes", &requirements).await;
    let spec = GroupSpec::new("required").with("LaunchTemplate.LaunchTemplateName", "wishes");
    aws.create_group(spec.with("LaunchTemplate.Version", "1")).await;
    aws.fake(|call| {
        let types = ["m5.2xlarge", "c5.xlarge"]
            .map(|name| format!("<item><instanceType>{name}</instanceType></item>"));
        (call.action == "GetInstanceTypesFromInstanceRequirements")
            .then(|| call.answer(&format!("<instanceTypeSet>{}</instanceTypeSet>", types.concat())))
    });

    let role = "arn:aws:iam::123456789012:role/nodes";
    aws.eks("/clusters", json!({"name": "prod", "roleArn": role, "resourcesVpcConfig": {}})).await;
    let node_group = json!({
        "nodegroupName": "arena", "nodeRole": role, "subnets": ["subnet-1"], "capacityType": "SPOT",
        "labels": {"pool": "arena"}, "taints": [{"key": "games", "effect": "NO_SCHEDULE"}],
    });
    aws.eks("/clusters/prod/node-groups", node_group).await;
    let spec = GroupSpec::new("managed").tag("eks:cluster-name", "prod");
    aws.create_group(spec.tag("eks:nodegroup-name", "arena")).await;
}
