//! Where each fleet's pods are.

use std::collections::BTreeMap;

use super::matching::ZONE;
use super::members::Roster;
use super::pool::{Host, Pool, Share};
use crate::cluster::{Cluster, Node, Role};
use crate::pod::PodShape;

/// One fleet's pods.
#[derive(Debug, Clone, Default)]
pub(super) struct Headcount<'a> {
    /// Replicas that have a node, in a registered group or not.
    pub(super) running: u64,
    /// Replicas that exist and have none.
    pub(super) pending: u64,
    /// Whether the scheduler has found no node for one of those.
    pub(super) unschedulable: bool,
    /// Pods of an old template that have a node.
    pub(super) outgoing: u64,
    /// How many new pods fit in the room that the outgoing ones will leave.
    pub(super) inherited: u64,
    /// Whether a pod of any role runs in a registered group.
    pub(super) inside: bool,
    /// Whether one runs anywhere else. For a fleet with no pod: whether all are expected to.
    pub(super) outside: bool,
    /// Running replicas by zone, for a fleet that must spread.
    pub(super) zones: BTreeMap<&'a str, u64>,
}

/// Counts every fleet's pods, a group at a time.
pub(super) struct Census<'a> {
    cluster: &'a Cluster,
    heads: Vec<Headcount<'a>>,
    /// For each fleet, its pods on the nodes counted since the last `close`.
    here: Vec<Here>,
    seen_here: Vec<usize>,
}

#[derive(Default)]
struct Here {
    running: u32,
    outgoing: u32,
    seen: bool,
    spreads: bool,
}

impl<'a> Census<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let spreads = cluster.fleets.iter().map(|fleet| fleet.shape.zone_spread.is_some());
        Self {
            cluster,
            heads: vec![Headcount::default(); cluster.fleets.len()],
            here: spreads.map(|spreads| Here { spreads, ..Here::default() }).collect(),
            seen_here: Vec::new(),
        }
    }

    /// Counts a pool's pods, and gives it a share for each fleet that runs in it.
    pub(super) fn visit(&mut self, mut pool: Pool<'a>) -> Pool<'a> {
        pool.survey
            .members
            .iter()
            .filter_map(|member| member.node)
            .for_each(|node| self.count(node));
        pool.shares = self.close(true);
        if pool.shares.iter().any(|share| share.outgoing > 0) {
            pool.hosts.iter().for_each(|host| self.inherit(host));
        }
        pool
    }

    /// Counts the pods that are in no pool, and answers each fleet's totals.
    pub(super) fn finish(mut self, roster: &Roster<'a>) -> Vec<Headcount<'a>> {
        for listed in [true, false] {
            let nodes = roster.others().filter(|(_, is_listed)| *is_listed == listed);
            nodes.for_each(|(node, _)| self.count(node));
            for share in self.close(listed).into_iter().filter(|_| !listed) {
                // Nothing is known of the room out there, so each old pod makes way for one new.
                self.heads[share.want].inherited += share.outgoing;
            }
        }
        for pod in self.cluster.pending.iter().filter(|pod| pod.role == Role::Replica) {
            if let Some(heads) = pod.fleet.and_then(|at| self.heads.get_mut(at as usize)) {
                heads.pending += 1;
                heads.unschedulable |= pod.unschedulable;
            }
        }
        self.heads
    }

    fn count(&mut self, node: &'a Node) {
        for pod in &node.pods {
            let Some(at) = pod.fleet.map(|at| at as usize) else { continue };
            let Some(here) = self.here.get_mut(at) else { continue };
            if !std::mem::replace(&mut here.seen, true) {
                self.seen_here.push(at);
            }
            here.running += u32::from(pod.role == Role::Replica);
            here.outgoing += u32::from(pod.role == Role::Outgoing);
            if here.spreads
                && pod.role == Role::Replica
                && let Some(zone) = node.shape.labels.get(ZONE)
            {
                *self.heads[at].zones.entry(zone).or_default() += 1;
            }
        }
    }

    /// Adds what was counted to the totals, and answers it as shares, in the order of the fleets.
    fn close(&mut self, registered: bool) -> Vec<Share> {
        self.seen_here.sort_unstable();
        let shares = self.seen_here.drain(..).map(|want| {
            let (here, heads) = (&mut self.here[want], &mut self.heads[want]);
            let (running, outgoing) = (here.running.into(), here.outgoing.into());
            *here = Here { spreads: here.spreads, ..Here::default() };
            heads.running += running;
            heads.outgoing += outgoing;
            heads.inside |= registered;
            heads.outside |= !registered;
            Share { want, running, outgoing, ..Share::default() }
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
                self.heads[at].inherited += room.fit(new).saturating_sub(host.free.fit(new));
            }
        }
    }
}
