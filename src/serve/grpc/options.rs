//! A group's overrides of cluster-autoscaler's settings, for clients of every version.

use std::time::Duration;

use fleetnode_core::cloud::AutoscalingOptions;
use tonic::Status;

use super::proto::{KubernetesDuration, NodeGroupAutoscalingOptions};

/// The client's defaults with the overrides laid over them, since a reply replaces them whole.
pub(super) fn merge(
    tags: &AutoscalingOptions,
    defaults: Option<NodeGroupAutoscalingOptions>,
) -> Result<NodeGroupAutoscalingOptions, Status> {
    // From 1.35 any reply zeroes the client's node startup time, which has no field here.
    if *tags == AutoscalingOptions::default() {
        return Err(Status::unimplemented("the group has no autoscaling-options tag"));
    }
    let mut all =
        defaults.ok_or_else(|| Status::invalid_argument("the request has no defaults"))?;
    all.scale_down_utilization_threshold =
        tags.scale_down_utilization_threshold.unwrap_or(all.scale_down_utilization_threshold);
    all.scale_down_gpu_utilization_threshold = tags
        .scale_down_gpu_utilization_threshold
        .unwrap_or(all.scale_down_gpu_utilization_threshold);
    all.ignore_daemon_sets_utilization =
        tags.ignore_daemon_sets_utilization.unwrap_or(all.ignore_daemon_sets_utilization);
    let unneeded = tags.scale_down_unneeded_time;
    fill(unneeded, &mut all.scale_down_unneeded_time, &mut all.scale_down_unneeded_duration);
    let unready = tags.scale_down_unready_time;
    fill(unready, &mut all.scale_down_unready_time, &mut all.scale_down_unready_duration);
    fill(None, &mut all.max_node_provision_time, &mut all.max_node_provision_duration);
    Ok(all)
}

/// Sets both generations of one duration. Clients up to 1.34 crash if the old one is absent.
fn fill(
    tag: Option<Duration>,
    old: &mut Option<KubernetesDuration>,
    new: &mut Option<prost_types::Duration>,
) {
    const SECOND: i64 = 1_000_000_000;
    let tag = tag.map(|span| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX));
    let sent =
        new.map(|span| span.seconds.saturating_mul(SECOND).saturating_add(span.nanos.into()));
    let nanos = tag.or(sent).or(old.and_then(|span| span.duration)).unwrap_or(0);
    *old = Some(KubernetesDuration { duration: Some(nanos) });
    *new = Some(prost_types::Duration { seconds: nanos / SECOND, nanos: (nanos % SECOND) as i32 });
}
