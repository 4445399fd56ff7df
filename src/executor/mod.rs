//! Carries out plans and cluster-autoscaler's requests. Every change to a group is made here.

mod action;
mod backends;
mod cancel;
mod delete;
mod dry_run;
mod error;
mod finish;
mod live;
mod min_size;
mod plan_view;
mod prepull;
mod protect;
mod raise;
mod reconcile;
mod record_cache;
mod records;
mod release;
mod reopen;
mod retire;
mod shrink;
mod terminate;
mod unregistered;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudProvider, Group, GroupName, InstanceId};
use fleetnode_core::gate::{Gate, GateClosed, Permit, Term};
use fleetnode_core::planner::GroupPlan;
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;

pub(crate) use action::{Action, ActionKind};
pub(crate) use backends::{Backends, NodeAccess, RecordStore};
#[cfg(test)]
pub(crate) use dry_run::steps as dry_run_steps;
pub(crate) use error::Refusal;
pub(crate) use live::{LiveNodes, lift_taints};
pub(crate) use plan_view::PlanView;
pub(crate) use prepull::{Installation, Prepull, remove_pulling_pods};
pub(crate) use records::Records;
pub(crate) use release::{Released, release_all};

use delete::Deletion;
use record_cache::RecordCache;
use writer::{GroupState, GroupWriter};

/// How a floor is held, and who removes nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// cluster-autoscaler runs with --cloud-provider=externalgrpc and asks fleetnode
    Plugin,
    /// cluster-autoscaler keeps its AWS provider; the floor is written as each group's MinSize
    Alongside,
    /// cluster-autoscaler does not manage these groups; fleetnode also removes nodes
    Standalone,
}

/// The time now, on a clock that never steps. It need not agree with any other process's.
pub(crate) type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// The wall time at this call, moved on by the monotonic clock alone.
pub(crate) fn steady_clock() -> Clock {
    let (wall, started) = (Timestamp::now(), tokio::time::Instant::now());
    Arc::new(move || after(wall, started.elapsed()))
}

/// What cluster-autoscaler may ask for.
#[derive(Debug, Clone)]
pub(crate) enum Request {
    /// Add this many nodes, less those that fleetnode has already bought for the same pods.
    Increase(u32),
    /// Terminate these instances. With `placeholders`, also cancel all capacity that has none.
    Delete { instances: Vec<InstanceId>, placeholders: bool },
    /// Cancel up to this much capacity that has no instance.
    Decrease(u32),
}

/// Gives the latest plan, once there is one.
type Latest<'a> = &'a (dyn Fn() -> Option<Arc<PlanView>> + Sync);

/// cluster-autoscaler gives a call 5 s. Nothing is begun for it after this long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// How often [`Executor::keep_records`] is to be called.
pub(crate) const CHECK_RECORDS_EVERY: Duration = Duration::from_secs(5);

/// The lowest desired capacity that both the operator and the cloud allow.
fn lowest_size(group: &Group) -> u32 {
    group.min().max(group.cloud.min)
}

pub(crate) struct Executor {
    gate: Gate,
    cloud: Arc<dyn CloudProvider>,
    nodes: Arc<dyn NodeAccess>,
    records: RecordCache,
    mode: Mode,
    clock: Clock,
    /// The latest term, and when it was first seen.
    term: Mutex<Option<(Term, Timestamp)>>,
    /// The lock of a group is held from a read until the writes that rest on it are done.
    groups: Mutex<BTreeMap<GroupName, Arc<tokio::sync::Mutex<GroupState>>>>,
    /// The deletes that wait for a group's lock. Whoever gets it serves them all.
    deletions: Mutex<BTreeMap<GroupName, Vec<Deletion>>>,
    /// Why each group's latest change failed, until one succeeds.
    failures: Mutex<BTreeMap<GroupName, Vec<String>>>,
    actions: broadcast::Sender<Action>,
}

impl Executor {
    pub(crate) fn new(gate: Gate, backends: Backends, mode: Mode, clock: Clock) -> Self {
        let Backends { cloud, nodes, records } = backends;
        let records = RecordCache::new(records, clock.clone());
        let (term, groups, deletions, failures) = Default::default();
        let actions = broadcast::Sender::new(1024);
        Self {
            gate,
            cloud,
            nodes,
            records,
            mode,
            clock,
            term,
            groups,
            deletions,
            failures,
            actions,
        }
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.gate
    }

    /// The provider. Without a permit it can only be read.
    pub(crate) fn cloud(&self) -> &Arc<dyn CloudProvider> {
        &self.cloud
    }

    pub(crate) fn actions(&self) -> broadcast::Receiver<Action> {
        self.actions.subscribe()
    }

