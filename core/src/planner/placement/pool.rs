//! One group's room while demand is placed on it, and the two figures that come of that.

use super::bins::{Bins, Filled, Run};
use crate::planner::demand::counting::Share;
use crate::planner::demand::pod_set::PodSet;
use crate::planner::demand::tier::{Counts, Tier};
use crate::planner::survey::Survey;
use crate::planner::survey::hosts::Hosts;
use crate::planner::survey::matching::Traits;
use crate::planner::survey::members::State;
use crate::planner::survey::room::Room;
use crate::pod::PodShape;

/// What the last plan made of a group.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LastPlan {
    /// The open nodes that it asked for.
    pub(crate) promised: u64,
    /// The nodes that it placed demand on, before it packed them more tightly.
    pub(crate) stood_on: u64,
}

/// A group's nodes, with the demand that has been placed on them so far.
pub(crate) struct Pool<'a> {
    pub(crate) survey: &'a Survey<'a>,
    pub(crate) hosts: Hosts<'a>,
    pub(crate) last: LastPlan,
    /// The zone of a new node, if there is just one.
    pub(crate) zone: Option<&'a str>,
    /// The occupied nodes as they stand, and then the empty ones that demand has been put on.
    pub(crate) standing: Bins<'a>,
    /// What `standing` used before the forecast was placed.
    pub(crate) firm: u64,
    pub(crate) shares: Vec<Share>,
    /// The displaced pods that found room.
    pub(crate) displaced: Vec<(&'a PodShape, u64)>,
    /// The open nodes that it has or will get whatever is planned.
    pub(crate) owned: u64,
    /// The open nodes that it can use without drawing on the budget.
    pub(crate) prepaid: u64,
    /// The most open nodes that it can have.
    pub(crate) limit: u64,
    empty_ready: u64,
}

impl<'a> Pool<'a> {
    /// A pool with no demand placed yet.
    pub(crate) fn new(hosts: Hosts<'a>, shares: Vec<Share>, last: LastPlan) -> Self {
        let survey = hosts.survey;
        let standing = Bins::of(hosts.occupied.iter().map(Run::of));
        let owned = survey.size().saturating_sub(survey.closed());
        Self {
            survey,
            zone: hosts.new_node.as_ref().and_then(|(traits, _)| traits.zone()),
            hosts,
            last,
            firm: standing.used(),
            standing,
            shares,
            displaced: Vec::new(),
            owned,
            prepaid: owned,
            limit: survey.limit(),
            empty_ready: survey.count(|member| member.state == State::Ready && !member.occupied),
        }
    }

    /// Takes off all that was placed.
    pub(crate) fn clear(&mut self) {
        self.standing = Bins::of(self.hosts.occupied.iter().map(Run::of));
        (self.firm, self.prepaid) = (self.standing.used(), self.owned);
        self.shares.iter_mut().for_each(|share| share.coming = Counts::default());
        self.displaced.clear();
    }

    /// The labels, taints and room after DaemonSets of a new node.
    pub(crate) fn new_node(&self) -> Option<&(Traits<'a>, Room<'a>)> {
        self.hosts.new_node.as_ref()
    }

    /// The open nodes that the budget has been charged for so far.
    pub(crate) fn paid_for(&self) -> u64 {
        self.prepaid.max(self.standing.used())
    }

    /// How many such pods a new node has room for.
    pub(crate) fn per_node(&self, pod: &PodShape) -> u64 {
        self.new_node().map_or(0, |(_, room)| room.fit(pod))
    }

    /// Whether a new node's labels and taints let such a pod in.
    pub(crate) fn admits(&self, pod: &PodShape) -> bool {
        self.new_node().is_some_and(|(traits, _)| traits.admits(pod))
    }

    /// Whether a new node would take such a pod.
    pub(crate) fn takes(&self, pod: &PodShape) -> bool {
        self.admits(pod) && self.per_node(pod) > 0
    }

