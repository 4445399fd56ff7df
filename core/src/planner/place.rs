//! Placing every want on the pools: on room that is paid for first, and only then on new nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::bins::Filled;
use super::pool::Pool;
use super::spread::{Zone, most, spread};
use super::wants::{Owner, Tier, Want};
use crate::pod::PodShape;

/// Where room is looked for, in turn.
#[derive(Clone, Copy)]
enum Step {
    /// Nodes that are needed anyway.
    Shared,
    /// As many empty nodes as the last plan gave this want here. Otherwise one with a choice
    /// would move to nodes bought for one without, which would then be bought again.
    Again(u64),
    /// Empty nodes that exist, are on their way, or that the last plan asked for. The scheduler
    /// would use them whatever their group's rank, and it keeps spilled demand from flapping back.
    Spare,
    /// Nodes to buy.
    New,
}

/// The empty nodes that wants with a choice were given, as pools and counts in the order of taking.
///
/// The key's last part is the first choice: it tells the zones of a spread apart, and makes a
/// want whose preference has changed start afresh.
pub(super) type Openings = FxHashMap<(Owner, Tier, usize), Vec<(usize, u64)>>;

/// Places all wants, buying at most `budget` nodes. Answers what is left of that.
pub(super) fn place<'a>(
    wants: &mut [Want<'a>],
    pools: &mut [Pool<'a>],
    budget: u64,
    openings: &mut Openings,
) -> u64 {
    let mut placer = Placer { pools, budget, earlier: std::mem::take(openings), opened: openings };
    placer.place_all(wants);
    placer.budget
}

/// The pools while demand is placed on them.
struct Placer<'p, 'a> {
    pools: &'p mut [Pool<'a>],
    /// How many more nodes the cluster may get.
    budget: u64,
    earlier: Openings,
    opened: &'p mut Openings,
}

