//! Whether pods fit the nodes that stay open, as those stand.

use std::cmp::Reverse;

use crate::cluster::Pod;
use crate::planner::survey::hosts::{Host, ShapeCounts};
use crate::planner::survey::room::Room;
use crate::pod::{PodShape, RuleKind};

/// Pods of one shape that need room.
pub(super) struct Need<'a> {
    pod: &'a PodShape,
    count: u64,
    /// The node that they leave. They stay in its zone, so that their rules hold as they do now.
    from: Option<&'a Host<'a>>,
}

impl<'a> Need<'a> {
    /// Pods that have no node yet, the largest first.
    pub(super) fn coming(pods: impl Iterator<Item = (&'a PodShape, u64)>) -> Vec<Self> {
        let needs = pods.filter(|(_, count)| *count > 0);
        let mut needs: Vec<_> = needs.map(|(pod, count)| Self { pod, count, from: None }).collect();
        needs.sort_unstable_by_key(|need| (Reverse(&need.pod.requests), need.pod));
        needs
    }

    /// A node's pods that pass the test.
    pub(super) fn leaving(host: &'a Host<'a>, test: impl Fn(&Pod) -> bool) -> Vec<Self> {
        let mut counts = ShapeCounts::default();
        host.node.pods.iter().filter(|pod| test(pod)).for_each(|pod| counts.add(&pod.shape));
        let mut needs = Self::coming(counts.take().into_iter());
        needs.iter_mut().for_each(|need| need.from = Some(host));
        needs
    }
}

/// An open node, with what has been put on it.
struct Slot<'a> {
    host: &'a Host<'a>,
    room: Room<'a>,
    gained: Vec<&'a PodShape>,
}

impl<'a> Slot<'a> {
    fn take(&mut self, need: &mut Need<'a>) {
        let pod = need.pod;
        if !self.room.has(pod.requests.cpu, pod.requests.memory) {
            return;
        }
        let count = self.room.fit_up_to(pod, need.count);
        if count == 0 || !self.host.traits.admits(pod) {
            return;
        }
        let count = count.min(self.allowed_by_rules(need));
        if count > 0 {
            self.room.take(pod, count as i64);
            self.gained.extend(Some(pod).filter(|pod| !pod.member_of.is_empty()));
            need.count -= count;
        }
    }

    fn allowed_by_rules(&self, need: &Need) -> u64 {
        let allowed = need.pod.rules.iter().map(|rule| {
            let key = &rule.peers.topology_key;
            let own = self.host.node.pods.iter().map(|pod| &*pod.shape);
            let has_peer =
                || own.chain(self.gained.iter().copied()).any(|it| it.is_in(&rule.peers));
            let allowed = match rule.kind {
                _ if !rule.peers.is_per_node() => need
                    .from
                    .is_none_or(|from| from.traits.label(key) == self.host.traits.label(key)),
                RuleKind::AntiAffinity if need.pod.is_in(&rule.peers) => {
                    return u64::from(!has_peer());
                }
                RuleKind::AntiAffinity => !has_peer(),
                RuleKind::Affinity => has_peer(),
                RuleKind::Spread(_) => true,
            };
            if allowed { u64::MAX } else { 0 }
        });
        allowed.min().unwrap_or(u64::MAX)
    }
}

/// The nodes that stay open, and the pods for which they have no room yet.
#[derive(Default)]
pub(super) struct Packing<'a> {
    slots: Vec<Slot<'a>>,
    waiting: Vec<Need<'a>>,
}

impl<'a> Packing<'a> {
    pub(super) fn all_fit(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn add_pods(&mut self, needs: Vec<Need<'a>>) {
        for mut need in needs {
            // The latest nodes are the likeliest to have room left.
            let mut slots = self.slots.iter_mut().rev();
            while need.count > 0
                && let Some(slot) = slots.next()
            {
                slot.take(&mut need);
            }
            self.waiting.extend(Some(need).filter(|need| need.count > 0));
        }
    }

    /// Adds a node, and puts waiting pods on it.
    pub(super) fn add_node(&mut self, host: &'a Host<'a>) {
        let mut slot = Slot { host, room: host.free.clone(), gained: Vec::new() };
        self.waiting.retain_mut(|need| {
            slot.take(need);
            need.count > 0
        });
        self.slots.push(slot);
    }

    /// Whether this node has room for a waiting pod.
    pub(super) fn could_use(&self, host: &Host) -> bool {
        self.waiting.iter().any(|need| host.free.fit(need.pod) > 0 && host.traits.admits(need.pod))
    }

    /// Forgets the pods that found no room.
    pub(super) fn drop_waiting(&mut self) {
        self.waiting.clear();
    }
}
