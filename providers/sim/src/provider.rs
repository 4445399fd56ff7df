//! The simulated cloud's calls, which refuse what Auto Scaling refuses.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use fleetnode_core::cloud::{
    CloudError, CloudProvider, CloudStats, Group, GroupName, InstanceId, InstanceState,
};
use fleetnode_core::gate::Permit;
use jiff::Timestamp;

use crate::SimCloud;
use crate::scaling::ScalingGroup;

impl SimCloud {
    /// Makes one call about one group, and remembers the group as the call left it.
    fn call(
        &self,
        operation: &'static str,
        name: &GroupName,
        act: impl FnOnce(&mut ScalingGroup, Timestamp) -> Result<(), CloudError>,
    ) -> Result<Arc<Group>, CloudError> {
        let mut state = self.state.lock();
        let (now, boot_time) = (state.now, state.boot_time);
        let result = match (state.failing.get(operation).cloned(), state.truth.get_mut(name)) {
            (Some(error), _) => Err(error),
            (None, None) => Err(CloudError::NotFound(format!("there is no group named {name}"))),
            (None, Some(scaling)) => act(scaling, now).map(|()| {
                scaling.settle(now, boot_time);
                Arc::new(scaling.group.clone())
            }),
        };
        let outcome = if result.is_ok() { "ok" } else { "error" };
        *state.stats.calls.entry((operation, outcome)).or_default() += 1;
        if let (Ok(group), Some(seen)) = (&result, state.seen.get_mut(name))
            && seen != group
        {
            *seen = group.clone();
            self.announce();
        }
        result
    }

    fn write(
        &self,
        permit: &Permit,
        operation: &'static str,
        name: &GroupName,
        act: impl FnOnce(&mut ScalingGroup, Timestamp) -> Result<(), CloudError>,
    ) -> Result<(), CloudError> {
        permit.check()?;
        self.call(operation, name, act).map(drop)
    }

    fn describe(&self, name: &GroupName) -> Result<Arc<Group>, CloudError> {
        self.call("DescribeAutoScalingGroups", name, |_, _| Ok(()))
    }

    fn owner(&self, provider_id: &str) -> Option<GroupName> {
        let owns =
            |group: &Arc<Group>| group.instances.iter().any(|i| *i.provider_id == *provider_id);
        self.groups().into_iter().find(owns).map(|group| group.name.clone())
    }
}

#[async_trait]
impl CloudProvider for SimCloud {
    fn groups(&self) -> Vec<Arc<Group>> {
        self.state.lock().seen.values().cloned().collect()
    }

    fn group(&self, name: &GroupName) -> Option<Arc<Group>> {
        self.state.lock().seen.get(name).cloned()
    }

    async fn group_for(&self, provider_id: &str) -> Result<Option<GroupName>, CloudError> {
        if let Some(owner) = self.owner(provider_id) {
            self.state.lock().stats.hits += 1;
            return Ok(Some(owner));
        }
        self.state.lock().stats.misses += 1;
        self.refresh().await?;
        Ok(self.owner(provider_id))
    }

    async fn refresh(&self) -> Result<(), CloudError> {
        self.groups().iter().try_for_each(|group| self.describe(&group.name).map(drop))
    }

    async fn read(&self, name: &GroupName) -> Result<Arc<Group>, CloudError> {
        self.describe(name)
    }

    async fn read_tagged(&self, key: &str) -> Result<Vec<Arc<Group>>, CloudError> {
        let state = self.state.lock();
        let groups = state.truth.values().map(|scaling| &scaling.group);
        Ok(groups.filter(|group| group.tags.contains_key(key)).cloned().map(Arc::new).collect())
    }

    async fn set_desired(
        &self,
        permit: &Permit,
        name: &GroupName,
        desired: u32,
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, _| {
            let bounds = scaling.group.cloud;
            if !(bounds.min..=bounds.max).contains(&desired) {
                return Err(CloudError::Refused(format!(
                    "{desired} is outside the bounds of {name}"
                )));
            }
            scaling.group.desired = desired;
            Ok(())
        };
        self.write(permit, "SetDesiredCapacity", name, act)
    }

    async fn set_min_size(
        &self,
        permit: &Permit,
        name: &GroupName,
        min: u32,
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, _| {
            if min > scaling.group.cloud.max {
                return Err(CloudError::Refused(format!("{min} is above the max of {name}")));
            }
            scaling.group.cloud.min = min;
            Ok(())
        };
        self.write(permit, "UpdateAutoScalingGroup", name, act)
    }

    async fn set_min_and_desired(
        &self,
        permit: &Permit,
        name: &GroupName,
        min: u32,
        desired: u32,
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, _| {
            if !(min..=scaling.group.cloud.max).contains(&desired) {
                return Err(CloudError::Refused(format!(
                    "{desired} is outside the bounds of {name}"
                )));
            }
            (scaling.group.cloud.min, scaling.group.desired) = (min, desired);
            Ok(())
        };
        self.write(permit, "UpdateAutoScalingGroup", name, act)
    }

    async fn terminate(
        &self,
        permit: &Permit,
        name: &GroupName,
        instance: &InstanceId,
        decrement: bool,
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, now| {
            let group = &mut scaling.group;
            if group.instance(instance).is_none() {
                return Err(CloudError::NotFound(format!("{instance} is not in {name}")));
            }
            // AWS does not say what a second terminate does to desired capacity: assume the worst.
            if decrement {
                if group.desired <= group.cloud.min {
                    return Err(CloudError::Refused(format!("{name} is at its min")));
                }
                group.desired -= 1;
            }
            scaling.end(instance, now);
            Ok(())
        };
        self.write(permit, "TerminateInstanceInAutoScalingGroup", name, act)
    }

    async fn set_protection(
        &self,
        permit: &Permit,
        name: &GroupName,
        instances: &[InstanceId],
        protected: bool,
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, _| {
            let group = &mut scaling.group;
            let state = |id| group.instance(id).map(|instance| instance.state);
            if let Some(id) = instances.iter().find(|id| state(id) != Some(InstanceState::Running))
            {
                return Err(CloudError::Refused(format!("{id} is not in service in {name}")));
            }
            let named = group.instances.iter_mut().filter(|listed| instances.contains(&listed.id));
            named.for_each(|instance| instance.protected = protected);
            Ok(())
        };
        self.write(permit, "SetInstanceProtection", name, act)
    }

    async fn set_tags(
        &self,
        permit: &Permit,
        name: &GroupName,
        tags: &BTreeMap<String, String>,
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, _| {
            scaling.group.tags.extend(tags.clone());
            Ok(())
        };
        self.write(permit, "CreateOrUpdateTags", name, act)
    }

    async fn delete_tags(
        &self,
        permit: &Permit,
        name: &GroupName,
        keys: &[&str],
    ) -> Result<(), CloudError> {
        let act = |scaling: &mut ScalingGroup, _| {
            scaling.group.tags.retain(|key, _| !keys.contains(&key.as_str()));
            Ok(())
        };
        self.write(permit, "DeleteTags", name, act)
    }

    fn version(&self) -> u64 {
        *self.version.borrow()
    }

    async fn changed(&self, seen: u64) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.version.subscribe().wait_for(|version| *version != seen).await;
    }

    fn stats(&self) -> CloudStats {
        self.state.lock().stats.clone()
    }
}
