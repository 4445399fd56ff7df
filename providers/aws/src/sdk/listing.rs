//! Reads Auto Scaling's description of a group and of its activities.

use std::sync::Arc;

use aws_sdk_autoscaling::types::{self, Activity, AutoScalingGroup, LaunchTemplateSpecification};
use fleetnode_core::cloud::{Bounds, Group, Instance, InstanceId, InstanceState};
use jiff::Timestamp;

use super::error::one_line;
use super::requirements;
use crate::api::{Asg, Attempt, Choice, Distribution, Kind, Launched, Origin, Source};
use crate::template::node_group_id;

pub(super) fn asg(listed: &AutoScalingGroup) -> Option<Asg> {
    let size = |size: Option<i32>| size.and_then(|size| u32::try_from(size).ok()).unwrap_or(0);
    let bounds = Bounds { min: size(listed.min_size), max: size(listed.max_size) };
    let mut group = Group::new(listed.auto_scaling_group_name()?.into(), bounds);
    group.id.clone_from(&listed.auto_scaling_group_arn);
    group.desired = size(listed.desired_capacity);
    // AWS keeps no order, and an unchanged group must compare equal.
    group.instances = listed.instances().iter().filter_map(instance).collect();
    group.instances.sort_by(|a, b| a.id.cmp(&b.id));
    group.zones = listed.availability_zones().to_vec();
    group.zones.sort();
    let tags = listed.tags().iter();
    group.tags = tags
        .filter_map(|tag| Some((tag.key()?.to_owned(), tag.value().unwrap_or("").to_owned())))
        .collect();
    group.protects_new_instances = listed.new_instances_protected_from_scale_in == Some(true);
    group.launch_suspended = suspends(listed, "Launch");
    group.terminate_suspended = suspends(listed, "Terminate");
    group.refused = refusal(listed);
    let managed = node_group_id(&group.tags).is_some();
    group.warnings = risks(listed, group.name.as_str(), managed);
    let launched = Arc::new(listed.instances().iter().filter_map(launched).collect());
    Some(Asg { group, choices: choices(listed), launched, distribution: distribution(listed) })
}

fn launched(listed: &types::Instance) -> Option<(InstanceId, Launched)> {
    let template = listed.launch_template().map(|template| Origin::Template {
        id: template.launch_template_id.clone().unwrap_or_default(),
        name: template.launch_template_name.clone().unwrap_or_default(),
        version: template.version().and_then(|version| version.parse().ok()),
    });
    let configuration = listed.launch_configuration_name.clone().filter(|name| !name.is_empty());
    let launched = Launched {
        instance_type: listed.instance_type.clone().unwrap_or_default(),
        origin: template.or(configuration.map(Origin::Configuration)),
        image: listed.image_id.clone(),
    };
    Some((listed.instance_id()?.into(), launched))
}

fn distribution(listed: &AutoScalingGroup) -> Option<Distribution> {
    let split = listed.mixed_instances_policy()?.instances_distribution()?;
    Some(Distribution {
        base: split.on_demand_base_capacity.map_or(0, i32::unsigned_abs),
        percent: split.on_demand_percentage_above_base_capacity.map_or(100, i32::unsigned_abs),
    })
}

fn instance(listed: &types::Instance) -> Option<Instance> {
    let id = listed.instance_id()?;
    let lifecycle = listed.lifecycle_state().map_or("", |state| state.as_str());
    let state = match lifecycle.split(':').next() {
        Some("Pending") => InstanceState::Pending,
        Some("InService") => InstanceState::Running,
        // It keeps its place in desired capacity, and will be in service again.
        Some("ReplacingRootVolume" | "RootVolumeReplaced") => InstanceState::Pending,
        Some("Terminating" | "Terminated") => InstanceState::Terminating,
        _ => InstanceState::Inactive,
    };
    let provider_id = format!("aws:///{}/{id}", listed.availability_zone().unwrap_or(""));
    let mut instance = Instance::new(id.into(), &provider_id, state);
    instance.protected = listed.protected_from_scale_in == Some(true);
    Some(instance)
}

fn suspends(listed: &AutoScalingGroup, process: &str) -> bool {
    listed.suspended_processes().iter().any(|suspended| suspended.process_name() == Some(process))
}

fn overrides(listed: &AutoScalingGroup) -> &[types::LaunchTemplateOverrides] {
    let policy = listed.mixed_instances_policy().and_then(|policy| policy.launch_template());
    policy.map_or(&[], |policy| policy.overrides())
}

