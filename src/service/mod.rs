//! The service's loop, and the handle through which the servers see it.

mod dispatch;
mod freeze;
mod main_loop;
mod planning;
mod saved;

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudProvider, Group, GroupName};
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Plan;
use tokio::sync::{broadcast, watch};

pub(crate) use main_loop::Service;
pub(crate) use planning::Planning;
pub(crate) use saved::plan_once;

use crate::executor::{Action, Executor, PlanView, Refusal, Request};

/// A write is answered this soon, inside cluster-autoscaler's 5 s, even if the cloud hangs.
const ANSWER_WITHIN: Duration = Duration::from_millis(4500);

/// A cheap handle on the running service. All but [`request`](Self::request) answers from memory.
#[derive(Clone)]
pub(crate) struct Engine {
    executor: Arc<Executor>,
    views: watch::Sender<Option<Arc<PlanView>>>,
    plans: watch::Sender<Option<Arc<Plan>>>,
}

impl Engine {
    pub(crate) fn new(executor: Executor) -> Self {
        let (views, plans) = Default::default();
        Self { executor: Arc::new(executor), views, plans }
    }

    /// The provider, for reading.
    pub(crate) fn cloud(&self) -> &Arc<dyn CloudProvider> {
        self.executor.cloud()
    }

    pub(crate) fn gate(&self) -> &Gate {
        self.executor.gate()
    }

    /// The latest plan with what it was made from; `None` until the service is ready.
    pub(crate) fn view(&self) -> Option<Arc<PlanView>> {
        self.views.borrow().clone()
    }

    /// Waits for the first plan.
    pub(crate) async fn ready(&self) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.views().wait_for(Option::is_some).await;
    }

    /// Each new view.
    pub(crate) fn views(&self) -> watch::Receiver<Option<Arc<PlanView>>> {
        self.views.subscribe()
    }

    /// Each new plan.
    pub(crate) fn plans(&self) -> watch::Receiver<Option<Arc<Plan>>> {
        self.plans.subscribe()
    }

    /// A plan with its breakdowns, and with the changes that are failing among each group's warnings.
    pub(crate) fn report(&self, view: &PlanView) -> Plan {
        let mut plan = view.explained();
        for group in &mut plan.groups {
            group.warnings.extend(self.executor.failures(&group.name));
        }
        plan
    }

    /// Whether a change to the group has failed and is being retried.
    pub(crate) fn is_failing(&self, name: &GroupName) -> bool {
        !self.executor.failures(name).is_empty()
    }

    /// What the executor does, as it does it.
    pub(crate) fn actions(&self) -> broadcast::Receiver<Action> {
        self.executor.actions()
    }

    /// The groups that cluster-autoscaler may use: all that fleetnode can size, each with its `minSize`.
    pub(crate) fn groups(&self) -> Vec<(Arc<Group>, u32)> {
        let (groups, view) = (self.cloud().groups(), self.view());
        let view = view.as_deref();
        let sized = groups.into_iter().enumerate().filter(|(_, group)| group.refused.is_none());
        let with_min_size = |(at, group): (usize, Arc<Group>)| {
            // Unless a group has just come or gone, its plan is in the same place.
            let plan = view.and_then(|view| {
                let same = view.plan.groups.get(at).filter(|plan| plan.name == group.name);
                same.or_else(|| view.group_plan(&group.name))
            });
            let min_size = self.executor.min_size_by(view, plan, &group);
            plan.is_none_or(|plan| plan.ownership.is_ours()).then_some((group, min_size))
        };
        sized.filter_map(with_min_size).collect()
    }

    /// One of [`groups`](Self::groups).
    pub(crate) fn group(&self, name: &GroupName) -> Option<Arc<Group>> {
        let view = self.views.borrow();
        let plan = view.as_ref().and_then(|view| view.group_plan(name));
        let ours = plan.is_none_or(|plan| plan.ownership.is_ours());
        self.cloud().group(name).filter(|group| ours && group.refused.is_none())
    }

    /// The `minSize` to give cluster-autoscaler.
    pub(crate) fn min_size(&self, group: &Group) -> u32 {
        self.executor.min_size(self.views.borrow().as_deref(), group)
    }

    /// What a new node of the group would offer, or why that is not known.
    pub(crate) fn model(&self, group: &Group) -> Result<Arc<NodeShape>, String> {
        let planned = self.view().and_then(|view| view.group_plan(&group.name)?.model.clone());
        planned.map_or_else(|| group.template.clone(), Ok)
    }

    /// Does what cluster-autoscaler asks. On `Ok` the group in memory already shows it.
    pub(crate) async fn request(&self, name: GroupName, request: Request) -> Result<(), Refusal> {
        let engine = self.clone();
        // In a task of its own, so that a caller who hangs up cannot stop a change half way.
        let task =
            tokio::spawn(
                async move { engine.executor.serve(&name, request, &|| engine.view()).await },
            );
        match tokio::time::timeout(ANSWER_WITHIN, task).await {
            Ok(Ok(result)) => result,
            Ok(Err(error)) => {
                Err(Refusal::Unavailable(format!("the change was cut short: {error}")))
            }
            Err(_) => Err(Refusal::Unavailable(
                "the cloud did not answer in time; the change may still take effect".to_owned(),
            )),
        }
    }
}
