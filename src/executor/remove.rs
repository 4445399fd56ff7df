//! Terminates instances by ID: once, only the group's own, never a busy one, never below min.

use fleetnode_core::cloud::{CloudError, Group, Instance, InstanceId, InstanceState};
use fleetnode_core::cluster::Node;
use fleetnode_core::time::elapsed;
use futures::future::try_join_all;
use jiff::Timestamp;

use super::Outlook;
use super::records::Record;
use super::turn::{DOUBT, Turn};
use super::{ActionKind, Refusal, least};

impl Turn<'_> {
    /// Serves a delete. Whatever can be checked beforehand refuses the whole batch.
    pub(super) async fn delete(
        &mut self,
        mut ids: Vec<InstanceId>,
        placeholders: bool,
        outlook: Option<&Outlook>,
    ) -> Result<(), Refusal> {
        ids.sort();
        ids.dedup();
        let known = self.remembered()?;
        let group = self.read_unless_recent().await?;
        let mut leaving = Vec::new();
        for id in &ids {
            match group.instance(id) {
                Some(instance) if instance.is_live() => leaving.push(instance),
                Some(instance) if instance.state == InstanceState::Inactive => {
                    return Err(Refusal::Unsafe(format!(
                        "{id} is not in service in {}",
                        self.name
                    )));
                }
                None if known.instance(id).is_none() && !self.just_left(id, &group).await => {
                    return Err(Refusal::Invalid(format!("{id} is not in {}", self.name)));
                }
                // On its way out or gone, so desired capacity has already fallen for it.
                _ => {}
            }
        }
        // Told that it worked, cluster-autoscaler 1.30 would end every loop here.
        let min = least(&group);
        if placeholders && group.missing() > 0 && group.desired <= min {
            let message = format!("{} is at its min of {min}, so its placeholders stay", self.name);
            return Err(Refusal::OutOfBounds(message));
        }
        if !leaving.is_empty() {
            self.may_remove(&group, leaving.len() as u32).await?;
        }
        if leaving.len() > 1 {
            try_join_all(leaving.iter().map(|instance| self.idle(instance, outlook))).await?;
        }
        for instance in leaving {
            self.remove(instance, true, outlook, "cluster-autoscaler asked for it").await?;
        }
        if placeholders {
            self.cancel(u32::MAX, "cluster-autoscaler deleted a placeholder", None).await?;
        }
        Ok(())
    }

    /// Whether the provider still knows the instance as one that this group had a moment ago.
    async fn just_left(&self, id: &InstanceId, group: &Group) -> bool {
        for zone in &group.zones {
            let owner = self.executor.cloud().group_for(&format!("aws:///{zone}/{id}")).await;
            if owner.ok().flatten().as_ref() == Some(self.name) {
                return true;
            }
        }
        false
    }

    /// Refuses if desired capacity may not fall by `count` now.
    pub(super) async fn may_remove(&self, group: &Group, count: u32) -> Result<(), Refusal> {
        let (name, min) = (self.name, least(group));
        if group.terminate_suspended {
            let message = format!("the Terminate process of {name} is suspended; resume it");
            return Err(Refusal::Unsafe(message));
        }
        if count > group.desired.saturating_sub(min) {
            return Err(Refusal::OutOfBounds(format!(
                "{name} has {} nodes and a min of {min}, so it cannot lose {count}",
                group.desired
            )));
        }
        self.certain(group).await
    }

    /// Refuses unless the API server says that no node of the instance is busy.
    async fn idle(&self, instance: &Instance, outlook: Option<&Outlook>) -> Result<(), Refusal> {
        // Without current watches, an instance with no known node may have one all the same.
        let outlook = outlook.filter(|outlook| !outlook.cluster.stale).ok_or_else(|| {
            Refusal::Unavailable(format!(
                "cannot tell whether {} is busy until the cluster has been read",
                instance.id
            ))
        })?;
        if outlook.node(instance).is_none()
            && let Some(Node { name, provider_id, .. }) =
                outlook.cluster.nodes.iter().find(|node| node.may_be_working_on(instance))
        {
            return Err(Refusal::Unsafe(format!(
                "{} may be node {name}, which is in use and has the provider ID {provider_id:?}; \
                 give each node one like {}",
                instance.id, instance.provider_id
            )));
        }
        for Node { name, .. } in outlook.nodes(instance) {
            if let Some(cause) = self.executor.gate.nodes.busy(name).await? {
                let message =
                    format!("kept node {name} ({}): it is busy with {cause}", instance.id);
                self.report(ActionKind::Kept, message.clone(), None);
                return Err(Refusal::Unsafe(message));
            }
        }
        Ok(())
    }

    /// The one way to a terminate call. After a lost reply it looks whether the call worked, and
    /// does not try again.
    pub(super) async fn remove(
        &mut self,
        instance: &Instance,
        decrement: bool,
        outlook: Option<&Outlook>,
        why: &str,
    ) -> Result<(), Refusal> {
        let id = &instance.id;
        match self.try_terminate(instance, decrement, outlook).await {
            Ok(()) => {}
            Err(Refusal::Cloud(error @ CloudError::Unavailable(_))) => {
                self.state.read_at = None;
                self.executor.ledger.change(self.name, ending(id, self.now()));
                if self.read().await?.instance(id).is_some_and(Instance::is_live) {
                    return Err(error.into());
                }
            }
            Err(refusal) => {
                self.executor.ledger.change(self.name, |record| {
                    record.ending.remove(id);
                });
                return Err(refusal);
            }
        }
        self.report(ActionKind::Removed, format!("terminated {id} of {}: {why}", self.name), None);
        Ok(())
    }

    async fn try_terminate(
        &self,
        instance: &Instance,
        decrement: bool,
        outlook: Option<&Outlook>,
    ) -> Result<(), Refusal> {
        self.note(ending(&instance.id, self.now())).await?;
        // Nothing may come between this check and the call.
        self.idle(instance, outlook).await?;
        Ok(self.write()?.cloud.terminate(self.name, &instance.id, decrement).await?)
    }
}

/// Records that the instance may be terminated from `now`, so that no later leader repeats it.
fn ending(id: &InstanceId, now: Timestamp) -> impl FnOnce(&mut Record) {
    move |record| {
        record.ending.retain(|_, at| elapsed(*at, now) < DOUBT);
        record.ending.insert(id.clone(), now);
    }
}
