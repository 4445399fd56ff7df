//! What a plan has to admit: replicas that get no node, and warnings.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::words::{Amount, Count, Name};
use crate::demand::FleetRef;
use crate::planner::demand::pod_set::{Obstacle, PodSet};
use crate::planner::demand::stall::PATIENCE;
use crate::planner::demand::tier::Tier;
use crate::planner::input::{Snapshot, narrow};
use crate::planner::placement::budget::Budget;
use crate::planner::placement::choice::{Chooser, find};
use crate::planner::placement::pool::Pool;
use crate::planner::retiring::steps::RetireSteps;
use crate::planner::survey::Survey;
use crate::planner::survey::matching::{Objection, ZONES};
use crate::planner::survey::members::State;
use crate::pod::PodShape;
use crate::retiring::{Causes, RETIRE_TAG};
use crate::time::format_duration;

/// The most groups that one reason speaks of.
const GROUPS: usize = 3;
const NO_VOLUME: &str = "is not where their volume can be attached";

/// Replicas that get no node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unplaced {
    /// `namespace/name`.
    pub fleet: String,
    pub replicas: u32,
    pub reason: String,
    /// `None` for pods of no fleet.
    #[serde(skip)]
    pub object: Option<Arc<FleetRef>>,
}

/// The replicas for which no node is bought, by fleet.
pub(crate) fn unplaced(
    sets: &[PodSet],
    pools: &[Pool],
    chooser: &Chooser,
    budget: &Budget,
) -> Vec<Unplaced> {
    let mut list = Vec::new();
    for set in sets {
        let mut add = |count: u64, reason: String| {
            let (fleet, object) =
                (Name(set).to_string(), set.demand.map(|it| Arc::clone(&it.fleet)));
            list.push(Unplaced { fleet, replicas: narrow(count), reason, object });
        };
        if set.stuck > 0 {
            let waited = format_duration(PATIENCE);
            let advice = "look at the workload's events";
            add(
                set.stuck,
                format!("they have had room for {waited} and still do not run; {advice}"),
            );
        }
        if set.over_quota() > 0 && !set.is_left_alone() {
            let most = Count(set.quota(), "replica");
            add(set.over_quota(), format!("a ResourceQuota of its namespace allows only {most}"));
        }
        if set.refused.as_ref().is_some_and(|refused| refused.on_a_new_node) {
            let waiting = set.placed.pods[Tier::Decided] + set.unplaced();
            let why = "the scheduler has refused them a new node that has room, so no more are bought; \
           the events of a pending pod give its reason";
            if waiting > 0 {
                add(waiting, why.to_owned());
            }
        } else if set.unplaced() > 0 {
            add(set.unplaced(), why_unplaced(set, pools, chooser, budget));
        }
    }
    list.sort_unstable_by(|one, other| {
        (&one.fleet, &one.reason, one.replicas).cmp(&(&other.fleet, &other.reason, other.replicas))
    });
    list
}

fn why_unplaced(set: &PodSet, pools: &[Pool], chooser: &Chooser, budget: &Budget) -> String {
    if !set.choices.is_empty() {
        let mut choices = set.choices.clone();
        choices.sort_by_key(|at| pools[*at].standing.used() < pools[*at].limit);
        return about(pools, &choices, |at| {
            why_full(&pools[at], set.shape, set.placed.obstacles.get(&at), budget)
        });
    }
    let mut nearest = chooser.shortlist(pools, set);
    if nearest.is_empty() && set.groups().is_empty() {
        nearest.extend(0..pools.len());
    }
    if nearest.is_empty() {
        let which = if pools.is_empty() { "" } else { " of its fleetnode.dev/groups annotation" };
        return format!("no group{which} is registered");
    }
    nearest.sort_by_cached_key(|at| !pools[*at].admits(set.shape));
    format!("it fits no group: {}", about(pools, &nearest, |at| why_unfit(&pools[at], set.shape)))
}

fn about(pools: &[Pool], which: &[usize], say: impl Fn(usize) -> String) -> String {
    let told = which.iter().take(GROUPS);
    let mut parts: Vec<_> =
        told.map(|at| format!("{} {}", pools[*at].survey.group.name, say(*at))).collect();
    if let more @ 1.. = which.len().saturating_sub(GROUPS) {
        parts.push(format!("and {}", Count(more as u64, "more group")));
    }
    parts.join("; ")
}

fn why_full(pool: &Pool, pod: &PodShape, met: Option<&Obstacle>, budget: &Budget) -> String {
    if let Some(obstacle) = obstacle(pool.survey) {
        return format!("gets no new nodes: {obstacle}");
    }
    match (met, budget.tightest(pool.survey)) {
        _ if pool.standing.used() >= pool.limit => format!("is at its max of {}", pool.survey.max),
        (_, Some((limit, 0))) => format!("is held back by {limit}, which all fleets share"),
        (Some(Obstacle::Rule(rule)), _) => format!("is held back by the {}", rule.peers.name),
        (Some(Obstacle::Volume), _) => NO_VOLUME.to_owned(),
        (Some(Obstacle::Zone), _) => {
            "spans zones, so its next nodes may not be in the zone that is needed".to_owned()
        }
        (Some(Obstacle::UnlikeModel), _) => {
            "has just launched a node that lacks the labels that they select".to_owned()
        }
        _ if pool.doubts_disk(pod) => {
            "gets one node first, to show whether its disk is large enough".to_owned()
        }
        (_, Some((limit, _))) => format!("is held back by {limit}, which all fleets share"),
        (None, None) => "has no node that is of use to them, and can get no more".to_owned(),
    }
}

