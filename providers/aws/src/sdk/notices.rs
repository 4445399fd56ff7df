//! The calls that ask EC2 for Spot interruptions and scheduled events.

use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{Filter, InstanceStatusEvent, SpotInstanceRequest};
use fleetnode_core::cloud::{CloudError, Notice};
use jiff::Timestamp;

use super::{Pages, Sdk};
use crate::api::Report;

/// How a Spot request's status starts once its instance is to go. A reclaim for lack of capacity
/// says `instance-terminated-no-capacity` while the instance still runs.
const TAKEN_BACK: [&str; 3] = ["marked-for-", "instance-terminated-", "instance-stopped-"];
const EVENTS: [&str; 5] = [
    "instance-reboot",
    "system-reboot",
    "system-maintenance",
    "instance-retirement",
    "instance-stop",
];
/// How the description of an event starts, which is listed for a week after it is over.
const OVER: [&str; 2] = ["[Completed]", "[Canceled]"];
const PAGE: i32 = 1000;

pub(super) async fn spot_warnings(sdk: &Sdk) -> Result<Vec<Report>, CloudError> {
    let codes = TAKEN_BACK.map(|start| format!("{start}*"));
    let filter = Filter::builder().name("status-code").set_values(Some(codes.into()));
    let call = sdk.ec2.describe_spot_instance_requests().filters(filter.build()).max_results(PAGE);
    let (mut found, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().set_next_token(pages.token.take()).send().await;
        let page = sdk.done("ec2:DescribeSpotInstanceRequests", page)?;
        found.extend(page.spot_instance_requests().iter().filter_map(spot_warning));
        if !pages.more(page.next_token)? {
            return Ok(found);
        }
    }
}

fn spot_warning(request: &SpotInstanceRequest) -> Option<Report> {
    let status = request.status()?;
    let code = status.code().filter(|code| !code.ends_with("-by-user"))?;
    TAKEN_BACK.iter().find(|start| code.starts_with(**start))?;
    let hibernates = code.contains("hibernat");
    Some(Report::spot_warning(request.instance_id()?, time(status.update_time)?, hibernates))
}

pub(super) async fn scheduled_events(sdk: &Sdk) -> Result<Vec<Report>, CloudError> {
    let codes = EVENTS.map(str::to_owned);
    let filter = Filter::builder().name("event.code").set_values(Some(codes.into()));
    let call = sdk.ec2.describe_instance_status().filters(filter.build()).max_results(PAGE);
    let (mut found, mut pages) = (Vec::new(), Pages::default());
    loop {
        let page = call.clone().set_next_token(pages.token.take()).send().await;
        let page = sdk.done("ec2:DescribeInstanceStatus", page)?;
        for status in page.instance_statuses() {
            let report = |event| scheduled(status.instance_id()?, event, sdk.clock.now());
            found.extend(status.events().iter().filter_map(report));
        }
        if !pages.more(page.next_token)? {
            return Ok(found);
        }
    }
}

fn scheduled(instance: &str, event: &InstanceStatusEvent, at: Timestamp) -> Option<Report> {
    let over = event.description().is_some_and(|text| OVER.iter().any(|it| text.starts_with(it)));
    let start = time(event.not_before)?;
    Some(Report {
        instance: instance.into(),
        event: event.instance_event_id.clone().unwrap_or_else(|| start.to_string()),
        at,
        notice: (!over).then_some(Notice::Maintenance(start)),
    })
}

fn time(at: Option<DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(at?.secs()).ok()
}
