//! Sharing out scarce nodes, so that no fleet starves another.
//!
//! Every pod set gets as many nodes as any other, or all that it needs. Nodes that are bought and
//! still empty are shared too: the floor of their group falls, and once they are gone another grows.

use super::budget::Budget;
use super::placer::Placer;
use super::pool::Pool;
use crate::planner::demand::tier::{Counts, Tier};

/// Each round raises the level by one node, or by this part of it, so that rounds stay few.
const FINENESS: u64 = 16;

/// Places all sets again, each within its fair share of `budget` and of the groups' maxima.
pub(crate) fn share_out(placer: &mut Placer, budget: &Budget) {
    let shares = fair_shares(placer, budget);
    placer.start_again(budget);
    placer.place_all(|at, _, tier| shares[at][tier]);
    // Until everyone has their share, what is left over is about to be given up.
    let mut sets = placer.sets.iter().zip(&shares);
    if sets.all(|(set, share)| set.placed.pods.up_to(Tier::Known) == share.up_to(Tier::Known)) {
        for tier in Tier::ALL {
            placer.place_each(tier, |_, set, tier| set.coming[tier]);
        }
    }
}

/// The pods that each set could place if no empty node were bought yet, and all grew evenly.
fn fair_shares(placer: &mut Placer, budget: &Budget) -> Vec<Counts> {
    placer.start_again(budget);
    // Shares that depended on what was bought for them would never settle.
    placer.from_scratch = true;
    for pool in placer.pools.iter_mut() {
        pool.prepaid = kept(pool).min(pool.owned);
        placer.budget.refund(pool.survey, pool.owned - pool.prepaid);
    }
    for tier in Tier::ALL {
        if tier == Tier::Forecast {
            placer.place_displaced();
        }
        grow_evenly(placer, tier);
    }
    placer.from_scratch = false;
    placer.sets.iter().map(|set| set.placed.pods).collect()
}

/// The open nodes that a group keeps whatever its floor.
fn kept(pool: &Pool) -> u64 {
    let survey = pool.survey;
    let staying = survey.count(|it| {
        it.is_open() && (it.occupied || it.node.is_some_and(|node| node.scale_down_disabled))
    });
    staying.max(survey.min.saturating_sub(survey.closed()))
}

/// Raises a level of nodes, and lets each set fill up to it, until all are met or out of room.
fn grow_evenly(placer: &mut Placer, tier: Tier) {
    // Each with its pods a node, and those that it has before this tier.
    let growing = placer.order.iter().filter_map(|&at| {
        let set = &placer.sets[at];
        let per_node = placer.pools[*set.choices.first()?].per_node(set.shape).max(1);
        let has = set.pods.running + set.pods.outgoing + set.placed.pods.up_to(tier);
        (set.coming[tier] > 0).then_some((at, per_node, has))
    });
    let mut growing: Vec<_> = growing.collect();
    // The last node of a round goes to the set that is nearest to being met.
    growing.sort_by_key(|&(at, per_node, has)| (has + placer.sets[at].coming[tier]) / per_node);
    let mut level = 0_u64;
    while !growing.is_empty() {
        level += (level / FINENESS).max(1);
        growing.retain(|&(at, per_node, has)| {
            let all = placer.sets[at].coming[tier];
            let count = level.saturating_mul(per_node).saturating_sub(has).min(all);
            placer.place_up_to(at, tier, count);
            placer.sets[at].placed.pods[tier] == count && count < all
        });
    }
}