fn refusal(listed: &AutoScalingGroup) -> Option<String> {
    let mut weights = overrides(listed).iter().filter_map(|choice| choice.weighted_capacity());
    if let Some(status) = listed.status().filter(|status| !status.is_empty()) {
        Some(format!("its status is {status:?}"))
    } else if let Some(operator) = listed.operator().and_then(|operator| operator.principal()) {
        Some(format!("only its operator, {operator}, may change it; leave it unregistered"))
    } else if let Some(unit) = listed.desired_capacity_type().filter(|unit| *unit != "units") {
        Some(format!(
            "its capacity is counted in {unit}, not instances; set DesiredCapacityType to units"
        ))
    } else if weights.any(|weight| weight != "1") {
        Some(
            "its overrides have weights, so its capacity is not counted in instances; remove \
             WeightedCapacity"
                .to_owned(),
        )
    } else {
        None
    }
}

/// The settings under which AWS ends instances on its own.
fn risks(listed: &AutoScalingGroup, name: &str, managed: bool) -> Vec<String> {
    let mut risks = Vec::new();
    // EKS needs AZRebalance for its updates and CapacityRebalance for its Spot drains, and drains
    // the nodes that either one ends.
    if !managed && listed.availability_zones().len() > 1 && !suspends(listed, "AZRebalance") {
        risks.push(format!(
            "it spans zones with AZRebalance on, so AWS may terminate busy nodes; run `aws \
             autoscaling suspend-processes --scaling-processes AZRebalance \
             --auto-scaling-group-name {name}`"
        ));
    }
    if !managed && listed.capacity_rebalance == Some(true) {
        risks.push(
            "CapacityRebalance is on, so AWS may replace busy Spot nodes early; turn it off, or \
             keep sessions on On-Demand groups"
                .to_owned(),
        );
    }
    if listed.max_instance_lifetime.is_some_and(|seconds| seconds > 0) {
        risks.push(
            "MaxInstanceLifetime is set, so AWS replaces old nodes without draining them; set it \
             to 0"
                .to_owned(),
        );
    }
    risks
}

fn choices(listed: &AutoScalingGroup) -> Vec<Choice> {
    let policy = listed.mixed_instances_policy().and_then(|policy| policy.launch_template());
    let template = policy.and_then(|policy| policy.launch_template_specification());
    let base = template.or(listed.launch_template()).and_then(source).or_else(|| {
        listed.launch_configuration_name().map(|name| Source::Configuration(name.to_owned()))
    });
    if overrides(listed).is_empty() {
        return base.map(|source| Choice { source, kind: None, image: None }).into_iter().collect();
    }
    let choice = |listed: &types::LaunchTemplateOverrides| {
        let own = listed.launch_template_specification().and_then(source);
        let named = listed.instance_type().map(|name| Kind::Type(name.to_owned()));
        let kind = named.or_else(|| listed.instance_requirements().map(requirements::of_override));
        Some(Choice { source: own.or_else(|| base.clone())?, kind, image: listed.image_id.clone() })
    };
    overrides(listed).iter().filter_map(choice).collect()
}

fn source(template: &LaunchTemplateSpecification) -> Option<Source> {
    let version = template.version().unwrap_or("$Default").to_owned();
    match (template.launch_template_id(), template.launch_template_name()) {
        (Some(id), _) => Some(Source::TemplateId { id: id.to_owned(), version }),
        (None, name) => Some(Source::TemplateName { name: name?.to_owned(), version }),
    }
}

/// Activities have no type: only the description tells a launch from the rest.
pub(super) fn attempt(activity: &Activity) -> Option<Attempt> {
    let description = activity.description().unwrap_or("Launching");
    if !description.starts_with("Launching") || description.contains("into warm pool") {
        return None;
    }
    let began = Timestamp::from_nanosecond(activity.start_time()?.as_nanos()).ok()?;
    let failure =
        has_failed(activity).then(|| one_line(activity.status_message().unwrap_or(description)));
    Some(Attempt { began, failure, details: activity.details().unwrap_or("").to_owned() })
}

pub(super) fn terminated(activity: &Activity) -> Option<InstanceId> {
    let rest = activity.description()?.strip_prefix("Terminating EC2 instance: ")?;
    let id = rest.split([' ', '.']).next()?;
    (!has_failed(activity)).then(|| id.into())
}

pub(super) fn is_finished(activity: &Activity) -> bool {
    has_failed(activity) || activity.status_code().is_some_and(|it| it.as_str() == "Successful")
}

fn has_failed(activity: &Activity) -> bool {
    activity.status_code().is_some_and(|code| matches!(code.as_str(), "Failed" | "Cancelled"))
}
