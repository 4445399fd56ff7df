//! One fleetnode process on the simulated cluster: the real cycle and executor, turned by hand.

use std::sync::Arc;

use fleetnode_core::cloud::{GroupName, InstanceId};
use fleetnode_core::cluster::Cluster;
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Settings;
use fleetnode_core::time::Now;

use super::SimCluster;
use super::autoscaler::{NodeGroup, Provider};
use crate::executor::{Backends, Executor, Mode, PlanView, Refusal, Request};
use crate::service::Planning;

pub(crate) struct Fleetnode {
    pub(crate) executor: Arc<Executor>,
    pub(crate) planning: Planning,
    /// The latest plan.
    pub(crate) view: Option<Arc<PlanView>>,
}

impl Fleetnode {
    pub(crate) fn new(executor: Executor, settings: Settings) -> Self {
        Self { executor: Arc::new(executor), planning: Planning::new(settings), view: None }
    }

    /// Starts a process whose calls all reach the cluster and its cloud at once.
    pub(crate) async fn start(
        cluster: &Arc<SimCluster>,
        gate: Gate,
        mode: Mode,
        settings: Settings,
    ) -> Self {
        let (cloud, nodes, records) = (cluster.cloud.clone(), cluster.clone(), cluster.clone());
        let (backends, clock) = (Backends { cloud, nodes, records }, cluster.clone());
        let executor = Executor::new(gate, backends, mode, Arc::new(move || clock.now()));
        executor.keep_records().await;
        Self::new(executor, settings)
    }

    pub(crate) fn plan(&mut self, cluster: Cluster, now: impl Into<Now>) -> Arc<PlanView> {
        let view = self.planning.plan(cluster, self.executor.groups(), now);
        self.view.insert(Arc::new(view)).clone()
    }

    /// Carries out the latest plan.
    pub(crate) async fn reconcile(&self) {
        let Some(view) = &self.view else { return };
        for name in self.executor.concerns(view) {
            self.executor.reconcile(&name, view).await;
        }
    }

    /// Answers a request of cluster-autoscaler's.
    pub(crate) async fn serve(&self, group: &GroupName, request: Request) -> Result<(), Refusal> {
        self.executor.serve(group, request, &|| self.view.clone()).await
    }
}

/// `plugin` mode.
impl Provider for Fleetnode {
    fn node_groups(&self) -> Vec<NodeGroup> {
        let Some(view) = self.view.as_deref() else { return Vec::new() };
        let mut groups = self.executor.groups();
        groups.retain(|it| view.group_plan(&it.name).is_some_and(|it| it.ownership.is_ours()));
        let node_group = |group| NodeGroup::new(group, self.executor.min_size(Some(view), group));
        groups.iter().map(|group| node_group(group)).collect()
    }

    async fn increase(&self, group: &NodeGroup, delta: u32) -> bool {
        self.serve(&group.name, Request::Increase(delta)).await.is_ok()
    }

    async fn delete(&self, group: &GroupName, instance: &InstanceId) -> bool {
        let request = Request::Delete { instances: vec![instance.clone()], placeholders: false };
        self.serve(group, request).await.is_ok()
    }
}