    /// The registered groups, each with the operator's own minimum even where its tags are gone.
    pub(crate) fn groups(&self) -> Vec<Arc<Group>> {
        let groups = self.cloud.groups().into_iter();
        self.records.read(|records| groups.map(|group| records.restore_tags(group)).collect())
    }

    /// Reads the records in a new term, writes them again if they were deleted or damaged, and on
    /// a standby follows the leader's. Call it at the start, in each new term, and regularly.
    pub(crate) async fn keep_records(&self) {
        match self.permit() {
            Ok((permit, _)) => self.records.repair(&permit).await,
            Err(_) => self.records.follow(&self.gate).await,
        }
    }

    /// The groups that [`reconcile`](Self::reconcile) has work for: the planned and the recorded.
    pub(crate) fn concerns(&self, view: &PlanView) -> Vec<GroupName> {
        let mut names: Vec<_> =
            self.records.read(|records| records.groups.keys().cloned().collect());
        names.extend(view.groups.iter().map(|group| group.name.clone()));
        names.sort();
        names.dedup();
        let known = |name: &GroupName| names.binary_search(name).is_ok();
        self.groups.lock().retain(|name, state| known(name) || Arc::strong_count(state) > 1);
        self.failures.lock().retain(|name, _| known(name));
        names
    }

    /// Why changes to the group, or to the records, are failing.
    pub(crate) fn failures(&self, name: &GroupName) -> Vec<String> {
        let mut failures = self.failures.lock().get(name).cloned().unwrap_or_default();
        failures.extend(self.records.failure());
        failures
    }

    /// The `minSize` to give cluster-autoscaler for a group.
    pub(crate) fn min_size(&self, view: Option<&PlanView>, group: &Group) -> u32 {
        self.min_size_by(view, view.and_then(|it| it.group_plan(&group.name)), group)
    }

    /// The same, given the group's part of the plan.
    pub(crate) fn min_size_by(
        &self,
        view: Option<&PlanView>,
        plan: Option<&GroupPlan>,
        group: &Group,
    ) -> u32 {
        let trusted = match (self.permit(), view.zip(plan)) {
            (Err(GateClosed::DryRun), _) => return group.min(),
            (Ok((_, since)), Some((view, _))) => self.may_lower(view, since),
            _ => false,
        };
        // The target is below the floor only while the limit on growth holds it back.
        let floor = plan.map_or(0, |plan| plan.floor.min(plan.target));
        let floor = if trusted { floor } else { floor.max(group.desired) };
        floor.max(lowest_size(group)).min(group.max())
    }

    /// Does what cluster-autoscaler asks.
    pub(crate) async fn serve(
        &self,
        name: &GroupName,
        request: Request,
        latest: Latest<'_>,
    ) -> Result<(), Refusal> {
        let deadline = after((self.clock)(), REQUEST_TIMEOUT);
        self.cloud.group(name).ok_or_else(|| Refusal::UnknownGroup(name.clone()))?;
        let (permit, _) = self.permit()?;
        match request {
            Request::Increase(delta) => {
                let mut writer = self.writer(name, permit, Some(deadline)).await;
                let view = writer.admit(latest)?;
                writer.increase(delta, &view).await
            }
            Request::Decrease(delta) => {
                let mut writer = self.writer(name, permit, Some(deadline)).await;
                let view = writer.admit(latest)?;
                writer.decrease(delta, &view).await
            }
            Request::Delete { instances, placeholders } => {
                self.delete(name, (instances, placeholders), permit, deadline, latest).await
            }
        }
    }

    /// A permit, and when its term was first seen.
    fn permit(&self) -> Result<(Permit, Timestamp), GateClosed> {
        let mut term = self.term.lock();
        let permit = self.gate.permit()?;
        term.take_if(|(last, _)| *last != permit.term());
        let (_, since) = *term.get_or_insert_with(|| (permit.term(), (self.clock)()));
        Ok((permit, since))
    }

    /// Whether anything may fall. The last leader may have been holding a floor that this
    /// replica never saw, so each term starts with a hold of its own.
    fn may_lower(&self, view: &PlanView, leading_since: Timestamp) -> bool {
        view.may_lower() && elapsed(leading_since, (self.clock)()) >= view.settings.hold
    }

    /// Waits until nobody else in this process is changing the group.
    async fn writer<'a>(
        &'a self,
        name: &'a GroupName,
        permit: Permit,
        deadline: Option<Timestamp>,
    ) -> GroupWriter<'a> {
        let state = self.groups.lock().entry(name.clone()).or_default().clone();
        let mut state = state.lock_owned().await;
        if permit.check().is_ok() {
            state.enter(permit.term());
        }
        GroupWriter { executor: self, name, permit, state, deadline, may_lower: false, wake: None }
    }
}
