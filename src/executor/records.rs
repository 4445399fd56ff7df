//! What fleetnode has left on the groups, recorded in the cluster before it is done.
//!
//! The cloud cannot say who protected an instance, its reads may not yet show a removal, and
//! Terraform deletes tags that it does not know. These records answer for all three, also after a
//! restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fleetnode_core::cloud::{Group, GroupName, InstanceId};
use fleetnode_core::min_size::Marks;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Refusal;
use super::access::Shelf;
use super::gate::Gate;
use crate::kubernetes::store::ApiError;

const VERSION: u32 = 1;

/// The stored document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Records {
    version: u32,
    /// Chosen at random once; see [`Marks::install`].
    pub(super) install: u32,
    pub(super) groups: BTreeMap<GroupName, Record>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// A copy of the tags that hold the operator's minimum, and when it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) min_size: Option<(Marks, Timestamp)>,
    /// The instances that fleetnode protected.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) protected: BTreeSet<InstanceId>,
    /// The latest instances that it set out to terminate, and when.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) ending: BTreeMap<InstanceId, Timestamp>,
    /// The size to which it last set out to cancel capacity, and when, unless it has raised it since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lowering: Option<(u32, Timestamp)>,
}

impl Records {
    fn new() -> Self {
        Self { version: VERSION, install: fastrand::u32(..), groups: BTreeMap::new() }
    }

    /// The stored records; `None` if there are none, or none that can be read.
    pub(crate) async fn load(shelf: &dyn Shelf) -> Result<Option<Self>, ApiError> {
        let Some(document) = shelf.load().await? else { return Ok(None) };
        let cause = match serde_json::from_slice::<Self>(&document) {
            Ok(records) if records.version == VERSION => return Ok(Some(records)),
            Ok(records) => format!("they have version {}", records.version),
            Err(error) => error.to_string(),
        };
        tracing::warn!(
            "cannot read the records of the groups ({cause}), so scale-in protection that \
             fleetnode set earlier now counts as someone else's; lift it by hand"
        );
        Ok(None)
    }

    /// The group with its two tags put back from the copy, if it has lost them.
    pub(crate) fn restore_tags(&self, mut group: Arc<Group>) -> Arc<Group> {
        if let Some((marks, _)) = self.groups.get(&group.name).and_then(|record| record.min_size)
            && Marks::read(&group.tags).is_none()
        {
            Arc::make_mut(&mut group).tags.extend(marks.tags());
        }
        group
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        // Maps with text keys and plain values always serialise.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// The working copy of the records.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    current: Mutex<Option<Records>>,
    /// Whether it was read in this term of leadership. Any other copy must never be written back.
    ours: AtomicBool,
    /// What the cluster is known to hold. Groups that wait for the lock share one write.
    stored: tokio::sync::Mutex<Option<Records>>,
}

impl Ledger {
    /// Reads the records, unless this leader has done so.
    pub(super) async fn load(&self, gate: &Gate) -> Result<(), Refusal> {
        if self.is_ours() {
            return Ok(());
        }
        let mut stored = self.stored.lock().await;
        if !self.is_ours() {
            let leads = gate.open().is_ok();
            *stored = match Records::load(&*gate.shelf).await {
                Err(error) if !error.transient => {
                    tracing::warn!("{error}; `fleetnode doctor` says how to mend it");
                    None
                }
                loaded => loaded?,
            };
            *self.current.lock() = Some(stored.clone().unwrap_or_else(Records::new));
            self.ours.store(leads, SeqCst);
        }
        Ok(())
    }

    pub(super) fn is_ours(&self) -> bool {
        self.ours.load(SeqCst)
    }

    /// Notes that another leader may change the stored records.
    pub(super) fn yield_up(&self) {
        self.ours.store(false, SeqCst);
    }

    pub(super) fn read<T: Default>(&self, read: impl FnOnce(&Records) -> T) -> T {
        self.current.lock().as_ref().map(read).unwrap_or_default()
    }

    pub(super) fn record(&self, name: &GroupName) -> Record {
        self.read(|records| records.groups.get(name).cloned().unwrap_or_default())
    }

    pub(super) fn restore_tags(&self, group: Arc<Group>) -> Arc<Group> {
        match &*self.current.lock() {
            Some(records) => records.restore_tags(group),
            None => group,
        }
    }

    /// Changes a group's record in memory.
    pub(super) fn change(&self, name: &GroupName, change: impl FnOnce(&mut Record)) {
        if let Some(records) = &mut *self.current.lock() {
            change(records.groups.entry(name.clone()).or_default());
            records.groups.retain(|_, record| *record != Record::default());
        }
    }

    /// Returns once the cluster holds every change so far.
    pub(super) async fn save(&self, gate: &Gate) -> Result<(), Refusal> {
        let mut stored = self.stored.lock().await;
        let current = self.current.lock().clone().filter(|_| self.is_ours());
        let current = current.ok_or(Refusal::NotLeader)?;
        if stored.as_ref() != Some(&current) {
            // After a lost reply the cluster may hold either.
            *stored = None;
            gate.open()?.shelf.save(current.encode()).await?;
            *stored = Some(current);
        }
        Ok(())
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
        assert_eq!(record.min_size.unwrap().0, Marks { operator: 2, old: 2, new: 9, install: 7 });
        assert!(record.protected.contains("i-1"));
        assert_eq!(records.encode(), stored.as_bytes());
    }
}