impl<'a> Placer<'_, 'a> {
    /// Places the surest demand first, so that the forecast never takes the last node from it.
    fn place_all(&mut self, wants: &mut [Want<'a>]) {
        let mut order: Vec<_> =
            (0..wants.len()).filter(|at| wants[*at].coming.up_to(Tier::Forecast) > 0).collect();
        // Those with the fewest choices go first, lest others take the only room that they can use.
        order.sort_unstable_by_key(|at| {
            let want = &wants[*at];
            let shape: &'a PodShape = want.shape;
            (want.choices.len(), Reverse(&shape.requests), want.identity())
        });
        for tier in [Tier::Decided, Tier::Known] {
            order.iter().for_each(|at| self.place_tier(*at, &mut wants[*at], tier));
        }
        for at in 0..self.pools.len() {
            self.pools[at].firm = self.pools[at].standing.used();
            self.place_displaced(at);
        }
        order.iter().for_each(|at| self.place_tier(*at, &mut wants[*at], Tier::Forecast));
    }

    fn place_tier(&mut self, at: usize, want: &mut Want<'a>, tier: Tier) {
        let count = want.coming[tier];
        if count == 0 {
            return;
        }
        let choices = std::mem::take(&mut want.choices);
        let left = match want.shape.zone_spread {
            Some(skew) => self.place_spread(at, want, tier, &choices, skew.into()),
            None => count - self.place(at, want, tier, &choices, count),
        };
        want.choices = choices;
        want.unplaced += if tier == Tier::Forecast { 0 } else { left };
    }

    /// Evens the pods out over the zones of per-zone groups. Answers how many are left.
    fn place_spread(
        &mut self,
        at: usize,
        want: &mut Want<'a>,
        tier: Tier,
        choices: &[usize],
        skew: u64,
    ) -> u64 {
        let mut by_zone = BTreeMap::<Option<&'a str>, Vec<usize>>::new();
        for &choice in choices {
            by_zone.entry(self.pools[choice].zone).or_default().push(choice);
        }
        // The cloud itself evens out a group that spans zones.
        let spanning = by_zone.remove(&None).unwrap_or_default();
        let count = want.coming[tier];
        let zones: Vec<_> = (by_zone.iter())
            .map(|(zone, choices)| {
                let pools = choices.iter().map(|choice| &self.pools[*choice]);
                let more = |room, pool: &Pool| match count - room {
                    0 => room,
                    left => room + pool.capacity(want.shape, left, pool.limit),
                };
                Zone {
                    pods: zone.and_then(|zone| want.heads.zones.get(zone)).copied().unwrap_or(0),
                    room: pools.clone().fold(0, more),
                    has_nodes: pools.clone().any(|pool| !pool.survey.members.is_empty()),
                }
            })
            .collect();
        let to_buy = |count| {
            let shares = by_zone.values().zip(spread(&zones, count, skew));
            shares.map(|(choices, pods)| self.to_buy(choices, want.shape, pods)).sum::<u64>()
        };
        // Were the first zones to use up the budget, the last would keep their pods from running.
        let affordable = match self.budget {
            budget if budget >= count => count,
            budget => most(count, |count| to_buy(count) <= budget),
        };
        let mut left = count;
        for ((zone, choices), count) in by_zone.iter().zip(spread(&zones, affordable, skew)) {
            let placed = self.place(at, want, tier, choices, count);
            *want.heads.zones.entry(zone.unwrap_or_default()).or_default() += placed;
            left -= placed;
        }
        left - self.place(at, want, tier, &spanning, left)
    }

    /// The nodes that these pools would have to buy, in turn, for `count` such pods.
    fn to_buy(&self, choices: &[usize], pod: &PodShape, mut count: u64) -> u64 {
        let pools = || choices.iter().map(|at| &self.pools[*at]);
        pools().for_each(|pool| count -= pool.capacity(pod, count, pool.owned));
        let buy = |pool: &Pool| {
            let (each, paid_for) = (pool.per_node(pod), pool.owned.max(pool.standing.used()));
            let nodes = count.div_ceil(each.max(1)).min(pool.limit.saturating_sub(paid_for));
            count = count.saturating_sub(nodes * each);
            nodes
        };
        pools().map(buy).sum()
    }

    /// Places up to `count` pods on these pools. Answers how many found room.
    fn place(
        &mut self,
        at: usize,
        want: &mut Want<'a>,
        tier: Tier,
        choices: &[usize],
        count: u64,
    ) -> u64 {
        let needs_empty = want.needs_empty && tier == Tier::Decided;
        let key = (choices.len() > 1).then(|| (want.owner(), tier, choices[0]));
        let earlier = key.as_ref().and_then(|key| self.earlier.remove(key)).unwrap_or_default();
        let again = earlier.iter().filter(|(choice, _)| choices.contains(choice));
        let each = |step| choices.iter().map(move |choice| (*choice, step));
        let steps = (each(Step::Shared).filter(|_| !needs_empty))
            .chain(again.map(|(choice, nodes)| (*choice, Step::Again(*nodes))))
            .chain(each(Step::Spare))
            .chain(each(Step::New));

        let (mut placed, mut opened) = (0, Vec::new());
        for (choice, step) in steps {
            if placed == count {
                break;
            }
            let before = self.pools[choice].standing.used();
            let filled = self.fill(choice, step, want.shape, count - placed);
            if filled.pods == 0 {
                continue;
            }
            placed += filled.pods;
            self.pools[choice].share(at).coming[tier] += filled.pods;
            // A new node may not help either, so patience runs while it boots: else each one
            // that other pods move into would buy the next, for ever.
            let with_room = if needs_empty { filled.pods } else { filled.ready };
            want.with_room += if tier == Tier::Decided { with_room } else { 0 };
            match (self.pools[choice].standing.used() - before, opened.last_mut()) {
                (nodes, _) if nodes == 0 || key.is_none() => {}
                (nodes, Some((last, sum))) if *last == choice => *sum += nodes,
                (nodes, _) => opened.push((choice, nodes)),
            }
        }
        self.opened.extend(key.filter(|_| !opened.is_empty()).map(|key| (key, opened)));
        placed
    }

    /// Finds room in their own group for the pods that a drain would evict.
    fn place_displaced(&mut self, at: usize) {
        let mut displaced = std::mem::take(&mut self.pools[at].displaced);
        displaced.sort_unstable_by_key(|(pod, _)| Reverse(*pod));
        for (pod, count) in &mut displaced {
            let shared = self.fill(at, Step::Shared, pod, *count).pods;
            *count = shared + self.fill(at, Step::New, pod, *count - shared).pods;
        }
        self.pools[at].displaced = displaced;
    }

    fn fill(&mut self, at: usize, step: Step, pod: &'a PodShape, count: u64) -> Filled {
        let pool = &mut self.pools[at];
        let most = match step {
            Step::Shared => return pool.standing.fill(pod, count),
            Step::Again(nodes) => {
                (pool.standing.used() + nodes).min(pool.survey.stood_on).min(pool.limit)
            }
            Step::Spare => pool.owned.max(pool.survey.promised).min(pool.limit),
            Step::New => pool.limit,
        };
        let paid_for = pool.owned.max(pool.standing.used());
        let filled = pool.open(pod, count, most.min(paid_for.saturating_add(self.budget)));
        self.budget -= pool.standing.used().saturating_sub(paid_for);
        filled
    }
}
