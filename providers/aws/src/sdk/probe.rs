//! Tries IAM actions without changing anything.
//!
//! Auto Scaling has no dry run, so each call names something that does not exist. IAM answers
//! first: a denial means that the action is not allowed, and any other refusal that it is.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{InstanceRequirementsRequest, MemoryMiBRequest, VCpuCountRangeRequest};
use fleetnode_core::cloud::{CloudError, GroupName, InstanceId};
use fleetnode_core::min_size::FLOOR_TAG;
use jiff::Timestamp;

use super::Sdk;
use crate::api::{Api, NodeGroupId, Offer, Source, TypeQuery, Write};

const NO_INSTANCE: &str = "i-00000000000000000";

pub(super) async fn permits(sdk: &Sdk, action: &str) -> Result<(), CloudError> {
    // The time in the name keeps it from being that of a real group.
    let name = format!("fleetnode-doctor-{}", Timestamp::now().as_nanosecond());
    let group = GroupName::from(name.as_str());
    let offer = |spot| Offer { spot, instance_type: "m5.large".to_owned(), windows: false };
    let result = match action {
        "autoscaling:DescribeInstanceRefreshes" => sdk.is_refreshing(&group).await.map(drop),
        "ec2:DescribeInstances" => sdk.instance_images(&[NO_INSTANCE.into()]).await.map(drop),
        "ec2:DescribeInstanceStatus" => sdk.scheduled_events().await.map(drop),
        "ec2:DescribeSpotInstanceRequests" => sdk.spot_warnings().await.map(drop),
        "ec2:DescribeSpotPriceHistory" => sdk.rates(&offer(true)).await.map(drop),
        "pricing:GetProducts" => sdk.rates(&offer(false)).await.map(drop),
        "autoscaling:DescribeAutoScalingGroups" => sdk.groups_named(&[group]).await.map(drop),
        "autoscaling:DescribeScalingActivities" => sdk.launches(&group).await.map(drop),
        "autoscaling:DescribeLaunchConfigurations" => {
            sdk.settings(&Source::Configuration(name)).await.map(drop)
        }
        "ec2:DescribeLaunchTemplateVersions" => {
            sdk.settings(&Source::TemplateName { name, version: "1".to_owned() }).await.map(drop)
        }
        "ec2:DescribeInstanceTypes" => sdk.machines(&["m5.large".to_owned()]).await.map(drop),
        "ec2:DescribeImages" => sdk.images(&["ami-00000000000000000".to_owned()]).await.map(drop),
        "ec2:DescribeAvailabilityZones" => sdk.zone_ids().await.map(drop),
        "ec2:GetInstanceTypesFromInstanceRequirements" => sdk.matching(&tiny()).await.map(drop),
        "eks:DescribeNodegroup" => {
            sdk.node_group(&NodeGroupId { cluster: name.clone(), name }).await.map(drop)
        }
        _ => sdk.write(&group, &write(action)?).await,
    };
    match result {
        Err(CloudError::NotFound(_) | CloudError::Refused(_)) => Ok(()),
        other => other,
    }
}

fn write(action: &str) -> Result<Write, CloudError> {
    let instance = InstanceId::from(NO_INSTANCE);
    Ok(match action {
        "autoscaling:SetDesiredCapacity" => Write::Desired(0),
        "autoscaling:UpdateAutoScalingGroup" => Write::MinSize(0),
        "autoscaling:TerminateInstanceInAutoScalingGroup" => {
            Write::Terminate { instance, decrement: false }
        }
        "autoscaling:SetInstanceProtection" => {
            Write::Protect { instances: vec![instance], protected: true }
        }
        "autoscaling:CreateOrUpdateTags" => {
            Write::SetTags(BTreeMap::from([(FLOOR_TAG.to_owned(), String::new())]))
        }
        "autoscaling:DeleteTags" => Write::DeleteTags(vec![FLOOR_TAG.to_owned()]),
        _ => return Err(CloudError::Refused(format!("fleetnode never calls {action}"))),
    })
}

fn tiny() -> TypeQuery {
    let requirements = InstanceRequirementsRequest::builder()
        .v_cpu_count(VCpuCountRangeRequest::builder().min(1).max(1).build())
        .memory_mib(MemoryMiBRequest::builder().min(0).build());
    TypeQuery { requirements: requirements.build(), arm: false }
}
