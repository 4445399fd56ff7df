//! The registered groups and their instances, kept in memory and in step with AWS.

mod confirm;
mod entry;
mod launches;
mod lookup;
mod notices;
mod owners;
mod prices;
mod provider;
mod queue;
mod recent_writes;
mod refresh;
mod rollout;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fleetnode_core::cloud::{CloudError, GroupName, NamedGroup, TagFilter};
use fleetnode_core::retiring::Causes;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::api::Api;
use crate::sdk::{Endpoint, Sdk};
use crate::template::Catalog;
use state::State;

/// The Auto Scaling groups that are chosen by name or by tag. Clones share one registry.
///
/// Its [`CloudProvider`](crate::CloudProvider) methods list, refresh and change the groups.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    api: Arc<dyn Api>,
    /// Never held across an `.await`.
    state: Mutex<State>,
    /// Only refreshes wait for this one.
    catalog: tokio::sync::Mutex<Catalog>,
    version: watch::Sender<u64>,
    /// Tells the background task to work out again when the next refresh is due.
    wake: Notify,
}

impl Registry {
    /// An empty registry, with the region, credentials and endpoint of the SDK's standard chain.
    pub async fn connect() -> Result<Self, CloudError> {
        Ok(Self::over(Arc::new(Sdk::from_environment().await?)))
    }

    /// An empty registry that talks to this endpoint alone.
    pub fn at(endpoint: Endpoint) -> Self {
        Self::over(Arc::new(Sdk::at(endpoint)))
    }

    /// An empty registry over a stand-in for AWS. Its timers all follow tokio's clock.
    #[doc(hidden)]
    pub fn over(api: Arc<dyn Api>) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State::new(api.region())),
            api,
            catalog: Default::default(),
            version: watch::Sender::new(0),
            wake: Notify::new(),
        }))
    }

    /// Registers a group by name, and says whether anything changed. The next refresh reads it.
    pub fn register(&self, group: NamedGroup) -> bool {
        self.update(|state| state.register(group))
    }

    /// Registers the groups that match, from the next refresh on, in place of those that matched
    /// the filter before. Says whether the filter changed.
    pub fn discover(&self, filter: TagFilter) -> bool {
        self.update(|state| state.discover(filter))
    }

    /// Forgets a group and its instances, and says whether it was registered.
    ///
    /// A group whose tags match is discovered again by the next refresh.
    pub fn unregister(&self, name: &GroupName) -> bool {
        self.update(|state| state.unregister(name))
    }

    /// Says why nodes are retired in groups that do not say so in a tag. Only where a cause is on
    /// are the further calls made that it needs.
    pub fn retire_for(&self, causes: Causes) {
        self.0.state.lock().retire = causes;
    }

    /// What is amiss with the choice of groups, each with its remedy.
    pub fn warnings(&self) -> Vec<String> {
        self.0.state.lock().warnings()
    }

    /// Whether IAM allows an action that fleetnode uses, such as `ec2:DescribeImages`.
    ///
    /// Nothing changes: the call names a group, `fleetnode-doctor-` and a number, that does not exist.
    pub async fn permits(&self, action: &str) -> Result<(), CloudError> {
        self.0.api.permits(action).await
    }

    /// Changes the state, and tells those who wait for it.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        let result = change(&mut state);
        let version = state.version;
        self.0.version.send_if_modified(|told| std::mem::replace(told, version) != version);
        self.0.wake.notify_one();
        result
    }
}
