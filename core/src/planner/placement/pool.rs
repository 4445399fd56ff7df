//! One group's room while demand is placed on it, and the two figures that come of that.

use rustc_hash::FxHashMap;

use super::bins::{Bins, Filled, Run};
use super::topology::{Domain, Site};
use super::vacancies::Vacancies;
use crate::planner::demand::counting::Share;
use crate::planner::demand::pod_set::PodSet;
use crate::planner::demand::tier::{Counts, Tier};
use crate::planner::survey::Survey;
use crate::planner::survey::hosts::{Host, Hosts};
use crate::planner::survey::matching::Traits;
use crate::planner::survey::members::State;
use crate::planner::survey::next_node::sure_disk;
use crate::planner::survey::room::{DISK, Room};
use crate::pod::PodShape;

/// What the last plan made of a group.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LastPlan {
    /// The open nodes that it asked for.
    pub(crate) promised: u64,
    /// The nodes that it placed demand on, before it packed them more tightly.
    pub(crate) stood_on: u64,
}

/// What became of a group's displaced pods of one shape.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rehoused {
    pub(crate) on_ready: u64,
    pub(crate) unplaced: u64,
    /// Whether no group's nodes take such a pod.
    pub(crate) homeless: bool,
}

impl Rehoused {
    pub(crate) fn key(shape: &PodShape) -> usize {
        std::ptr::from_ref(shape).addr()
    }
}

