//! The calls that read images, the images that instances run, and zones.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{self, ArchitectureValues, Filter};
use fleetnode_core::cloud::{CloudError, InstanceId};

use super::{Pages, Sdk};
use crate::api::Image;

/// The most values of a filter.
const BATCH: usize = 200;

/// A filter, unlike a list of IDs, does not fail the call for one image that is gone.
pub(super) async fn images(sdk: &Sdk, ids: &[String]) -> Result<Vec<Image>, CloudError> {
    let mut found = Vec::new();
    for batch in ids.chunks(BATCH) {
        let filter = Filter::builder().name("image-id").set_values(Some(batch.to_vec()));
        // A template goes on launching an image after it is deprecated.
        let call = sdk.ec2.describe_images().filters(filter.build()).include_deprecated(true);
        let listed = sdk.done("ec2:DescribeImages", call.send().await)?;
        found.extend(listed.images().iter().filter_map(image));
    }
    Ok(found)
}

fn image(listed: &types::Image) -> Option<Image> {
    Some(Image {
        id: listed.image_id.clone()?,
        name: listed.name.clone().unwrap_or_default(),
        arm: listed.architecture == Some(ArchitectureValues::Arm64),
        // The API answers in lower case, and its model says `Windows`.
        windows: listed.platform().is_some_and(|it| it.as_str().eq_ignore_ascii_case("windows")),
    })
}

pub(super) async fn of_instances(
    sdk: &Sdk,
    ids: &[InstanceId],
) -> Result<Vec<(InstanceId, String)>, CloudError> {
    let mut found = Vec::new();
    for batch in ids.chunks(BATCH) {
        let values = batch.iter().map(ToString::to_string).collect();
        let filter = Filter::builder().name("instance-id").set_values(Some(values));
        let call = sdk.ec2.describe_instances().filters(filter.build());
        let mut pages = Pages::default();
        loop {
            let page = call.clone().set_next_token(pages.token.take()).send().await;
            let page = sdk.done_if_allowed("ec2:DescribeInstances", page)?;
            let instances = page.reservations().iter().flat_map(|it| it.instances());
            found.extend(
                instances.filter_map(|it| Some((it.instance_id()?.into(), it.image_id.clone()?))),
            );
            if !pages.more(page.next_token)? {
                break;
            }
        }
    }
    Ok(found)
}

pub(super) async fn zone_ids(sdk: &Sdk) -> Result<BTreeMap<String, String>, CloudError> {
    let call = sdk.ec2.describe_availability_zones();
    let listed = sdk.done("ec2:DescribeAvailabilityZones", call.send().await)?;
    let zones = listed.availability_zones.into_iter().flatten();
    Ok(zones.filter_map(|zone| zone.zone_name.zip(zone.zone_id)).collect())
}
