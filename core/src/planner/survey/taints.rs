//! Tells the taints that a group's next node will have from those that happened to one node.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::members::{Member, State};
use crate::cluster::{CORDON_TAINT, Cluster, DELETION_TAINT, Node, REMOVAL_TAINT};
use crate::planner::clock::Clock;
use crate::pod::{Effect, Taint};
use crate::time::Monotonic;

/// How long a taint that a node joined with, and that its group is not known for, is taken for a
/// startup taint.
const SETUP_TIME: Duration = Duration::from_secs(5 * 60);

/// Whether a taint only lasts until a new node is set up.
pub(crate) fn is_starting(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    key == "node.cloudprovider.kubernetes.io/uninitialized"
        || key == "node.kubernetes.io/network-unavailable"
        || key == "karpenter.sh/unregistered"
        || ["not-ready", "notready", "NotReady"].iter().any(|end| key.ends_with(end))
        || key.starts_with("readiness.k8s.io/")
        || key.starts_with("startup-taint.cluster-autoscaler.kubernetes.io/")
        || key.starts_with("ignore-taint.cluster-autoscaler.kubernetes.io/")
}

/// Whether a taint says that the node is on its way out.
pub(crate) fn is_leaving(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    key == DELETION_TAINT
        || key == CORDON_TAINT
        || key == "node.kubernetes.io/out-of-service"
        || key == "node.cloudprovider.kubernetes.io/shutdown"
        || key.starts_with("aws-node-termination-handler/")
}

/// Whether a taint keeps pods off one node for the time being.
fn is_status(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    (key.starts_with("node.kubernetes.io/") && key.ends_with("-pressure"))
        || key.starts_with("status-taint.cluster-autoscaler.kubernetes.io/")
}

/// Whether a taint will be gone by the time that a pod needs the node.
fn gives_way(taint: &Taint) -> bool {
    ["node.kubernetes.io/unreachable", "DeletionCandidateOfClusterAutoscaler", REMOVAL_TAINT]
        .contains(&taint.key.as_str())
        || is_starting(taint)
}

/// Whether a taint's key tells of one node's state, and not of what its group is for.
pub fn is_passing(taint: &Taint) -> bool {
    gives_way(taint) || is_status(taint) || is_leaving(taint)
}

/// Whether it is none of those, by its key or by cluster-autoscaler's flags.
pub(crate) fn may_last(taint: &Taint, cluster: &Cluster) -> bool {
    !is_passing(taint)
        && !cluster.startup_taints.contains(&taint.key)
        && !cluster.status_taints.contains(&taint.key)
}

/// What has been seen of the taints on one group's nodes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Taints {
    nodes: FxHashMap<Arc<str>, Arrival>,
    /// Those of the group's next node, as last known.
    pub(super) expected: Vec<Taint>,
    /// Those that a node was seen to join with, and to keep.
    pub(super) confirmed: Vec<Taint>,
    /// Those that single nodes had in the last plan.
    odd: Vec<Taint>,
    watching: bool,
}

#[derive(Debug, Clone)]
struct Arrival {
    since: Monotonic,
    /// Whether it was seen to join. Any taint of another node may have been put there by hand.
    witnessed: bool,
    /// The taints that it came with.
    taints: Vec<Taint>,
}

impl Taints {
    /// Gives each member the taints that keep pods off it, and marks those still being set up.
    /// With `known`, a node that was not seen to join came with none but the expected ones.
    pub(super) fn observe(
        &mut self,
        members: &mut [Member],
        known: bool,
        cluster: &Cluster,
        clock: &mut Clock,
    ) {
        let mut nodes = 0;
        for member in members.iter_mut() {
            let Some(node) = member.node else { continue };
            nodes += 1;
            let since = member.history.since;
            let now = clock.now.monotonic;
            match self.nodes.get_mut(&node.name).filter(|arrival| arrival.since == since) {
                // One that is lifted and put on again is the node's own.
                Some(arrival) if now.since(since) >= SETUP_TIME => {
                    arrival.taints.retain(|taint| node.shape.taints.contains(taint));
                }
                Some(_) => {}
                None => {
                    let arrival = self.arrival(node, since, known, cluster, now);
                    self.nodes.insert(Arc::clone(&node.name), arrival);
                }
            }
            if !node.shape.taints.is_empty() {
                self.sort_out(member, node, cluster, clock);
            }
        }
        if self.nodes.len() > nodes {
            let names = members.iter().filter_map(|member| member.node);
            self.nodes = names.filter_map(|node| self.nodes.remove_entry(&node.name)).collect();
        }
        self.watching |= !clock.is_stale();
    }

