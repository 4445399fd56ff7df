//! What fleetnode has left on the groups, recorded in the cluster before it is done.
//!
//! The cloud cannot say who protected an instance, its reads may not yet show a write, and
//! Terraform deletes tags that it does not know. These records answer for all three, also after a
//! restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Group, GroupName, InstanceId};
use fleetnode_core::min_size::{FloorTags, tagged_min};
use fleetnode_core::time::after;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::backends::RecordStore;
use crate::kubernetes::api::{ApiError, ErrorKind};
use crate::kubernetes::store::version_of;

const VERSION: u64 = 1;

/// How long after a write a read may still not show it.
pub(super) const STALE_READS: Duration = Duration::from_secs(20);

/// How long after it was sent a write with no reply may still take effect.
pub(super) const LATE_WRITES: Duration = Duration::from_secs(60);

/// How long such a write is remembered: until it has landed, and reads have confirmed that.
const UNANSWERED_FOR: Duration = Duration::from_secs(120);

/// The stored document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Records {
    version: u64,
    /// See [`FloorTags::install`].
    pub(super) install: u32,
    pub(super) groups: BTreeMap<GroupName, Record>,
}

/// The values that were sent and have had no reply, each with when it was last sent.
pub(super) type Unanswered = BTreeMap<u32, Timestamp>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// A copy of the tags that hold the operator's minimum, and when it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) min_size: Option<(FloorTags, Timestamp)>,
    /// The group that the copy is of, as against a later one of the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) group_id: Option<String>,
    /// The instances that fleetnode protected.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) protected: BTreeSet<InstanceId>,
    /// The latest instances that it set out to terminate, and when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) ending: BTreeMap<InstanceId, Timestamp>,
    /// The size to which it last set out to cancel capacity, and when, unless it has raised it since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lowering: Option<(u32, Timestamp)>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unanswered_desired: Unanswered,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unanswered_min_size: Unanswered,
    /// By the operator's min that the tags held.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unanswered_tags: Unanswered,
    /// Whether a node of the group may have fleetnode's taint.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) tainted: bool,
}

impl Record {
    /// Forgets the writes that can no longer be on their way, and says when the next is due.
    pub(super) fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        let mut next = None;
        let mut keep = |sent: Timestamp| {
            let due = Some(after(sent, UNANSWERED_FOR)).filter(|due| *due > now);
            next = next.into_iter().chain(due).min();
            due.is_some()
        };
        self.ending.retain(|_, at| keep(*at));
        self.unanswered_desired.retain(|_, at| keep(*at));
        self.unanswered_min_size.retain(|_, at| keep(*at));
        self.unanswered_tags.retain(|_, at| keep(*at));
        self.lowering.take_if(|(_, at)| !keep(*at));
        next
    }

    /// Names a floor that landed late in the copy, so that it is still known as fleetnode's if
    /// the tags are not written before the unanswered write is forgotten.
    pub(super) fn see_min_size(&mut self, listed: u32) {
        if let Some((copy, _)) = &mut self.min_size
            && !copy.names(listed)
            && self.unanswered_min_size.contains_key(&listed)
        {
            copy.old = listed;
        }
    }

    /// Takes over times from another process's clock, which may have been hours ahead or behind.
    pub(super) fn restart_timers(&mut self, now: Timestamp) {
        // A copy with two floors is of a write that nobody saw through.
        let unfinished = self.min_size.filter(|(floors, _)| floors.old != floors.new);
        self.unanswered_min_size.extend(unfinished.map(|(floors, at)| (floors.new, at)));
        // These claim a value as fleetnode's. Made young again, they could claim the operator's.
        (self.unanswered_min_size.values_mut())
            .chain(self.unanswered_tags.values_mut())
            .for_each(|at| *at = now.min(*at));
        // These only make fleetnode wait, so they start again.
        (self.ending.values_mut())
            .chain(self.unanswered_desired.values_mut())
            .chain(self.lowering.iter_mut().map(|(_, at)| at))
            .chain(self.min_size.iter_mut().map(|(_, at)| at))
            .for_each(|at| *at = now);
    }

    /// The copy of the tags, unless the group has been deleted and made again since.
    pub(super) fn copy_for(&self, group: &Group) -> Option<FloorTags> {
        let replaced = self.group_id.as_ref().zip(group.id.as_ref()).is_some_and(|(a, b)| a != b);
        self.min_size.filter(|_| !replaced).map(|(floors, _)| floors)
    }

    /// Whether a write of `MinSize` or of the tags may still land.
    pub(super) fn floor_may_land(&self) -> bool {
        !self.unanswered_min_size.is_empty() || !self.unanswered_tags.is_empty()
    }

    pub(super) fn forget_min_size(&mut self) {
        (self.min_size, self.group_id, self.unanswered_min_size, self.unanswered_tags) =
            Default::default();
    }
}

impl Records {
    pub(super) fn new(install: u32) -> Self {
        Self { version: VERSION, install, groups: BTreeMap::new() }
    }

