//! Carries out plans and cluster-autoscaler's requests. Every change to the cloud is made here.

mod access;
mod action;
mod cancel;
mod error;
mod gate;
mod live;
mod min_size;
mod outlook;
mod protect;
mod raise;
mod reconcile;
mod records;
mod release;
mod remove;
mod shrink;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudProvider, Group, GroupName, InstanceId};
use fleetnode_core::planner::GroupPlan;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;

pub(crate) use access::{NodeAccess, Shelf};
pub(crate) use action::{Action, ActionKind};
pub(crate) use error::Refusal;
pub(crate) use gate::Gate;
pub(crate) use live::LiveNodes;
pub(crate) use outlook::Outlook;
pub(crate) use records::Records;
pub(crate) use release::release_all;

use records::Ledger;
use turn::{GroupState, Turn};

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

/// The time now.
pub(crate) type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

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

/// cluster-autoscaler gives a call 5 s. Nothing is begun for it after this long.
const PATIENCE: Duration = Duration::from_secs(4);

/// The lowest desired capacity that both the operator and the cloud allow.
fn least(group: &Group) -> u32 {
    group.min().max(group.cloud.min)
}

pub(crate) struct Executor {
    gate: Gate,
    mode: Mode,
    clock: Clock,
    ledger: Ledger,
    /// The lock of a group is held from a read until the writes that rest on it are done.
    groups: Mutex<BTreeMap<GroupName, Arc<tokio::sync::Mutex<GroupState>>>>,
    /// Why each group's latest change failed, until one succeeds.
    failures: Mutex<BTreeMap<GroupName, Vec<String>>>,
    actions: broadcast::Sender<Action>,
}

impl Executor {
    pub(crate) fn new(gate: Gate, mode: Mode, clock: Clock) -> Self {
        let (ledger, groups, failures) = Default::default();
        Self { gate, mode, clock, ledger, groups, failures, actions: broadcast::Sender::new(1024) }
    }

    /// The provider, for reading.
    pub(crate) fn cloud(&self) -> &Arc<dyn CloudProvider> {
        &self.gate.cloud
    }

    pub(crate) fn actions(&self) -> broadcast::Receiver<Action> {
        self.actions.subscribe()
    }

    /// Whether this process may write now.
    pub(crate) fn writes(&self) -> bool {
        self.gate.open().is_ok()
    }

    /// The registered groups, each with the operator's own minimum even where its tags are gone.
    pub(crate) fn groups(&self) -> Vec<Arc<Group>> {
        self.cloud().groups().into_iter().map(|group| self.ledger.restore_tags(group)).collect()
    }

    /// Reads the records. Call it at the start and whenever leadership changes.
    pub(crate) async fn take_over(&self) {
        if !self.writes() {
            self.ledger.yield_up();
        }
        let loaded = self.ledger.load(&self.gate).await;
        // Stored at once, they tell `release` that tags with another mark are not ours.
        if let Err(error) = loaded.and(self.ledger.save(&self.gate).await)
            && self.writes()
        {
            tracing::warn!("{error}");
        }
    }

    /// The groups that [`reconcile`](Self::reconcile) has work for: the planned and the abandoned.
    pub(crate) fn concerns(&self, outlook: &Outlook) -> Vec<GroupName> {
        let mut names: Vec<_> =
            self.ledger.read(|records| records.groups.keys().cloned().collect());
        names.extend(outlook.groups.iter().map(|group| group.name.clone()));
        names.sort();
        names.dedup();
        let known = |name: &GroupName| names.binary_search(name).is_ok();
        self.groups.lock().retain(|name, state| known(name) || Arc::strong_count(state) > 1);
        self.failures.lock().retain(|name, _| known(name));
        names
    }

    /// Why changes to the group are failing, if they are.
    pub(crate) fn failures(&self, name: &GroupName) -> Vec<String> {
        self.failures.lock().get(name).cloned().unwrap_or_default()
    }

    /// The `minSize` to give cluster-autoscaler for a group.
    pub(crate) fn min_size(&self, outlook: Option<&Outlook>, group: &Group) -> u32 {
        self.min_size_by(outlook, outlook.and_then(|it| it.group_plan(&group.name)), group)
    }

    /// The same, given the group's part of the outlook's plan.
    pub(crate) fn min_size_by(
        &self,
        outlook: Option<&Outlook>,
        plan: Option<&GroupPlan>,
        group: &Group,
    ) -> u32 {
        if self.gate.dry_run {
            return group.min();
        }
        // The target is below the floor only while the limit on growth holds it back.
        let floor = plan.map_or(0, |plan| plan.floor.min(plan.target));
        let trusted = plan.is_some() && outlook.is_some_and(Outlook::may_lower);
        let floor = if trusted { floor } else { floor.max(group.desired) };
        floor.max(least(group)).min(group.max())
    }

    /// Does what cluster-autoscaler asks. `latest` gives the outlook, once there is one.
    pub(crate) async fn serve(
        &self,
        name: &GroupName,
        request: Request,
        latest: &(dyn Fn() -> Option<Arc<Outlook>> + Sync),
    ) -> Result<(), Refusal> {
        let deadline = fleetnode_core::time::after((self.clock)(), PATIENCE);
        let group = self.cloud().group(name).ok_or_else(|| Refusal::UnknownGroup(name.clone()))?;
        self.gate.open()?;
        let mut turn = self.turn(name, Some(deadline)).await;
        turn.usable(&group)?;
        let outlook = latest();
        let outlook = outlook.as_deref();
        match request {
            Request::Increase(delta) => turn.increase(delta, outlook).await,
            Request::Decrease(delta) => turn.decrease(delta).await,
            Request::Delete { instances, placeholders } => {
                turn.delete(instances, placeholders, outlook).await
            }
        }
    }

    async fn turn<'a>(&'a self, name: &'a GroupName, deadline: Option<Timestamp>) -> Turn<'a> {
        let state = self.groups.lock().entry(name.clone()).or_default().clone();
        Turn { executor: self, name, state: state.lock_owned().await, deadline, wake: None }
    }
}
