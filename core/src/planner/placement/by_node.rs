//! Places pods node by node, as the scheduler will, where equal nodes are not all alike to them:
//! under affinity and spread rules, with volumes, by host name, or after a refusal.
//!
//! Nodes are looked at only until the pods have room, and one is bought only when none will do.

use std::collections::{BTreeMap, VecDeque};

use super::budget::Budget;
use super::pool::Pool;
use super::rules::{Domains, Rules};
use super::topology::{Domain, Site, Topology};
use crate::planner::demand::pod_set::{Obstacle, Refused};
use crate::planner::survey::hosts::Host;
use crate::planner::survey::matching::Traits;
use crate::pod::PodShape;

/// The most pods that Kubernetes supports, which bounds the work.
const MOST_PODS: u64 = 150_000;

/// What a placement may use.
pub(crate) struct Request<'r, 'a> {
    pub(crate) pod: &'a PodShape,
    pub(crate) count: u64,
    pub(crate) choices: &'r [usize],
    /// The empty nodes that the last plan gave these pods, by pool.
    pub(crate) again: Vec<(usize, u64)>,
    /// Whether nodes that are asked for already go before those of a better pool.
    pub(crate) prefers_spare: bool,
    pub(crate) refused: Option<&'r Refused>,
}

/// What it did in one pool.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Outcome {
    pub(crate) pods: u64,
    /// Those among them whose node is ready.
    pub(crate) ready: u64,
    /// The empty nodes that it took into use.
    pub(crate) nodes: u64,
}

/// One node with room.
struct Slot<'a> {
    pool: usize,
    /// Its place among the pool's runs, once it is in use.
    run: Option<usize>,
    vacant: Option<&'a Host<'a>>,
    site: Site<'a>,
    domains: Domains<'a>,
    room: u64,
    taken: u64,
    /// Whether it was bought only for the sake of a later one.
    idle: bool,
}

/// Slots that are in the same zones and other shared domains, so that one test rules them all out.
struct Lane<'a> {
    domains: Domains<'a>,
    open: VecDeque<usize>,
    /// Those that are too far ahead of other nodes, by the level at which they were.
    waiting: BTreeMap<u64, Vec<usize>>,
}

pub(crate) struct ByNode<'r, 'a> {
    request: Request<'r, 'a>,
    pools: &'r mut [Pool<'a>],
    budget: &'r mut Budget,
    rules: Rules<'a>,
    slots: Vec<Slot<'a>>,
    lanes: Vec<Lane<'a>>,
    left: u64,
    outcomes: BTreeMap<usize, Outcome>,
    obstacles: BTreeMap<usize, Obstacle<'a>>,
}

