//! Everyone else in a fault schedule: players, cluster-autoscaler, Terraform and the cloud's stock.

use std::time::Duration;

use fleetnode_core::cloud::{CloudProvider, Group, Instance};
use fleetnode_core::min_size::Marks;
use fleetnode_core::time::elapsed;

use super::flaky::Shared;
use super::world::{MAX, World};
use crate::executor::{Mode, Request};
use crate::sim::cluster::{SERVERS_PER_NODE, Sandbox};

/// From a node's joining to its first server being ready for players.
pub(super) const WARM_UP: Duration = Duration::from_secs(20);
const DRAINING: &str = "ToBeDeletedByClusterAutoscaler";

impl Sandbox {
    /// Whether the node has been up long enough for players, and its instance is still there.
    fn open_to_players(&self, node: &str) -> bool {
        let mut groups = self.groups.iter().filter_map(|name| self.cloud.truth(name));
        elapsed(self.machine(node).joined, self.now()) >= WARM_UP
            && groups.any(|group| group.live().any(|instance| *instance.provider_id == *node))
    }

    pub(super) fn start_session_on(&self, node: &str) {
        if self.open_to_players(node)
            && let Some(machine) = self.state.lock().machines.get_mut(node)
            && machine.busy < SERVERS_PER_NODE
        {
            machine.idle = machine.idle.saturating_sub(1);
            machine.busy += 1;
        }
    }

    fn set_draining(&self, node: &str, draining: bool) {
        if let Some(machine) = self.state.lock().machines.get_mut(node) {
            machine.taint = draining.then_some(DRAINING);
            machine.idle *= u32::from(!draining);
        }
    }
}

impl World {
    /// Sessions start and end. In calm weather they only end.
    pub(super) fn players(&self) {
        let sandbox = &self.shared.sandbox;
        let machines = sandbox.state.lock().machines.clone();
        for (node, machine) in machines {
            if self.stormy && machine.idle > 0 && Shared::chance(8) {
                sandbox.start_session_on(&node);
            } else if machine.busy > 0 && Shared::chance(20) {
                let mut state = sandbox.state.lock();
                let machine = state.machines.get_mut(&node).unwrap();
                (machine.busy, machine.idle) = (machine.busy - 1, machine.idle + 1);
            }
        }
    }

    pub(super) fn stock(&self) {
        let name = fastrand::choice(&self.shared.sandbox.groups).unwrap();
        if Shared::chance(6) {
            let limit = fastrand::bool().then(|| fastrand::u32(0..MAX));
            self.shared.sandbox.cloud.limit_capacity(name, limit);
        }
    }

    /// Applies a configuration that knows nothing of fleetnode, now and then with a new minimum.
    pub(super) fn terraform(&mut self) {
        if self.mode != Mode::Alongside || !Shared::chance(8) {
            return;
        }
        let (name, mins) = (&self.shared.sandbox.groups[0], &mut self.operator_mins);
        self.shared.sandbox.cloud.edit(name, |group| {
            let wanted = fastrand::u32(0..4);
            let floors = Marks::read(&group.tags).map(|marks| [marks.old, marks.new]);
            if Shared::chance(20) && floors.is_some_and(|floors| !floors.contains(&wanted)) {
                mins.push(wanted);
                group.cloud.min = wanted;
            } else if fastrand::bool() {
                group.cloud.min = *mins.last().unwrap();
            }
            if fastrand::bool() {
                group.tags.clear();
            }
        });
    }

    pub(super) async fn autoscaler(&mut self) {
        for name in self.shared.sandbox.groups.clone() {
            let group = self.shared.sandbox.cloud.truth(&name).unwrap();
            match self.mode {
                Mode::Plugin => self.through_fleetnode(&group).await,
                Mode::Alongside => self.by_itself(&group).await,
                Mode::Standalone => {}
            }
        }
    }

    /// A node that looks removable: in a storm any that is not busy, else an empty one.
    fn candidate<'a>(&self, group: &'a Group) -> Option<&'a Instance> {
        let machines = self.shared.sandbox.state.lock().machines.clone();
        let removable = group.live().filter(|instance| {
            let machine = machines.get(&instance.provider_id);
            machine.is_some_and(|machine| machine.busy == 0 && (self.stormy || machine.idle == 0))
        });
        fastrand::choice(removable.collect::<Vec<_>>())
    }

    async fn through_fleetnode(&mut self, group: &Group) {
        let shared = self.shared.clone();
        let sandbox = &shared.sandbox;
        if let Some((name, instances)) = self.unanswered.take() {
            self.ask(&name, Request::Delete { instances, placeholders: false }).await;
        }
        if self.stormy && sandbox.waiting() > 0 && Shared::chance(15) {
            let delta = sandbox.waiting().div_ceil(SERVERS_PER_NODE);
            self.ask(&group.name, Request::Increase(delta)).await;
        }
        if self.stormy && group.missing() > 0 && Shared::chance(20) {
            let all = Request::Delete { instances: Vec::new(), placeholders: true };
            let request =
                if fastrand::bool() { all } else { Request::Decrease(fastrand::u32(1..MAX)) };
            self.ask(&group.name, request).await;
        }
        // In a storm it also acts on a minSize that is out of date.
        let above_floor = self.min_size(&group.name).is_some_and(|min| group.desired > min);
        let Some(instance) = self.candidate(group).filter(|_| above_floor || shared.fault()) else {
            return;
        };
        if shared.fault() || shared.fault() {
            sandbox.start_session_on(&instance.provider_id);
        }
        sandbox.set_draining(&instance.provider_id, true);
        let instances = vec![instance.id.clone()];
        let request = Request::Delete { instances: instances.clone(), placeholders: false };
        if !self.ask(&group.name, request).await {
            sandbox.set_draining(&instance.provider_id, false);
            self.unanswered = self.stormy.then(|| (group.name.clone(), instances));
        }
    }

    async fn by_itself(&self, group: &Group) {
        if let Some(instance) = self.candidate(group).filter(|_| group.desired > group.cloud.min) {
            self.shared.sandbox.cloud.terminate(&group.name, &instance.id, true).await.unwrap();
            self.shared.tally.lock().named.insert(instance.id.clone());
        }
    }
}
