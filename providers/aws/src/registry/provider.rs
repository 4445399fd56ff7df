//! The registry as a `CloudProvider`: reads of single groups, and writes that memory shows at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cloud::{
    CloudError, CloudProvider, CloudStats, Group, GroupName, InstanceId, InstanceState, TagFilter,
};
use jiff::Timestamp;

use super::Registry;
use super::state::Moment;
use super::unconfirmed::Change;
use crate::api::{Asg, Write};

/// The most instances in one SetInstanceProtection.
const PROTECTION_BATCH: usize = 50;

impl Registry {
    /// Takes a listed group into memory if it is registered, and returns it as callers see it.
    fn take(&self, asg: Asg, began: Moment) -> Arc<Group> {
        let listed = asg.group.clone();
        self.update(|state| state.take_group(&listed.name, Some(asg), began));
        self.group(&listed.name).unwrap_or_else(|| Arc::new(listed))
    }

    async fn write(&self, name: &GroupName, write: Write) -> Result<(), CloudError> {
        let changes = self.0.state.lock().groups.get_mut(name).map(|entry| {
            let changes = Change::of(&write, &entry.view);
            entry.unconfirmed.expect(&changes);
            changes
        });
        let sent = Timestamp::now();
        let _hurry = HurryOnDrop(self);
        self.0.api.write(name, &write).await?;
        self.update(|state| {
            let now = state.now().tick;
            state.edit(name, |entry| entry.wrote(changes.unwrap_or_default(), sent, now));
        });
        Ok(())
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
        let began = self.0.state.lock().now();
        let listing = self.0.api.groups_named(std::slice::from_ref(name)).await?;
        let Some(asg) = listing.into_iter().find(|asg| asg.group.name == *name) else {
            self.update(|state| state.take_group(name, None, began));
            let region = self.0.api.region();
            return Err(CloudError::NotFound(format!("{region} has no group named {name}")));
        };
        Ok(self.take(asg, began))
    }

    async fn read_tagged(&self, key: &str) -> Result<Vec<Arc<Group>>, CloudError> {
        let (began, filter) = (self.0.state.lock().now(), TagFilter::key(key));
        let listing = self.0.api.groups_tagged(&filter).await?;
        let groups = listing.into_iter().map(|asg| self.take(asg, began));
        Ok(groups.filter(|group| filter.matches(&group.tags)).collect())
    }

    async fn set_desired(&self, name: &GroupName, desired: u32) -> Result<(), CloudError> {
        self.write(name, Write::Desired(desired)).await
    }

    async fn set_min_size(&self, name: &GroupName, min: u32) -> Result<(), CloudError> {
        self.write(name, Write::MinSize(min)).await
    }

    async fn set_min_and_desired(
        &self,
        name: &GroupName,
        min: u32,
        desired: u32,
    ) -> Result<(), CloudError> {
        self.write(name, Write::MinAndDesired { min, desired }).await
    }

    async fn terminate(
        &self,
        name: &GroupName,
        instance: &InstanceId,
        decrement: bool,
    ) -> Result<(), CloudError> {
        // The call names no group, so AWS would end an instance of any.
        let group = match self.group(name).filter(|group| group.instance(instance).is_some()) {
            Some(group) => group,
            None => self.read(name).await?,
        };
        match group.instance(instance).map(|instance| instance.state) {
            None => Err(CloudError::NotFound(format!("{instance} is not in group {name}"))),
            // AWS would accept the call, and might lower desired capacity again.
            Some(InstanceState::Terminating) => Ok(()),
            Some(_) => {
                self.write(name, Write::Terminate { instance: instance.clone(), decrement }).await
            }
        }
    }

    async fn set_protection(
        &self,
        name: &GroupName,
        instances: &[InstanceId],
        protected: bool,
    ) -> Result<(), CloudError> {
        for batch in instances.chunks(PROTECTION_BATCH) {
            self.write(name, Write::Protect { instances: batch.to_vec(), protected }).await?;
        }
        Ok(())
    }

    async fn set_tags(
        &self,
        name: &GroupName,
        tags: &BTreeMap<String, String>,
    ) -> Result<(), CloudError> {
        if tags.is_empty() {
            return Ok(());
        }
        self.write(name, Write::SetTags(tags.clone())).await
    }

    async fn delete_tags(&self, name: &GroupName, keys: &[&str]) -> Result<(), CloudError> {
        if keys.is_empty() {
            return Ok(());
        }
        self.write(name, Write::DeleteTags(keys.iter().map(ToString::to_string).collect())).await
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
