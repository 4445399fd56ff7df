//! Takes AWS's notices into the groups' views, and asks EC2 for them where there is no queue.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, InstanceId, Notice};
use fleetnode_core::gate::{Gate, GateClosed};
use fleetnode_core::retiring::Cause;
use fleetnode_core::time::elapsed;
use tokio::time::sleep;

use super::Registry;
use super::lookup::is_instance_id;
use super::state::State;
use crate::api::Report;

/// The time between polls, of the two minutes that a Spot warning gives.
const POLL: Duration = Duration::from_secs(10);
/// How long EC2's replies must lack a scheduled event before it counts as called off.
const WITHDRAWN_AFTER: Duration = Duration::from_secs(30);

impl State {
    pub(super) fn lists(&self, instance: &InstanceId) -> bool {
        self.owners.get(instance.as_str()).is_some()
    }

    pub(super) fn retires_interrupted(&self) -> bool {
        self.groups
            .values()
            .any(|entry| self.retire.for_group(&entry.view).contains(Cause::Interrupted))
    }

    /// Brings the views of these instances' groups up to date.
    fn show_notices(&mut self, instances: &[InstanceId]) {
        let owners = instances.iter().filter_map(|id| self.owners.get(id.as_str()));
        for name in owners.map(|owner| owner.group.clone()).collect::<BTreeSet<_>>() {
            self.edit(&name, |_| ());
        }
    }
}

impl Registry {
    /// Keeps instances' notices up to date for as long as it is polled.
    ///
    /// With a `queue`, a name or a URL, it reads that while the gate is open. Without one, and in
    /// a dry run, it polls while any group retires `interrupted` nodes.
    pub async fn follow_notices(&self, queue: Option<&str>, gate: &Gate) {
        let queue = queue.filter(|_| gate.permit().err() != Some(GateClosed::DryRun));
        let upkeep = async {
            let mut told = None;
            loop {
                self.sweep_notices(|_| false);
                if queue.is_none() {
                    let failure = self.poll_notices().await.err();
                    tell_once(&mut told, "interruptions go unseen", failure);
                }
                let interval = self.0.state.lock().pace.interval;
                sleep(interval.map_or(POLL, |interval| interval.min(POLL))).await;
            }
        };
        match queue {
            Some(queue) => drop(tokio::join!(upkeep, self.follow_queue(queue, gate))),
            None => upkeep.await,
        }
    }

    /// Asks EC2 for Spot warnings and scheduled events, if any group retires `interrupted` nodes.
    pub async fn poll_notices(&self) -> Result<(), CloudError> {
        if !self.0.state.lock().retires_interrupted() {
            return Ok(());
        }
        let api = &self.0.api;
        let spot = async { api.spot_warnings().await.map(|reports| self.take_reports(reports)) };
        let scheduled = async {
            let asked = api.now();
            self.take_reports(api.scheduled_events().await?);
            self.sweep_notices(|report| {
                matches!(report.notice, Some(Notice::Maintenance(_)))
                    && elapsed(report.at, asked) >= WITHDRAWN_AFTER
            });
            Ok(())
        };
        let (spot, scheduled) = tokio::join!(spot, scheduled);
        spot.and(scheduled)
    }

    /// Returns the instances that no group lists. Their reports are kept in case one comes to.
    pub(super) fn take_reports(&self, mut reports: Vec<Report>) -> Vec<InstanceId> {
        reports.retain(|report| is_instance_id(report.instance.as_str()));
        let now = self.0.api.now();
        self.update(|state| {
            let mut instances: Vec<_> = reports.iter().map(|it| it.instance.clone()).collect();
            for report in reports {
                let listed = state.lists(&report.instance);
                state.notices.take(report, listed, now);
            }
            state.show_notices(&instances);
            instances.retain(|id| !state.lists(id));
            instances
        })
    }

    fn sweep_notices(&self, withdrawn: impl Fn(&Report) -> bool) {
        let now = self.0.api.now();
        self.update(|state| {
            let listed = |id: &InstanceId| state.owners.get(id.as_str()).is_some();
            let changed = state.notices.sweep(now, listed, withdrawn);
            state.show_notices(&changed);
        });
    }
}

/// Logs a failure when it begins, and not at each try.
pub(super) fn tell_once(told: &mut Option<CloudError>, loss: &str, failure: Option<CloudError>) {
    if let Some(error) = failure.as_ref().filter(|error| told.as_ref() != Some(*error)) {
        tracing::warn!("{loss}: {error}");
    }
    *told = failure;
}
