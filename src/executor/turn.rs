//! One writer's turn at one group: its reads, and the writes whose replies may be lost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, Group, GroupName, Instance, InstanceId};
use fleetnode_core::planner::GroupPlan;
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;

use super::gate::Gate;
use super::reconcile::{Retry, Step};
use super::records::Record;
use super::{Action, ActionKind, Executor, Refusal};

/// How long after a write with no reply a read may still not show it.
pub(super) const DOUBT: Duration = Duration::from_secs(15);

/// Deletes come many at once. One read serves those that follow it within this time.
const RECENT: Duration = Duration::from_secs(1);

/// Each fleet that caused a change gets an Event, and a group may hold a thousand fleets.
const MOST_CAUSES: usize = 10;

/// What the executor remembers of a group. Losing it in a restart is safe.
#[derive(Debug, Default)]
pub(super) struct GroupState {
    pub(super) read_at: Option<Timestamp>,
    /// A desired capacity that the group may have although reads do not show it, and until when.
    doubtful_desired: Option<(u32, Timestamp)>,
    /// When fleetnode last raised the group for its floor, while those nodes are on their way.
    pub(super) bought_at: Option<Timestamp>,
    /// When cluster-autoscaler last asked for nodes.
    pub(super) asked_at: Option<Timestamp>,
    /// Since when a failed launch has been left for cluster-autoscaler to see.
    pub(super) failing_since: Option<Timestamp>,
    /// Until when every running instance stays protected, after capacity was cancelled.
    pub(super) shielded_until: Option<Timestamp>,
    pub(super) protected_at: Option<Timestamp>,
    pub(super) lifted_at: Option<Timestamp>,
    /// When each node that is about to be removed was tainted.
    pub(super) tainted: BTreeMap<InstanceId, Timestamp>,
    /// The size that a dry run last said it would set.
    pub(super) rehearsed: Option<u32>,
    pub(super) retries: BTreeMap<Step, Retry>,
}

pub(super) struct Turn<'a> {
    pub(super) executor: &'a Executor,
    pub(super) name: &'a GroupName,
    pub(super) state: OwnedMutexGuard<GroupState>,
    /// When the caller will have given up.
    pub(super) deadline: Option<Timestamp>,
    /// When there will be more to do although nothing changed.
    pub(super) wake: Option<Timestamp>,
}

impl<'a> Turn<'a> {
    pub(super) fn now(&self) -> Timestamp {
        (self.executor.clock)()
    }

    pub(super) fn wake_at(&mut self, at: Timestamp) {
        self.wake = Some(self.wake.map_or(at, |wake| wake.min(at)));
    }

    /// Whether `span` has passed since `since`. If not, the turn is repeated when it has.
    pub(super) fn waited(&mut self, since: Option<Timestamp>, span: Duration) -> bool {
        let due = since.map(|since| after(since, span)).filter(|due| *due > self.now());
        due.map(|due| self.wake_at(due)).is_none()
    }

