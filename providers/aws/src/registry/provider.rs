//! The registry as a `CloudProvider`: reads of single groups, and writes that memory shows at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fleetnode_core::cloud::{
    CloudError, CloudProvider, CloudStats, Group, GroupName, InstanceId, InstanceState, TagFilter,
};
use fleetnode_core::gate::Permit;
use tokio::time::Instant;

use super::Registry;
use super::confirm::CONFIRM_REPLIES;
use super::recent_writes::Change;
use super::state::Moment;
use crate::api::{Asg, Write};

/// The most instances in one SetInstanceProtection.
const PROTECTION_BATCH: usize = 50;
/// How old the listing may be that shows an instance in the group it is terminated from.
const FRESH: Duration = Duration::from_secs(5);
/// The time between reads of a group that is neither registered nor listed.
const ASK_AGAIN: Duration = Duration::from_millis(500);

impl Registry {
    /// Takes a listed group into memory if it is chosen, and returns it as callers see it.
    fn take(&self, asg: Asg, began: Moment) -> Arc<Group> {
        let listed = asg.group.clone();
        self.update(|state| {
            let known = state.groups.len();
            state.take_group(&listed.name, Some(asg), began);
            // The next refresh reads a new group's template.
            if state.groups.len() > known {
                state.pace.hurry();
            }
        });
        self.group(&listed.name).unwrap_or_else(|| Arc::new(listed))
    }

    async fn write(
        &self,
        permit: &Permit,
        name: &GroupName,
        write: Write,
    ) -> Result<(), CloudError> {
        let before = self.prepare(name, &write)?;
        let sent = Instant::now();
        let _hurry = HurryOnDrop(self);
        let result = permit.send(self.0.api.write(name, &write)).await?;
        self.update(|state| {
            let now = state.now().tick;
            state.edit(name, |entry| match (&result, &write, before) {
                (Ok(()), _, Some(before)) => entry.wrote(&write, &before, sent, now),
                (Err(CloudError::Unavailable(_)), ..) => {}
                (Err(_), Write::Terminate { instance, .. }, _) => {
                    entry.writes.terminate_was_refused(instance);
                }
                _ => {}
            });
        });
        result
    }

    /// Notes a write that is about to be sent, and returns its group if that is registered.
    fn prepare(&self, name: &GroupName, write: &Write) -> Result<Option<Arc<Group>>, CloudError> {
        let mut state = self.0.state.lock();
        // It stays registered until the loss is confirmed, but may be someone else's already.
        let untagged = state.groups.get(name).is_some_and(|it| !state.is_chosen(&it.asg.group));
        let resizes = matches!(
            write,
            Write::Desired(_) | Write::MinAndDesired { .. } | Write::Terminate { .. }
        );
        if untagged && resizes {
            return Err(CloudError::Refused(format!(
                "{name} no longer matches {}, so its size is left alone",
                state.filter
            )));
        }
        let Some(entry) = state.groups.get_mut(name) else { return Ok(None) };
        if let Write::Desired(desired) | Write::MinAndDesired { desired, .. } = write
            && let Some(listed) = entry.hidden_size
            && (entry.view.desired..listed).contains(desired)
        {
            return Err(CloudError::Throttled(format!(
                "{name} was just lowered and AWS still lists {listed} instances, so setting \
                 {desired} might end some; try again shortly"
            )));
        }
        entry.writes.expect(&Change::of(write, &entry.view));
        Ok(Some(entry.view.clone()))
    }

    /// The group as listed a moment ago, if it had this instance.
    fn fresh_with(&self, name: &GroupName, instance: &InstanceId) -> Option<Arc<Group>> {
        let state = self.0.state.lock();
        let entry = state.groups.get(name).filter(|entry| entry.read.at.elapsed() < FRESH)?;
        entry.view.instance(instance).is_some_and(|it| !it.unconfirmed).then(|| entry.view.clone())
    }

    fn has_moved(&self, name: &GroupName, instance: &InstanceId) -> bool {
        self.0.state.lock().owners.get(instance.as_str()).is_some_and(|owner| owner.group != *name)
    }
}

/// A write that failed, or whose caller gave up, may still have been done: look soon in any case.
struct HurryOnDrop<'a>(&'a Registry);

impl Drop for HurryOnDrop<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.pace.hurry());
    }
}

#[async_trait]
impl CloudProvider for Registry {
    fn groups(&self) -> Vec<Arc<Group>> {
        self.0.state.lock().groups.values().map(|entry| entry.view.clone()).collect()
    }

    fn group(&self, name: &GroupName) -> Option<Arc<Group>> {
        self.0.state.lock().groups.get(name).map(|entry| entry.view.clone())
    }

    async fn group_for(&self, provider_id: &str) -> Result<Option<GroupName>, CloudError> {
        self.find_for_node(provider_id).await
    }

