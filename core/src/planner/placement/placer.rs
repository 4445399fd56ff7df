//! Placing every pod set on the pools: on room that is paid for first, and only then on new nodes.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bins::Filled;
use super::budget::Budget;
use super::by_node::{ByNode, Outcome, Request};
use super::choice::Chooser;
use super::pool::{Pool, Rehoused};
use super::topology::Topology;
use crate::planner::demand::pod_set::{Owner, Placed, PodSet};
use crate::planner::demand::tier::Tier;
use crate::pod::{PodShape, RuleKind};

/// Where room is looked for, in turn.
#[derive(Clone, Copy)]
enum Step {
    /// Nodes that are needed anyway.
    Shared,
    /// As many empty nodes as the last plan gave this pod set here. Otherwise one with a choice
    /// would move to nodes bought for one without, which would then be bought again.
    Again(u64),
    /// Empty nodes that exist, are on their way, or that the last plan asked for. The scheduler
    /// would use them whatever their group's rank, and it keeps spilled demand from flapping back.
    Spare,
    /// Nodes to buy.
    New,
}

/// The empty nodes that pod sets with a choice were given, as pools and counts in the order of taking.
///
/// The key's last part is the first choice, so that a pod set whose preference has changed starts afresh.
pub(crate) type Assignments = FxHashMap<(Owner, Tier, usize), Vec<(usize, u64)>>;

/// What each pool took, in the order of taking.
type Outcomes = SmallVec<[(usize, Outcome); 4]>;

/// The pod sets and the pools while the one are placed on the other.
pub(crate) struct Placer<'p, 'a> {
    pub(crate) sets: &'p mut [PodSet<'a>],
    pub(crate) pools: &'p mut [Pool<'a>],
    pub(crate) budget: Budget,
    topology: &'p mut Topology<'a>,
    chooser: &'p Chooser<'p>,
    /// The sets that have pods to place, in the order in which they do.
    pub(crate) order: Vec<usize>,
    /// Whether empty nodes and the last plan are given no preference.
    pub(crate) from_scratch: bool,
    earlier: &'p Assignments,
    pub(crate) assigned: Assignments,
}

