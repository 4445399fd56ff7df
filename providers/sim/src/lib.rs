//! An in-memory cloud with boot delay and capacity failures, for `demo` and for tests.
//!
//! It keeps two things apart, as a real provider must: what is true in the cloud, and what the
//! provider has last read of it. Time passes only in [`SimCloud::advance`].

mod provider;
mod scaling;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, CloudStats, Group, GroupName};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use scaling::ScalingGroup;

/// A simulated cloud whose groups behave as Auto Scaling groups do.
#[derive(Debug)]
pub struct SimCloud {
    state: Mutex<State>,
    version: watch::Sender<u64>,
}

#[derive(Debug)]
struct State {
    now: Timestamp,
    boot_time: Duration,
    truth: BTreeMap<GroupName, ScalingGroup>,
    /// The registered groups, as last read.
    seen: BTreeMap<GroupName, Arc<Group>>,
    /// The operations that fail, and how.
    failing: BTreeMap<&'static str, CloudError>,
    stats: CloudStats,
}

impl SimCloud {
    /// A cloud with no groups, whose instances are pending for `boot_time` and then running.
    pub fn new(now: Timestamp, boot_time: Duration) -> Self {
        let (truth, seen, failing, stats) = Default::default();
        Self {
            state: Mutex::new(State { now, boot_time, truth, seen, failing, stats }),
            version: watch::Sender::new(0),
        }
    }

    /// Creates and registers a group. Its desired capacity is running from the start.
    pub fn add_group(&self, group: Group) {
        let mut state = self.state.lock();
        let name = group.name.clone();
        let scaling = ScalingGroup::new(group, state.truth.len(), state.now);
        state.seen.insert(name.clone(), Arc::new(scaling.group.clone()));
        state.truth.insert(name, scaling);
        self.announce();
    }

    /// Unregisters a group, which goes on existing.
    pub fn unregister(&self, name: &GroupName) {
        self.state.lock().seen.remove(name);
        self.announce();
    }

    /// Changes a group as someone else would. The provider sees it at its next read.
    pub fn edit(&self, name: &GroupName, change: impl FnOnce(&mut Group)) {
        let mut state = self.state.lock();
        let (now, boot_time) = (state.now, state.boot_time);
        if let Some(scaling) = state.truth.get_mut(name) {
            change(&mut scaling.group);
            scaling.settle(now, boot_time);
        }
    }

    /// Makes launches fail once the group has this many instances; `None` lifts the limit.
    pub fn limit_capacity(&self, name: &GroupName, instances: Option<u32>) {
        if let Some(scaling) = self.state.lock().truth.get_mut(name) {
            scaling.capacity = instances;
        }
    }

    /// Makes every call of this operation fail and do nothing; `None` ends that.
    pub fn fail(&self, operation: &'static str, error: Option<CloudError>) {
        let failing = &mut self.state.lock().failing;
        failing.remove(operation);
        failing.extend(error.map(|error| (operation, error)));
    }

    /// Moves time on: instances launch, boot and end. The provider sees it at its next read.
    pub fn advance(&self, now: Timestamp) {
        let mut state = self.state.lock();
        state.now = now;
        let boot_time = state.boot_time;
        state.truth.values_mut().for_each(|scaling| scaling.settle(now, boot_time));
    }

    /// The group as it really is, whatever the provider has read.
    pub fn truth(&self, name: &GroupName) -> Option<Group> {
        self.inspect(name, Group::clone)
    }

    /// Looks at the group as it really is, without copying it.
    pub fn inspect<T>(&self, name: &GroupName, look: impl FnOnce(&Group) -> T) -> Option<T> {
        self.state.lock().truth.get(name).map(|scaling| look(&scaling.group))
    }

    fn announce(&self) {
        self.version.send_modify(|version| *version += 1);
    }
}
