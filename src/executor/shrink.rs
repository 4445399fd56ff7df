//! `standalone` mode's removals: empty nodes above the floor, and instances that never joined.

use std::time::Duration;

use fleetnode_core::cloud::{Group, Instance, InstanceId, InstanceState};
use fleetnode_core::cluster::{Node, REMOVAL_TAINT, Removal};
use fleetnode_core::planner::GroupPlan;

use super::reconcile::Step;
use super::records::{LATE_WRITES, STALE_READS};
use super::writer::GroupWriter;
use super::{ActionKind, PlanView, Refusal, lowest_size};

/// The scheduler works from a cache, and may bind a pod to a node a moment after its taint.
pub(super) const TAINT_TIME: Duration = Duration::from_secs(5);

/// A pass ends after this many removals, so that a rise in demand need not wait for the rest.
const BATCH: usize = 10;

impl GroupWriter<'_> {
    pub(super) async fn shrink(
        &mut self,
        view: &PlanView,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        if view.cluster.stale {
            return Ok(());
        }
        let group = self.cached()?;
        // A taint that the last leader left must not keep pods waiting for the whole hold.
        let removable: &[InstanceId] = if self.may_lower { &plan.removable } else { &[] };
        self.lift_taints(&group, view, removable).await?;
        let chosen = group.live().filter(|instance| removable.contains(&instance.id));
        let chosen: Vec<_> = chosen.filter_map(|it| Some((it, view.node(it)?))).collect();
        for (instance, node) in chosen.into_iter().take(BATCH) {
            if !self.state.tainted.contains_key(&instance.id) {
                self.save_record(|record| record.tainted = true).await?;
                self.send(self.executor.nodes.set_taint(
                    &self.permit,
                    &node.name,
                    Some(Removal::Plain),
                ))
                .await?;
                let now = self.now();
                self.state.tainted.insert(instance.id.clone(), now);
            }
            if self.waited(self.state.tainted.get(&instance.id).copied(), TAINT_TIME)
                && let Err(refusal) = self.remove_empty(instance, node, view, plan).await
            {
                self.untaint(&instance.id, node).await?;
                return Err(refusal);
            }
        }
        for id in plan.never_joined.iter().take(if self.may_lower { BATCH } else { 0 }) {
            self.replace(id, view, plan).await?;
        }
        Ok(())
    }

    /// Lifts the taint from the group's nodes, but for those of `except`. Every mode does so.
    pub(super) async fn lift_taints(
        &mut self,
        group: &Group,
        view: &PlanView,
        except: &[InstanceId],
    ) -> Result<(), Refusal> {
        if view.cluster.stale {
            return Ok(());
        }
        self.state.tainted.retain(|id, _| group.instance(id).is_some_and(Instance::is_live));
        let (mut any, ending) = (self.state.retire.is_closing(), self.record().ending);
        // Without the records, any taint may be of a terminate call of the last leader's.
        let in_doubt = self.executor.records.failure().is_some()
            && !self.waited(self.state.retire.started, LATE_WRITES);
        for instance in &group.instances {
            let Some(node) = view.node(instance) else { continue };
            any |= node.retiring.is_some();
            let tainted = self.state.tainted.contains_key(&instance.id)
                || node.shape.taints.iter().any(|taint| taint.key == REMOVAL_TAINT);
            // A node that joins while its terminate call is on its way must take no session.
            if !tainted && instance.is_live() && ending.contains_key(&instance.id) {
                let taint = Some(self.removal());
                self.send(self.executor.nodes.set_taint(&self.permit, &node.name, taint)).await?;
                let now = self.now();
                self.state.tainted.insert(instance.id.clone(), now);
            }
            if tainted && instance.state != InstanceState::Terminating {
                any = true;
                if !except.contains(&instance.id) && !in_doubt {
                    self.untaint(&instance.id, node).await?;
                }
            }
        }
        if !any && self.may_lower {
            self.change_record(|record| record.tainted &= !record.ending.is_empty());
        }
        Ok(())
    }

    async fn remove_empty(
        &mut self,
        instance: &Instance,
        node: &Node,
        view: &PlanView,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let group = self.read_unless_recent().await?;
        if !group.instance(&instance.id).is_some_and(Instance::is_live) {
            return Ok(());
        }
        let protected =
            group.instance(&instance.id).is_some_and(|it| self.operator_protects(&group, it));
        if group.desired <= plan.floor || protected {
            return self.untaint(&instance.id, node).await;
        }
        self.check_removal(&group, &[instance], 1).await?;
        if let Some(cause) = self.executor.nodes.occupied(&node.name).await? {
            self.report_on(
                &node.name,
                ActionKind::Kept,
                format!("kept node {}: {cause}", node.name),
            );
            return self.untaint(&instance.id, node).await;
        }
        let why = format!("node {} is empty, and the floor is {}", node.name, plan.floor);
        self.terminate(instance, true, view, &why).await?;
        self.state.retries.remove(&Step::Shrink);
        Ok(())
    }

    async fn untaint(&mut self, id: &InstanceId, node: &Node) -> Result<(), Refusal> {
        // Pods must not land on a node that may be going.
        if let Some(at) = self.record().ending.get(id).copied() {
            if !self.waited(Some(at), LATE_WRITES + STALE_READS) {
                return Ok(());
            }
            let group = self.cloud().read(self.name).await?;
            if !group.instance(id).is_some_and(|it| it.is_live() && !it.unconfirmed) {
                return Ok(());
            }
        }
        self.state.tainted.remove(id);
        self.change_record(|record| record.ending.retain(|other, _| other != id));
        self.send(self.executor.nodes.set_taint(&self.permit, &node.name, None)).await
    }

    /// Ends an instance that never became a node. If none was bought in its place, the cloud does.
    async fn replace(
        &mut self,
        id: &InstanceId,
        view: &PlanView,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let live = |group: &Group| group.instance(id).filter(|i| i.is_live()).cloned();
        if live(&*self.cached()?).is_none() {
            return Ok(());
        }
        let group = self.read_unless_recent().await?;
        let Some(instance) = live(&group) else { return Ok(()) };
        let decrement = group.desired > plan.floor.max(lowest_size(&group));
        self.check_removal(&group, &[&instance], decrement.into()).await?;
        self.terminate(&instance, decrement, view, "it never joined the cluster").await
    }
}
