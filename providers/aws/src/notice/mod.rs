//! What AWS has said of the instances that it will or may end, and which of that still holds.

mod event;

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::cloud::{InstanceId, Notice};
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::api::Report;
pub(crate) use event::reports;

const SPOT_WARNING_TIME: Duration = Duration::from_secs(120);
/// An instance that outlives a Spot warning by this much was not taken back.
const SPOT_GRACE: Duration = Duration::from_secs(600);
/// An event is taken to be over this long after its start and its latest report.
const MAINTENANCE_GRACE: Duration = Duration::from_secs(24 * 3600);
/// How long reports are kept for an instance that no group lists, and for how many instances.
const UNLISTED_LIFE: Duration = Duration::from_secs(1800);
const MOST_INSTANCES: usize = 50_000;

impl Report {
    /// A warning given at this time. Hibernation begins at once.
    pub(crate) fn spot_warning(instance: &str, at: Timestamp, hibernates: bool) -> Self {
        let deadline = if hibernates { at } else { after(at, SPOT_WARNING_TIME) };
        // As an event of its own, a later warning cannot put off an earlier one.
        let (event, notice) = (format!("spot {deadline}"), Some(Notice::SpotWarning(deadline)));
        Self { instance: instance.into(), event, at, notice }
    }
}

#[derive(Default)]
pub(crate) struct Notices(FxHashMap<InstanceId, Events>);

struct Events {
    first_heard: Timestamp,
    reports: BTreeMap<String, Report>,
}

impl Notices {
    /// The one with the earliest deadline, or else one that has none.
    pub(crate) fn most_pressing(&self, instance: &InstanceId) -> Option<Notice> {
        let notices = self.0.get(instance)?.reports.values().filter_map(|report| report.notice);
        notices.min_by_key(|notice| notice.deadline().unwrap_or(Timestamp::MAX))
    }

    /// Takes a report, unless it has lapsed or a later one of its event is known. SQS repeats
    /// messages and keeps no order. `listed` says whether a group lists its instance.
    pub(crate) fn take(&mut self, report: Report, listed: bool, now: Timestamp) {
        if has_lapsed(&report, now) || (!listed && self.0.len() >= MOST_INSTANCES) {
            return;
        }
        let events = self.0.entry(report.instance.clone());
        let events = events.or_insert(Events { first_heard: now, reports: BTreeMap::new() });
        let order = |report: &Report| (report.at, report.notice.is_none());
        if events.reports.get(&report.event).is_none_or(|known| order(known) <= order(&report)) {
            events.reports.insert(report.event.clone(), report);
        }
    }

    /// Drops what has lapsed or is `withdrawn`, and returns the instances that lost a report.
    pub(crate) fn sweep(
        &mut self,
        now: Timestamp,
        listed: impl Fn(&InstanceId) -> bool,
        withdrawn: impl Fn(&Report) -> bool,
    ) -> Vec<InstanceId> {
        let mut changed = Vec::new();
        self.0.retain(|id, events| {
            let gone = events.reports.extract_if(.., |_, it| has_lapsed(it, now) || withdrawn(it));
            changed.extend(gone.map(|(_, report)| report.instance));
            listed(id) || elapsed(events.first_heard, now) < UNLISTED_LIFE
        });
        changed
    }
}

fn has_lapsed(report: &Report, now: Timestamp) -> bool {
    match report.notice {
        Some(Notice::SpotWarning(deadline)) => elapsed(deadline, now) > SPOT_GRACE,
        // EC2 may be late with an event, and then goes on listing it.
        Some(Notice::Maintenance(start)) => elapsed(start.max(report.at), now) > MAINTENANCE_GRACE,
        _ => false,
    }
}