impl<'p, 'a> Placer<'p, 'a> {
    pub(crate) fn new(
        sets: &'p mut [PodSet<'a>],
        pools: &'p mut [Pool<'a>],
        budget: Budget,
        topology: &'p mut Topology<'a>,
        chooser: &'p Chooser<'p>,
        earlier: &'p Assignments,
    ) -> Self {
        let mut order: Vec<_> =
            (0..sets.len()).filter(|at| sets[*at].coming.up_to(Tier::Forecast) > 0).collect();
        // Those with the fewest choices go first, lest others take the only room that they can use.
        order.sort_unstable_by_key(|at| {
            let set = &sets[*at];
            let shape: &'a PodShape = set.shape;
            (
                waits_for_others(shape),
                set.choices.len(),
                !set.by_node,
                Reverse(&shape.requests),
                set.identity(),
            )
        });
        Self {
            sets,
            pools,
            budget,
            topology,
            chooser,
            order,
            from_scratch: false,
            earlier,
            assigned: Assignments::default(),
        }
    }

    /// Takes back all that was placed.
    pub(crate) fn start_again(&mut self, budget: &Budget) {
        self.sets.iter_mut().for_each(|set| set.placed = Placed::default());
        self.pools.iter_mut().for_each(Pool::clear);
        self.budget.clone_from(budget);
        self.assigned.clear();
        self.topology.clear();
    }

    /// Whether a set went short of nodes that another may have taken.
    pub(crate) fn is_contended(&self) -> bool {
        self.order.len() > 1
            && self.sets.iter().any(|set| set.unplaced() > 0 && !set.choices.is_empty())
    }

    /// Places the surest demand first, so that the forecast never takes the last node from it.
    pub(crate) fn place_all(&mut self, count: impl Fn(usize, &PodSet, Tier) -> u64) {
        self.place_each(Tier::Decided, &count);
        self.place_each(Tier::Known, &count);
        self.place_displaced();
        self.place_each(Tier::Forecast, &count);
    }

    /// Places each set's pods of one tier, up to the count that is given for it.
    pub(crate) fn place_each(&mut self, tier: Tier, count: impl Fn(usize, &PodSet, Tier) -> u64) {
        for turn in 0..self.order.len() {
            let at = self.order[turn];
            self.place_up_to(at, tier, count(at, &self.sets[at], tier));
        }
    }

    /// Places more of one set's pods of a tier, until `count` of them have room.
    pub(crate) fn place_up_to(&mut self, at: usize, tier: Tier, count: u64) {
        let set = &mut self.sets[at];
        let count @ 1.. = count.saturating_sub(set.placed.pods[tier]) else { return };
        let (choices, by_node) = (std::mem::take(&mut set.choices), set.by_node);
        let key = (choices.len() > 1).then(|| (set.owner(), tier, choices[0]));
        let mut again =
            key.as_ref().and_then(|key| self.earlier.get(key)).cloned().unwrap_or_default();
        again.retain(|(choice, _)| choices.contains(choice) && !self.from_scratch);
        let mut opened = key.as_ref().and_then(|key| self.assigned.remove(key)).unwrap_or_default();
        for (pool, nodes) in &mut again {
            *nodes =
                nodes.saturating_sub(opened.iter().filter(|it| it.0 == *pool).map(|it| it.1).sum());
        }
        let outcomes = match by_node {
            true => self.place_by_node(at, tier, &choices, again, count),
            false => self.place_by_count(at, &choices, &again, count),
        };

        let set = &mut self.sets[at];
        for (choice, Outcome { pods, ready, nodes }) in outcomes {
            let pool = &mut self.pools[choice];
            pool.share(at).coming[tier] += pods;
            pool.firm += if tier == Tier::Forecast { 0 } else { nodes };
            set.placed.pods[tier] += pods;
            // After a refusal a new node may not help either, so patience runs while it boots: else
            // each one that other pods move into would buy the next, for ever.
            let with_room = if set.refused.is_some() { pods } else { ready };
            set.placed.with_room += if tier == Tier::Decided { with_room } else { 0 };
            set.placed.on_ready += if tier == Tier::Forecast { 0 } else { ready };
            match opened.last_mut() {
                _ if nodes == 0 || key.is_none() => {}
                Some((last, sum)) if *last == choice => *sum += nodes,
                _ => opened.push((choice, nodes)),
            }
        }
        self.assigned.extend(key.filter(|_| !opened.is_empty()).map(|key| (key, opened)));
        set.choices = choices;
    }

    /// Places the replicas that have volumes of their own one at a time, and then the rest.
    fn place_by_node(
        &mut self,
        at: usize,
        tier: Tier,
        choices: &[usize],
        again: Vec<(usize, u64)>,
        count: u64,
    ) -> Outcomes {
        let set = &mut self.sets[at];
        let mut all = Outcomes::new();
        if set.stuck > 0 && set.refused.as_ref().is_some_and(|refused| refused.on_a_new_node) {
            return all;
        }
        let mut waiting = set.coming.up_to(tier) - set.placed.pods.up_to(tier);
        let mut left = count;
        while let count @ 1.. = left.min(waiting.saturating_sub(set.placed.stranded)) {
            let own = set.with_volumes().get(set.placed.with_volumes);
            let (pod, count) = own.map_or((set.shape, count), |pod| (pod, 1));
            let request = Request {
                pod,
                count,
                choices,
                again: again.clone(),
                prefers_spare: !self.from_scratch,
                refused: set.refused.as_ref(),
            };
            let (outcomes, obstacles) =
                ByNode::place(request, self.pools, &mut self.budget, self.topology);
            let placed: u64 = outcomes.values().map(|outcome| outcome.pods).sum();
            if placed < count {
                set.placed.obstacles = obstacles;
            }
            all.extend(outcomes);
            if own.is_none() {
                break;
            }
            set.placed.with_volumes += 1;
            set.placed.stranded += 1 - placed;
            (left, waiting) = (left - placed, waiting - placed);
        }
        all
    }

    /// Places pods to which all of a pool's empty nodes are alike, at a cost that does not grow with `count`.
    fn place_by_count(
        &mut self,
        at: usize,
        choices: &[usize],
        again: &[(usize, u64)],
        mut count: u64,
    ) -> Outcomes {
        let (shape, from_scratch): (&'a PodShape, _) = (self.sets[at].shape, self.from_scratch);
        let each = |step| choices.iter().map(move |choice| (*choice, step));
        let steps = each(Step::Shared)
            .chain(again.iter().map(|(choice, nodes)| (*choice, Step::Again(*nodes))))
            .chain(each(Step::Spare).filter(move |_| !from_scratch))
            .chain(each(Step::New));
        let mut outcomes = Outcomes::new();
        for (choice, step) in steps {
            if count == 0 {
                break;
            }
            let before = self.pools[choice].standing.used();
            let Filled { pods, ready } = self.fill(choice, step, shape, count);
            if pods > 0 {
                count -= pods;
                outcomes.push((
                    choice,
                    Outcome { pods, ready, nodes: self.pools[choice].standing.used() - before },
                ));
            }
        }
        outcomes
    }

    /// Finds room for the pods that a drain would evict, or that must leave a node being replaced.
    pub(crate) fn place_displaced(&mut self) {
        for own in 0..self.pools.len() {
            let mut displaced = self.pools[own].hosts.displaced.clone();
            displaced.sort_unstable_by_key(|(pod, _)| Reverse(*pod));
            for (pod, mut left) in displaced {
                let (choices, mut on_ready) = (self.choices_for_displaced(own, pod), 0);
                for step in [Step::Shared, Step::Spare, Step::New] {
                    for &at in &choices {
                        let Filled { pods, ready } = self.fill(at, step, pod, left);
                        (left, on_ready) = (left - pods, on_ready + ready);
                        self.pools[at].displaced.extend((pods > 0).then_some((pod, pods)));
                    }
                }
                let outcome = Rehoused { on_ready, unplaced: left, homeless: choices.is_empty() };
                self.pools[own].rehoused.insert(Rehoused::key(pod), outcome);
            }
        }
    }

    /// Their own group. While that replaces nodes, any that takes them, by priority: it may be on its way out.
    fn choices_for_displaced(&self, own: usize, pod: &PodShape) -> Vec<usize> {
        if !self.pools[own].survey.is_replacing() {
            return vec![own];
        }
        let takes = |at: &usize| self.pools[*at].survey.is_sized() && self.pools[*at].takes(pod);
        let mut choices: Vec<_> = (0..self.pools.len()).filter(takes).collect();
        choices.sort_by_key(|at| (Reverse(self.chooser.priority(*at)), *at != own));
        choices
    }

    fn fill(&mut self, at: usize, step: Step, pod: &'a PodShape, count: u64) -> Filled {
        let pool = &mut self.pools[at];
        let most = match step {
            Step::Shared => return pool.standing.fill(pod, count),
            Step::Again(nodes) => (pool.standing.used() + nodes).min(pool.last.stood_on),
            Step::Spare => pool.owned.max(pool.last.promised),
            Step::New => pool.limit,
        };
        let paid_for = pool.paid_for();
        let affordable = paid_for.saturating_add(self.budget.affords(pool.survey));
        let filled = pool.open(pod, count, most.min(pool.limit_for(pod)).min(affordable));
        self.budget.spend(pool.survey, pool.paid_for() - paid_for);
        filled
    }
}

/// Whether its place depends on pods or nodes that the plan may add for other sets.
fn waits_for_others(pod: &PodShape) -> bool {
    pod.rules.iter().any(|rule| match rule.kind {
        RuleKind::AntiAffinity => false,
        RuleKind::Affinity => !pod.is_in(&rule.peers),
        RuleKind::Spread(_) => rule.peers.is_per_node(),
    })
}
