//! The one writer of one group: its reads, its timers, and its writes of desired capacity.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudProvider, Group, GroupName, Instance, InstanceId};
use fleetnode_core::gate::{Permit, Term};
use fleetnode_core::min_size::FloorTags;
use fleetnode_core::planner::{GroupPlan, Ownership};
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;

use super::reconcile::{Retry, Step};
use super::records::{Record, STALE_READS};
use super::retire::RetireState;
use super::{Action, ActionKind, Executor, Latest, PlanView, Refusal};

/// Deletes come many at once. One read serves those that follow it within this time.
const RECENT: Duration = Duration::from_secs(1);

/// Each fleet that caused a change gets an Event, and a group may hold a thousand fleets.
const MOST_CAUSES: usize = 10;

/// What the executor remembers of a group during one term.
#[derive(Debug, Default)]
pub(super) struct GroupState {
    term: Option<Term>,
    pub(super) read_at: Option<Timestamp>,
    /// When fleetnode last raised the group for its floor, while those nodes are on their way.
    pub(super) bought_at: Option<Timestamp>,
    /// The size of its last raise that went past the floor, and when that was.
    pub(super) raised_past_floor: Option<(u32, Timestamp)>,
    /// When it last raised the group beside cluster-autoscaler, and `MinSize` could not follow.
    pub(super) raised_bare_at: Option<Timestamp>,
    /// The tags last written, once the cloud has said that `MinSize` followed them.
    pub(super) min_size_set: Option<FloorTags>,
    /// When cluster-autoscaler last asked for nodes.
    pub(super) asked_at: Option<Timestamp>,
    /// Since when a failed launch has been left for cluster-autoscaler to see.
    pub(super) failing_since: Option<Timestamp>,
    pub(super) protected_at: Option<Timestamp>,
    /// When a call to protect instances last had no reply.
    pub(super) protect_unanswered_at: Option<Timestamp>,
    pub(super) lifted_at: Option<Timestamp>,
    /// Since when each instance that fleetnode protected has not been listed.
    pub(super) absent: BTreeMap<InstanceId, Timestamp>,
    /// The instances whose terminate call has had no reply, and when it was sent. The provider takes
    /// one for terminating if a listing then leaves it out, and it may come back.
    pub(super) maybe_ended: BTreeMap<InstanceId, Timestamp>,
    /// Since when the cloud has said that the group does not exist.
    pub(super) gone_since: Option<Timestamp>,
    /// When the group was last released as far as it could be.
    pub(super) released_at: Option<Timestamp>,
    /// When each node that is about to be removed was tainted.
    pub(super) tainted: BTreeMap<InstanceId, Timestamp>,
    pub(super) retire: RetireState,
    /// What a dry run last said it would do.
    pub(super) dry_run_steps: BTreeSet<String>,
    pub(super) retries: BTreeMap<Step, Retry>,
}

impl GroupState {
    /// Starts afresh in a new term, since another leader may have acted in between.
    pub(super) fn enter(&mut self, term: Term) {
        if self.term != Some(term) {
            // This process's provider outlasts the term, and so does what it may have got wrong.
            let maybe_ended = std::mem::take(&mut self.maybe_ended);
            *self = Self { term: Some(term), maybe_ended, ..Self::default() };
        }
    }
}

pub(super) struct GroupWriter<'a> {
    pub(super) executor: &'a Executor,
    pub(super) name: &'a GroupName,
    pub(super) permit: Permit,
    pub(super) state: OwnedMutexGuard<GroupState>,
    /// When the caller will have given up.
    pub(super) deadline: Option<Timestamp>,
    /// Whether the plan may be trusted to take anything away.
    pub(super) may_lower: bool,
    /// When there will be more to do although nothing changed.
    pub(super) wake: Option<Timestamp>,
}

impl<'a> GroupWriter<'a> {
    pub(super) fn now(&self) -> Timestamp {
        (self.executor.clock)()
    }

