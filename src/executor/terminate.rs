//! Terminates instances by ID: once, never a busy one, and never below the group's min.

use std::collections::BTreeMap;

use fleetnode_core::cloud::{Group, Instance, InstanceId};
use fleetnode_core::cluster::{Node, Removal};
use fleetnode_core::time::elapsed;
use futures::StreamExt;

use super::records::{LATE_WRITES, Record};
use super::writer::GroupWriter;
use super::{ActionKind, Mode, PlanView, Refusal, lowest_size};

/// As many as cluster-autoscaler deletes at once by default.
pub(super) const AT_ONCE: usize = 10;

impl GroupWriter<'_> {
    /// Refuses if these instances may not go now, with desired capacity falling by `count`.
    pub(super) async fn check_removal(
        &self,
        group: &Group,
        instances: &[&Instance],
        count: u32,
    ) -> Result<(), Refusal> {
        let (name, min) = (self.name, lowest_size(group));
        if group.terminate_suspended {
            let message = format!("the Terminate process of {name} is suspended; resume it");
            return Err(Refusal::Unsafe(message));
        }
        let spare = group.desired.saturating_sub(min);
        if count > spare {
            return Err(Refusal::OutOfBounds(format!(
                "{name} has {} nodes and a min of {min}, so it cannot lose {count}",
                group.desired
            )));
        }
        self.check_settled(group).await?;
        // A call with no reply may yet end its instance, and lower desired capacity for it.
        let (mut unanswered, now) = (self.record().ending, self.now());
        // A stale reply can bring back the size from before a terminate or a cancel, ours or the last
        // leader's, but not the instances.
        let raised = self.state.asked_at.or(self.state.bought_at).is_some();
        let gone = if raised && unanswered.is_empty() { 0 } else { group.missing() };
        unanswered.retain(|id, at| {
            elapsed(*at, now) < LATE_WRITES && group.instance(id).is_some_and(Instance::is_live)
        });
        let repeated = instances.iter().any(|instance| unanswered.contains_key(&instance.id));
        if repeated || count > spare.saturating_sub(gone + unanswered.len() as u32) {
            return Err(self.unsettled());
        }
        Ok(())
    }

    pub(super) fn removal(&self) -> Removal {
        if self.executor.mode == Mode::Alongside { Removal::Exclusive } else { Removal::Plain }
    }

    /// Whether the operator has protected it, perhaps since the plan was made.
    pub(super) fn operator_protects(&self, group: &Group, instance: &Instance) -> bool {
        group.has_singled_out(instance) && !self.record().protected.contains(&instance.id)
    }

    /// Refuses unless the API server says that no node of the instance is busy.
    pub(super) async fn check_not_busy(
        &self,
        instance: &Instance,
        view: &PlanView,
    ) -> Result<(), Refusal> {
        // Without current watches, an instance with no known node may have one all the same.
        if view.cluster.stale {
            return Err(Refusal::Unavailable(format!(
                "cannot tell whether {} is busy until the cluster has been read",
                instance.id
            )));
        }
        if view.node(instance).is_none()
            && let Some(Node { name, provider_id, .. }) =
                view.cluster.nodes.iter().find(|node| node.may_be_working_on(instance))
        {
            return Err(Refusal::Unsafe(format!(
                "{} may be node {name}, which is in use and has the provider ID {provider_id:?}; \
                 give each node one like {}",
                instance.id, instance.provider_id
            )));
        }
        for Node { name, .. } in view.nodes(instance) {
            if let Some(cause) = self.executor.nodes.busy(name).await? {
                let message =
                    format!("kept node {name} ({}): it is busy with {cause}", instance.id);
                self.report_on(name, ActionKind::Kept, message.clone());
                return Err(Refusal::Unsafe(message));
            }
        }
        Ok(())
    }

    pub(super) async fn terminate(
        &mut self,
        instance: &Instance,
        decrement: bool,
        view: &PlanView,
        why: &str,
    ) -> Result<(), Refusal> {
        let mut failures = self.terminate_all(&[instance], decrement, view, why).await;
        failures.remove(&instance.id).map_or(Ok(()), Err)
    }

    /// The one way to a terminate call; gives those that failed. After a lost reply it looks
    /// whether the call worked, and does not try again.
    pub(super) async fn terminate_all(
        &mut self,
        instances: &[&Instance],
        decrement: bool,
        view: &PlanView,
        why: &str,
    ) -> BTreeMap<InstanceId, Refusal> {
        if instances.is_empty() {
            return BTreeMap::new();
        }
        // Recorded first, so that no later leader repeats a call.
        let now = self.now();
        let ending: Vec<_> = instances.iter().map(|instance| (instance.id.clone(), now)).collect();
        let doubted_before: Vec<_> =
            instances.iter().map(|it| self.state.maybe_ended.contains_key(&it.id)).collect();
        self.state.maybe_ended.extend(ending.iter().cloned());
        let start = |record: &mut Record| {
            record.ending.extend(ending);
            record.tainted = true;
        };
        let results: Vec<_> = match self.save_record(start).await {
            Ok(()) => {
                let calls: Vec<_> =
                    instances.iter().map(|it| self.send_terminate(it, decrement, view)).collect();
                futures::stream::iter(calls).buffered(AT_ONCE).collect().await
            }
            Err(refusal) => vec![Err(refusal); instances.len()],
        };
        for ((instance, result), doubted) in instances.iter().zip(&results).zip(doubted_before) {
            if !doubted && !result.as_ref().is_err_and(Refusal::is_unanswered) {
                self.state.maybe_ended.remove(&instance.id);
            }
        }
        let mut seen = None;
        if results.iter().any(|result| result.as_ref().is_err_and(Refusal::is_unanswered)) {
            self.state.read_at = None;
            seen = self.read().await.ok();
        }
        let mut failures = BTreeMap::new();
        for (instance, result) in instances.iter().zip(results) {
            let id = &instance.id;
            let gone =
                seen.as_ref().is_some_and(|it| !it.instance(id).is_some_and(Instance::is_live));
            match result {
                Err(refusal) if !refusal.is_unanswered() => {
                    self.change_record(|record| record.ending.retain(|other, _| other != id));
                    failures.insert(id.clone(), refusal);
                }
                Err(refusal) if !gone => {
                    let now = self.now();
                    self.change_record(|record| record.ending.extend([(id.clone(), now)]));
                    failures.insert(id.clone(), refusal);
                }
                _ => {
                    let message = format!("terminated {id} of {}: {why}", self.name);
                    match view.node(instance) {
                        Some(node) => self.report_on(&node.name, ActionKind::Removed, message),
                        None => self.report(ActionKind::Removed, message, None),
                    }
                }
            }
        }
        failures
    }

    async fn send_terminate(
        &self,
        instance: &Instance,
        decrement: bool,
        view: &PlanView,
    ) -> Result<(), Refusal> {
        // A watch that lags may hide the node, which would then get neither taint nor check.
        if view.node(instance).is_none()
            && !view.cluster.stale
            && let Some(name) =
                self.executor.nodes.just_joined(&instance.provider_id, &view.cluster).await?
        {
            let message = format!("{} has just joined as node {name}; ask again", instance.id);
            return Err(Refusal::Unavailable(message));
        }
        // The call may land late, when cluster-autoscaler has given up and lifted its own taint.
        for Node { name, .. } in view.nodes(instance) {
            match self
                .send(self.executor.nodes.set_taint(&self.permit, name, Some(self.removal())))
                .await
            {
                Err(Refusal::Unsafe(denied)) => tracing::warn!(
                    "{denied}; if AWS is slow to act, pods may land on the node before it goes"
                ),
                result => result?,
            }
        }
        // Nothing may come between this check and the call.
        self.check_not_busy(instance, view).await?;
        self.send(self.cloud().terminate(&self.permit, self.name, &instance.id, decrement)).await
    }
}
