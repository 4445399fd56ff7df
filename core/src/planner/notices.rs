//! What a plan has to admit: replicas that get no node, and warnings.

use std::collections::BTreeSet;

use super::Snapshot;
use super::choice::{Chooser, find};
use super::floor::narrow;
use super::matching::{Objection, is_zone};
use super::members::State;
use super::plan::Unplaced;
use super::pool::Pool;
use super::reasons::obstacle;
use super::stall::PATIENCE;
use super::survey::Survey;
use super::wants::Want;
use super::words::{Amount, Count, Name, Takes};
use crate::pod::PodShape;
use crate::time::format_duration;

/// The most groups that one reason speaks of.
const GROUPS: usize = 3;

/// The replicas for which no node is bought, by fleet.
pub(super) fn unplaced(wants: &[Want], pools: &[Pool], chooser: &Chooser) -> Vec<Unplaced> {
    let mut list = Vec::new();
    for want in wants {
        let mut add = |count: u64, reason: String| {
            list.push(Unplaced { fleet: Name(want).to_string(), replicas: narrow(count), reason });
        };
        if want.stuck > 0 {
            let waited = format_duration(PATIENCE);
            let advice = "look for a quota, or at the workload's events";
            add(want.stuck, format!("had room for {waited} and still do not run; {advice}"));
        }
        if want.unplaced > 0 {
            add(want.unplaced, why_unplaced(want, pools, chooser));
        }
    }
    list.sort_unstable_by(|one, other| {
        (&one.fleet, &one.reason, one.replicas).cmp(&(&other.fleet, &other.reason, other.replicas))
    });
    list
}

fn why_unplaced(want: &Want, pools: &[Pool], chooser: &Chooser) -> String {
    if !want.choices.is_empty() {
        let mut choices = want.choices.clone();
        choices.sort_by_key(|at| pools[*at].standing.used() < pools[*at].limit);
        return about(pools, &choices, |pool| why_full(pool, want.shape));
    }
    let mut nearest = chooser.shortlist(pools, want);
    if nearest.is_empty() && want.groups().is_empty() {
        nearest.extend(0..pools.len());
    }
    if nearest.is_empty() {
        let which = if pools.is_empty() { "" } else { " of its fleetnode.dev/groups annotation" };
        return format!("no group{which} is registered");
    }
    nearest.sort_by_cached_key(|at| !pools[*at].admits(want.shape));
    format!("fits no group: {}", about(pools, &nearest, |pool| why_unfit(pool, want.shape)))
}

fn about(pools: &[Pool], which: &[usize], say: impl Fn(&Pool) -> String) -> String {
    let told = which.iter().take(GROUPS).map(|at| &pools[*at]);
    let mut parts: Vec<_> =
        told.map(|pool| format!("{} {}", pool.survey.group.name, say(pool))).collect();
    if let more @ 1.. = which.len().saturating_sub(GROUPS) {
        parts.push(format!("and {}", Count(more as u64, "more group")));
    }
    parts.join("; ")
}

fn why_full(pool: &Pool, pod: &PodShape) -> String {
    if let Some(obstacle) = obstacle(pool.survey) {
        format!("gets no new nodes: {obstacle}")
    } else if pool.standing.used() >= pool.limit {
        format!("is at its max of {}", pool.survey.max)
    } else if pod.zone_spread.is_some() {
        "is held back by the spread over zones or by --max-nodes-total".to_owned()
    } else {
        "is held back by --max-nodes-total".to_owned()
    }
}

fn why_unfit(pool: &Pool, pod: &PodShape) -> String {
    let group = pool.survey.group;
    if let Some(why) = &group.refused {
        return format!("is not sized: {why}");
    }
    let Some((traits, room)) = &pool.fresh else {
        return format!(
            "has no known node size: {}",
            group.template.as_ref().err().map_or("", |it| it)
        );
    };
    match (traits.objection(pod), room.tightest(pod)) {
        (Some(Objection::Label(key, value)), _) if is_zone(key) && traits.zones.len() > 1 => {
            format!("spans zones, so a new node may not be in {value}")
        }
        (Some(Objection::Label(key, value)), _) => format!("lacks the label {key}={value}"),
        (Some(Objection::Affinity), _) => "does not meet the required node affinity".to_owned(),
        (Some(Objection::Taint(taint)), _) => {
            format!("has the taint {}={}:{:?}", taint.key, taint.value, taint.effect)
        }
        (None, Some(limit)) => {
            let free = Amount(limit.name, limit.free);
            format!("has {free} free on a new node, and a pod needs {}", Takes(limit))
        }
        (None, None) => "has no room".to_owned(),
    }
}

/// The plan's own warnings, in order.
pub(super) fn warnings(snapshot: &Snapshot, wants: &[Want], pools: &[Pool]) -> Vec<String> {
    let mut lines: BTreeSet<_> = snapshot.cluster.problems.iter().cloned().collect();
    if snapshot.cluster.stale {
        lines
            .insert("a watch has lost the API server: no floor falls, and no node goes".to_owned());
    }
    for want in wants {
        let name = Name(want);
        if want.is_left_alone() {
            lines.insert(format!(
                "{name} is left alone: its pods all run outside the registered groups; \
                 set fleetnode.dev/groups on it to buy nodes for it"
            ));
            continue;
        }
        for constraint in &want.shape.unmodelled {
            lines
                .insert(format!("{name}: not modelled, so the floor may be too low: {constraint}"));
        }
        for group in want.groups().iter().filter(|group| find(pools, group).is_none()) {
            lines.insert(format!(
                "{name}: fleetnode.dev/groups names {group}, which is not registered"
            ));
        }
    }
    lines.into_iter().collect()
}

/// A group's risky settings, and what keeps it from being counted on.
pub(super) fn group_warnings(survey: &Survey) -> Vec<String> {
    let group = survey.group;
    let mut lines = group.warnings.clone();
    lines.extend(group.refused.iter().map(|why| format!("not sized: {why}")));
    if let Err(why) = &group.template {
        let effect =
            if survey.model.is_some() { "sized by a real node" } else { "no node is bought" };
        lines.push(format!("no template, so {effect}: {why}"));
    }
    lines.extend(obstacle(survey).map(|why| format!("not counted on for new nodes: {why}")));
    if survey.count(|it| it.node.is_none() && !it.young && it.state == State::Coming) > 0 {
        let line = "instances with no Node are neither removed nor replaced, since they may be \
                    nodes in use that lack a proper spec.providerID; set it on every node";
        lines.push(line.to_owned());
    }
    if group.terminate_suspended {
        lines.push("not counted on to remove nodes: its Terminate process is suspended".to_owned());
    }
    lines
}
