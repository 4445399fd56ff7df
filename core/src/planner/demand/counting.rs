//! Where each fleet's pods are.

use super::tier::{Counts, Tier};
use crate::cluster::{Cluster, Node, Role};
use crate::planner::survey::hosts::{Host, Hosts, may_spill, successors};
use crate::planner::survey::members::NodeIndex;
use crate::pod::PodShape;

/// One fleet's pods.
#[derive(Debug, Clone, Default)]
pub(crate) struct PodCounts {
    /// Replicas that have a node, in a registered group or not.
    pub(crate) running: u64,
    /// Replicas that exist and have none.
    pub(crate) pending: u64,
    /// Those among them that the scheduler has found no node for.
    pub(crate) unschedulable: u64,
    /// Running replicas whose node is being replaced.
    pub(crate) leaving: u64,
    /// Pods of an old template that have a node.
    pub(crate) outgoing: u64,
    /// How many new pods fit in the room that the outgoing ones will leave.
    pub(crate) inherited: u64,
    /// Whether a pod of any role runs in a registered group.
    pub(crate) inside: bool,
    /// Whether one runs anywhere else. For a fleet with no pod: whether all are expected to.
    pub(crate) outside: bool,
}

/// One pod set's part in a group.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Share {
    /// Its place among the pod sets.
    pub(crate) set: usize,
    /// Pods that are on the group's nodes, old ones of a rollout aside.
    pub(crate) running: u64,
    /// Those among them that ask for other resources than the next pod will.
    pub(crate) other_size: u64,
    pub(crate) outgoing: u64,
    pub(crate) coming: Counts,
}

impl Share {
    /// All its pods here, those to come included.
    pub(crate) fn size(&self) -> u64 {
        self.running + self.outgoing + self.coming.up_to(Tier::Forecast)
    }
}

/// Counts every fleet's pods, a group at a time.
pub(crate) struct PodCounter<'a> {
    cluster: &'a Cluster,
    pods: Vec<PodCounts>,
    /// For each fleet, its pods on the nodes counted since the last `close`.
    here: Vec<Here>,
    seen_here: Vec<usize>,
}

#[derive(Clone, Default)]
struct Here {
    running: u32,
    other_size: u32,
    outgoing: u32,
    seen: bool,
}

impl<'a> PodCounter<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            pods: vec![PodCounts::default(); cluster.fleets.len()],
            here: vec![Here::default(); cluster.fleets.len()],
            seen_here: Vec::new(),
        }
    }

    /// Counts a group's pods, and answers a share for each fleet that runs in it.
    pub(crate) fn visit(&mut self, hosts: &Hosts<'a>) -> Vec<Share> {
        let nodes = hosts.survey.members.iter().filter_map(|member| member.node);
        nodes.for_each(|node| self.count(node));
        for pod in hosts.survey.members.iter().flat_map(successors).filter(|pod| may_spill(pod)) {
            if let Some(pods) = pod.fleet.and_then(|at| self.pods.get_mut(at as usize)) {
                pods.leaving += 1;
            }
        }
        let shares = self.close(true);
        if shares.iter().any(|share| share.outgoing > 0) {
            hosts.occupied.iter().for_each(|host| self.inherit(host));
        }
        shares
    }

    /// Counts the pods that are in no group, and answers each fleet's totals.
    pub(crate) fn finish(mut self, index: &NodeIndex<'a>) -> Vec<PodCounts> {
        for listed in [true, false] {
            let nodes = index.others().filter(|(_, is_listed)| *is_listed == listed);
            nodes.for_each(|(node, _)| self.count(node));
            for share in self.close(listed).into_iter().filter(|_| !listed) {
                // Nothing is known of the room out there, so each old pod makes way for one new.
                self.pods[share.set].inherited += share.outgoing;
            }
        }
        for pod in self.cluster.pending.iter().filter(|pod| pod.role == Role::Replica) {
            if let Some(pods) = pod.fleet.and_then(|at| self.pods.get_mut(at as usize)) {
                pods.pending += 1;
                pods.unschedulable += u64::from(pod.unschedulable);
            }
        }
        self.pods
    }

    fn count(&mut self, node: &'a Node) {
        for pod in &node.pods {
            let Some(at) = pod.fleet.map(|at| at as usize) else { continue };
            let Some(here) = self.here.get_mut(at) else { continue };
            if !std::mem::replace(&mut here.seen, true) {
                self.seen_here.push(at);
            }
            if pod.role == Role::Replica {
                let next = &self.cluster.fleets[at].shape;
                here.running += 1;
                here.other_size += u32::from(pod.shape.requests != next.requests);
            }
            here.outgoing += u32::from(pod.role == Role::Outgoing);
        }
    }

    /// Adds what was counted to the totals, and answers it as shares, in the order of the fleets.
    fn close(&mut self, registered: bool) -> Vec<Share> {
        self.seen_here.sort_unstable();
        let shares = self.seen_here.drain(..).map(|set| {
            let (here, pods) = (&mut self.here[set], &mut self.pods[set]);
            let (running, outgoing) = (here.running.into(), here.outgoing.into());
            let other_size = std::mem::take(here).other_size.into();
            pods.running += running;
            pods.outgoing += outgoing;
            pods.inside |= registered;
            pods.outside |= !registered;
            Share { set, running, other_size, outgoing, ..Share::default() }
        });
        shares.collect()
    }

    /// Works out how many more new pods the host takes once each fleet's old ones are gone.
    fn inherit(&mut self, host: &Host<'a>) {
        let outgoing = host.node.pods.iter().filter(|pod| pod.role == Role::Outgoing);
        let mut old: Vec<(usize, &'a PodShape)> =
            outgoing.filter_map(|pod| Some((pod.fleet? as usize, &*pod.shape))).collect();
        old.sort_unstable_by_key(|(fleet, _)| *fleet);
        for pods in old.chunk_by(|one, other| one.0 == other.0) {
            let at = pods[0].0;
            let Some(new) = self.cluster.fleets.get(at).map(|fleet| &fleet.shape) else { continue };
            if host.traits.admits(new) {
                let mut room = host.free.clone();
                pods.iter().for_each(|(_, pod)| room.take(pod, -1));
                self.pods[at].inherited += room.fit(new).saturating_sub(host.free.fit(new));
            }
        }
    }
}