    fn arrival(
        &self,
        node: &Node,
        since: Monotonic,
        known: bool,
        cluster: &Cluster,
        now: Monotonic,
    ) -> Arrival {
        let witnessed = self.watching && now.since(since) < SETUP_TIME;
        let mut taints = node.shape.taints.clone();
        if witnessed {
            // What taints every node soon after it joins must not have each one replaced.
            taints.extend(self.odd.iter().cloned());
        } else if known {
            taints.retain(|taint| self.expected.contains(taint) || !may_last(taint, cluster));
        }
        Arrival { since, witnessed, taints }
    }

    fn sort_out<'a>(
        &self,
        member: &mut Member<'a>,
        node: &'a Node,
        cluster: &Cluster,
        clock: &mut Clock,
    ) {
        let Some(arrival) = self.nodes.get(&node.name) else { return };
        let flagged = |taint: &Taint| cluster.startup_taints.contains(&taint.key);
        let (young, idle) = (member.young, !member.occupied);
        let mut is_setup = |taint: &Taint| match may_last(taint, cluster) {
            _ if flagged(taint) => true,
            _ if taint.effect == Effect::PreferNoSchedule || !arrival.taints.contains(taint) => {
                false
            }
            true if !arrival.witnessed || self.expected.contains(taint) => false,
            true => !clock.witnessed(arrival.since.after(SETUP_TIME)),
            false => {
                young && idle && (is_status(taint) || cluster.status_taints.contains(&taint.key))
            }
        };
        let (setup, mut rest): (Vec<_>, Vec<_>) =
            node.shape.taints.iter().partition(|it| is_setup(it));
        if !setup.is_empty() && member.state == State::Ready {
            member.state = if young || !idle { State::Coming } else { State::Dead };
        }
        rest.retain(|taint| !gives_way(taint));
        member.taints = match rest.len() == node.shape.taints.len() {
            true => Cow::Borrowed(&node.shape.taints),
            false => rest.into_iter().cloned().collect(),
        };
    }

    /// Works out the taints of the next node from these: the ones that the latest came with and has
    /// kept, or if none was seen to join, the ones that all did.
    pub(super) fn learn(&mut self, samples: &[(&Node, bool)], cluster: &Cluster) {
        let arrivals =
            samples.iter().filter_map(|(node, _)| Some((*node, self.nodes.get(&node.name)?)));
        let latest = arrivals
            .clone()
            .filter(|(_, it)| it.witnessed)
            .max_by_key(|(node, it)| (it.since, &node.name));
        let keeps = |(node, arrival): (&Node, &Arrival), taint: &Taint| {
            node.shape.taints.contains(taint) && arrival.taints.contains(taint)
        };
        let Some(one) = latest.or_else(|| arrivals.clone().min_by_key(|(node, _)| &node.name))
        else {
            return;
        };
        let mut taints = one.0.shape.taints.clone();
        taints.retain(|taint| may_last(taint, cluster) && keeps(one, taint));
        match latest {
            Some(_) => self.confirmed.clone_from(&taints),
            None => taints.retain(|taint| arrivals.clone().all(|other| keeps(other, taint))),
        }
        self.expected = taints;
    }

    /// Closes the empty nodes that have a taint of their own, so that others are bought for the pods.
    pub(super) fn close_tainted(&mut self, members: &mut [Member], cluster: &Cluster) {
        self.odd.clear();
        for member in members.iter_mut().filter(|member| member.state == State::Ready) {
            let forbidding =
                member.taints.iter().filter(|it| it.effect != Effect::PreferNoSchedule);
            for taint in forbidding.filter(|taint| !self.expected.contains(taint)) {
                if !member.occupied {
                    member.state = State::Tainted;
                }
                if may_last(taint, cluster) && !self.odd.contains(taint) {
                    self.odd.push(taint.clone());
                }
            }
        }
    }
}
