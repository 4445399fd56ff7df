//! The calls that read and change Auto Scaling groups.

use aws_config::retry::RetryConfig;
use aws_sdk_autoscaling::Config;
use aws_sdk_autoscaling::operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder as Describe;
use aws_sdk_autoscaling::types::builders::TagBuilder;
use aws_sdk_autoscaling::types::{Filter, Tag};
use fleetnode_core::cloud::{CloudError, GroupName, TagFilter};

use super::{Pages, Sdk, listing};
use crate::api::{Asg, Attempt, Write};

/// The most names in a call, and the most records in a page.
const PAGE: u8 = 100;

pub(super) async fn tagged(sdk: &Sdk, filter: &TagFilter) -> Result<Vec<Asg>, CloudError> {
    // With no filter AWS would list every group of the region.
    if filter.is_empty() {
        return Ok(Vec::new());
    }
    let filters = filter.tags().map(|(key, value)| match value {
        Some(value) => Filter::builder().name(format!("tag:{key}")).values(value).build(),
        None => Filter::builder().name("tag-key").values(key).build(),
    });
    let call = sdk.scaling.describe_auto_scaling_groups().set_filters(Some(filters.collect()));
    describe(sdk, call).await
}

pub(super) async fn named(sdk: &Sdk, names: &[GroupName]) -> Result<Vec<Asg>, CloudError> {
    let mut found = Vec::new();
    for batch in names.chunks(PAGE.into()) {
        let batch = batch.iter().map(ToString::to_string).collect();
        let call = sdk.scaling.describe_auto_scaling_groups();
        found.extend(describe(sdk, call.set_auto_scaling_group_names(Some(batch))).await?);
    }
    Ok(found)
}

async fn describe(sdk: &Sdk, call: Describe) -> Result<Vec<Asg>, CloudError> {
    let (mut found, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().max_records(PAGE.into()).set_next_token(pages.token.take());
        let page = sdk.done("autoscaling:DescribeAutoScalingGroups", page.send().await)?;
        found.extend(page.auto_scaling_groups().iter().filter_map(listing::asg));
        if !pages.more(page.next_token)? {
            return Ok(found);
        }
    }
}

/// The newest activities come first, so one page is enough.
pub(super) async fn launches(sdk: &Sdk, group: &GroupName) -> Result<Vec<Attempt>, CloudError> {
    let call = sdk.scaling.describe_scaling_activities().auto_scaling_group_name(group.as_str());
    let page = call.max_records(PAGE.into()).send().await;
    let page = sdk.done("autoscaling:DescribeScalingActivities", page)?;
    Ok(page.activities().iter().filter_map(listing::attempt).collect())
}

pub(super) async fn write(sdk: &Sdk, group: &str, write: &Write) -> Result<(), CloudError> {
    let client = &sdk.scaling;
    match write {
        Write::Desired(desired) => {
            let call = client.set_desired_capacity().auto_scaling_group_name(group);
            let call = call.desired_capacity(size(*desired)?).honor_cooldown(false);
            sdk.done("autoscaling:SetDesiredCapacity", call.send().await).map(drop)
        }
        Write::MinSize(min) => {
            let call = client.update_auto_scaling_group().auto_scaling_group_name(group);
            let call = call.min_size(size(*min)?);
            sdk.done("autoscaling:UpdateAutoScalingGroup", call.send().await).map(drop)
        }
        Write::MinAndDesired { min, desired } => {
            let call = client.update_auto_scaling_group().auto_scaling_group_name(group);
            let call = call.min_size(size(*min)?).desired_capacity(size(*desired)?);
            sdk.done("autoscaling:UpdateAutoScalingGroup", call.send().await).map(drop)
        }
        Write::Terminate { instance, decrement } => {
            let call = client
                .terminate_instance_in_auto_scaling_group()
                .instance_id(instance.as_str())
                .should_decrement_desired_capacity(*decrement)
                .customize()
                // A second try after a lost reply could lower desired capacity twice.
                .config_override(Config::builder().retry_config(RetryConfig::disabled()));
            sdk.done("autoscaling:TerminateInstanceInAutoScalingGroup", call.send().await).map(drop)
        }
        Write::Protect { instances, protected } => {
            let call = client
                .set_instance_protection()
                .auto_scaling_group_name(group)
                .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
                .protected_from_scale_in(*protected);
            sdk.done("autoscaling:SetInstanceProtection", call.send().await).map(drop)
        }
        Write::SetTags(tags) => {
            let tags = tags.iter().map(|(key, value)| {
                tag(group, key).value(value).propagate_at_launch(false).build()
            });
            let call = client.create_or_update_tags().set_tags(Some(tags.collect()));
            sdk.done("autoscaling:CreateOrUpdateTags", call.send().await).map(drop)
        }
        Write::DeleteTags(keys) => {
            let tags = keys.iter().map(|key| tag(group, key).build());
            let call = client.delete_tags().set_tags(Some(tags.collect()));
            sdk.done("autoscaling:DeleteTags", call.send().await).map(drop)
        }
    }
}

fn tag(group: &str, key: &str) -> TagBuilder {
    Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}

fn size(size: u32) -> Result<i32, CloudError> {
    i32::try_from(size).map_err(|_| CloudError::Refused(format!("no group can hold {size} nodes")))
}
