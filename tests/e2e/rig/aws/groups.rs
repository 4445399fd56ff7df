//! Makes, reads and edits groups as an operator would. These calls are not recorded, and never fail.

use std::collections::BTreeMap;

use super::{Aws, Call, Xml};

/// The flag that finds the groups of [`GroupSpec::new`].
pub(crate) const DISCOVER: &str = "--node-group-auto-discovery=asg:tag=fleetnode-test";
/// An image that moto has.
pub(crate) const IMAGE: &str = "ami-12c6146b";

pub(crate) struct GroupSpec {
    name: String,
    instance_type: String,
    tags: Vec<(String, String)>,
    parameters: BTreeMap<String, String>,
}

impl GroupSpec {
    /// An empty group of 0 to 50 m5.xlarge (4 CPUs, 16 GiB) in us-east-1a, found by [`DISCOVER`].
    pub(crate) fn new(name: &str) -> Self {
        let (tags, parameters) = Default::default();
        Self { name: name.to_owned(), instance_type: "m5.xlarge".to_owned(), tags, parameters }
            .with("AutoScalingGroupName", name)
            .with("AvailabilityZones.member.1", "us-east-1a")
            .bounds(0, 50)
            .tag("fleetnode-test", "true")
    }

    pub(crate) fn bounds(self, min: u32, max: u32) -> Self {
        self.with("MinSize", min).with("MaxSize", max)
    }

    pub(crate) fn desired(self, desired: u32) -> Self {
        self.with("DesiredCapacity", desired)
    }

    pub(crate) fn instance_type(self, name: &str) -> Self {
        Self { instance_type: name.to_owned(), ..self }
    }

    pub(crate) fn zone(self, zone: &str) -> Self {
        self.with("AvailabilityZones.member.1", zone)
    }

    pub(crate) fn tag(mut self, key: &str, value: &str) -> Self {
        self.tags.push((key.to_owned(), value.to_owned()));
        self
    }

    /// A tag under cluster-autoscaler's `node-template/`, such as `label/pool`.
    pub(crate) fn node_tag(self, key: &str, value: &str) -> Self {
        self.tag(&format!("k8s.io/cluster-autoscaler/node-template/{key}"), value)
    }

    pub(crate) fn untagged(self) -> Self {
        Self { tags: Vec::new(), ..self }
    }

