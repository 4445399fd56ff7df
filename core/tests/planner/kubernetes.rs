//! The other actors of a story: the cloud, the scheduler and cluster-autoscaler.
//!
//! They share no code with the planner, so that they can tell when it is wrong.

use std::sync::Arc;

use fleetnode_core::cluster::{Node, Pod, Role};
use fleetnode_core::pod::PodShape;

use crate::world::World;

/// Whether the scheduler would bind this pod to this node.
pub(crate) fn fits(node: &Node, pod: &PodShape) -> bool {
    let shapes = || node.pods.iter().map(|pod| &*pod.shape).chain([pod]);
    let names = ["cpu", "memory", "pods"].into_iter().chain(pod.requests.others().map(|it| it.0));
    let has_room = names.into_iter().all(|name| {
        shapes().map(|it| it.requests.get(name)).sum::<i64>() <= node.shape.allocatable.get(name)
    });
    let has_ports = pod.claims.iter().all(|claim| {
        let same = shapes().flat_map(|it| &it.claims).filter(|it| it.name == claim.name);
        same.map(|it| it.takes).sum::<u32>() <= claim.per_node
    });
    let selected = pod.node_selector.iter().all(|(key, it)| node.shape.labels.get(key) == Some(it));
    let tolerated = node.shape.taints.iter().all(|taint| {
        pod.tolerations.iter().any(|toleration| toleration.key.as_ref() == Some(&taint.key))
    });
    node.ready
        && !node.cordoned
        && node.retiring.is_none()
        && has_room
        && has_ports
        && selected
        && tolerated
}

/// What a node's pods ask for of one resource.
pub(crate) fn used(node: &Node, resource: &str) -> i64 {
    node.pods.iter().map(|pod| pod.shape.requests.get(resource)).sum()
}

impl World {
    /// Plans, and raises each group to its target.
    pub(crate) fn buy(&mut self) {
        self.plan();
        for group in self.groups.iter_mut().map(Arc::make_mut) {
            let planned = self.plan.groups.iter().find(|it| it.name == group.name).unwrap();
            group.desired = group.desired.max(planned.target);
        }
    }

    /// Turns all missing capacity into ready nodes that run their DaemonSets.
    pub(crate) fn boot(&mut self) {
        for group in 0..self.groups.len() {
            for _ in 0..self.groups[group].missing() {
                let node = self.add_node(group);
                for shape in self.cluster.daemon_sets.clone() {
                    if fits(self.node(node), &shape) {
                        self.node(node).pods.push(Pod {
                            shape,
                            role: Role::Daemon,
                            ..Pod::default()
                        });
                    }
                }
            }
        }
    }

    /// Makes the pods that fleets lack, and binds each to the fullest or the emptiest node that fits.
    pub(crate) fn schedule(&mut self, pack: bool) {
        self.cluster.pending.retain(|pod| pod.fleet.is_none());
        for fleet in 0..self.cluster.fleets.len() {
            let pod = self.replica(fleet);
            let running =
                self.pods().filter(|it| it.fleet == pod.fleet && it.role == pod.role).count();
            for _ in running..self.cluster.fleets[fleet].replicas as usize {
                if !bind(&mut self.cluster.nodes, &pod, pack) {
                    self.cluster.pending.push(Pod { unschedulable: true, ..pod.clone() });
                }
            }
        }
    }

    /// Buys, boots and schedules once.
    pub(crate) fn settle(&mut self) {
        self.buy();
        self.boot();
        self.schedule(true);
    }

    /// Removes what cluster-autoscaler would: half-empty nodes above the floor whose pods can move.
    pub(crate) fn scale_down(&mut self) {
        for at in (0..self.cluster.nodes.len()).rev() {
            let node = &self.cluster.nodes[at];
            let id = (&*node.provider_id).into();
            let Some(group) = self.groups.iter().find(|it| it.instance(&id).is_some()) else {
                continue;
            };
            let floor = self.plan.groups.iter().find(|it| it.name == group.name).unwrap().floor;
            if group.desired <= floor || used(node, "cpu") * 2 > node.shape.allocatable.cpu {
                continue;
            }
            let mut others = self.cluster.nodes.clone();
            let pods = others.remove(at).pods;
            let mut evicted = pods.iter().filter(|pod| pod.role != Role::Daemon);
            if evicted.all(|pod| !pod.pinned && bind(&mut others, pod, true)) {
                self.remove_node(at);
                self.cluster.nodes = others;
            }
        }
    }
}

fn bind(nodes: &mut [Node], pod: &Pod, pack: bool) -> bool {
    let fitting = nodes.iter_mut().filter(|node| fits(node, &pod.shape));
    let best = fitting.max_by_key(|node| if pack { used(node, "cpu") } else { -used(node, "cpu") });
    best.map(|node| node.pods.push(pod.clone())).is_some()
}
