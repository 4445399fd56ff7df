//! Placing every pod set on the pools: on room that is paid for first, and only then on new nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::bins::Filled;
use super::budget::Budget;
use super::pool::Pool;
use super::spread::{Zone, most, spread};
use crate::planner::demand::pod_set::{Owner, Placed, PodSet};
use crate::planner::demand::tier::Tier;
use crate::pod::PodShape;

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
/// The key's last part is the first choice: it tells the zones of a spread apart, and makes a
/// pod set whose preference has changed start afresh.
pub(crate) type Assignments = FxHashMap<(Owner, Tier, usize), Vec<(usize, u64)>>;

/// The pod sets and the pools while the one are placed on the other.
pub(crate) struct Placer<'p, 'a> {
    pub(crate) sets: &'p mut [PodSet<'a>],
    pub(crate) pools: &'p mut [Pool<'a>],
    pub(crate) budget: Budget,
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
        earlier: &'p Assignments,
    ) -> Self {
        let mut order: Vec<_> =
            (0..sets.len()).filter(|at| sets[*at].coming.up_to(Tier::Forecast) > 0).collect();
        // Those with the fewest choices go first, lest others take the only room that they can use.
        order.sort_unstable_by_key(|at| {
            let set = &sets[*at];
            let shape: &'a PodShape = set.shape;
            (set.choices.len(), Reverse(&shape.requests), set.identity())
        });
        Self {
            sets,
            pools,
            budget,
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
        let (choices, spread) = (std::mem::take(&mut set.choices), set.shape.zone_spread);
        match spread {
            Some(skew) => self.place_spread(at, tier, &choices, count, skew.into()),
            None => _ = self.place(at, tier, &choices, count),
        }
        self.sets[at].choices = choices;
    }

    /// Evens the pods out over the zones of per-zone groups.
    fn place_spread(&mut self, at: usize, tier: Tier, choices: &[usize], count: u64, skew: u64) {
        let set = &self.sets[at];
        let mut by_zone = BTreeMap::<Option<&'a str>, Vec<usize>>::new();
        for &choice in choices {
            by_zone.entry(self.pools[choice].zone).or_default().push(choice);
        }
        // The cloud itself evens out a group that spans zones.
        let spanning = by_zone.remove(&None).unwrap_or_default();
        let pods_in = |zone: &str| -> u64 {
            [&set.pods.zones, &set.placed.zones].iter().filter_map(|pods| pods.get(zone)).sum()
        };
        let zones: Vec<_> = (by_zone.iter())
            .map(|(zone, choices)| {
                let pools = choices.iter().map(|choice| &self.pools[*choice]);
                let more = |room, pool: &Pool| match count - room {
                    0 => room,
                    left => room + pool.capacity(set.shape, left, pool.limit),
                };
                Zone {
                    pods: zone.map_or(0, pods_in),
                    room: pools.clone().fold(0, more),
                    has_nodes: pools.clone().any(|pool| !pool.survey.members.is_empty()),
                }
            })
            .collect();
        let to_buy = |count| {
            let shares = by_zone.values().zip(spread(&zones, count, skew));
            shares.map(|(choices, pods)| self.to_buy(choices, set.shape, pods)).sum::<u64>()
        };
        // Were the first zones to use up the budget, the last would keep their pods from running.
        let budget = choices.iter().map(|at| self.budget.affords(self.pools[*at].survey)).min();
        let affordable = match budget {
            Some(budget) if budget < count => most(count, |count| to_buy(count) <= budget),
            _ => count,
        };
        let mut left = count;
        for ((zone, choices), count) in by_zone.iter().zip(spread(&zones, affordable, skew)) {
            let placed = self.place(at, tier, choices, count);
            *self.sets[at].placed.zones.entry(zone.unwrap_or_default()).or_default() += placed;
            left -= placed;
        }
        self.place(at, tier, &spanning, left);
    }

    /// The nodes that these pools would have to buy, in turn, for `count` such pods.
    fn to_buy(&self, choices: &[usize], pod: &PodShape, mut count: u64) -> u64 {
        let pools = || choices.iter().map(|at| &self.pools[*at]);
        pools().for_each(|pool| count -= pool.capacity(pod, count, pool.prepaid));
        let buy = |pool: &Pool| {
            let (each, paid_for) = (pool.per_node(pod), pool.paid_for());
            let nodes = count.div_ceil(each.max(1)).min(pool.limit.saturating_sub(paid_for));
            count = count.saturating_sub(nodes * each);
            nodes
        };
        pools().map(buy).sum()
    }

    /// Places up to `count` pods on these pools. Answers how many found room.
    fn place(&mut self, at: usize, tier: Tier, choices: &[usize], count: u64) -> u64 {
        let set = &self.sets[at];
        let (shape, needs_empty): (&'a PodShape, _) =
            (set.shape, set.needs_empty && tier == Tier::Decided);
        let key = (choices.len() > 1).then(|| (set.owner(), tier, choices[0]));
        let mut opened = key.as_ref().and_then(|key| self.assigned.remove(key)).unwrap_or_default();
        let earlier = key.as_ref().and_then(|key| self.earlier.get(key));
        let again = earlier.into_iter().flatten().filter(|(choice, _)| choices.contains(choice));
        let taken = |pool| opened.iter().filter(|it| it.0 == pool).map(|it| it.1).sum::<u64>();
        let again: Vec<_> = again
            .map(|&(pool, nodes)| (pool, Step::Again(nodes.saturating_sub(taken(pool)))))
            .collect();
        let from_scratch = self.from_scratch;
        let each = |step| choices.iter().map(move |choice| (*choice, step));
        let steps = (each(Step::Shared).filter(|_| !needs_empty))
            .chain(again.into_iter().chain(each(Step::Spare)).filter(|_| !from_scratch))
            .chain(each(Step::New));

        let mut placed = 0;
        for (choice, step) in steps {
            if placed == count {
                break;
            }
            let before = self.pools[choice].standing.used();
            let filled = self.fill(choice, step, shape, count - placed);
            if filled.pods == 0 {
                continue;
            }
            placed += filled.pods;
            let (pool, set) = (&mut self.pools[choice], &mut self.sets[at]);
            let nodes = pool.standing.used() - before;
            pool.share(at).coming[tier] += filled.pods;
            pool.firm += if tier == Tier::Forecast { 0 } else { nodes };
            set.placed.pods[tier] += filled.pods;
            // A new node may not help either, so patience runs while it boots: else each one
            // that other pods move into would buy the next, for ever.
            let with_room = if needs_empty { filled.pods } else { filled.ready };
            set.placed.with_room += if tier == Tier::Decided { with_room } else { 0 };
            match opened.last_mut() {
                _ if nodes == 0 || key.is_none() => {}
                Some((last, sum)) if *last == choice => *sum += nodes,
                _ => opened.push((choice, nodes)),
            }
        }
        self.assigned.extend(key.filter(|_| !opened.is_empty()).map(|key| (key, opened)));
        placed
    }

    /// Finds room in their own group for the pods that a drain would evict.
    pub(crate) fn place_displaced(&mut self) {
        for at in 0..self.pools.len() {
            let mut displaced = self.pools[at].hosts.displaced.clone();
            displaced.sort_unstable_by_key(|(pod, _)| Reverse(*pod));
            for (pod, count) in &mut displaced {
                let shared = self.fill(at, Step::Shared, pod, *count).pods;
                *count = shared + self.fill(at, Step::New, pod, *count - shared).pods;
            }
            self.pools[at].displaced = displaced;
        }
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
        let filled = pool.open(pod, count, most.min(pool.limit).min(affordable));
        self.budget.spend(pool.survey, pool.paid_for() - paid_for);
        filled
    }
}