    pub(super) fn cloud(&self) -> &'a dyn CloudProvider {
        &*self.executor.cloud
    }

    /// Whether `span` has passed since `since`. If not, the group is looked at again when it has.
    pub(super) fn waited(&mut self, since: Option<Timestamp>, span: Duration) -> bool {
        let due = since.map(|since| after(since, span)).filter(|due| *due > self.now());
        self.wake = self.wake.into_iter().chain(due).min();
        due.is_none()
    }

    /// Sends one write, if the caller still waits and the term still lasts.
    pub(super) async fn send<T, E: Into<Refusal>>(
        &self,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Refusal> {
        self.in_time()?;
        self.permit.send(write).await?.map_err(Into::into)
    }

    fn in_time(&self) -> Result<(), Refusal> {
        if self.deadline.is_some_and(|deadline| self.now() > deadline) {
            let message = format!("changes to {} are taking too long; ask again", self.name);
            return Err(Refusal::Unavailable(message));
        }
        Ok(())
    }

    /// The latest plan, if it lets cluster-autoscaler change this group.
    pub(super) fn admit(&self, latest: Latest<'_>) -> Result<Arc<PlanView>, Refusal> {
        self.sizable(&*self.cached()?)?;
        let name = self.name;
        let view = latest();
        match view.as_ref().and_then(|it| Some((it, &it.group_plan(name)?.ownership))) {
            Some((view, Ownership::Ours)) => Ok(view.clone()),
            Some((_, why)) => Err(Refusal::Unsafe(format!("{name} is left alone, because {why}"))),
            None => Err(Refusal::Unavailable(format!("{name} has no plan yet; ask again"))),
        }
    }

    fn sizable(&self, group: &Group) -> Result<(), Refusal> {
        match &group.refused {
            Some(why) => Err(Refusal::Unsafe(format!("{} cannot be sized: {why}", self.name))),
            None => Ok(()),
        }
    }

    /// The group as last read, with every write since.
    pub(super) fn listed(&self) -> Result<Arc<Group>, Refusal> {
        self.cloud().group(self.name).ok_or_else(|| Refusal::UnknownGroup(self.name.clone()))
    }

    /// The same, with its tags restored from the records.
    pub(super) fn cached(&self) -> Result<Arc<Group>, Refusal> {
        let group = self.listed()?;
        Ok(self.executor.records.read(|records| records.restore_tags(group)))
    }

    /// The group as the cloud has it now.
    pub(super) async fn read(&mut self) -> Result<Arc<Group>, Refusal> {
        self.in_time()?;
        self.cloud().read(self.name).await?;
        self.state.read_at = Some(self.now());
        // The read may have shown that the group lost its tag, and is no longer fleetnode's.
        let group = self.cached()?;
        self.sizable(&group)?;
        Ok(group)
    }

    pub(super) async fn read_unless_recent(&mut self) -> Result<Arc<Group>, Refusal> {
        match self.state.read_at {
            Some(at) if elapsed(at, self.now()) < RECENT => self.cached(),
            _ => self.read().await,
        }
    }

    /// Refuses while the group may not be as it was read, so that nothing is lowered twice.
    pub(super) async fn check_settled(&self, group: &Group) -> Result<(), Refusal> {
        self.executor.records.load(&self.permit).await?;
        let Record { ending, lowering, unanswered_desired, .. } = self.record();
        let unsure = |at| self.state.read_at.is_none_or(|read| read < after(at, STALE_READS));
        let live = |id| group.instance(id).is_some_and(Instance::is_live);
        let hidden = group.unconfirmed
            || ending.iter().any(|(id, at)| unsure(*at) && live(id))
            || lowering.is_some_and(|(size, at)| unsure(at) && size < group.desired)
            || unanswered_desired.iter().any(|(size, at)| unsure(*at) && *size != group.desired);
        if hidden { Err(self.unsettled()) } else { Ok(()) }
    }

    pub(super) fn unsettled(&self) -> Refusal {
        Refusal::Unavailable(format!(
            "an earlier change to {} may not show yet; ask again in a moment",
            self.name
        ))
    }

    /// Sets desired capacity, and with `min_size` that too in the same call. It is sent once.
    pub(super) async fn set_desired(
        &mut self,
        size: u32,
        min_size: Option<u32>,
    ) -> Result<(), Refusal> {
        let (earlier, now) = (self.record().unanswered_desired.contains_key(&size), self.now());
        self.change_record(|record| record.unanswered_desired.extend([(size, now)]));
        let (cloud, name) = (self.cloud(), self.name);
        let write = match min_size {
            Some(min) => cloud.set_min_and_desired(&self.permit, name, min, size),
            None => cloud.set_desired(&self.permit, name, size),
        };
        // The next leader must know of the write, but a raise does not wait for the API server.
        let store = async {
            let _ = self.executor.records.save(&self.permit).await;
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            never = store => never,
            result = self.send(write) => result,
        };
        if earlier || result.as_ref().is_err_and(Refusal::is_unanswered) {
            self.state.read_at = None;
        } else {
            self.change_record(|record| record.unanswered_desired.retain(|sent, _| *sent != size));
        }
        result
    }

    pub(super) fn record(&self) -> Record {
        self.executor.records.get(self.name)
    }

    pub(super) fn change_record(&self, change: impl FnOnce(&mut Record)) {
        self.executor.records.change(self.name, change);
    }

    /// Changes the record and stores it. Where only the operator can make that possible, it is
    /// kept in memory: a session matters more than what a restart may leave behind.
    pub(super) async fn save_record(
        &self,
        change: impl FnOnce(&mut Record),
    ) -> Result<(), Refusal> {
        self.executor.records.load(&self.permit).await?;
        self.change_record(change);
        match self.executor.records.save(&self.permit).await {
            Err(Refusal::Unsafe(_)) => Ok(()),
            result => result,
        }
    }

    /// Says what was done and why. `cause` is the plan whose fleets led to it.
    pub(super) fn report(&self, kind: ActionKind, message: String, cause: Option<&GroupPlan>) {
        self.publish(kind, message, cause, None);
    }

    /// Says what was done to one node, and why.
    pub(super) fn report_on(&self, node: &Arc<str>, kind: ActionKind, message: String) {
        self.publish(kind, message, None, Some(node.clone()));
    }

    fn publish(
        &self,
        kind: ActionKind,
        message: String,
        cause: Option<&GroupPlan>,
        node: Option<Arc<str>>,
    ) {
        let shares = cause.map_or(&[][..], |plan| &plan.fleets);
        let growing = shares.iter().any(|share| share.coming > 0);
        let mut causes: Vec<_> = shares.iter().filter(|it| it.coming > 0 || !growing).collect();
        causes.sort_by_key(|share| std::cmp::Reverse((share.coming, share.replicas)));
        let fleets = causes.iter().take(MOST_CAUSES).map(|share| share.fleet.clone()).collect();
        let reasons = cause.filter(|_| kind == ActionKind::Raised).map(|it| it.reasons.clone());
        let (group, reasons) = (self.name.clone(), reasons.unwrap_or_default());
        let action = Action { kind, group, message, reasons, fleets, node };
        let (group, line) = (self.name.as_str(), crate::output::plain(&action.text(None)));
        if kind.is_warning() {
            tracing::warn!(group, action = kind.reason(), "{line}");
        } else {
            tracing::info!(group, action = kind.reason(), "{line}");
        }
        // Nobody need be listening.
        let _ = self.executor.actions.send(action);
    }
}
