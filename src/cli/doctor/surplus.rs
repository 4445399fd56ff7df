//! How many nodes retiring would free, in the groups where it is off.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::Group;
use fleetnode_core::planner::{Reason, Settings};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Finding, Setup, Status};
use crate::fleets::Watches;
use crate::service::plan_once;

/// It takes every pod of the cluster, and is only advice.
const READ_WITHIN: Duration = Duration::from_secs(20);

pub(super) async fn check(
    client: &kube::Client,
    groups: Vec<Arc<Group>>,
    setup: Setup,
) -> Vec<Finding> {
    if groups.iter().all(|group| group.live().count() < 2) {
        return Vec::new();
    }
    let stop = CancellationToken::new();
    let _stop_watching = stop.drop_guard_ref();
    let watches = Watches::start(client.clone(), stop.clone());
    if !matches!(tokio::time::timeout(READ_WITHIN, watches.loaded_at_once()).await, Ok(Ok(()))) {
        let message =
            "the cluster's pods could not be read in time; `fleetnode plan` counts surplus nodes";
        return vec![Status::Warn.of("retiring", message)];
    }
    let (now, settings) =
        (Timestamp::now(), Settings { retire: setup.retire, ..Settings::default() });
    let plan = plan_once(watches.cluster(&groups, now), groups, settings, None, now).await;
    let findings = plan.groups.iter().filter_map(|group| {
        let reason = group.reasons.iter().find(|it| matches!(it, Reason::Retirable { .. }))?;
        Some(Status::Ok.of(&format!("group {}", group.name), reason))
    });
    findings.collect()
}