impl<'r, 'a> ByNode<'r, 'a> {
    /// Places the pods. Answers what each pool took, and what kept others from taking the rest.
    pub(crate) fn place(
        request: Request<'r, 'a>,
        pools: &'r mut [Pool<'a>],
        budget: &'r mut Budget,
        topology: &mut Topology<'a>,
    ) -> (BTreeMap<usize, Outcome>, BTreeMap<usize, Obstacle<'a>>) {
        let (rules, left) =
            (Rules::new(request.pod, topology, pools), request.count.min(MOST_PODS));
        let (slots, lanes, outcomes, obstacles) = Default::default();
        let mut this =
            Self { request, pools, budget, rules, slots, lanes, left, outcomes, obstacles };
        this.use_nodes_in_use();
        this.use_empty_nodes();
        this.use_nodes_to_come();
        for slot in this.slots.iter().filter(|slot| slot.taken > 0) {
            topology.plan(this.request.pod, slot.site, slot.taken);
        }
        (this.outcomes, this.obstacles)
    }

    fn use_nodes_in_use(&mut self) {
        let pod = self.request.pod;
        for &pool in self.request.choices {
            for run in 0..self.pools[pool].standing.runs().len() {
                let room = self.pools[pool].standing.runs()[run].room.fit(pod);
                let nodes = if room > 0 { self.pools[pool].standing.runs()[run].nodes } else { 0 };
                for _ in 0..nodes.min(MOST_PODS) {
                    if self.left == 0 {
                        return;
                    }
                    let run = self.pools[pool].standing.single_out(run);
                    let number = self.pools[pool].standing.runs()[run].first;
                    let Some(site) = self.pools[pool].site(pool, number) else { break };
                    self.offer(pool, Some(run), None, site, room);
                    self.fill();
                }
            }
        }
    }

    fn use_empty_nodes(&mut self) {
        let pod = self.request.pod;
        for &pool in self.request.choices {
            if self.left == 0 {
                return;
            }
            let room = self.pools[pool].per_node(pod);
            for host in self.pools[pool].unused().to_vec() {
                if self.left > 0 && host.free.fit(pod) > 0 {
                    let site = Site { traits: host.traits, id: Domain::Node(&host.node.name) };
                    self.offer(pool, None, Some(host), site, room);
                    self.fill();
                }
            }
        }
    }

    fn use_nodes_to_come(&mut self) {
        if self.left == 0 {
            return;
        }
        for &at in self.request.choices {
            let pool = &self.pools[at];
            let can_grow =
                self.most(at, u64::MAX) > pool.standing.used() + pool.unused().len() as u64;
            let traits = pool.new_node().map(|(traits, _)| *traits);
            if let Some(traits) =
                traits.filter(|_| can_grow && pool.survey.variants.by_zone.is_empty())
            {
                self.rules
                    .expect(&self.rules.domains(&Site { traits, id: Domain::Planned(at, 0) }));
            }
        }
        while self.left > 0 && (self.add_node() || self.rules.expect_no_more()) {
            self.fill();
        }
    }

    /// Takes one more node into use: one that the last plan gave these pods, else one that is
    /// asked for already, else one to buy.
    fn add_node(&mut self) -> bool {
        for turn in 0..self.request.again.len() {
            let (pool, nodes) = self.request.again[turn];
            let taken = self.outcomes.get(&pool).map_or(0, |outcome| outcome.nodes);
            if taken < nodes && self.add_node_in(pool, self.pools[pool].last.stood_on) {
                return true;
            }
        }
        let choices = self.request.choices;
        let spare = |pool: &Pool| pool.owned.max(pool.last.promised);
        (self.request.prefers_spare
            && choices.iter().any(|&pool| self.add_node_in(pool, spare(&self.pools[pool]))))
            || choices.iter().any(|&pool| self.add_node_in(pool, u64::MAX))
    }

    /// The nodes that the pool may have in use, if `wanted` is no limit.
    fn most(&self, at: usize, wanted: u64) -> u64 {
        let pool = &self.pools[at];
        let stopped = self.request.refused.is_some_and(|refused| refused.on_a_new_node);
        let affordable = pool.paid_for().saturating_add(self.budget.affords(pool.survey));
        wanted.min(pool.limit_for(self.request.pod)).min(if stopped {
            pool.owned
        } else {
            affordable
        })
    }

    fn add_node_in(&mut self, at: usize, wanted: u64) -> bool {
        let (pod, most) = (self.request.pod, self.most(at, wanted));
        let pool = &mut self.pools[at];
        // A node to come is bought only on top of all that exist, used or not.
        let number = pool.standing.used() + pool.unused().len() as u64;
        let Some((traits, _)) = pool.new_node().filter(|_| number < most) else { return false };
        let unlike =
            |host: &&Host| host.new && Traits { node: None, ..host.traits }.mismatch(pod).is_some();
        if pool.unused().iter().any(unlike) {
            self.obstacles.insert(at, Obstacle::UnlikeModel);
            return false;
        }
        let mut obstacle = Obstacle::Zone;
        let useful = pool.survey.variants.zones().iter().map(|varying| {
            let site =
                Site { traits: Traits { varying, ..*traits }, id: Domain::Planned(at, number) };
            let against = self.rules.against_new(&self.rules.domains(&site));
            against.inspect(|rule| obstacle = Obstacle::Rule(rule));
            against.is_none() && site.traits.admits(pod)
        });
        let useful: Vec<_> = useful.collect();
        let planned = pool.planned();
        let launches = pool.vacancies.launches(planned, &useful);
        let Some(zones) = launches.filter(|zones| number + zones.len() as u64 <= most) else {
            let obstacle = match obstacle {
                _ if useful.contains(&true) => Obstacle::Zone,
                Obstacle::Zone => Obstacle::Volume,
                rule => rule,
            };
            self.obstacles.insert(at, obstacle);
            return false;
        };

        let (paid_for, used, room) = (pool.paid_for(), pool.standing.used(), pool.per_node(pod));
        for host in pool.unused().to_vec() {
            pool.occupy(host);
        }
        for (turn, zone) in zones.iter().enumerate() {
            let run = self.pools[at].launch(*zone);
            let Some(site) = self.pools[at].site(at, number + turn as u64) else { break };
            self.rules.add_node(&self.rules.domains(&site));
            let idle = !useful[*zone];
            self.pools[at].vacancies.idle += u64::from(idle);
            if let Some(slot) = self.offer(at, run, None, site, room) {
                slot.idle = idle;
            }
        }
        let pool = &self.pools[at];
        self.budget.spend(pool.survey, pool.paid_for() - paid_for);
        self.outcomes.entry(at).or_default().nodes += pool.standing.used() - used;
        true
    }

    fn offer(
        &mut self,
        pool: usize,
        run: Option<usize>,
        vacant: Option<&'a Host<'a>>,
        site: Site<'a>,
        room: u64,
    ) -> Option<&mut Slot<'a>> {
        let refused = self.request.refused.zip(site.traits.node);
        if refused.is_some_and(|(refused, node)| refused.nodes.contains(&node.name))
            || !site.traits.admits(self.request.pod)
        {
            return None;
        }
        let domains = self.rules.domains(&site);
        let shared = |domain: &Option<Domain<'a>>| {
            domain.filter(|it| matches!(it, Domain::Label(_) | Domain::WithDaemon))
        };
        let alike =
            |lane: &Lane<'a>| lane.domains.iter().map(shared).eq(domains.iter().map(shared));
        let lane = self.lanes.iter().position(alike).unwrap_or_else(|| {
            self.lanes.push(Lane {
                domains: domains.clone(),
                open: VecDeque::new(),
                waiting: BTreeMap::new(),
            });
            self.lanes.len() - 1
        });
        self.lanes[lane].open.push_back(self.slots.len());
        self.slots.push(Slot { pool, run, vacant, site, domains, room, taken: 0, idle: false });
        self.slots.last_mut()
    }

    /// Puts pods on the slots for as long as the rules allow.
    fn fill(&mut self) {
        loop {
            let before = self.left;
            (0..self.lanes.len()).for_each(|lane| self.fill_lane(lane));
            if self.left == before || self.left == 0 {
                return;
            }
        }
    }

    fn fill_lane(&mut self, at: usize) {
        while self.left > 0 && self.rules.allows_around(&self.lanes[at].domains) {
            let (lane, level) = (&mut self.lanes[at], self.rules.level());
            while let Some(passed) = lane.waiting.first_entry().filter(|it| *it.key() < level) {
                lane.open.extend(passed.remove());
            }
            let Some(&next) = lane.open.front() else { return };
            let slot = &self.slots[next];
            match self.rules.allowance(&slot.domains).min(slot.room - slot.taken).min(self.left) {
                0 => {
                    lane.open.pop_front();
                    if slot.taken < slot.room {
                        lane.waiting.entry(level).or_default().push(next);
                    }
                }
                count => self.take(next, count),
            }
        }
    }

    fn take(&mut self, at: usize, count: u64) {
        let slot = &mut self.slots[at];
        let (pool, outcome) =
            (&mut self.pools[slot.pool], self.outcomes.entry(slot.pool).or_default());
        if let Some(host) = slot.vacant.take() {
            let (paid_for, used) = (pool.paid_for(), pool.standing.used());
            let most = pool.limit.min(paid_for.saturating_add(self.budget.affords(pool.survey)));
            let in_use = !pool.unused().iter().any(|unused| std::ptr::eq(*unused, host));
            slot.run = (in_use || used < most).then(|| pool.occupy(host)).flatten();
            self.budget.spend(pool.survey, pool.paid_for() - paid_for);
            outcome.nodes += pool.standing.used() - used;
        }
        let Some(run) = slot.run else {
            slot.room = 0;
            return;
        };
        pool.vacancies.idle -= u64::from(std::mem::take(&mut slot.idle));
        pool.standing.put(run, self.request.pod, count);
        self.rules.add_pods(&slot.domains, count);
        (slot.taken, self.left) = (slot.taken + count, self.left - count);
        outcome.pods += count;
        outcome.ready += if pool.standing.runs()[run].ready { count } else { 0 };
    }
}
