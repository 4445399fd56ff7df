//! `standalone` mode's removals: empty nodes above the floor, and instances that never joined.

use std::time::Duration;

use fleetnode_core::cloud::{Instance, InstanceId};
use fleetnode_core::cluster::{Node, REMOVAL_TAINT};
use fleetnode_core::planner::GroupPlan;

use super::Outlook;
use super::reconcile::Step;
use super::turn::Turn;
use super::{ActionKind, Refusal, least};

/// The scheduler works from a cache, and may bind a pod to a node a moment after its taint.
const TAINT_TIME: Duration = Duration::from_secs(5);

/// A turn ends after this many removals, so that a rise in demand need not wait for the rest.
const BATCH: usize = 10;

impl Turn<'_> {
    pub(super) async fn shrink(
        &mut self,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        if outlook.cluster.stale {
            return Ok(());
        }
        let group = self.remembered()?;
        self.state.tainted.retain(|id, _| group.instance(id).is_some_and(Instance::is_live));
        let mut chosen = Vec::new();
        for instance in group.live() {
            let Some(node) = outlook.node(instance) else { continue };
            let tainted = node.shape.taints.iter().any(|taint| taint.key == REMOVAL_TAINT);
            // A taint that the last leader left must not keep pods waiting for the whole hold.
            if outlook.may_lower() && plan.removable.contains(&instance.id) {
                chosen.push((instance, node));
            } else if tainted || self.state.tainted.contains_key(&instance.id) {
                self.untaint(&instance.id, node).await?;
            }
        }
        for (instance, node) in chosen.into_iter().take(BATCH) {
            if !self.state.tainted.contains_key(&instance.id) {
                self.write()?.nodes.set_taint(&node.name, true).await?;
                let now = self.now();
                self.state.tainted.insert(instance.id.clone(), now);
            }
            if self.waited(self.state.tainted.get(&instance.id).copied(), TAINT_TIME)
                && let Err(refusal) = self.remove_empty(instance, node, outlook, plan).await
            {
                self.untaint(&instance.id, node).await?;
                return Err(refusal);
            }
        }
        for id in plan.never_joined.iter().filter(|_| outlook.may_lower()).take(BATCH) {
            self.replace(id, outlook, plan).await?;
        }
        Ok(())
    }

    async fn remove_empty(
        &mut self,
        instance: &Instance,
        node: &Node,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let group = self.read_unless_recent().await?;
        if !group.instance(&instance.id).is_some_and(Instance::is_live) {
            return Ok(());
        }
        if group.desired <= plan.floor {
            return self.untaint(&instance.id, node).await;
        }
        self.may_remove(&group, 1).await?;
        if let Some(cause) = self.executor.gate.nodes.occupied(&node.name).await? {
            self.report(ActionKind::Kept, format!("kept node {}: {cause}", node.name), None);
            return self.untaint(&instance.id, node).await;
        }
        let why = format!("node {} is empty, and the floor is {}", node.name, plan.floor);
        self.remove(instance, true, Some(outlook), &why).await?;
        self.state.retries.remove(&Step::Shrink);
        Ok(())
    }

    async fn untaint(&mut self, id: &InstanceId, node: &Node) -> Result<(), Refusal> {
        // Pods must not land on a node that may be going.
        if self.executor.ledger.record(self.name).ending.contains_key(id) {
            let group = self.read().await?;
            if !group.instance(id).is_some_and(Instance::is_live) {
                return Ok(());
            }
            self.certain(&group).await?;
        }
        self.state.tainted.remove(id);
        Ok(self.write()?.nodes.set_taint(&node.name, false).await?)
    }

    /// Ends an instance that never became a node. If none was bought in its place, the cloud does.
    async fn replace(
        &mut self,
        id: &InstanceId,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let live = |group: &fleetnode_core::cloud::Group| {
            group.instance(id).filter(|i| i.is_live()).cloned()
        };
        if live(&*self.remembered()?).is_none() {
            return Ok(());
        }
        let group = self.read_unless_recent().await?;
        let Some(instance) = live(&group) else { return Ok(()) };
        let decrement = group.desired > plan.floor.max(least(&group));
        self.may_remove(&group, decrement.into()).await?;
        self.remove(&instance, decrement, Some(outlook), "it never joined the cluster").await
    }
}
