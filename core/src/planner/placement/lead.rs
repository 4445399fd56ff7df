//! How much earlier a schedule's nodes must be bought, given the limit on growth.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::choice::Chooser;
use super::pool::Pool;
use crate::planner::demand::pod_set::PodSet;
use crate::planner::input::{Settings, narrow};

/// The nodes that one scheduled count adds to the pool that its fleet would choose first.
struct Window {
    pool: usize,
    from: Timestamp,
    until: Timestamp,
    nodes: u64,
    /// The place of its pod set, and its own among that set's known counts.
    place: (usize, usize),
}

/// The boot times that each scheduled count needs, by the places of its set and of itself.
///
/// A group grows from the nodes that it needs anyway, not from its size: else every node that was
/// bought for a schedule would put off the rest. Schedules that overlap add up.
pub(crate) fn boots_for_schedules(
    sets: &[PodSet],
    pools: &[Pool],
    chooser: &Chooser,
    settings: &Settings,
    now: Timestamp,
) -> FxHashMap<(usize, usize), u32> {
    let mut windows = Vec::new();
    for (at, set) in sets.iter().enumerate().filter(|(_, set)| !set.choices.is_empty()) {
        let lacking =
            |count: u32| u64::from(count).min(set.quota()).saturating_sub(set.pods.running);
        let scheduled = || set.known_counts(now).filter(|(_, known)| known.scheduled);
        let Some(most) = scheduled().map(|(_, it)| lacking(it.replicas)).max() else { continue };
        let Some(&pool) = chooser.ranked(pools, set, most).first() else { continue };
        let per_node = pools[pool].per_node(set.shape).max(1);
        windows.extend(scheduled().map(|(place, known)| Window {
            pool,
            from: known.from,
            until: known.until.unwrap_or(Timestamp::MAX),
            nodes: lacking(known.replicas).div_ceil(per_node),
            place: (at, place),
        }));
    }
    windows.sort_unstable_by_key(|window| (window.pool, window.from));

    let mut boots = FxHashMap::default();
    for windows in windows.chunk_by(|one, other| one.pool == other.pool) {
        let survey = pools[windows[0].pool].survey;
        let size = survey.count(|member| member.occupied);
        let mut ends: Vec<_> = windows.iter().map(|window| (window.until, window.nodes)).collect();
        ends.sort_unstable();
        let (mut ends, mut open) = (ends.into_iter().peekable(), 0);
        for starting in windows.chunk_by(|one, other| one.from == other.from) {
            open += starting.iter().map(|window| window.nodes).sum::<u64>();
            while let Some((_, nodes)) = ends.next_if(|(until, _)| *until <= starting[0].from) {
                open -= nodes;
            }
            let (from, to) = (size.max(survey.min), (size + open).min(survey.max));
            let needed = settings.boots_to_grow(narrow(from), narrow(to));
            boots.extend(starting.iter().map(|window| (window.place, needed)));
        }
    }
    boots
}
