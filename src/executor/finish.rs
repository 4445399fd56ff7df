//! The last step of retiring: terminates the closed nodes that have no session left.

use fleetnode_core::cloud::Instance;
use fleetnode_core::planner::{GroupPlan, NodeRef};
use futures::future::join_all;

use super::retire::Task;
use super::shrink::TAINT_TIME;
use super::writer::GroupWriter;
use super::{PlanView, Refusal, lowest_size};

impl GroupWriter<'_> {
    /// Evicts what is left on those nodes, and terminates the empty ones.
    pub(super) async fn finish(
        &mut self,
        view: &PlanView,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        // A plan renews a node only while there is none above the floor to finish.
        let (finish, decrement) = match &plan.retire.renew {
            Some(node) => (std::slice::from_ref(node), false),
            None => (&plan.retire.finish[..], true),
        };
        if finish.is_empty()
            || !self.may_lower
            || !self.waited(self.state.retire.started, TAINT_TIME)
        {
            return Ok(());
        }
        let listed = self.cached()?;
        let live = |node: &&NodeRef| listed.instance(&node.instance).is_some_and(Instance::is_live);
        let batch = self.next_batch(Task::Finish, finish.iter().filter(live));
        if batch.is_empty() {
            return Ok(());
        }
        let group = self.read_unless_recent().await?;
        // In `alongside` mode this waits for MinSize, which an earlier step lowers.
        let spare = group.desired.saturating_sub(plan.floor.max(lowest_size(&group)));
        let most = if decrement { spare } else { u32::from(group.missing() == 0) };
        let going = batch.into_iter().filter_map(|it| Some((it, group.instance(&it.instance)?)));
        let going = going.filter(|(_, it)| it.is_live() && !self.operator_protects(&group, it));
        let going: Vec<_> = going.take(most as usize).collect();
        if going.is_empty() {
            return Ok(());
        }
        // No pod is evicted for an instance that could not go afterwards.
        let instances: Vec<_> = going.iter().map(|(_, instance)| *instance).collect();
        let fall = if decrement { instances.len() as u32 } else { 0 };
        self.check_removal(&group, &instances, fall).await?;

        let results = join_all(going.iter().map(|(node, _)| self.empty(node))).await;
        let empty = instances.into_iter().zip(&results).filter(|(_, it)| **it == Ok(true));
        let empty: Vec<_> = empty.map(|(instance, _)| instance).collect();
        let why = match decrement {
            true => format!("its node has retired, and the floor is {}", plan.floor),
            false => "its node has retired, and AWS launches another in its place".to_owned(),
        };
        let failures = self.terminate_all(&empty, decrement, view, &why).await;
        let mut failures =
            failures.into_values().chain(results.into_iter().filter_map(Result::err));
        failures.next().map_or(Ok(()), Err)
    }

    /// Evicts the node's idle pods, and says whether it is closed and empty.
    async fn empty(&self, node: &NodeRef) -> Result<bool, Refusal> {
        Ok(self.evict(node).await? && self.executor.nodes.occupied(&node.name).await?.is_none())
    }
}
