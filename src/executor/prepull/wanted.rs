//! Which nodes should pull which images.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::{Cluster, Node, Role};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::planner::{Plan, is_open_to};
use fleetnode_core::resources::Resources;
use rustc_hash::FxHashMap;

use crate::fleets::FleetImages;
use crate::kubernetes::json::hash;
use crate::kubernetes::slim::Images;

/// A plan, what it was made from, and its fleets' images.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) plan: &'a Plan,
    pub(super) cluster: &'a Cluster,
    pub(super) groups: &'a [Arc<Group>],
    pub(super) images: &'a FxHashMap<Arc<FleetRef>, FleetImages>,
}

/// One node's pull of one fleet's images.
pub(super) struct Pull<'a> {
    pub(super) node: &'a Node,
    pub(super) fleet: &'a Arc<FleetRef>,
    pub(super) images: &'a Images,
    pub(super) for_rollout: bool,
}

impl Pull<'_> {
    /// The name of its pod. Fleets with the same images share it, and a new leader finds it again.
    pub(super) fn name(&self) -> String {
        let (node, images) = (self.node, self.images);
        let lists = (Vec::from_iter(images.references()), Vec::from_iter(images.secrets()));
        let id = hash((&node.name, &node.provider_id, &self.fleet.namespace, lists));
        format!("fleetnode-prepull-{id:016x}")
    }
}

/// What has been seen of each fleet's images. Pods' own are not kept, so a rollout is told by a change.
#[derive(Default)]
pub(super) struct Rollouts(FxHashMap<Arc<FleetRef>, Rollout>);

struct Rollout {
    current: Images,
    next: Images,
    /// The nodes that ran its pods when `next` changed, and have yet to try those images.
    nodes: BTreeSet<Arc<str>>,
}

impl Rollouts {
    /// The pulls that are called for, those of waiting nodes first.
    pub(super) fn pulls<'a>(&mut self, scene: Scene<'a>) -> Vec<Pull<'a>> {
        let groups = registered(scene);
        let by_place: Vec<_> =
            scene.cluster.fleets.iter().map(|it| scene.images.get(&it.fleet)).collect();
        let mut pulls = waiting(scene, &groups, &by_place);

        let mut hosts = vec![(Vec::<&Node>::new(), false); by_place.len()];
        for Host { node, .. } in groups.values().flatten() {
            for pod in &node.pods {
                let Some((nodes, rolling)) = pod.fleet.and_then(|at| hosts.get_mut(at as usize))
                else {
                    continue;
                };
                *rolling |= pod.role == Role::Outgoing;
                if nodes.last().is_none_or(|last| last.name != node.name) {
                    nodes.push(node);
                }
            }
        }
        let mut earlier = std::mem::take(&mut self.0);
        for ((demand, images), (hosts, rolling)) in
            scene.cluster.fleets.iter().zip(by_place).zip(hosts)
        {
            let Some(FleetImages { current, next, has_outdated, .. }) = images else { continue };
            let (begins, mut nodes) = match earlier.remove(&demand.fleet) {
                Some(last) if last.next == *next => (false, last.nodes),
                // A promotion that is called off leaves the images that its nodes have.
                Some(last) => (last.current != *next, BTreeSet::new()),
                None => (rolling || *has_outdated || current != next, BTreeSet::new()),
            };
            let hosts = hosts.into_iter().filter(|node| begins || nodes.contains(&node.name));
            let hosts: Vec<_> = hosts.filter(|node| is_open_to(node, &demand.shape)).collect();
            nodes = hosts.iter().map(|node| Arc::clone(&node.name)).collect();
            let pull = |node| Pull { node, fleet: &demand.fleet, images: next, for_rollout: true };
            pulls.extend(hosts.into_iter().map(pull));
            let rollout = Rollout { current: current.clone(), next: next.clone(), nodes };
            self.0.insert(Arc::clone(&demand.fleet), rollout);
        }
        pulls.retain(|pull| pull.images.references().next().is_some());
        pulls
    }

    /// Each node gets one try for a rollout.
    pub(super) fn tried(&mut self, pull: &Pull<'_>) {
        if let Some(rollout) = self.0.get_mut(pull.fleet).filter(|_| pull.for_rollout) {
            rollout.nodes.remove(&pull.node.name);
        }
    }
}