/// What keeps the group from launching instances.
pub(crate) fn obstacle(survey: &Survey) -> Option<String> {
    if survey.group.launch_suspended {
        return Some("its Launch process is suspended".to_owned());
    }
    let wait = survey.backoff.as_ref()?;
    Some(format!(
        "a launch failed ({}), and it is tried again at {:.0}",
        wait.message, wait.retry_at
    ))
}

pub(crate) fn why_not_sized(survey: &Survey) -> Option<String> {
    let not_ours = (!survey.ownership.is_ours()).then(|| survey.ownership.to_string());
    not_ours.or_else(|| survey.group.refused.clone())
}

fn why_unfit(pool: &Pool, pod: &PodShape) -> String {
    let group = pool.survey.group;
    if let Some(why) = why_not_sized(pool.survey) {
        return format!("is not sized: {why}");
    }
    let Some((traits, room)) = pool.new_node() else {
        return format!(
            "has no known node size: {}",
            group.template.as_ref().err().map_or("", |it| it)
        );
    };
    match (traits.objection(pod), room.tightest(pod)) {
        (Some(Objection::Label(key, value)), _) if ZONES.contains(&key) && traits.varies(key) => {
            format!("spans zones, so a new node may not be in {value}")
        }
        (Some(Objection::Label(key, value)), _) if traits.varies(key) => {
            format!("has nodes of several kinds, so a new one may lack {key}={value}")
        }
        (Some(Objection::Volume), _) if !pool.admits(pod) => NO_VOLUME.to_owned(),
        (Some(Objection::Label(key, value)), _) => format!("lacks the label {key}={value}"),
        (Some(Objection::Affinity), _) => "does not meet the required node affinity".to_owned(),
        (Some(Objection::Taint(taint)), _) => {
            let equals = if taint.value.is_empty() { "" } else { "=" };
            format!("has the taint {}{equals}{}:{:?}", taint.key, taint.value, taint.effect)
        }
        (_, Some(limit)) => {
            let free = Amount(limit.name, limit.free);
            format!(
                "has {free} free on a new node, and a pod needs {}",
                Amount(limit.name, limit.takes)
            )
        }
        (_, None) => "has no room".to_owned(),
    }
}

/// The plan's own warnings, in order.
pub(crate) fn warnings(snapshot: &Snapshot, sets: &[PodSet], pools: &[Pool]) -> Vec<String> {
    let mut lines: BTreeSet<_> = snapshot.cluster.problems.iter().cloned().collect();
    if snapshot.cluster.stale {
        lines
            .insert("a watch has lost the API server: no floor falls, and no node goes".to_owned());
    }
    for set in sets {
        let name = Name(set);
        if set.is_left_alone() {
            lines.insert(format!(
                "{name} is left alone: its pods all run outside the registered groups; \
                 set fleetnode.dev/groups on it to buy nodes for it"
            ));
            continue;
        }
        if let Some(refused) = set.refused.as_ref().filter(|refused| !refused.nodes.is_empty()) {
            let nodes = Count(refused.nodes.len() as u64, "node");
            lines.insert(format!("{name}: the scheduler refuses its pods the free room of {nodes}, so that does not count"));
        }
        for constraint in &set.shape.unmodelled {
            lines
                .insert(format!("{name}: not modelled, so the floor may be too low: {constraint}"));
        }
        for group in set.groups().iter().filter(|group| find(pools, group).is_none()) {
            lines.insert(format!(
                "{name}: fleetnode.dev/groups names {group}, which is not registered"
            ));
        }
    }
    lines.into_iter().collect()
}

/// A group's risky settings, and what keeps it from being counted on.
pub(crate) fn group_warnings(survey: &Survey, retire: &RetireSteps) -> Vec<String> {
    let group = survey.group;
    let mut lines = group.warnings.clone();
    lines.extend(why_not_sized(survey).map(|why| format!("it is not sized: {why}")));
    if let Err(why) = &group.template {
        let effect =
            if survey.model.is_some() { "a real node gives its size" } else { "no node is bought" };
        lines.push(format!("it has no template, so {effect}: {why}"));
    }
    lines.extend(obstacle(survey).map(|why| format!("it is not counted on for new nodes: {why}")));
    if survey.count(|it| it.node.is_none() && !it.young && it.state == State::Coming) > 0 {
        let line = "instances with no Node are neither removed nor replaced, since they may be \
                    nodes in use that lack a proper spec.providerID; set it on every node";
        lines.push(line.to_owned());
    }
    if let Some(Err(why)) = group.tags.get(RETIRE_TAG).map(|tag| tag.parse::<Causes>()) {
        lines.push(format!("no node is retired, since its tag {RETIRE_TAG} is wrong: {why}"));
    }
    lines.extend(retire.halt.iter().map(|halt| format!("replacing its nodes has halted: {halt}")));
    if group.terminate_suspended {
        lines.push(
            "it is not counted on to remove nodes: its Terminate process is suspended".to_owned(),
        );
    }
    lines
}
