//! How many replicas a namespace's ResourceQuotas leave each of its fleets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetnode_core::demand::Known;
use fleetnode_core::time::before;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::draft::{Draft, Fleets};
use crate::kubernetes::slim::{Pod, Quota, QuotaLimit};
use crate::kubernetes::{Name, Objects};

/// How long before its time a known count gets its share. No node takes longer to boot.
const AHEAD: Duration = Duration::from_secs(15 * 60);
/// Known counts are served in the order in which they start. After so many, the rest share alike.
const TURNS: usize = 4;

/// One fleet's part in its namespace's limits.
struct Claim<'f, 'a> {
    draft: &'f mut Draft<'a>,
    /// What one pod takes of each limit.
    costs: Vec<i64>,
    /// Its pods, and those that it has been granted.
    replicas: u32,
}

pub(super) fn apply(fleets: &mut Fleets<'_>) {
    let (objects, now) = (fleets.objects, fleets.context.now);
    let mut limits = BTreeMap::<&Name, Vec<(&Quota, &QuotaLimit)>>::new();
    for quota in objects.all::<Quota>().sorted() {
        limits
            .entry(&quota.namespace)
            .or_default()
            .extend(quota.limits.iter().map(|it| (quota, it)));
    }
    let mut claims = BTreeMap::<&Name, Vec<Claim<'_, '_>>>::new();
    for draft in fleets.drafts.iter_mut().filter(|draft| draft.spare_within.is_none()) {
        let Some(limits) = limits.get(draft.namespace) else { continue };
        let (requests, charge) = (&draft.demand.shape.requests, &draft.charge);
        let cost = |(quota, limit): &(&Quota, &QuotaLimit)| match draft.objects {
            Some(resource) if limit.counts(resource) => 1,
            _ if quota.covers(requests, charge) => limit.cost(requests, charge),
            _ => 0,
        };
        let costs: Vec<_> = limits.iter().map(cost).collect();
        if costs.iter().any(|cost| *cost > 0) {
            let (namespace, replicas) = (draft.namespace, draft.seen.staying);
            claims.entry(namespace).or_default().push(Claim { draft, costs, replicas });
        }
    }
    for (namespace, mut claims) in claims {
        let limits = limits.get(namespace).map_or(&[][..], Vec::as_slice);
        let mut free = free(objects, namespace, limits);
        // The surest demand first. What is left over is for forecasts.
        share(&mut claims, &mut free, |it| it.demand.replicas.saturating_add(it.demand.surge));
        let starts = claims.iter().flat_map(|it| known_soon(it.draft, now)).map(|it| it.from);
        let starts: BTreeSet<_> = starts.map(|from| from.max(now)).collect();
        for turn in starts.into_iter().take(TURNS).chain([Timestamp::MAX]) {
            share(&mut claims, &mut free, |draft| {
                let begun = known_soon(draft, now).filter(|known| known.from <= turn);
                begun.map(|known| known.replicas).max().unwrap_or(0)
            });
        }
        share(&mut claims, &mut free, |draft| draft.demand.max_replicas.unwrap_or(u32::MAX));
        for Claim { draft, replicas, .. } in claims {
            let demand = &mut draft.demand;
            demand.quota = Some(replicas);
            demand.surge = demand.surge.min(replicas.saturating_sub(demand.replicas));
            let turns = demand.known.iter().map(|it| before(it.from, AHEAD + demand.lead));
            let next = turns.filter(|turn| *turn > now).min();
            draft.expire(next);
        }
    }
}

/// What is left of each limit once the pods that are being deleted have gone.
fn free(objects: &Objects, namespace: &Name, limits: &[(&Quota, &QuotaLimit)]) -> Vec<i64> {
    // A namespace has far fewer kinds of pod than pods, and each is held against every limit.
    let mut alike = FxHashMap::<_, (&Pod, i64)>::default();
    for pod in objects.pods.within(namespace).filter(|pod| !pod.finished) {
        alike.entry((&pod.shape.requests, &pod.charge, pod.deleting)).or_insert((pod, 0)).1 += 1;
    }
    let left = |(quota, limit): &(&Quota, &QuotaLimit)| {
        let (mut used, mut leaving) = (0_i64, 0_i64);
        let covered =
            alike.values().filter(|(pod, _)| quota.covers(&pod.shape.requests, &pod.charge));
        for (pod, count) in covered {
            let cost = limit.cost(&pod.shape.requests, &pod.charge).saturating_mul(*count);
            used = used.saturating_add(cost);
            leaving = leaving.saturating_add(if pod.deleting { cost } else { 0 });
        }
        limit.hard.saturating_sub(used.max(limit.used) - leaving).max(0)
    };
    limits.iter().map(left).collect()
}

fn known_soon<'d>(draft: &'d Draft<'_>, now: Timestamp) -> impl Iterator<Item = &'d Known> {
    let (known, ahead) = (draft.demand.known.iter(), AHEAD + draft.demand.lead);
    known
        .filter(move |it| it.until.is_none_or(|until| until > now) && before(it.from, ahead) <= now)
}

/// Grants replicas up to `wanted`: an equal share of what is free each, and then what remains.
fn share(claims: &mut [Claim<'_, '_>], free: &mut [i64], wanted: impl Fn(&Draft<'_>) -> u32) {
    claims.sort_by_cached_key(|claim| wanted(claim.draft).saturating_sub(claim.replicas));
    for equally in [true, false] {
        let waiting = (1..=i64::try_from(claims.len()).unwrap_or(i64::MAX)).rev();
        for (claim, waiting) in claims.iter_mut().zip(waiting) {
            let parts = if equally { waiting } else { 1 };
            let fits = free
                .iter()
                .zip(&claim.costs)
                .filter_map(|(free, cost)| u32::try_from((free / parts).checked_div(*cost)?).ok());
            let granted = fits.fold(wanted(claim.draft).saturating_sub(claim.replicas), u32::min);
            claim.replicas += granted;
            for (free, cost) in free.iter_mut().zip(&claim.costs) {
                *free -= cost * i64::from(granted);
            }
        }
    }
}
