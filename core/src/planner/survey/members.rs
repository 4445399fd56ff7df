//! A group's instances, each joined to its node and judged: does it offer room?

use std::borrow::Cow;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::launches::{History, Launches};
use super::roll::Departure;
use super::taints::{is_leaving, is_starting};
use crate::cloud::{Group, Instance};
use crate::cluster::{Node, Pod, REMOVAL_TAINT, Role};
use crate::planner::clock::Clock;
use crate::pod::Taint;
use crate::retiring::Cause;

/// The least time that an instance is given to become a ready node, with all its labels and devices.
const JOIN_TIME: Duration = Duration::from_secs(15 * 60);
/// How long a node may be unready; Kubernetes evicts its pods after the same time.
const UNREADY_TIME: Duration = Duration::from_secs(5 * 60);

/// What an instance is to the planner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// It never became a node.
    NeverJoined,
    /// Its node has long been unready, or has never been set up.
    Dead,
    /// Its node is cordoned or being deleted.
    Leaving,
    /// It is being replaced, whether or not its node is closed yet.
    Retiring,
    /// Its node is empty, and has a taint that the group's next node will not.
    Tainted,
    /// It is booting, or unready for the moment.
    Coming,
    Ready,
}

/// An instance that counts towards desired capacity.
#[derive(Debug, Clone)]
pub(crate) struct Member<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) node: Option<&'a Node>,
    pub(crate) state: State,
    /// Whether it holds a pod that does not just come with the node.
    pub(crate) occupied: bool,
    /// Whether it may still gain a node, or its node labels and devices.
    pub(crate) young: bool,
    pub(crate) history: History,
    /// Why it is being replaced, if it is.
    pub(crate) departure: Option<Departure>,
    /// Its node's taints, but for those that will be gone by the time that a pod needs it.
    pub(crate) taints: Cow<'a, [Taint]>,
}

impl Member<'_> {
    /// Whether it offers room, now or soon.
    pub(crate) fn is_open(&self) -> bool {
        self.state >= State::Coming
    }

    /// The cause in its node's taint.
    pub(crate) fn closed_for(&self) -> Option<Cause> {
        Some(self.node?.retiring?.cause)
    }
}

/// The cluster's nodes by provider ID, and which of them a group has claimed.
pub(crate) struct NodeIndex<'a> {
    nodes: &'a [Node],
    by_provider_id: FxHashMap<&'a str, usize>,
    /// For each node, whether a group lists its instance, and whether that is live.
    listed: Vec<Option<bool>>,
}

impl<'a> NodeIndex<'a> {
    pub(crate) fn new(nodes: &'a [Node]) -> Self {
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
    pub(crate) fn members(
        &mut self,
        group: &'a Group,
        boot_time: Duration,
        standalone: bool,
        launches: &mut Launches,
        clock: &mut Clock,
    ) -> Vec<Member<'a>> {
        let join_time = JOIN_TIME.max(boot_time.saturating_mul(2));
        let listed = group.instances.iter().map(|instance| (instance, self.claim(instance)));
        let live: Vec<_> = listed.filter(|(instance, _)| instance.is_live()).collect();
        let nodes = live.iter().map(|(_, node)| *node);
        let histories = launches.observe(group, nodes, clock.now, clock.is_stale());
        let members = live.into_iter().zip(histories).map(|((instance, node), history)| {
            let young = !clock.witnessed(history.since.after(join_time));
            let (state, occupied) = match node {
                Some(node) => judge(node, history, young, standalone, clock),
                // What cannot be removed must not be replaced, or the group would grow to its max.
                None if young || self.nodes.iter().any(|it| it.may_be_working_on(instance)) => {
                    (State::Coming, false)
                }
                None => (State::NeverJoined, false),
            };
            let (departure, taints) = (None, Cow::Borrowed(&[][..]));
            Member { instance, node, state, occupied, young, history, departure, taints }
        });
        members.collect()
    }

    /// The nodes that are no member of any group, each with whether a group lists it all the same.
    pub(crate) fn others(&self) -> impl Iterator<Item = (&'a Node, bool)> {
        let nodes = self.nodes.iter().zip(&self.listed);
        nodes.filter(|(_, live)| **live != Some(true)).map(|(node, live)| (node, live.is_some()))
    }

    /// The node that stands for an instance.
    pub(crate) fn node(&self, instance: &Instance) -> Option<&'a Node> {
        self.nodes.get(*self.by_provider_id.get(&*instance.provider_id)?)
    }

    fn claim(&mut self, instance: &Instance) -> Option<&'a Node> {
        let at = *self.by_provider_id.get(&*instance.provider_id)?;
        self.listed[at] = Some(instance.is_live());
        Some(&self.nodes[at])
    }
}

/// A node's state, and whether it is occupied.
fn judge(
    node: &Node,
    history: History,
    young: bool,
    standalone: bool,
    clock: &mut Clock,
) -> (State, bool) {
    let taints = &node.shape.taints;
    let starting = taints.iter().any(is_starting);
    // An agent that restarts taints its node again, so only an idle one is given up for that.
    let never_set_up = || starting && node.pods.iter().all(|pod| pod.role == Role::Daemon);
    let unready_until = history.ready_changed.after(UNREADY_TIME);
    let dead = !young && if node.ready { never_set_up() } else { clock.witnessed(unready_until) };
    // Only `standalone` lifts its own taint when demand returns.
    let leaving = |taint: &Taint| is_leaving(taint) || (!standalone && taint.key == REMOVAL_TAINT);
    let state = if dead {
        State::Dead
    } else if node.cordoned || node.deleting || taints.iter().any(leaving) {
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
    (state, node.busy || node.pods.iter().any(holds))
}
