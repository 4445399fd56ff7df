//! One simulated group, which launches and ends instances to meet its desired capacity.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::cloud::{Group, Instance, InstanceId, InstanceState, LaunchFailure};
use fleetnode_core::time::elapsed;
use jiff::Timestamp;

/// How long a terminating instance stays listed.
const SHUTDOWN: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct ScalingGroup {
    pub(crate) group: Group,
    /// The most instances that the cloud will give it.
    pub(crate) capacity: Option<u32>,
    /// When each pending or terminating instance became so.
    since: BTreeMap<InstanceId, Timestamp>,
    next_id: u64,
}

impl ScalingGroup {
    /// `index` keeps its instance IDs apart from those of other groups.
    pub(crate) fn new(group: Group, index: usize, now: Timestamp) -> Self {
        let next_id = (index as u64) << 32;
        let mut scaling = Self { group, capacity: None, since: BTreeMap::new(), next_id };
        scaling.settle(now, Duration::ZERO);
        scaling
    }

    pub(crate) fn settle(&mut self, now: Timestamp, boot_time: Duration) {
        let bounds = self.group.cloud;
        self.group.desired = self.group.desired.max(bounds.min).min(bounds.max);
        self.launch(now);
        self.scale_in(now);

        let since = &mut self.since;
        self.group.instances.retain_mut(|instance| {
            let age = since.get(&instance.id).map_or(Duration::ZERO, |at| elapsed(*at, now));
            match instance.state {
                InstanceState::Pending if age >= boot_time => {
                    instance.state = InstanceState::Running
                }
                InstanceState::Terminating if age >= SHUTDOWN => {}
                _ => return true,
            }
            since.remove(&instance.id);
            instance.is_live()
        });
    }

    pub(crate) fn end(&mut self, id: &InstanceId, now: Timestamp) {
        for instance in &mut self.group.instances {
            if instance.id == *id && instance.state != InstanceState::Terminating {
                instance.state = InstanceState::Terminating;
                self.since.insert(id.clone(), now);
            }
        }
    }

    fn launch(&mut self, now: Timestamp) {
        let missing = self.group.missing();
        if self.group.launch_suspended {
            return;
        }
        let live = self.group.desired - missing;
        let granted = self.capacity.map_or(missing, |most| missing.min(most.saturating_sub(live)));
        for _ in 0..granted {
            self.next_id += 1;
            let id = InstanceId::from(format!("i-{:017x}", self.next_id).as_str());
            let zone = self.group.zones.first().map_or("us-east-1a", String::as_str);
            let provider_id = format!("aws:///{zone}/{id}");
            self.since.insert(id.clone(), now);
            self.group.instances.push(Instance::new(id, &provider_id, InstanceState::Pending));
        }
        self.group.launch_failure = (granted < missing).then(|| LaunchFailure {
            at: self.group.launch_failure.as_ref().map_or(now, |failure| failure.at),
            out_of_capacity: true,
            message: "InsufficientInstanceCapacity: the simulated cloud has no more".to_owned(),
        });
    }

    /// Ends the oldest unprotected instances, whatever they run.
    fn scale_in(&mut self, now: Timestamp) {
        let surplus = self.group.live().count().saturating_sub(self.group.desired as usize);
        if surplus == 0 || self.group.terminate_suspended {
            return;
        }
        let unprotected = self.group.live().filter(|instance| !instance.protected);
        let victims: Vec<_> = unprotected.take(surplus).map(|victim| victim.id.clone()).collect();
        victims.iter().for_each(|id| self.end(id, now));
    }
}
