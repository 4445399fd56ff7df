//! One process's connection to the cloud and the cluster, through which every fault comes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use fleetnode_core::cloud::{
    CloudError, CloudProvider, CloudStats, Group, GroupName, InstanceId, InstanceState,
};
use fleetnode_core::gate::Permit;
use parking_lot::Mutex;

use super::world::Sabotage;
use crate::executor::{NodeAccess, RecordStore};
use crate::kubernetes::store::ApiError;
use crate::sim::cluster::Sandbox;

/// What all processes of one run share.
pub(super) struct Shared {
    pub(super) sandbox: Sandbox,
    pub(super) sabotage: Sabotage,
    pub(super) tally: Mutex<Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    /// The chance, in percent, that a call meets a fault.
    pub(super) fault_rate: u32,
    pub(super) api_down: bool,
    /// What a stale read shows: the groups a step ago, with the step that they were taken in.
    pub(super) lagging: (u32, BTreeMap<GroupName, Group>),
    pub(super) step: u32,
    pub(super) writes: u32,
    /// Every instance that was terminated by name.
    pub(super) named: BTreeSet<InstanceId>,
    pub(super) broken: Option<String>,
}

impl Shared {
    pub(super) fn chance(percent: u32) -> bool {
        fastrand::u32(0..100) < percent
    }

    pub(super) fn fault(&self) -> bool {
        Self::chance(self.tally.lock().fault_rate)
    }

    pub(super) fn report(&self, promise: String) {
        self.tally.lock().broken.get_or_insert(promise);
    }
}

pub(super) struct Flaky {
    shared: Arc<Shared>,
    pub(super) leads: AtomicBool,
    pub(super) term: AtomicU64,
    /// Once set, the process has been killed and its calls reach nothing.
    pub(super) dead: AtomicBool,
    seen: Mutex<BTreeMap<GroupName, Seen>>,
}

/// A group as one process knows it, and the step of its last answered write.
type Seen = (Arc<Group>, Option<u32>);

impl Flaky {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let (leads, term, dead, seen) = Default::default();
        Self { shared, leads, term, dead, seen }
    }

    /// Makes a call that may be lost on the way there or back. The process may also be killed, or
    /// lose its lease, just after it.
    async fn call<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        if self.dead.load(Relaxed) || self.shared.fault() {
            return None;
        }
        let answer = call.await;
        if self.shared.fault() {
            match fastrand::u32(0..8) {
                0 => self.dead.store(true, Relaxed),
                1 => {
                    self.leads.store(false, Relaxed);
                    return Some(answer);
                }
                _ => {}
            }
            return None;
        }
        Some(answer)
    }

    async fn cloud_call<T>(
        &self,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        if self.shared.fault() {
            return Err(CloudError::Throttled("Rate exceeded".to_owned()));
        }
        self.call(call).await.unwrap_or_else(|| Err(CloudError::Unavailable("no reply".to_owned())))
    }

    async fn api_call<T>(
        &self,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let down = self.shared.tally.lock().api_down;
        let answer = if down { None } else { self.call(call).await };
        answer.unwrap_or_else(|| Err(ApiError { message: "no reply".to_owned(), transient: true }))
    }

    fn count_write(&self) {
        self.shared.tally.lock().writes += 1;
        if !self.leads.load(Relaxed) {
            self.shared.report("a standby wrote".to_owned());
        }
    }

    /// Writes, and on an answer shows the change in memory, as the trait promises.
    async fn write(
        &self,
        name: &GroupName,
        call: impl Future<Output = Result<(), CloudError>>,
        show: impl FnOnce(&mut Group),
    ) -> Result<(), CloudError> {
        self.count_write();
        self.cloud_call(call).await?;
        let step = self.shared.tally.lock().step;
        if let Some((group, written)) = self.seen.lock().get_mut(name) {
            show(Arc::make_mut(group));
            *written = Some(step);
        }
        Ok(())
    }

    fn blind(&self) -> bool {
        self.shared.sabotage == Sabotage::BlindChecks
    }
}

#[async_trait]
impl CloudProvider for Flaky {
    fn groups(&self) -> Vec<Arc<Group>> {
        self.seen.lock().values().map(|(group, _)| group.clone()).collect()
    }

    fn group(&self, name: &GroupName) -> Option<Arc<Group>> {
        self.seen.lock().get(name).map(|(group, _)| group.clone())
    }

    async fn group_for(&self, provider_id: &str) -> Result<Option<GroupName>, CloudError> {
        self.cloud_call(self.shared.sandbox.cloud.group_for(provider_id)).await
    }

    async fn refresh(&self) -> Result<(), CloudError> {
        for name in &self.shared.sandbox.groups {
            self.read(name).await?;
        }
        Ok(())
    }

