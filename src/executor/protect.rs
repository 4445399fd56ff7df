//! Scale-in protection for busy instances, so that the cloud's own scale-in passes them over.

use std::time::Duration;

use fleetnode_core::cloud::{CloudError, Group, Instance, InstanceId, InstanceState};

use super::Outlook;
use super::turn::Turn;
use super::{ActionKind, Refusal};

/// Sessions start and end all the time, so changes are gathered for this long.
const PROTECT_EVERY: Duration = Duration::from_secs(2);
const LIFT_EVERY: Duration = Duration::from_secs(10);

/// How long the cloud is given to act on a lower desired capacity.
const SHIELD_TIME: Duration = Duration::from_secs(60);

impl Turn<'_> {
    pub(super) async fn protect_busy(&mut self, outlook: &Outlook) -> Result<(), Refusal> {
        let busy = |instance: &Instance| outlook.node(instance).is_some_and(|node| node.busy);
        if !unprotected(&*self.remembered()?, busy).is_empty()
            && self.waited(self.state.protected_at, PROTECT_EVERY)
        {
            // Read again, or protection that someone else has just set would pass for ours.
            let ids = unprotected(&*self.read_unless_recent().await?, busy);
            self.state.protected_at = Some(self.now());
            self.protect(&ids, "they are busy").await?;
        }

        let group = self.remembered()?;
        let mut idle = self.executor.ledger.record(self.name).protected;
        idle.retain(|id| group.instance(id).is_none_or(|it| !busy(it) && !out_of_reach(it)));
        if !idle.is_empty()
            && outlook.may_lower()
            && self.waited(self.state.shielded_until, Duration::ZERO)
            && self.waited(self.state.lifted_at, LIFT_EVERY)
        {
            self.state.lifted_at = Some(self.now());
            let group = self.read_unless_recent().await?;
            idle.retain(|id| !group.instance(id).is_some_and(out_of_reach));
            self.lift(&group, &Vec::from_iter(idle), "they are not busy").await?;
        }
        Ok(())
    }

    /// Protects every running instance for a while, and returns whether that took a call.
    pub(super) async fn shield(&mut self, group: &Group) -> Result<bool, Refusal> {
        self.state.shielded_until = Some(fleetnode_core::time::after(self.now(), SHIELD_TIME));
        // Ours are protected again: the read may not yet show a lifting whose reply was lost.
        let ours = Vec::from_iter(self.executor.ledger.record(self.name).protected);
        let mut ids = unprotected(group, |instance| !ours.contains(&instance.id));
        ids.extend(running_among(group, &ours));
        if ids.is_empty() {
            return Ok(false);
        }
        match self.protect(&ids, "capacity is being cancelled").await {
            // cluster-autoscaler's IAM policy lacks the permission, and failover must still work.
            Err(Refusal::Cloud(denied @ CloudError::Denied(_))) => tracing::warn!("{denied}"),
            result => result?,
        }
        Ok(true)
    }

    async fn protect(&mut self, ids: &[InstanceId], why: &str) -> Result<(), Refusal> {
        if ids.is_empty() {
            return Ok(());
        }
        self.note(|record| record.protected.extend(ids.iter().cloned())).await?;
        self.write()?.cloud.set_protection(self.name, ids, true).await?;
        let message = format!("protected {} from scale-in: {why}", listed(ids));
        self.report(ActionKind::Protected, message, None);
        Ok(())
    }

    /// Lifts protection that fleetnode set, and forgets the instances.
    pub(super) async fn lift(
        &mut self,
        group: &Group,
        ids: &[InstanceId],
        why: &str,
    ) -> Result<(), Refusal> {
        // All of them, whatever the read says: it may not yet show a write whose reply was lost.
        let running = running_among(group, ids);
        if !running.is_empty() {
            self.write()?.cloud.set_protection(self.name, &running, false).await?;
            let message = format!("lifted the scale-in protection of {}: {why}", listed(&running));
            self.report(ActionKind::Unprotected, message, None);
        }
        self.note(|record| record.protected.retain(|id| !ids.contains(id))).await
    }
}

/// Whether its protection cannot be lifted now, but may have to be later: it stays in the records.
fn out_of_reach(instance: &Instance) -> bool {
    matches!(instance.state, InstanceState::Pending | InstanceState::Inactive)
}

fn unprotected(group: &Group, wanted: impl Fn(&Instance) -> bool) -> Vec<InstanceId> {
    let open = group.instances.iter().filter(|i| i.state == InstanceState::Running && !i.protected);
    open.filter(|instance| wanted(instance)).map(|instance| instance.id.clone()).collect()
}

/// The cloud refuses a whole batch for one instance that is not in service.
pub(super) fn running_among(group: &Group, ids: &[InstanceId]) -> Vec<InstanceId> {
    let running =
        group.instances.iter().filter(|instance| instance.state == InstanceState::Running);
    running.map(|instance| &instance.id).filter(|id| ids.contains(id)).cloned().collect()
}

fn listed(ids: &[InstanceId]) -> String {
    const SHOWN: usize = 5;
    let shown = ids.iter().take(SHOWN).map(InstanceId::as_str).collect::<Vec<_>>().join(", ");
    match ids.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
