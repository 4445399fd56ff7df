//! Placing every want on the pools: on room that is paid for first, and only then on new nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::bins::Filled;
use super::pool::Pool;
use super::spread::{Zone, spread};
use super::wants::{Tier, Want};
use crate::pod::PodShape;

/// Where room is looked for, in turn.
#[derive(Clone, Copy)]
enum Step {
    /// Nodes that are needed anyway.
    Shared,
    /// Empty nodes that exist, are on their way, or that the last plan asked for. The scheduler
    /// would use them whatever their group's rank, and it keeps spilled demand from flapping back.
    Spare,
    /// Nodes to buy.
    New,
}

/// The pools while demand is placed on them.
pub(super) struct Placer<'p, 'a> {
    pub(super) pools: &'p mut [Pool<'a>],
    /// How many more nodes the cluster may get.
    pub(super) budget: u64,
}

impl<'a> Placer<'_, 'a> {
    /// Places the surest demand first, so that the forecast never takes the last node from it.
    pub(super) fn place_all(&mut self, wants: &mut [Want<'a>]) {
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
            let zone = self.pools[choice].fresh.as_ref().and_then(|(traits, _)| traits.zone());
            by_zone.entry(zone).or_default().push(choice);
        }
        // The cloud itself evens out a group that spans zones.
        let spanning = by_zone.remove(&None).unwrap_or_default();
        let zones: Vec<_> = (by_zone.iter())
            .map(|(zone, choices)| {
                let pools = choices.iter().map(|choice| &self.pools[*choice]);
                Zone {
                    pods: zone.and_then(|zone| want.heads.zones.get(zone)).copied().unwrap_or(0),
                    room: pools
                        .clone()
                        .fold(0, |sum, it| it.capacity(want.shape).saturating_add(sum)),
                    has_nodes: pools.clone().any(|pool| !pool.survey.members.is_empty()),
                }
            })
            .collect();
        let mut left = want.coming[tier];
        for ((zone, choices), count) in by_zone.iter().zip(spread(&zones, left, skew)) {
            let placed = self.place(at, want, tier, choices, count);
            *want.heads.zones.entry(zone.unwrap_or_default()).or_default() += placed;
            left -= placed;
        }
        left - self.place(at, want, tier, &spanning, left)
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
        let mut placed = 0;
        for step in [Step::Shared, Step::Spare, Step::New] {
            for &choice in choices {
                if placed == count {
                    return placed;
                }
                let filled = self.fill(choice, step, want.shape, count - placed);
                if filled.pods > 0 {
                    placed += filled.pods;
                    self.pools[choice].share(at).coming[tier] += filled.pods;
                    want.with_room += if tier == Tier::Decided { filled.ready } else { 0 };
                }
            }
        }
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
            Step::Spare => pool.owned.max(pool.survey.promised).min(pool.limit),
            Step::New => pool.limit,
        };
        let paid_for = pool.owned.max(pool.standing.used());
        let filled = pool.open(pod, count, most.min(paid_for.saturating_add(self.budget)));
        self.budget -= pool.standing.used().saturating_sub(paid_for);
        filled
    }
}