    /// Any parameter of CreateAutoScalingGroup.
    pub(crate) fn with(mut self, parameter: &str, value: impl ToString) -> Self {
        self.parameters.insert(parameter.to_owned(), value.to_string());
        self
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct GroupState {
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(crate) desired: u32,
    pub(crate) instances: Vec<InstanceState>,
    pub(crate) tags: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct InstanceState {
    pub(crate) id: String,
    pub(crate) provider_id: String,
    pub(crate) state: String,
    pub(crate) protected: bool,
}

impl GroupState {
    pub(crate) fn provider_ids(&self) -> Vec<String> {
        self.instances.iter().map(|instance| instance.provider_id.clone()).collect()
    }
}

impl Aws {
    /// Any call to `autoscaling` or `ec2`.
    pub(crate) async fn call(&self, service: &str, action: &str, with: &[(&str, &str)]) -> Xml {
        let reply = self.proxy.model.answer(&Call::new(service, action, with)).await;
        assert_eq!(reply.status, 200, "{action}: {}", reply.body);
        Xml::parse(&reply.body)
    }

    /// A POST to EKS.
    pub(crate) async fn eks(&self, path: &str, body: serde_json::Value) {
        let call = Call::received("eks", http::Method::POST, path, &body.to_string());
        let reply = self.proxy.model.answer(&call).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
    }

    /// A launch template with these fields of `LaunchTemplateData`.
    pub(crate) async fn create_template(&self, name: &str, data: &[(&str, &str)]) {
        let data = data.iter().chain(&[("ImageId", IMAGE)]);
        let data: Vec<_> =
            data.map(|(key, it)| (format!("LaunchTemplateData.{key}"), *it)).collect();
        let mut with: Vec<_> = data.iter().map(|(key, value)| (key.as_str(), *value)).collect();
        with.push(("LaunchTemplateName", name));
        self.call("ec2", "CreateLaunchTemplate", &with).await;
    }

    /// Adds a version to the launch template of a group of m5.xlarge, which has the group's name.
    pub(crate) async fn add_template_version(&self, name: &str) {
        // A listing settles the version of each instance so far.
        self.group(name).await;
        let with = [
            ("LaunchTemplateName", name),
            ("LaunchTemplateData.InstanceType", "m5.xlarge"),
            ("LaunchTemplateData.ImageId", IMAGE),
        ];
        let mut made = self.call("ec2", "CreateLaunchTemplateVersion", &with).await;
        let number = made.at("launchTemplateVersion").text("versionNumber").to_owned();
        self.proxy.model.extras.lock().latest.insert(name.to_owned(), number);
    }

    /// Makes the group, and a launch template of the same name unless it names its own way to launch.
    pub(crate) async fn create_group(&self, mut spec: GroupSpec) -> GroupState {
        let name = spec.name.clone();
        if !spec.parameters.keys().any(|key| key.contains("Launch")) {
            self.create_template(&name, &[("InstanceType", &spec.instance_type)]).await;
            spec = spec.with("LaunchTemplate.LaunchTemplateName", &name);
            spec = spec.with("LaunchTemplate.Version", "$Latest");
        }
        for (n, (key, value)) in (1..).zip(spec.tags.clone()) {
            spec = spec
                .with(&format!("Tags.member.{n}.Key"), key)
                .with(&format!("Tags.member.{n}.Value"), value)
                .with(&format!("Tags.member.{n}.PropagateAtLaunch"), false);
        }
        let with: Vec<_> = spec.parameters.iter().map(|(key, it)| (&**key, &**it)).collect();
        self.call("autoscaling", "CreateAutoScalingGroup", &with).await;
        self.group(&name).await
    }

    pub(crate) async fn group(&self, name: &str) -> GroupState {
        let with = [("AutoScalingGroupNames.member.1", name)];
        let mut answer = self.call("autoscaling", "DescribeAutoScalingGroups", &with).await;
        let group = answer.groups().pop().expect("the group to exist");
        let instance = |it: &Xml| InstanceState {
            id: it.text("InstanceId").to_owned(),
            provider_id: format!(
                "aws:///{}/{}",
                it.text("AvailabilityZone"),
                it.text("InstanceId")
            ),
            state: it.text("LifecycleState").to_owned(),
            protected: it.text("ProtectedFromScaleIn") == "true",
        };
        let tag = |tag: &Xml| (tag.text("Key").to_owned(), tag.text("Value").to_owned());
        GroupState {
            min: group.number("MinSize"),
            max: group.number("MaxSize"),
            desired: group.number("DesiredCapacity"),
            instances: group.list("Instances").iter().map(instance).collect(),
            tags: group.list("Tags").iter().map(tag).collect(),
        }
    }

    pub(crate) async fn desired(&self, name: &str) -> u32 {
        self.group(name).await.desired
    }

    /// Any Auto Scaling call that names one group.
    pub(crate) async fn edit(&self, name: &str, action: &str, with: &[(&str, &str)]) {
        self.call("autoscaling", action, &[with, &[("AutoScalingGroupName", name)]].concat()).await;
    }

    pub(crate) async fn set_desired(&self, name: &str, desired: u32) {
        self.edit(name, "SetDesiredCapacity", &[("DesiredCapacity", &desired.to_string())]).await;
    }

    pub(crate) async fn set_min(&self, name: &str, min: u32) {
        self.edit(name, "UpdateAutoScalingGroup", &[("MinSize", &min.to_string())]).await;
    }

    pub(crate) async fn protect(&self, name: &str, instance: &str) {
        let with = [("InstanceIds.member.1", instance), ("ProtectedFromScaleIn", "true")];
        self.edit(name, "SetInstanceProtection", &with).await;
    }

    /// Sets a tag, or deletes it.
    pub(crate) async fn set_tag(&self, name: &str, key: &str, value: Option<&str>) {
        let with = [
            ("Tags.member.1.ResourceId", name),
            ("Tags.member.1.ResourceType", "auto-scaling-group"),
            ("Tags.member.1.Key", key),
            ("Tags.member.1.Value", value.unwrap_or("")),
            ("Tags.member.1.PropagateAtLaunch", "false"),
        ];
        match value {
            Some(_) => self.call("autoscaling", "CreateOrUpdateTags", &with).await,
            None => self.call("autoscaling", "DeleteTags", &with[..3]).await,
        };
    }
}