    async fn read(&self, name: &GroupName) -> Result<Arc<Group>, CloudError> {
        let mut group = self.cloud_call(self.shared.sandbox.cloud.read(name)).await?;
        let stale = self.shared.fault() || self.shared.fault();
        let (tally, mut seen) = (self.shared.tally.lock(), self.seen.lock());
        let written = seen.get(name).and_then(|(_, written)| *written);
        // The provider lets no older reply undo a write that was answered.
        if let Some(old) = tally.lagging.1.get(name).filter(|_| stale) {
            let undoes = written.is_some_and(|step| step >= tally.lagging.0);
            group = if undoes { seen[name].0.clone() } else { Arc::new(old.clone()) };
        }
        seen.insert(name.clone(), (group.clone(), written));
        Ok(group)
    }

    async fn read_tagged(&self, key: &str) -> Result<Vec<Arc<Group>>, CloudError> {
        self.cloud_call(self.shared.sandbox.cloud.read_tagged(key)).await
    }

    async fn set_desired(&self, name: &GroupName, desired: u32) -> Result<(), CloudError> {
        let call = self.shared.sandbox.cloud.set_desired(name, desired);
        self.write(name, call, |group| group.desired = desired).await
    }

    async fn set_min_size(&self, name: &GroupName, min: u32) -> Result<(), CloudError> {
        let call = self.shared.sandbox.cloud.set_min_size(name, min);
        self.write(name, call, |group| {
            (group.cloud.min, group.desired) = (min, group.desired.max(min))
        })
        .await
    }

    async fn set_min_and_desired(
        &self,
        name: &GroupName,
        min: u32,
        desired: u32,
    ) -> Result<(), CloudError> {
        let call = self.shared.sandbox.cloud.set_min_and_desired(name, min, desired);
        self.write(name, call, |group| (group.cloud.min, group.desired) = (min, desired)).await
    }

    async fn terminate(
        &self,
        name: &GroupName,
        id: &InstanceId,
        decrement: bool,
    ) -> Result<(), CloudError> {
        let call = async {
            self.shared.sandbox.cloud.terminate(name, id, decrement).await?;
            if !self.shared.tally.lock().named.insert(id.clone()) {
                self.shared.report(format!("{id} was decremented twice"));
            }
            Ok(())
        };
        let show = |group: &mut Group| {
            group.desired = group.desired.saturating_sub(decrement.into());
            let ended = group.instances.iter_mut().filter(|instance| instance.id == *id);
            ended.for_each(|instance| instance.state = InstanceState::Terminating);
        };
        self.write(name, call, show).await
    }

    async fn set_protection(
        &self,
        name: &GroupName,
        ids: &[InstanceId],
        on: bool,
    ) -> Result<(), CloudError> {
        let show = |group: &mut Group| {
            let named = group.instances.iter_mut().filter(|instance| ids.contains(&instance.id));
            named.for_each(|instance| instance.protected = on);
        };
        self.write(name, self.shared.sandbox.cloud.set_protection(name, ids, on), show).await
    }

    async fn set_tags(
        &self,
        name: &GroupName,
        tags: &BTreeMap<String, String>,
    ) -> Result<(), CloudError> {
        let call = self.shared.sandbox.cloud.set_tags(name, tags);
        self.write(name, call, |group| group.tags.extend(tags.clone())).await
    }

    async fn delete_tags(&self, name: &GroupName, keys: &[&str]) -> Result<(), CloudError> {
        let call = self.shared.sandbox.cloud.delete_tags(name, keys);
        self.write(name, call, |group| group.tags.retain(|key, _| !keys.contains(&&**key))).await
    }

    fn version(&self) -> u64 {
        self.shared.sandbox.cloud.version()
    }

    async fn changed(&self, seen: u64) {
        self.shared.sandbox.cloud.changed(seen).await;
    }

    fn stats(&self) -> CloudStats {
        self.shared.sandbox.cloud.stats()
    }
}

#[async_trait]
impl NodeAccess for Flaky {
    async fn busy(&self, node: &str) -> Result<Option<String>, ApiError> {
        Ok(self.api_call(self.shared.sandbox.busy(node)).await?.filter(|_| !self.blind()))
    }

    async fn occupied(&self, node: &str) -> Result<Option<String>, ApiError> {
        // The scheduler had already chosen the node, and a player got the server.
        if self.shared.fault() {
            self.shared.sandbox.start_session_on(node);
        }
        Ok(self.api_call(self.shared.sandbox.occupied(node)).await?.filter(|_| !self.blind()))
    }

    async fn set_taint(&self, permit: &Permit, node: &str, tainted: bool) -> Result<(), ApiError> {
        self.count_write();
        self.api_call(self.shared.sandbox.set_taint(permit, node, tainted)).await
    }
}

#[async_trait]
impl RecordStore for Flaky {
    async fn installation(&self) -> Result<u32, ApiError> {
        Ok(7)
    }

    async fn load(&self) -> Result<Option<Vec<u8>>, ApiError> {
        let document = self.api_call(self.shared.sandbox.load()).await?;
        Ok(document.filter(|_| self.shared.sabotage != Sabotage::LostRecords))
    }

    async fn save(&self, permit: &Permit, document: Vec<u8>) -> Result<(), ApiError> {
        self.count_write();
        self.api_call(self.shared.sandbox.save(permit, document)).await
    }
}
