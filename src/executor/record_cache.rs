//! The working copy of the records: read once in each term, and stored after each change.

use std::sync::Arc;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::gate::{Gate, Permit, Term};
use parking_lot::Mutex;

use super::backends::RecordStore;
use super::records::{Record, Records};
use super::{Clock, Refusal};
use crate::kubernetes::api::{ApiError, ErrorKind};

pub(super) struct RecordCache {
    store: Arc<dyn RecordStore>,
    clock: Clock,
    state: Mutex<State>,
    /// The revision that the cluster is known to hold. Groups that wait for the lock share a write.
    stored: tokio::sync::Mutex<Option<u64>>,
}

struct State {
    records: Records,
    /// Grows with each change.
    revision: u64,
    /// The term in which the records were read. A copy from any other must not be written back.
    term: Option<Term>,
    /// Whether `records.install` is known.
    identified: bool,
    /// Whether the stored records could not be read, so that this copy may lack some of theirs.
    incomplete: bool,
    /// Why the records cannot be stored, while only the operator can mend that.
    failure: Option<String>,
}

impl RecordCache {
    pub(super) fn new(store: Arc<dyn RecordStore>, clock: Clock) -> Self {
        let (revision, term, identified, incomplete, failure) = Default::default();
        let records = Records::new(0);
        let state = State { records, revision, term, identified, incomplete, failure };
        Self { store, clock, state: Mutex::new(state), stored: Default::default() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Records) -> T) -> T {
        read(&self.state.lock().records)
    }

    pub(super) fn get(&self, name: &GroupName) -> Record {
        self.read(|records| records.groups.get(name).cloned().unwrap_or_default())
    }

    /// Changes a group's record in memory.
    pub(super) fn change(&self, name: &GroupName, change: impl FnOnce(&mut Record)) {
        let mut state = self.state.lock();
        let before = state.records.groups.get(name).cloned();
        state.records.change(name, change);
        if state.records.groups.get(name) != before.as_ref() {
            state.revision += 1;
        }
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    pub(super) fn is_loaded(&self, permit: &Permit) -> bool {
        self.state.lock().term == Some(permit.term())
    }

    /// Reads the records, unless that has been done in this term. Where only the operator can
    /// make that possible, the term goes on from memory: sessions must be protected all the same.
    pub(super) async fn load(&self, permit: &Permit) -> Result<(), Refusal> {
        if self.is_loaded(permit) {
            return Ok(());
        }
        let mut stored = self.stored.lock().await;
        permit.check()?;
        if !self.is_loaded(permit) {
            match self.read_as_leader(&mut stored).await {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => self.fail(&error),
                Ok(()) => {}
            }
            self.state.lock().term = Some(permit.term());
        }
        Ok(())
    }

    /// Returns once the cluster holds every change so far.
    pub(super) async fn save(&self, permit: &Permit) -> Result<(), Refusal> {
        let mut stored = self.stored.lock().await;
        if !self.is_loaded(permit) {
            return Err(Refusal::Unavailable("the records have not been read yet".to_owned()));
        }
        let saved = self.write(permit, &mut stored).await;
        match &saved {
            Ok(()) => self.state.lock().failure = None,
            Err(error) if !error.is_transient() => self.fail(error),
            Err(_) => {}
        }
        Ok(saved?)
    }

    /// Stores changes that nothing waits for, unless a write is under way or is bound to fail.
    pub(super) async fn flush(&self, permit: &Permit) {
        let revision = Some(self.state.lock().revision);
        let behind = self.stored.try_lock().is_ok_and(|stored| *stored != revision);
        if behind && self.failure().is_none() {
            // The next repair tries again.
            let _ = self.save(permit).await;
        }
    }

    /// Makes the cluster hold this copy, whatever has happened to its ConfigMap.
    pub(super) async fn repair(&self, permit: &Permit) {
        let repair = async {
            self.load(permit).await?;
            let mut stored = self.stored.lock().await;
            let expected = {
                let state = self.state.lock();
                (*stored == Some(state.revision)).then(|| state.records.encode())
            };
            let found = self.store.load().await?;
            if found.as_deref().is_some_and(|document| Records::check_version(document).is_err()) {
                (*stored, self.state.lock().incomplete) = (None, true);
            } else if expected.is_some() && found != expected {
                tracing::warn!("the records of the groups were deleted or changed; storing them");
                *stored = None;
            }
            drop(stored);
            self.save(permit).await
        };
        match repair.await {
            Err(Refusal::Unavailable(cause)) => tracing::warn!("{cause}"),
            // A permission that has gone shows at the next write.
            Err(cause) => tracing::debug!("{cause}"),
            Ok(()) => {}
        }
    }

    /// Takes the leader's records, for planning while this replica may not write.
    pub(super) async fn follow(&self, gate: &Gate) {
        let _stored = self.stored.lock().await;
        if gate.permit().is_err()
            && let Ok(Some(mut records)) = Records::load(&*self.store).await
        {
            // The leader clears these as its replies come.
            records.groups.values_mut().for_each(|record| record.unanswered_desired.clear());
            self.adopt(records);
            self.state.lock().failure = None;
        }
    }

    async fn read_as_leader(&self, stored: &mut Option<u64>) -> Result<(), ApiError> {
        *stored = None;
        self.state.lock().incomplete = true;
        let loaded = Records::load(&*self.store).await;
        let identified = self.state.lock().identified;
        if !identified
            && loaded.as_ref().map_or_else(|error| !error.is_transient(), Option::is_none)
        {
            let install = self.store.installation().await?;
            let mut state = self.state.lock();
            (state.records.install, state.identified) = (install, true);
        }
        match loaded? {
            Some(records) => self.adopt(records),
            None => tracing::info!(
                "the cluster has no readable records of the groups; scale-in protection that this \
                 process does not know of counts as someone else's"
            ),
        }
        self.state.lock().incomplete = false;
        Ok(())
    }

    /// Replaces the copy, but for what only this process can know.
    fn adopt(&self, mut records: Records) {
        let now = (self.clock)();
        records.groups.values_mut().for_each(|record| record.restart_timers(now));
        let mut state = self.state.lock();
        for (name, mine) in std::mem::take(&mut state.records.groups) {
            records.change(&name, |record| {
                record.unanswered_desired.extend(mine.unanswered_desired);
                if state.failure.is_some() {
                    record.protected.extend(mine.protected);
                    record.ending.extend(mine.ending);
                }
            });
        }
        (state.records, state.identified) = (records, true);
    }

    async fn write(&self, permit: &Permit, stored: &mut Option<u64>) -> Result<(), ApiError> {
        let incomplete = self.state.lock().incomplete;
        if incomplete {
            self.read_as_leader(stored).await?;
        }
        let (revision, document) = {
            let state = self.state.lock();
            if *stored == Some(state.revision) {
                return Ok(());
            }
            (state.revision, state.records.encode())
        };
        // After a lost reply the cluster may hold either.
        *stored = None;
        permit.check().map_err(|closed| ApiError::new(ErrorKind::Other, closed.to_string()))?;
        self.store.save(permit, document).await?;
        *stored = Some(revision);
        Ok(())
    }

    fn fail(&self, error: &ApiError) {
        let failure = format!("cannot keep the records of the groups: {error}");
        if self.state.lock().failure.replace(failure.clone()).as_ref() != Some(&failure) {
            tracing::warn!("{failure}; a restart would leave scale-in protection behind");
        }
    }
}
