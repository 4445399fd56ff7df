//! What the provider reads of each kind of group.

use fleetnode_core::cloud::{CloudProvider, Group, InstanceState};
use fleetnode_core::pod::{Effect, Taint};

use super::{create_rarer_groups, mixed, registry};
use crate::rig::Aws;
use crate::rig::aws::{GroupSpec, IMAGE, Xml};

fn size(group: &Group) -> (i64, i64, i64) {
    let node = group.template.as_ref().unwrap();
    (node.allocatable.cpu, node.allocatable.memory >> 20, node.allocatable.pods)
}

#[tokio::test]
async fn every_way_to_launch_gives_a_template_and_a_broken_one_spoils_only_its_group() {
    let aws = Aws::start().await;
    create_rarer_groups(&aws).await;
    for (name, kind) in [
        ("plain", "m5.xlarge"),
        ("arm", "g5g.xlarge"),
        ("neuron", "inf2.xlarge"),
        ("unknown", "z9.huge"),
        ("broken", "m5.xlarge"),
    ] {
        aws.create_group(GroupSpec::new(name).instance_type(kind)).await;
    }
    let windows = [
        ("LaunchConfigurationName", "windows"),
        ("InstanceType", "m5.xlarge"),
        ("ImageId", "ami-ekswin"),
    ];
    aws.call("autoscaling", "CreateLaunchConfiguration", &windows).await;
    aws.create_group(GroupSpec::new("windows").with("LaunchConfigurationName", "windows")).await;
    let types = [("1.InstanceType", "r5.xlarge"), ("2.InstanceType", "c5.2xlarge")];
    aws.create_group(mixed("mixed", "arm", &types)).await;
    aws.rewrite_group("broken", |group| group.at("LaunchTemplate").set("LaunchTemplateId", "lt-0"));
    aws.fake(|call| {
        let gone = call.refuse(400, "InvalidLaunchTemplateId.NotFound", "lt-0 does not exist");
        (call.get("LaunchTemplateId") == "lt-0").then_some(gone)
    });

    let registry = registry(&aws).await;
    let group = |name: &str| registry.group(&name.into()).unwrap();
    let node = |name| group(name).template.clone().unwrap();
    assert_eq!((size(&group("plain")), group("plain").mixed), ((3920, 14162, 58), false));
    assert_eq!(node("plain").labels["topology.kubernetes.io/zone"], "us-east-1a");
    assert_eq!(node("plain").labels["topology.k8s.aws/zone-id"], "use1-az6");
    assert_eq!(size(&group("configured")), (1930, 3246, 17));
    assert_eq!((size(&group("mixed")), group("mixed").mixed), ((3920, 14162, 58), true));
    assert_eq!(size(&group("required")), (3920, 6584, 58));
    let asked = &aws.calls_to("GetInstanceTypesFromInstanceRequirements")[0];
    assert_eq!(asked.get("InstanceRequirements.MemoryMiB.Min"), "8192");
    assert_eq!(asked.get("ArchitectureType.1"), "x86_64");

    assert_eq!(node("windows").labels["kubernetes.io/os"], "windows");
    assert_eq!(node("windows").allocatable.pods, 14);
    assert_eq!(node("arm").labels["kubernetes.io/arch"], "arm64");
    assert_eq!(node("arm").allocatable.get("nvidia.com/gpu"), 1);
    assert_eq!(node("neuron").allocatable.get("aws.amazon.com/neuron"), 1);
    assert_eq!(node("neuron").allocatable.get("aws.amazon.com/neuroncore"), 2);
    let taint = Taint { key: "games".into(), value: String::new(), effect: Effect::NoSchedule };
    assert_eq!(node("managed").taints, [taint]);
    assert_eq!(node("managed").labels["pool"], "arena");
    assert_eq!(node("managed").labels["eks.amazonaws.com/capacityType"], "SPOT");

    assert!(group("unknown").template.clone().unwrap_err().contains("instance type z9.huge"));
    assert!(group("broken").template.clone().unwrap_err().contains("lt-0 does not exist"));
    aws.clear_calls();
    registry.refresh().await.unwrap();
    assert_eq!(aws.calls().len(), 1, "templates are cached");
}