    /// The stored records; `None` if there are none, or they are damaged.
    pub(crate) async fn load(store: &dyn RecordStore) -> Result<Option<Self>, ApiError> {
        let Some(document) = store.load().await? else { return Ok(None) };
        Self::check_version(&document)?;
        let read = serde_json::from_slice(&document);
        Ok(read.inspect_err(|error| tracing::debug!("damaged records: {error}")).ok())
    }

    pub(super) fn check_version(document: &[u8]) -> Result<(), ApiError> {
        let Some(later) = version_of(document).filter(|it| *it > VERSION) else { return Ok(()) };
        let message = format!(
            "the stored records have version {later}, from a later fleetnode, and are left as they \
             are; run that fleetnode again, or delete their ConfigMap"
        );
        Err(ApiError::new(ErrorKind::Invalid, message))
    }

    /// Whether another installation of fleetnode wrote the group's tags.
    pub(super) fn is_foreign(&self, group: &Group) -> bool {
        FloorTags::read(&group.tags).is_some_and(|floors| floors.install != self.install)
    }

    /// The group with its two tags as they should be, where they were deleted or are out of date.
    pub(crate) fn restore_tags(&self, mut group: Arc<Group>) -> Arc<Group> {
        let record = self.groups.get(&group.name).filter(|_| !self.is_foreign(&group));
        let Some((record, copy)) = record.and_then(|it| Some((it, it.copy_for(&group)?))) else {
            return group;
        };
        let (tagged, min) = (FloorTags::read(&group.tags), group.cloud.min);
        // A write that lands late brings back an earlier min, or a floor that the tags do not name.
        let edited = tagged_min(&group.tags).filter(|it| !record.unanswered_tags.contains_key(it));
        let mut floors =
            FloorTags { operator: edited.unwrap_or(copy.operator), ..tagged.unwrap_or(copy) };
        if !floors.names(min) && copy.names(min) {
            floors = copy;
        } else if !floors.names(min) && record.unanswered_min_size.contains_key(&min) {
            floors.old = min;
        }
        if tagged != Some(floors) {
            Arc::make_mut(&mut group).tags.extend(floors.tags());
        }
        group
    }

    pub(super) fn change(&mut self, name: &GroupName, change: impl FnOnce(&mut Record)) {
        let mut record = self.groups.remove(name).unwrap_or_default();
        change(&mut record);
        if record != Record::default() {
            self.groups.insert(name.clone(), record);
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        // Maps with text or numbers as keys always serialise.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_stays_readable() {
        let stored = r#"{"version":1,"install":7,"groups":{"games":{"minSize":[{"operator":2,"old":2,"new":9,"install":7},"2026-01-02T03:04:05Z"],"protected":["i-1"],"ending":{"i-2":"2026-01-02T03:04:06Z"},"lowering":[4,"2026-01-02T03:04:07Z"]}}}"#;
        let records: Records = serde_json::from_str(stored).unwrap();
        let record = &records.groups["games"];
        assert_eq!(
            record.min_size.unwrap().0,
            FloorTags { operator: 2, old: 2, new: 9, install: 7 }
        );
        assert!(record.protected.contains("i-1"));
        assert_eq!(records.encode(), stored.as_bytes());
    }

    #[test]
    fn a_new_term_does_not_claim_a_min_size_that_was_sent_long_ago() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let unanswered_min_size = [(2, at(0)), (3, at(990)), (4, at(90_000))].into();
        let mut record = Record { unanswered_min_size, ..Default::default() };
        record.restart_timers(at(1000));
        record.expire(at(1000));
        assert_eq!(record.unanswered_min_size, Unanswered::from([(3, at(990)), (4, at(1000))]));
    }

    #[test]
    fn a_floor_that_was_seen_to_land_late_is_remembered_and_an_edit_is_not() {
        let sent = Timestamp::UNIX_EPOCH;
        let min_size = Some((FloorTags { operator: 1, old: 1, new: 7, install: 7 }, sent));
        let unanswered_min_size = [(8, sent)].into();
        let mut record = Record { min_size, unanswered_min_size, ..Default::default() };
        record.see_min_size(8);
        record.see_min_size(3);
        record.expire(after(sent, UNANSWERED_FOR));
        assert_eq!(
            record.min_size.unwrap().0,
            FloorTags { operator: 1, old: 8, new: 7, install: 7 }
        );
    }

    #[test]
    fn the_optional_fields_of_version_1_stay_readable() {
        let stored = r#"{"version":1,"install":7,"groups":{"games":{"groupId":"arn:1","unansweredDesired":{"6":"2026-01-02T03:04:05Z"},"unansweredMinSize":{"5":"2026-01-02T03:04:05Z"},"unansweredTags":{"2":"2026-01-02T03:04:05Z"},"tainted":true}}}"#;
        let records: Records = serde_json::from_str(stored).unwrap();
        assert_eq!(records.encode(), stored.as_bytes());
    }
}
