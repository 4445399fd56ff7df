//! Opens retiring nodes again: as the plan says, for cluster-autoscaler, or in a released group.

use std::time::Duration;

use fleetnode_core::cloud::{Group, Instance, InstanceId, InstanceState};
use fleetnode_core::planner::{GroupPlan, NodeRef};
use fleetnode_core::retiring::Cause;
use fleetnode_core::time::elapsed;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::terminate::AT_ONCE;
use super::writer::GroupWriter;
use super::{ActionKind, PlanView, Refusal};

/// cluster-autoscaler asks from what it saw at the start of its loop, by default every 10 s.
const UNSEEN_FOR: Duration = Duration::from_secs(10);

impl GroupWriter<'_> {
    pub(super) async fn open_planned(&mut self, plan: &GroupPlan) -> Result<(), Refusal> {
        let nodes: Vec<_> = plan.retire.open.iter().collect();
        self.open(&nodes, "its room is needed, or it may no longer retire").await
    }

    /// Opens a node for each of the `wanted`, and says how many of those need not be bought. A node
    /// with sessions has less room than a new one, so cluster-autoscaler may ask again.
    pub(super) async fn open_in_place_of(&mut self, wanted: u32, view: &PlanView) -> u32 {
        let now = self.now();
        self.state.retire.opened.retain(|_, at| elapsed(*at, now) < UNSEEN_FOR);
        let (Some(plan), Ok(group)) = (view.group_plan(self.name), self.cached()) else {
            return 0;
        };
        let ending = self.record().ending;
        let takes_pods = |instance: &Instance| {
            let node = view.node(instance);
            instance.is_live() && node.is_some_and(|node| node.ready && !node.cordoned)
        };
        let mut closed: Vec<_> = plan.retire.open.iter().chain(&plan.retire.closed).collect();
        closed.retain(|node| {
            group.instance(&node.instance).is_some_and(takes_pods)
                && !ending.contains_key(&node.instance)
        });
        // The plan may be older than the last closing, and a node in it may be open already.
        closed.extend(&plan.retire.close);
        closed.retain(|node| node.cause == Cause::Surplus);
        let mut closed = closed.into_iter();
        loop {
            let short = (wanted as usize).saturating_sub(self.state.retire.opened.len());
            let batch: Vec<_> = closed.by_ref().take(short).collect();
            if batch.is_empty() {
                break;
            }
            // An error would make cluster-autoscaler leave the group alone for minutes.
            if let Err(refusal) = self.open(&batch, "cluster-autoscaler asked for more nodes").await
            {
                tracing::warn!("{refusal}; buying nodes in place of the retiring ones");
                break;
            }
        }
        wanted.min(std::mem::take(&mut self.state.retire.opened).len() as u32)
    }

    /// Opens every retiring node of a group that has no plan.
    pub(super) async fn open_all(&mut self, group: &Group, view: &PlanView) -> Result<(), Refusal> {
        let staying = group.instances.iter().filter(|it| it.state != InstanceState::Terminating);
        let closed = staying.filter_map(|instance| {
            Some(NodeRef::new(instance, view.node(instance).filter(|it| it.retiring.is_some())?))
        });
        let closed: Vec<_> = closed.collect();
        self.open(&closed.iter().collect::<Vec<_>>(), "fleetnode no longer sizes its group").await
    }

    /// A node whose terminate call may still land keeps the other taint, so this is always safe.
    /// It stops at the first failure, so that an API server that is down delays no raise for long.
    async fn open(&mut self, nodes: &[&NodeRef], why: &str) -> Result<(), Refusal> {
        let opened = Mutex::new(Vec::new());
        let calls: Vec<_> = nodes.iter().map(|node| self.open_one(node, why, &opened)).collect();
        let result = futures::stream::iter(calls).buffered(AT_ONCE).try_collect().await;
        let now = self.now();
        self.state.retire.opened.extend(opened.into_inner().into_iter().map(|id| (id, now)));
        result
    }

    async fn open_one(
        &self,
        NodeRef { instance, name, .. }: &NodeRef,
        why: &str,
        opened: &Mutex<Vec<InstanceId>>,
    ) -> Result<(), Refusal> {
        if self.send(self.executor.nodes.set_retiring(&self.permit, name, None)).await? {
            self.report_on(name, ActionKind::Opened, format!("opened node {name} again: {why}"));
            opened.lock().push(instance.clone());
        }
        Ok(())
    }
}
