//! A group's instances, each joined to its node and judged: does it offer room?

use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::matching::{is_leaving, is_starting};
use super::memory::GroupMemory;
use crate::cloud::{Group, Instance};
use crate::cluster::{Node, Pod, Role};
use crate::time::after;

/// The least time that an instance is given to become a ready node, with all its labels and devices.
const JOIN_TIME: Duration = Duration::from_secs(15 * 60);
/// How long a node may be unready; Kubernetes evicts its pods after the same time.
const UNREADY_TIME: Duration = Duration::from_secs(5 * 60);

/// What an instance is to the planner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// It never became a node.
    NeverJoined,
    /// Its node has long been unready, or has never been set up.
    Dead,
    /// Its node is cordoned or being deleted.
    Leaving,
    /// It is booting, or unready for the moment.
    Coming,
    Ready,
}

/// An instance that counts towards desired capacity.
#[derive(Debug, Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) instance: &'a Instance,
    pub(super) node: Option<&'a Node>,
    pub(super) state: State,
    /// Whether it holds a pod that does not just come with the node.
    pub(super) occupied: bool,
    /// Whether it may still gain a node, or its node labels and devices.
    pub(super) young: bool,
}

impl Member<'_> {
    /// Whether it offers room, now or soon.
    pub(super) fn is_open(&self) -> bool {
        self.state >= State::Coming
    }
}

/// The cluster's nodes by provider ID, and which of them a group has claimed.
pub(super) struct Roster<'a> {
    nodes: &'a [Node],
    by_provider_id: FxHashMap<&'a str, usize>,
    /// For each node, whether a group lists its instance, and whether that is live.
    listed: Vec<Option<bool>>,
}

impl<'a> Roster<'a> {
    pub(super) fn new(nodes: &'a [Node]) -> Self {
        let mut by_provider_id = FxHashMap::default();
        by_provider_id.reserve(nodes.len());
        // A machine that joined again under another name leaves its old Node behind.
        for (at, node) in nodes.iter().enumerate().filter(|(_, node)| !node.provider_id.is_empty())
        {
            let kept = by_provider_id.entry(&*node.provider_id).or_insert(at);
            if *kept != at && node.standing() > nodes[*kept].standing() {
                *kept = at;
            }
        }
        Self { nodes, by_provider_id, listed: vec![None; nodes.len()] }
    }

    /// The group's live instances.
    pub(super) fn members(
        &mut self,
        group: &'a Group,
        boot_time: Duration,
        memory: &mut GroupMemory,
        clock: &mut Clock,
    ) -> Vec<Member<'a>> {
        let join_time = JOIN_TIME.max(boot_time.saturating_mul(2));
        let nodeless = std::mem::take(&mut memory.nodeless);
        let mut members = Vec::with_capacity(group.instances.len());
        for instance in &group.instances {
            let node = self.claim(instance);
            if !instance.is_live() {
                continue;
            }
            members.push(match node {
                Some(node) => judge(instance, node, join_time, clock),
                None => {
                    let since = nodeless.get(&instance.id).copied().unwrap_or(clock.now);
                    memory.nodeless.insert(instance.id.clone(), since);
                    let late = clock.witnessed(after(since, join_time));
                    // What cannot be removed must not be replaced, or the group would grow to its max.
                    let lost = late && !self.nodes.iter().any(|it| it.may_be_working_on(instance));
                    let state = if lost { State::NeverJoined } else { State::Coming };
                    Member { instance, node: None, state, occupied: false, young: !late }
                }
            });
        }
        members
    }

    /// The nodes that are no member of any group, each with whether a group lists it all the same.
    pub(super) fn others(&self) -> impl Iterator<Item = (&'a Node, bool)> {
        let nodes = self.nodes.iter().zip(&self.listed);
        nodes.filter(|(_, live)| **live != Some(true)).map(|(node, live)| (node, live.is_some()))
    }

    fn claim(&mut self, instance: &Instance) -> Option<&'a Node> {
        let at = *self.by_provider_id.get(&*instance.provider_id)?;
        self.listed[at] = Some(instance.is_live());
        Some(&self.nodes[at])
    }
}

fn judge<'a>(
    instance: &'a Instance,
    node: &'a Node,
    join_time: Duration,
    clock: &mut Clock,
) -> Member<'a> {
    let grown_up = after(node.created, join_time);
    let young = !clock.witnessed(grown_up);
    let taints = &node.shape.taints;
    let starting = taints.iter().any(is_starting);
    // An agent that restarts taints its node again, so only an idle one is given up for that.
    let never_set_up =
        || starting && !young && node.pods.iter().all(|pod| pod.role == Role::Daemon);
    let dead = if node.ready { never_set_up() } else { clock.witnessed(dead_at(node, grown_up)) };
    let state = if dead {
        State::Dead
    } else if node.cordoned || node.deleting || taints.iter().any(is_leaving) {
        State::Leaving
    } else if node.ready && !starting {
        State::Ready
    } else {
        State::Coming
    };
    // With no kubelet to confirm it, a dead node's pods stay terminating for ever.
    let holds = |pod: &Pod| match pod.role {
        Role::Daemon => false,
        Role::Terminating => state != State::Dead,
        _ => true,
    };
    let occupied = node.busy || node.pods.iter().any(holds);
    Member { instance, node: Some(node), state, occupied, young }
}

fn dead_at(node: &Node, grown_up: Timestamp) -> Timestamp {
    after(node.ready_changed, UNREADY_TIME).max(grown_up)
}
