//! Simulated nodes and their pods, indexed so that no choice of a node scans them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetnode_core::cloud::{GroupName, InstanceId};
use fleetnode_core::pod::{Effect, Taint};
use fleetnode_core::retiring::{RETIRING_TAINT, Retiring};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

/// Nodes are numbered in the order in which they joined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(u64);

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// Also its provider ID.
    pub(crate) name: Arc<str>,
    pub(crate) group: GroupName,
    pub(crate) instance: InstanceId,
    pub(crate) joined: Timestamp,
    /// When its last pod left, or else when it joined.
    pub(crate) emptied: Timestamp,
    pub(crate) taints: Vec<Taint>,
    /// Oldest first.
    pub(crate) replicas: Vec<Replica>,
}

/// A game server and its pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Replica {
    pub(crate) id: ReplicaId,
    pub(crate) state: ReplicaState,
    /// Rises with every change, as a `resourceVersion` does.
    pub(crate) version: u32,
}

/// An older replica sorts before a newer one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReplicaId {
    pub(super) serial: u64,
    pub(super) node: NodeId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplicaState {
    Starting,
    Ready,
    Allocated,
}

impl Node {
    pub(crate) fn in_state(&self, state: ReplicaState) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |replica| replica.state == state)
    }

    pub(crate) fn sessions(&self) -> usize {
        self.in_state(ReplicaState::Allocated).count()
    }

    pub(crate) fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// The fleet tolerates no taint.
    fn is_schedulable(&self) -> bool {
        self.taints.iter().all(|taint| taint.effect == Effect::PreferNoSchedule)
    }
}

/// Nodes in the order of a count, and then of their age.
type Ranking = BTreeSet<(usize, NodeId)>;

#[derive(Debug, Default)]
pub(crate) struct Nodes {
    pods_per_node: usize,
    all: BTreeMap<NodeId, Node>,
    by_name: FxHashMap<Arc<str>, NodeId>,
    joined: u64,
    /// What the closed ones say of themselves.
    retiring: BTreeMap<NodeId, Retiring>,
    /// The sessions of each node that have been marked as retiring.
    pub(super) marked: BTreeMap<NodeId, Vec<ReplicaId>>,
    /// Those that can take a pod, by their pods.
    pub(super) with_room: Ranking,
    /// Those with a Ready replica, by their pods.
    pub(super) ready_by_pods: Ranking,
    /// Those with a Ready replica, by their sessions.
    pub(super) ready_by_sessions: Ranking,
}

impl Nodes {
    pub(super) fn new(pods_per_node: u32) -> Self {
        Self { pods_per_node: pods_per_node as usize, ..Self::default() }
    }

    #[cfg(test)]
    pub(super) fn pods_per_node(&self) -> usize {
        self.pods_per_node
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (NodeId, &Node)> {
        self.all.iter().map(|(id, node)| (*id, node))
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<&Node> {
        self.all.get(&id)
    }

    pub(crate) fn id(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Node> {
        self.get(self.id(name)?)
    }

    /// Sets or lifts a `NoSchedule` taint. A node that is gone has none to change.
    pub(crate) fn set_taint(&mut self, name: &str, key: &str, value: Option<&str>) {
        let Some(id) = self.id(name) else { return };
        self.update(id, |node| {
            node.taints.retain(|taint| taint.key != key);
            node.taints.extend(value.map(|value| Taint {
                key: key.to_owned(),
                value: value.to_owned(),
                effect: Effect::NoSchedule,
            }));
        });
    }

    pub(super) fn retiring(&self, id: NodeId) -> Option<Retiring> {
        self.retiring.get(&id).copied()
    }

    /// Closes a node, or lifts its marks and opens it. Says whether the node had to be changed.
    pub(super) fn set_retiring(&mut self, name: &str, retiring: Option<Retiring>) -> bool {
        let Some(id) = self.id(name) else { return false };
        self.set_taint(name, RETIRING_TAINT, retiring.map(|it| it.cause.as_str()));
        let Some(retiring) = retiring else {
            self.marked.remove(&id);
            return self.retiring.remove(&id).is_some();
        };
        let retiring = Retiring { since: self.retiring(id).unwrap_or(retiring).since, ..retiring };
        self.retiring.insert(id, retiring) != Some(retiring)
    }

    /// The node's sessions that lack the mark.
    pub(super) fn unmarked(&self, id: NodeId) -> impl Iterator<Item = ReplicaId> {
        let marked = self.marked.get(&id).map_or(&[][..], Vec::as_slice);
        let sessions = self.get(id).into_iter().flat_map(|it| it.in_state(ReplicaState::Allocated));
        sessions.map(|session| session.id).filter(|session| !marked.contains(session))
    }

    pub(super) fn add(&mut self, node: Node) -> NodeId {
        self.joined += 1;
        let id = NodeId(self.joined);
        self.by_name.insert(node.name.clone(), id);
        self.rerank(id, [None; 3], ranks(&node, self.pods_per_node));
        self.all.insert(id, node);
        id
    }

    pub(super) fn remove(&mut self, id: NodeId) -> Option<Node> {
        let node = self.all.remove(&id)?;
        self.by_name.remove(&node.name);
        self.retiring.remove(&id);
        self.marked.remove(&id);
        self.rerank(id, ranks(&node, self.pods_per_node), [None; 3]);
        Some(node)
    }

    /// The one way to change a node, which keeps the rankings true.
    pub(super) fn update<T>(&mut self, id: NodeId, edit: impl FnOnce(&mut Node) -> T) -> Option<T> {
        let node = self.all.get_mut(&id)?;
        let before = ranks(node, self.pods_per_node);
        let result = edit(node);
        let after = ranks(node, self.pods_per_node);
        self.rerank(id, before, after);
        Some(result)
    }

    fn rerank(&mut self, id: NodeId, before: [Option<usize>; 3], after: [Option<usize>; 3]) {
        let rankings = [&mut self.with_room, &mut self.ready_by_pods, &mut self.ready_by_sessions];
        for ((ranking, before), after) in rankings.into_iter().zip(before).zip(after) {
            if before != after {
                before.map(|count| ranking.remove(&(count, id)));
                ranking.extend(after.map(|count| (count, id)));
            }
        }
    }
}

/// The node's count in each ranking that it belongs to.
fn ranks(node: &Node, pods_per_node: usize) -> [Option<usize>; 3] {
    let pods = node.replicas.len();
    let has_ready = node.in_state(ReplicaState::Ready).next().is_some();
    [
        (pods < pods_per_node && node.is_schedulable()).then_some(pods),
        has_ready.then_some(pods),
        has_ready.then(|| node.sessions()),
    ]
}
