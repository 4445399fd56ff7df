//! How many nodes unschedulable pods need beyond those that are already on their way.

use std::time::Duration;

use jiff::Timestamp;

use super::clock::Clock;
use super::input::{Snapshot, narrow};
use super::memory::{Memory, StoredMemory};
use super::placement::bins::{Bins, Run};
use super::placement::choice::find;
use super::placement::pool::{LastPlan, Pool};
use super::placement::topology::needs_topology;
use super::plan::Plan;
use super::planning::survey_groups;
use super::survey::hosts::{self, ShapeCounts};
use super::survey::members::{NodeIndex, State};
use crate::cloud::GroupName;
use crate::cluster::{Node, Role};
use crate::pod::PodShape;

/// How long the scheduler is given to notice a node that has become ready.
const NOTICE_TIME: Duration = Duration::from_secs(60);

/// The further nodes that `group` needs for every unschedulable pod that could run in it.
///
/// The pods are placed on `on_their_way` new nodes of this group, on what `plan` has
/// [`coming`](super::GroupPlan::coming) in other groups, and on nodes that have only just become
/// ready. `None` means that it cannot be told: the group has no model, or one of those pods has a
/// constraint that is not modelled.
pub fn shortfall(
    snapshot: &Snapshot,
    plan: &Plan,
    group: &GroupName,
    on_their_way: u32,
) -> Option<u32> {
    let mut memory = Memory::default();
    let models = plan.groups.iter().filter_map(|it| Some((it.name.clone(), it.model.clone()?)));
    memory.restore(StoredMemory { nodes: models.collect(), ..StoredMemory::default() });
    let mut index = NodeIndex::new(&snapshot.cluster.nodes);
    let clock = &mut Clock::new(plan.at.into(), false, &mut memory.gaps);
    let surveys = survey_groups(snapshot, &mut index, &mut memory, clock);
    let hosts: Vec<_> = hosts::of_each(&surveys, &snapshot.cluster.daemon_sets).collect();
    let pools: Vec<_> =
        hosts.iter().map(|it| Pool::new(it, Vec::new(), LastPlan::default())).collect();
    let asked = find(&pools, group)?;
    let (_, new_node) = pools[asked].new_node()?;

    let mut counts = ShapeCounts::default();
    for pod in &snapshot.cluster.pending {
        if !pod.unschedulable || pod.role == Role::Terminating {
            continue;
        }
        // The plan buys for a fleet's rules. Of other pods, only the room is known here.
        let shape = &*pod.shape;
        let by_node = !shape.volume_affinity.is_empty() || shape.rules.iter().any(needs_topology);
        let unknown = !shape.unmodelled.is_empty() || (by_node && pod.fleet.is_none());
        if unknown && pools[asked].takes(&pod.shape) {
            return None;
        }
        counts.add(&pod.shape);
    }
    let mut pods = counts.take();
    // Pods that cannot run in this group have first call on the others.
    pods.sort_by_cached_key(|&(pod, _)| (pools[asked].takes(pod), std::cmp::Reverse(pod)));

    for (at, pool) in pools.iter().enumerate() {
        let planned = plan.groups.binary_search_by_key(&&pool.survey.group.name, |it| &it.name);
        let coming =
            planned.map_or(0, |at| plan.groups[at].coming.into()).min(pool.survey.coming());
        let mut room = arriving(pool, if at == asked { 0 } else { coming }, plan.at);
        for (pod, count) in pods.iter_mut().filter(|(pod, count)| *count > 0 && pool.takes(pod)) {
            *count -= room.fill(pod, *count).pods;
        }
    }
    let mut left: Vec<(&PodShape, u64)> =
        pods.into_iter().filter(|(pod, count)| *count > 0 && pools[asked].takes(pod)).collect();
    let nodes = Bins::default().pack(&mut left, new_node)?;
    Some(narrow(nodes).saturating_sub(on_their_way))
}

/// The room that the scheduler has yet to see: `coming` new nodes, and those only just of use.
fn arriving<'a>(pool: &Pool<'a>, coming: u64, now: Timestamp) -> Bins<'a> {
    let mut bins = Bins::default();
    let Some((model, (_, new_node))) = pool.survey.model.as_ref().zip(pool.new_node()) else {
        return bins;
    };
    let is_new = |node: &Node, young: bool| {
        let unreported = |(name, _)| node.shape.allocatable.get(name) == 0;
        now.duration_since(node.ready_changed).unsigned_abs() < NOTICE_TIME
            || (young && model.shape.allocatable.others().any(unreported))
    };
    let hosts =
        pool.hosts.occupied.iter().filter(|host| is_new(host.node, host.traits.expected.is_some()));
    hosts.map(Run::of).filter(|run| run.ready).for_each(|run| bins.push(run));
    let empty = pool.survey.count(|member| {
        let new = member.node.is_some_and(|node| is_new(node, member.young));
        new && member.state == State::Ready && !member.occupied
    });
    if coming + empty > 0 {
        bins.push(Run::empty(new_node, coming + empty, false));
    }
    bins
}