    async fn refresh(&self) -> Result<(), CloudError> {
        self.refresh_all().await.map(drop)
    }

    async fn read(&self, name: &GroupName) -> Result<Arc<Group>, CloudError> {
        for reply in 1..=CONFIRM_REPLIES {
            let began = self.0.state.lock().now();
            let listing = self.0.api.groups_named(std::slice::from_ref(name)).await?;
            if let Some(asg) = listing.into_iter().find(|asg| asg.group.name == *name) {
                return Ok(self.take(asg, began));
            }
            self.update(|state| state.take_group(name, None, began));
            if self.group(name).is_some() {
                return Err(CloudError::Unavailable(format!(
                    "AWS's reply lacks group {name}, which it listed before; try again shortly"
                )));
            }
            if reply < CONFIRM_REPLIES {
                tokio::time::sleep(ASK_AGAIN).await;
            }
        }
        Err(CloudError::NotFound(format!("{} has no group named {name}", self.0.api.region())))
    }

    async fn read_tagged(&self, key: &str) -> Result<Vec<Arc<Group>>, CloudError> {
        let (began, filter) = (self.0.state.lock().now(), TagFilter::key(key));
        let listing = self.0.api.groups_tagged(&filter).await?;
        let groups = listing.into_iter().map(|asg| self.take(asg, began));
        Ok(groups.filter(|group| filter.matches(&group.tags)).collect())
    }

    async fn set_desired(
        &self,
        permit: &Permit,
        name: &GroupName,
        desired: u32,
    ) -> Result<(), CloudError> {
        self.write(permit, name, Write::Desired(desired)).await
    }

    async fn set_min_size(
        &self,
        permit: &Permit,
        name: &GroupName,
        min: u32,
    ) -> Result<(), CloudError> {
        self.write(permit, name, Write::MinSize(min)).await
    }

    async fn set_min_and_desired(
        &self,
        permit: &Permit,
        name: &GroupName,
        min: u32,
        desired: u32,
    ) -> Result<(), CloudError> {
        self.write(permit, name, Write::MinAndDesired { min, desired }).await
    }

    async fn terminate(
        &self,
        permit: &Permit,
        name: &GroupName,
        instance: &InstanceId,
        decrement: bool,
    ) -> Result<(), CloudError> {
        // The call names no group, so AWS would end an instance of any.
        let group = match self.fresh_with(name, instance) {
            Some(group) => group,
            None => self.read(name).await?,
        };
        match group.instance(instance) {
            None => Err(CloudError::NotFound(format!("{instance} is not in group {name}"))),
            // AWS would accept the call, and might lower desired capacity again.
            Some(listed) if listed.state == InstanceState::Terminating => Ok(()),
            Some(listed) if listed.unconfirmed || self.has_moved(name, instance) => {
                Err(CloudError::Refused(format!(
                    "{instance} may have left group {name}, so it is not terminated"
                )))
            }
            Some(_) => {
                self.write(permit, name, Write::Terminate { instance: instance.clone(), decrement })
                    .await
            }
        }
    }

    async fn set_protection(
        &self,
        permit: &Permit,
        name: &GroupName,
        instances: &[InstanceId],
        protected: bool,
    ) -> Result<(), CloudError> {
        // One instance that has left would fail its whole batch, so those in doubt go last.
        let group = self.group(name);
        let (doubtful, listed): (Vec<_>, Vec<_>) = instances.iter().cloned().partition(|id| {
            group.as_ref().and_then(|group| group.instance(id)).is_some_and(|it| it.unconfirmed)
        });
        for batch in listed.chunks(PROTECTION_BATCH).chain(doubtful.chunks(PROTECTION_BATCH)) {
            self.write(permit, name, Write::Protect { instances: batch.to_vec(), protected })
                .await?;
        }
        Ok(())
    }

    async fn set_tags(
        &self,
        permit: &Permit,
        name: &GroupName,
        tags: &BTreeMap<String, String>,
    ) -> Result<(), CloudError> {
        if tags.is_empty() {
            return Ok(());
        }
        self.write(permit, name, Write::SetTags(tags.clone())).await
    }

    async fn delete_tags(
        &self,
        permit: &Permit,
        name: &GroupName,
        keys: &[&str],
    ) -> Result<(), CloudError> {
        if keys.is_empty() {
            return Ok(());
        }
        self.write(permit, name, Write::DeleteTags(keys.iter().map(ToString::to_string).collect()))
            .await
    }

    fn version(&self) -> u64 {
        *self.0.version.borrow()
    }

    async fn changed(&self, seen: u64) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.0.version.subscribe().wait_for(|version| *version != seen).await;
    }

    fn stats(&self) -> CloudStats {
        let mut stats = self.0.state.lock().misses.stats.clone();
        stats.calls = self.0.api.calls();
        stats
    }
}