    /// How many of `count` more such pods it can hold with so many open nodes.
    pub(crate) fn capacity(&self, pod: &PodShape, count: u64, nodes: u64) -> u64 {
        let empty = nodes.min(self.limit).saturating_sub(self.standing.used());
        let on_new = (empty * self.per_node(pod)).min(count);
        on_new + self.standing.capacity(pod, count - on_new)
    }

    /// Puts up to `count` pods on empty nodes, until `most` nodes are in use.
    pub(crate) fn open(&mut self, pod: &'a PodShape, count: u64, most: u64) -> Filled {
        let mut filled = Filled::default();
        let Some((_, room)) = &self.hosts.new_node else { return filled };
        let ready = self.hosts.occupied.len() as u64 + self.empty_ready;
        for (most, ready) in [(most.min(ready), true), (most, false)] {
            let (nodes, left) = (most.saturating_sub(self.standing.used()), count - filled.pods);
            if nodes > 0 && left > 0 {
                let more = self.standing.open(Run::empty(room, nodes, ready), pod, left);
                filled.pods += more.pods;
                filled.ready += more.ready;
            }
        }
        filled
    }

    /// A pod set's share, made if it has none yet.
    pub(crate) fn share(&mut self, set: usize) -> &mut Share {
        let at = self.shares.binary_search_by_key(&set, |share| share.set).unwrap_or_else(|at| {
            self.shares.insert(at, Share { set, ..Share::default() });
            at
        });
        &mut self.shares[at]
    }

    /// The occupied nodes and those still needed, if decided and known replicas need any.
    pub(crate) fn placed(&self, sets: &[PodSet<'a>]) -> Option<u64> {
        let occupied = self.hosts.occupied.len() as u64;
        let (_, new_node) = self.new_node().filter(|_| self.firm > occupied)?;
        // Pod sets were placed the most constrained first, which need not be the tightest order.
        let mut pods = self.coming(sets, Tier::Known);
        let free_to_move = !self.shares.iter().any(|share| sets[share.set].needs_empty);
        let tight = (pods.len() > 1 && free_to_move)
            .then(|| Bins::of(self.hosts.occupied.iter().map(Run::of)).pack(&mut pods, new_node))
            .flatten();
        Some(tight.map_or(self.firm, |tight| tight.min(self.firm))).filter(|all| *all > occupied)
    }

    /// The nodes that all pods and all demand need when packed well.
    pub(crate) fn packed(&self, sets: &[PodSet<'a>]) -> u64 {
        let Some((_, new_node)) = self.new_node() else { return self.standing.used() };
        let mut pods = self.coming(sets, Tier::Forecast);
        if self.hosts.movable.is_empty() && pods.len() + self.displaced.len() <= 1 {
            return self.standing.used();
        }
        pods.extend(&self.hosts.movable);
        pods.extend(self.displaced.iter().filter(|(pod, _)| new_node.fit(pod) > 0));
        // Nodes that must stay come first, then the largest: in a mixed group they outsize the model.
        let mut hosts: Vec<_> = self.hosts.occupied.iter().collect();
        hosts.sort_by_key(|host| {
            (!host.pinned).then_some(std::cmp::Reverse((host.cleared.cpu, host.cleared.memory)))
        });
        let runs = hosts.into_iter().map(|host| Run {
            traits: host.own_traits().filter(|_| host.pinned),
            used: host.pinned,
            ..Run::empty(&host.cleared, 1, false)
        });
        // Where pods stand is a packing too, and at times a better one than first fit finds.
        Bins::of(runs).pack(&mut pods, new_node).unwrap_or(u64::MAX).min(self.standing.used())
    }

    fn coming(&self, sets: &[PodSet<'a>], up_to: Tier) -> Vec<(&'a PodShape, u64)> {
        let pods = self.shares.iter().map(|share| {
            let shape: &'a PodShape = sets[share.set].shape;
            (shape, share.coming.up_to(up_to))
        });
        pods.filter(|(_, count)| *count > 0).collect()
    }
}