struct Host<'a> {
    node: &'a Node,
    free: Resources,
}

impl Host<'_> {
    /// How many such pods it has room for.
    fn room_for(&self, pod: &Resources) -> i64 {
        let asked = [("cpu", pod.cpu), ("memory", pod.memory), ("pods", pod.pods)];
        let each = asked.into_iter().chain(pod.others());
        each.filter_map(|(name, amount)| self.free.get(name).checked_div(amount)).min().unwrap_or(0)
    }
}

/// The nodes of each group that is ours, by its place in the plan. The emptiest come first, as
/// they do for the scheduler.
fn registered(scene: Scene<'_>) -> FxHashMap<usize, Vec<Host<'_>>> {
    let mut places = FxHashMap::default();
    for group in scene.groups {
        let place = scene.plan.groups.binary_search_by(|plan| plan.name.cmp(&group.name)).ok();
        if let Some(place) = place.filter(|at| scene.plan.groups[*at].ownership.is_ours()) {
            places.extend(group.instances.iter().map(|it| (&*it.provider_id, place)));
        }
    }
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for node in &scene.cluster.nodes {
        let Some(place) = places.get(&*node.provider_id) else { continue };
        let mut free = node.shape.allocatable.clone();
        node.pods.iter().for_each(|pod| free.subtract(&pod.shape.requests));
        groups.entry(*place).or_default().push(Host { node, free });
    }
    for hosts in groups.values_mut() {
        hosts.sort_by_key(|host| Reverse((is_empty(host.node), host.free.cpu, host.free.memory)));
    }
    groups
}

fn is_empty(node: &Node) -> bool {
    node.pods.iter().all(|pod| pod.role == Role::Daemon)
}

/// The nodes that a fleet's coming pods will land on, and that do not run its images yet.
fn waiting<'a>(
    scene: Scene<'a>,
    groups: &FxHashMap<usize, Vec<Host<'a>>>,
    by_place: &[Option<&'a FleetImages>],
) -> Vec<Pull<'a>> {
    let demands: FxHashMap<_, _> = scene.cluster.fleets.iter().map(|it| (&it.fleet, it)).collect();
    let mut pulls = Vec::new();
    for (place, group) in scene.plan.groups.iter().enumerate() {
        for share in group.fleets.iter().filter(|share| share.coming > 0) {
            let (fleet, hosts) = (&share.fleet, groups.get(&place).into_iter().flatten());
            let Some((demand, own)) = demands.get(fleet).zip(scene.images.get(fleet)) else {
                continue;
            };
            let runs_them = |node: &Node| {
                let replicas = node.pods.iter().filter(|pod| pod.role == Role::Replica);
                let mut theirs = replicas.filter_map(|pod| *by_place.get(pod.fleet? as usize)?);
                theirs.any(|theirs| theirs.current == own.current)
            };
            let (coming, mut nodes, mut covered) = (i64::from(share.coming), 0, 0_i64);
            for host in hosts {
                let (node, room) = (host.node, host.room_for(&demand.shape.requests));
                // The scheduler gives each empty node a pod before it gives one a second.
                if nodes == coming || (covered >= coming && !is_empty(node)) {
                    break;
                }
                if room == 0 || !is_open_to(node, &demand.shape) {
                    continue;
                }
                if !runs_them(node) {
                    pulls.push(Pull { node, fleet, images: &own.current, for_rollout: false });
                }
                (nodes, covered) = (nodes + 1, covered.saturating_add(room));
            }
        }
    }
    pulls
}
