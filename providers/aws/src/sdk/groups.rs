//! The calls that read and change Auto Scaling groups.

use aws_config::retry::RetryConfig;
use aws_sdk_autoscaling::Config;
use aws_sdk_autoscaling::operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder as Describe;
use aws_sdk_autoscaling::types::builders::TagBuilder;
use aws_sdk_autoscaling::types::{Activity, Filter, Tag};
use fleetnode_core::cloud::{CloudError, GroupName, InstanceId, TagFilter};

use super::hooks::SendBy;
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

pub(super) async fn launches(sdk: &Sdk, group: &GroupName) -> Result<Vec<Attempt>, CloudError> {
    Ok(activities(sdk, group).await?.iter().filter_map(listing::attempt).collect())
}

pub(super) async fn terminated(
    sdk: &Sdk,
    group: &GroupName,
) -> Result<Vec<InstanceId>, CloudError> {
    Ok(activities(sdk, group).await?.iter().filter_map(listing::terminated).collect())
}

/// All that are under way, which come first, and the newest page's worth of six weeks' history.
async fn activities(sdk: &Sdk, group: &GroupName) -> Result<Vec<Activity>, CloudError> {
    let call = sdk.scaling.describe_scaling_activities().auto_scaling_group_name(group.as_str());
    let (mut found, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().max_records(PAGE.into()).set_next_token(pages.token.take());
        let page = sdk.done("autoscaling:DescribeScalingActivities", page.send().await)?;
        found.extend(page.activities.into_iter().flatten());
        let finished = found.iter().filter(|activity| listing::is_finished(activity)).count();
        if finished >= PAGE.into() || !pages.more(page.next_token)? {
            return Ok(found);
        }
    }
}

/// A group has one refresh at a time, and the latest is listed first.
pub(super) async fn is_refreshing(sdk: &Sdk, group: &GroupName) -> Result<bool, CloudError> {
    const UNDER_WAY: [&str; 5] =
        ["Pending", "InProgress", "Baking", "Cancelling", "RollbackInProgress"];
    let call = sdk.scaling.describe_instance_refreshes().auto_scaling_group_name(group.as_str());
    let found = sdk.done("autoscaling:DescribeInstanceRefreshes", call.send().await)?;
    let mut statuses = found.instance_refreshes().iter().filter_map(|it| it.status());
    Ok(statuses.any(|status| UNDER_WAY.contains(&status.as_str())))
}

pub(super) async fn write(sdk: &Sdk, group: &str, write: &Write) -> Result<(), CloudError> {
    // A second try would come without a fresh read, and could undo what someone has written since.
    // The SDK's operations share no trait, so this is a macro.
    macro_rules! send_once {
        ($action:literal, $call:expr) => {{
            let once = Config::builder().retry_config(RetryConfig::disabled());
            let call = $call.customize().config_override(once).interceptor(SendBy::soon());
            sdk.done($action, call.send().await).map(drop)
        }};
    }
    let client = &sdk.scaling;
    let update = || client.update_auto_scaling_group().auto_scaling_group_name(group);
    match write {
        Write::Desired(desired) => {
            let call = client.set_desired_capacity().auto_scaling_group_name(group);
            let call = call.desired_capacity(size(*desired)?).honor_cooldown(false);
            send_once!("autoscaling:SetDesiredCapacity", call)
        }
        Write::MinSize(min) => {
            send_once!("autoscaling:UpdateAutoScalingGroup", update().min_size(size(*min)?))
        }
        Write::MinAndDesired { min, desired } => {
            let call = update().min_size(size(*min)?).desired_capacity(size(*desired)?);
            send_once!("autoscaling:UpdateAutoScalingGroup", call)
        }
        Write::Terminate { instance, decrement } => {
            let call = client
                .terminate_instance_in_auto_scaling_group()
                .instance_id(instance.as_str())
                .should_decrement_desired_capacity(*decrement);
            send_once!("autoscaling:TerminateInstanceInAutoScalingGroup", call)
        }
        Write::Protect { instances, protected } => {
            let call = client
                .set_instance_protection()
                .auto_scaling_group_name(group)
                .set_instance_ids(Some(instances.iter().map(ToString::to_string).collect()))
                .protected_from_scale_in(*protected);
            send_once!("autoscaling:SetInstanceProtection", call)
        }
        Write::SetTags(tags) => {
            let tags = tags.iter().map(|(key, value)| {
                tag(group, key).value(value).propagate_at_launch(false).build()
            });
            let call = client.create_or_update_tags().set_tags(Some(tags.collect()));
            send_once!("autoscaling:CreateOrUpdateTags", call)
        }
        Write::DeleteTags(keys) => {
            let tags = keys.iter().map(|key| tag(group, key).build());
            send_once!(
                "autoscaling:DeleteTags",
                client.delete_tags().set_tags(Some(tags.collect()))
            )
        }
    }
}

fn tag(group: &str, key: &str) -> TagBuilder {
    Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}

fn size(size: u32) -> Result<i32, CloudError> {
    i32::try_from(size).map_err(|_| CloudError::Refused(format!("no group can hold {size} nodes")))
}