/// A group's nodes, with the demand that has been placed on them so far.
pub(crate) struct Pool<'a> {
    pub(crate) survey: &'a Survey<'a>,
    pub(crate) hosts: &'a Hosts<'a>,
    pub(crate) last: LastPlan,
    pub(crate) vacancies: Vacancies<'a>,
    /// Whether pods that tell equal nodes apart have taken an empty one, so that no other packing will do.
    pub(crate) fixed: bool,
    /// The occupied nodes as they stand, and then the empty ones that demand has been put on.
    pub(crate) standing: Bins<'a>,
    /// What `standing` used before the forecast was placed.
    pub(crate) firm: u64,
    pub(crate) shares: Vec<Share>,
    /// The displaced pods, of any group, that found room here.
    pub(crate) displaced: Vec<(&'a PodShape, u64)>,
    /// Its own, by [`Rehoused::key`].
    pub(crate) rehoused: FxHashMap<usize, Rehoused>,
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
    pub(crate) fn new(hosts: &'a Hosts<'a>, shares: Vec<Share>, mut last: LastPlan) -> Self {
        let survey = hosts.survey;
        let standing = Bins::of(hosts.occupied.iter().map(Run::of));
        let owned = survey.size().saturating_sub(survey.closed());
        // The last plan counted on the nodes that are now going, and did not ask for new ones here.
        if survey.is_replacing() {
            last.promised = last.promised.min(owned);
        }
        Self {
            survey,
            vacancies: Vacancies::new(hosts),
            fixed: false,
            hosts,
            last,
            firm: standing.used(),
            standing,
            shares,
            displaced: Vec::new(),
            rehoused: FxHashMap::default(),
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
        (self.displaced, self.rehoused) = Default::default();
        (self.vacancies, self.fixed) = (Vacancies::new(self.hosts), false);
    }

    /// The labels, taints and room after DaemonSets of a new node.
    pub(crate) fn new_node(&self) -> Option<&'a (Traits<'a>, Room<'a>)> {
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

    /// Whether a new node's labels and taints let such a pod in. Its volumes may be in just one zone.
    pub(crate) fn admits(&self, pod: &PodShape) -> bool {
        let Some((traits, _)) = self.new_node() else { return false };
        let mut zones =
            self.survey.variants.by_zone.iter().map(|varying| Traits { varying, ..*traits });
        traits.admits(pod)
            || (!pod.volume_affinity.is_empty()
                && traits.mismatch(pod).is_none()
                && zones.any(|it| it.admits(pod)))
    }

    /// Whether a new node would take such a pod.
    pub(crate) fn takes(&self, pod: &PodShape) -> bool {
        self.admits(pod) && self.per_node(pod) > 0
    }

    /// Whether the pod may be too large for its disk, which no node has shown yet.
    pub(crate) fn doubts_disk(&self, pod: &PodShape) -> bool {
        let sure = self.survey.model.as_ref().and_then(|model| sure_disk(self.survey, model));
        sure.is_some_and(|sure| pod.requests.get(DISK) > sure)
    }

    /// The most open nodes that it may have for such pods.
    pub(crate) fn limit_for(&self, pod: &PodShape) -> u64 {
        if self.doubts_disk(pod) { self.limit.min(self.owned.max(1)) } else { self.limit }
    }

    /// Whether one of its empty nodes, unlike a new one, would not take such a pod.
    pub(crate) fn has_useless_node(&self, pod: &PodShape) -> bool {
        let mut unusual = self.hosts.unusual.iter().map(|at| &self.hosts.vacant[*at]);
        unusual.any(|host| !host.traits.admits(pod) || host.free.fit(pod) == 0)
    }

    /// Its empty nodes that no demand has been put on.
    pub(crate) fn unused(&self) -> &[&'a Host<'a>] {
        self.vacancies
            .real
            .get(self.standing.used() as usize - self.hosts.occupied.len()..)
            .unwrap_or_default()
    }

    /// The nodes to come that demand has been put on.
    pub(crate) fn planned(&self) -> u64 {
        self.standing.used().saturating_sub(self.real_nodes())
    }

    /// One of those for each zone, and how many are like it.
    pub(crate) fn planned_nodes(&mut self) -> Vec<(Site<'a>, u64)> {
        let Some((traits, _)) = self.new_node().filter(|_| self.planned() > 0) else {
            return Vec::new();
        };
        let site = |varying| Site { traits: Traits { varying, ..*traits }, id: Domain::Node("") };
        let sites = self.survey.variants.zones().iter().map(|varying| site(varying));
        sites.zip(self.vacancies.by_zone(self.planned())).collect()
    }

    /// The node with this number among those in use. `own` is the pool's place.
    pub(crate) fn site(&mut self, own: usize, number: u64) -> Option<Site<'a>> {
        let mut real = self.hosts.occupied.iter().chain(self.vacancies.real.iter().copied());
        if let Some(host) = real.nth(number as usize) {
            return Some(Site { traits: host.traits, id: Domain::Node(&host.node.name) });
        }
        let zone = self.vacancies.zone_of(number - self.real_nodes());
        let traits = Traits { varying: &self.survey.variants.zones()[zone], ..self.new_node()?.0 };
        Some(Site { traits, id: Domain::Planned(own, number) })
    }

    /// Takes an empty node into use, if it is not yet. Answers its place among the runs.
    pub(crate) fn occupy(&mut self, host: &'a Host<'a>) -> Option<usize> {
        let at = self.vacancies.real.iter().position(|it| std::ptr::eq(*it, host))?;
        let next = self.vacancies.real.len() - self.unused().len();
        if at < next {
            let number = (self.hosts.occupied.len() + at) as u64;
            return self.standing.runs().iter().position(|run| run.first == number);
        }
        self.vacancies.real[next..=at].rotate_right(1);
        self.add_run(host.own_traits(), host.ready)
    }

    /// Takes one more node to come into use. Answers its place among the runs.
    pub(crate) fn launch(&mut self, zone: usize) -> Option<usize> {
        self.vacancies.launch(self.planned(), zone);
        self.add_run(None, false)
    }

    fn add_run(&mut self, traits: Option<Traits<'a>>, ready: bool) -> Option<usize> {
        let (_, room) = self.new_node()?;
        self.standing.push(Run { traits, used: true, ..Run::empty(room, 1, ready) });
        self.fixed = true;
        Some(self.standing.runs().len() - 1)
    }

    fn real_nodes(&self) -> u64 {
        (self.hosts.occupied.len() + self.hosts.vacant.len()) as u64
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
        let is_fixed =
            |share: &Share| sets[share.set].by_node && share.coming.up_to(Tier::Known) > 0;
        let free_to_move = !self.fixed && !self.shares.iter().any(is_fixed);
        let tight = (pods.len() > 1 && free_to_move)
            .then(|| Bins::of(self.hosts.occupied.iter().map(Run::of)).pack(&mut pods, new_node))
            .flatten();
        Some(tight.map_or(self.firm, |tight| tight.min(self.firm))).filter(|all| *all > occupied)
    }

    /// The nodes that all pods and all demand need when packed well.
    pub(crate) fn packed(&self, sets: &[PodSet<'a>]) -> u64 {
        let Some((_, new_node)) = self.new_node().filter(|_| !self.fixed) else {
            return self.standing.used();
        };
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
