//! Reads the EventBridge events that a queue delivers.

use fleetnode_core::cloud::Notice;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde::Deserialize;

use crate::api::Report;

#[derive(Deserialize)]
#[serde(tag = "detail-type")]
enum Event {
    #[serde(rename = "EC2 Spot Instance Interruption Warning")]
    SpotWarning(Envelope<Spot>),
    #[serde(rename = "EC2 Instance Rebalance Recommendation")]
    Rebalance(Envelope<Spot>),
    #[serde(rename = "AWS Health Event")]
    Health(Envelope<Health>),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Envelope<D> {
    /// Only AWS can send an event whose source starts with `aws.`.
    source: String,
    time: Timestamp,
    detail: D,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Spot {
    instance_id: String,
    #[serde(default)]
    instance_action: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Health {
    event_arn: String,
    service: String,
    event_type_category: String,
    status_code: String,
    start_time: String,
    affected_entities: Vec<Entity>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entity {
    entity_value: String,
    status: String,
}

/// What a message says of instances: nothing if it is some other event.
pub(crate) fn reports(body: &str) -> Result<Vec<Report>, String> {
    Ok(match serde_json::from_str(body).map_err(|error| error.to_string())? {
        Event::SpotWarning(Envelope { source, time, detail }) if source == "aws.ec2" => {
            let hibernates = detail.instance_action == "hibernate";
            vec![Report::spot_warning(&detail.instance_id, time, hibernates)]
        }
        Event::Rebalance(Envelope { source, time, detail }) if source == "aws.ec2" => {
            let (instance, event) = (detail.instance_id.as_str().into(), "rebalance".to_owned());
            vec![Report { instance, event, at: time, notice: Some(Notice::Rebalance) }]
        }
        Event::Health(Envelope { source, time, detail })
            if source == "aws.health"
                && detail.service == "EC2"
                && detail.event_type_category == "scheduledChange" =>
        {
            maintenance(&detail, time)?
        }
        _ => Vec::new(),
    })
}

fn maintenance(event: &Health, at: Timestamp) -> Result<Vec<Report>, String> {
    // AWS's own examples name the wrong day of the week.
    let start = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(&event.start_time);
    let start = start.map_err(|error| format!("startTime: {error}"))?;
    let report = |entity: &Entity| {
        let over = event.status_code == "closed" || entity.status == "RESOLVED";
        Report {
            instance: entity.entity_value.as_str().into(),
            event: event.event_arn.clone(),
            at,
            notice: (!over).then_some(Notice::Maintenance(start)),
        }
    };
    Ok(event.affected_entities.iter().map(report).collect())
}
