//! Releases a group that is no longer registered, or can no longer be sized, while `run` runs.

use std::time::Duration;

use fleetnode_core::cloud::CloudError;

use super::protect::{FORGET_AFTER, running_among};
use super::records::{LATE_WRITES, Record};
use super::writer::GroupWriter;
use super::{PlanView, Refusal};

/// How often to look again at what could not be undone, such as an instance on standby.
const RECHECK_EVERY: Duration = Duration::from_secs(10);

impl GroupWriter<'_> {
    pub(super) async fn release_unregistered(&mut self, view: &PlanView) -> Result<(), Refusal> {
        if self.record() == Record::default()
            || !self.may_lower
            || !self.waited(self.state.released_at, RECHECK_EVERY)
        {
            return Ok(());
        }
        self.release_what_is_there(view).await?;
        self.state.released_at = Some(self.now());
        self.waited(self.state.released_at, RECHECK_EVERY);
        Ok(())
    }

    async fn release_what_is_there(&mut self, view: &PlanView) -> Result<(), Refusal> {
        let group = match self.cloud().read(self.name).await {
            Err(CloudError::NotFound(_)) => {
                let now = self.now();
                let since = *self.state.gone_since.get_or_insert(now);
                if self.waited(Some(since), FORGET_AFTER) {
                    self.change_record(|record| *record = Record::default());
                }
                return Ok(());
            }
            group => group?,
        };
        self.state.gone_since = None;
        // The read registers a group that a listing had only left out.
        if self.cloud().group(self.name).is_some_and(|group| group.refused.is_none()) {
            return Ok(());
        }
        self.open_all(&group, view).await?;
        self.restore_min_size(&group).await?;
        self.lift_taints(&group, view, &[]).await?;
        self.forget_departed(&group);
        let record = self.record();
        if record.unanswered_desired.is_empty()
            && self.waited(record.lowering.map(|(_, at)| at), LATE_WRITES)
            && self.waited(self.state.protect_unanswered_at, LATE_WRITES)
        {
            let ids = running_among(&group, &record.protected);
            self.lift(&ids, "fleetnode no longer sizes the group").await?;
        }
        Ok(())
    }
}