    /// The right to make one write.
    pub(super) fn write(&self) -> Result<&'a Gate, Refusal> {
        self.in_time()?;
        self.executor.gate.open()
    }

    fn in_time(&self) -> Result<(), Refusal> {
        if self.deadline.is_some_and(|deadline| self.now() > deadline) {
            let message = format!("changes to {} are taking too long; ask again", self.name);
            return Err(Refusal::Unavailable(message));
        }
        Ok(())
    }

    pub(super) fn usable(&self, group: &Group) -> Result<(), Refusal> {
        match &group.refused {
            Some(why) => Err(Refusal::Unsafe(format!("{} cannot be sized: {why}", self.name))),
            None => Ok(()),
        }
    }

    /// The group as last read, with every write since.
    pub(super) fn remembered(&self) -> Result<Arc<Group>, Refusal> {
        let group = self.executor.cloud().group(self.name);
        let group = group.ok_or_else(|| Refusal::UnknownGroup(self.name.clone()))?;
        Ok(self.executor.ledger.restore_tags(group))
    }

    /// The group as the cloud has it now.
    pub(super) async fn read(&mut self) -> Result<Arc<Group>, Refusal> {
        self.in_time()?;
        let group = self.executor.cloud().read(self.name).await?;
        let now = self.now();
        self.state.read_at = Some(now);
        self.state.doubtful_desired.take_if(|(_, until)| *until <= now);
        // The read may have shown that the group lost its tag, and is no longer fleetnode's.
        self.remembered()?;
        self.usable(&group)?;
        Ok(self.executor.ledger.restore_tags(group))
    }

    pub(super) async fn read_unless_recent(&mut self) -> Result<Arc<Group>, Refusal> {
        match self.state.read_at {
            Some(at) if elapsed(at, self.now()) < RECENT => self.remembered(),
            _ => self.read().await,
        }
    }

    /// Refuses while the fate of an earlier write is unknown, so that nothing is lowered twice.
    pub(super) async fn certain(&self, group: &Group) -> Result<(), Refusal> {
        self.executor.ledger.load(&self.executor.gate).await?;
        let Record { ending, lowering, .. } = self.executor.ledger.record(self.name);
        let unsure = |at| self.state.read_at.is_none_or(|read| read < after(at, DOUBT));
        let live = |id| group.instance(id).is_some_and(Instance::is_live);
        let hidden = ending.iter().any(|(id, at)| unsure(*at) && live(id))
            || lowering.is_some_and(|(size, at)| unsure(at) && size < group.desired)
            || self.state.doubtful_desired.is_some_and(|(size, _)| size != group.desired);
        if !hidden {
            return Ok(());
        }
        Err(Refusal::Unavailable(format!(
            "an earlier change to {} may not show yet; ask again in a moment",
            self.name
        )))
    }

    /// Raises desired capacity, never to less than a write with no reply may have left it.
    pub(super) async fn raise_to(&mut self, group: &Group, size: u32) -> Result<u32, Refusal> {
        let doubtful = self.state.doubtful_desired.map_or(0, |(size, _)| size);
        let size = size.max(doubtful.min(group.max()));
        self.set_desired(size).await?;
        self.executor.ledger.change(self.name, |record| record.lowering = None);
        Ok(size)
    }

    pub(super) async fn set_desired(&mut self, size: u32) -> Result<(), Refusal> {
        let result = self.write()?.cloud.set_desired(self.name, size).await;
        match result {
            Ok(()) => self.state.doubtful_desired = None,
            Err(CloudError::Unavailable(_)) => {
                self.state.read_at = None;
                self.state.doubtful_desired = Some((size, after(self.now(), DOUBT)));
            }
            Err(_) => {}
        }
        Ok(result?)
    }

    /// Records a change. Where only the operator can make that possible, it is kept in memory:
    /// a session matters more than what a restart may leave behind.
    pub(super) async fn note(&self, change: impl FnOnce(&mut Record)) -> Result<(), Refusal> {
        self.executor.ledger.change(self.name, change);
        match self.executor.ledger.save(&self.executor.gate).await {
            Err(Refusal::Unsafe(cause)) => tracing::debug!("{cause}"),
            result => result?,
        }
        Ok(())
    }

    /// Says what was done and why. `cause` is the plan whose fleets led to it.
    pub(super) fn report(&self, kind: ActionKind, message: String, cause: Option<&GroupPlan>) {
        let (group, action) = (self.name.as_str(), kind.reason());
        let line = crate::output::plain(&message);
        if kind.is_warning() {
            tracing::warn!(group, action, "{line}");
        } else {
            tracing::info!(group, action, "{line}");
        }
        let shares = cause.map_or(&[][..], |plan| &plan.fleets);
        let growing = shares.iter().any(|share| share.coming > 0);
        let mut causes: Vec<_> = shares.iter().filter(|it| it.coming > 0 || !growing).collect();
        causes.sort_by_key(|share| std::cmp::Reverse((share.coming, share.replicas)));
        let fleets = causes.iter().take(MOST_CAUSES).map(|share| share.fleet.clone()).collect();
        // Nobody need be listening.
        let _ =
            self.executor.actions.send(Action { kind, group: self.name.clone(), message, fleets });
    }
}