#[tokio::test]
async fn units_states_and_risky_settings_are_read_right() {
    let aws = Aws::start().await;
    let states =
        ["InService", "Pending:Wait", "Terminating:Wait", "Standby", "Warmed:Running", "New"];
    let listed = aws.create_group(GroupSpec::new("states").desired(6)).await;
    listed.instances.iter().zip(states).for_each(|(it, state)| aws.set_state(&it.id, state));
    for (name, weight) in [("weighted", "2"), ("even", "1")] {
        let overrides = [("1.InstanceType", "m5.xlarge"), ("1.WeightedCapacity", weight)];
        aws.create_group(mixed(name, "states", &overrides)).await;
    }
    aws.create_group(GroupSpec::new("vcpu")).await;
    aws.rewrite_group("vcpu", |group| group.set("DesiredCapacityType", "vcpu"));
    aws.create_group(mixed("wishes", "states", &[("1.InstanceType", "m5.xlarge")])).await;
    aws.rewrite_group("wishes", |group| {
        let wishes = "<member><InstanceRequirements><VCpuCount><Min>999</Min></VCpuCount>\
                      <CpuManufacturers><member>amd</member></CpuManufacturers>\
                      </InstanceRequirements></member>";
        let overrides = group.at("MixedInstancesPolicy").at("LaunchTemplate").at("Overrides");
        overrides.children = vec![Xml::parse(wishes)];
    });
    aws.fake(|call| {
        (call.get("InstanceRequirements.CpuManufacturer.1") == "amd").then(|| call.answer(""))
    });
    aws.create_group(GroupSpec::new("zones").with("AvailabilityZones.member.2", "us-east-1b"))
        .await;

    let registry = registry(&aws).await;
    let group = |name: &str| registry.group(&name.into()).unwrap();
    let state =
        |n: usize| group("states").instance(&(*listed.instances[n].id).into()).unwrap().state;
    use InstanceState::{Inactive, Pending, Running, Terminating};
    assert_eq!(
        [0, 1, 2, 3, 4, 5].map(state),
        [Running, Pending, Terminating, Inactive, Inactive, Inactive]
    );
    assert!(group("weighted").refused.as_ref().unwrap().contains("weights"));
    assert!(group("vcpu").refused.as_ref().unwrap().contains("counted in vcpu"));
    assert_eq!(group("even").refused, None);
    assert!(group("wishes").template.clone().unwrap_err().contains("no instance type meets"));
    assert!(
        group("zones").warnings[0].contains("suspend-processes --scaling-processes AZRebalance")
    );

    aws.set_tag("zones", "eks:cluster-name", Some("prod")).await;
    aws.set_tag("zones", "eks:nodegroup-name", Some("zones")).await;
    assert_eq!(registry.read(&"zones".into()).await.unwrap().warnings, [""; 0], "EKS needs it");
    aws.set_tag("zones", "eks:cluster-name", None).await;

    let processes =
        [("ScalingProcesses.member.1", "AZRebalance"), ("ScalingProcesses.member.2", "Launch")];
    aws.edit("zones", "SuspendProcesses", &processes).await;
    let zones = registry.read(&"zones".into()).await.unwrap();
    assert_eq!(
        (zones.warnings.len(), zones.launch_suspended, zones.terminate_suspended),
        (0, true, false)
    );
}

#[tokio::test]
async fn requirements_are_matched_for_the_architecture_of_the_image() {
    let aws = Aws::start().await;
    let requirements =
        [("InstanceRequirements.VCpuCount.Min", "4"), ("InstanceRequirements.MemoryMiB.Min", "1")];
    for name in ["resolved", "denied", "public"] {
        aws.create_template(name, &requirements).await;
        let spec = GroupSpec::new(name).with("LaunchTemplate.LaunchTemplateName", name);
        aws.create_group(spec.with("LaunchTemplate.Version", "1")).await;
    }
    aws.create_template("base", &requirements).await;
    aws.create_group(mixed("override", "base", &[("1.InstanceType", "m5.xlarge")])).await;
    aws.rewrite_group("override", |group| {
        let overrides = group.at("MixedInstancesPolicy").at("LaunchTemplate").at("Overrides");
        overrides.children = vec![Xml::parse("<member><ImageId>ami-arm</ImageId></member>")];
    });
    aws.rewrite(|call, reply| {
        let of = |name| reply.body.contains(&format!(">{name}</launchTemplateName>"));
        let image = match call.get("ResolveAlias") {
            "true" if of("resolved") => "ami-arm",
            "true" => return *reply = call.refuse(403, "UnauthorizedOperation", "ssm"),
            _ if of("public") => "resolve:ssm:/aws/service/bottlerocket/aws-k8s/arm64/image_id",
            _ if of("resolved") || of("denied") => "resolve:ssm:/games/image",
            _ => return,
        };
        reply.body = reply.body.replace(IMAGE, image);
    });
    aws.fake(|call| match call.action.as_str() {
        "DescribeImages" => Some(call.answer(
            "<imagesSet><item><imageId>ami-arm</imageId><architecture>arm64</architecture></item>\
             </imagesSet>",
        )),
        "GetInstanceTypesFromInstanceRequirements" => {
            let name = if call.get("ArchitectureType.1") == "arm64" { "m6g" } else { "m5" };
            let item = format!("<item><instanceType>{name}.xlarge</instanceType></item>");
            Some(call.answer(&format!("<instanceTypeSet>{item}</instanceTypeSet>")))
        }
        _ => None,
    });

    for group in registry(&aws).await.groups() {
        let denied = group.name.as_str() == "denied";
        let arch = &group.template.as_ref().unwrap().labels["kubernetes.io/arch"];
        assert_eq!(arch, if denied { "amd64" } else { "arm64" }, "{}", group.name);
        assert_eq!(group.warnings.iter().any(|it| it.contains("ssm:GetParameters")), denied);
    }
}
