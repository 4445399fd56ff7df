//! One fleet on the simulated nodes: the scheduler binds its pods, and Agones scales and allocates.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::nodes::{Node, NodeId, Nodes, Replica, ReplicaId, ReplicaState};

/// Where pods and sessions go, and which replicas a scale-down takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Placement {
    /// Agones' default: fill the fullest node, and empty the emptiest.
    #[default]
    Packed,
    /// kube-scheduler's default: a pod goes to the emptiest node, and the oldest replica is next.
    Spread,
}

/// The replica has changed or gone since it was read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Conflict;

#[derive(Debug, Default)]
pub(crate) struct Fleet {
    pub(crate) nodes: Nodes,
    pub(super) now: Timestamp,
    placement: Placement,
    /// The count that it is scaled to, allocated replicas included.
    replicas: u32,
    /// The replicas that have a node.
    bound: u32,
    created: u64,
    starting: BTreeSet<ReplicaId>,
    ready: BTreeSet<ReplicaId>,
}

impl Fleet {
    pub(super) fn new(now: Timestamp, placement: Placement, pods_per_node: u32) -> Self {
        Self { now, placement, nodes: Nodes::new(pods_per_node), ..Self::default() }
    }

    pub(crate) fn replicas(&self) -> u32 {
        self.replicas
    }

    /// The replicas that have no node.
    pub(crate) fn pending(&self) -> u32 {
        self.replicas.saturating_sub(self.bound)
    }

    /// The allocated replicas.
    pub(crate) fn sessions(&self) -> u32 {
        self.bound - (self.starting.len() + self.ready.len()) as u32
    }

    /// Deletes the replicas above this count, but no allocated one, and binds those that fit.
    pub(crate) fn scale(&mut self, replicas: u32) {
        self.replicas = replicas;
        while self.bound > replicas
            && let Some(id) = self.starting.last().copied().or_else(|| self.next_to_delete())
        {
            self.delete(id);
        }
        while self.bound < replicas
            && let Some(node) = self.next_node()
        {
            self.bind(node);
        }
    }

    /// Makes every starting replica Ready.
    pub(super) fn finish_starting(&mut self) {
        while let Some(id) = self.starting.pop_first() {
            self.set_state(id, ReplicaState::Ready);
        }
    }

    /// Gives a session a Ready replica. Like Agones' allocator, it ignores taints.
    pub(crate) fn allocate(&mut self) -> Option<ReplicaId> {
        let id = match self.placement {
            Placement::Packed => self.ready_on(self.nodes.ready_by_sessions.last()?.1)?,
            Placement::Spread => *self.ready.first()?,
        };
        self.set_state(id, ReplicaState::Allocated);
        Some(id)
    }

    /// Starts a session on this node: in an idle replica, or else in a pod that the scheduler had
    /// already chosen the node for, whatever its taints are now.
    #[cfg(test)]
    pub(crate) fn allocate_on(&mut self, name: &str) -> Option<ReplicaId> {
        let node = self.nodes.id(name)?;
        let replicas = &self.nodes.get(node)?.replicas;
        let id = match replicas.iter().find(|it| it.state != ReplicaState::Allocated) {
            Some(idle) => idle.id,
            None if replicas.len() < self.nodes.pods_per_node() => self.bind(node),
            None => return None,
        };
        self.set_state(id, ReplicaState::Allocated);
        Some(id)
    }

    /// Deletes a replica only if it is still as it was read, so that an allocation wins the race.
    pub(crate) fn delete_unchanged(&mut self, read: Replica) -> Result<(), Conflict> {
        self.nodes
            .get(read.id.node)
            .filter(|node| node.replicas.contains(&read))
            .ok_or(Conflict)?;
        self.delete(read.id);
        Ok(())
    }

    /// Deletes a replica, if it is still there. The next [`scale`](Self::scale) replaces it.
    pub(crate) fn delete(&mut self, id: ReplicaId) {
        let now = self.now;
        let deleted = self.nodes.update(id.node, |node| {
            let deleted = node.replicas.extract_if(.., |replica| replica.id == id).next()?;
            if node.replicas.is_empty() {
                node.emptied = now;
            }
            Some(deleted)
        });
        if deleted.flatten().is_some() {
            self.forget(id);
        }
    }

    pub(crate) fn set_state(&mut self, id: ReplicaId, state: ReplicaState) {
        let changed = self.nodes.update(id.node, |node| {
            let replica = node.replicas.iter_mut().find(|replica| replica.id == id)?;
            (replica.state, replica.version) = (state, replica.version + 1);
            Some(())
        });
        if changed.flatten().is_some() {
            self.starting.remove(&id);
            self.ready.remove(&id);
            match state {
                ReplicaState::Starting => self.starting.insert(id),
                ReplicaState::Ready => self.ready.insert(id),
                ReplicaState::Allocated => false,
            };
        }
    }

    /// Takes a node away with all that runs on it.
    pub(super) fn remove_node(&mut self, id: NodeId) -> Option<Node> {
        let node = self.nodes.remove(id)?;
        node.replicas.iter().for_each(|replica| self.forget(replica.id));
        Some(node)
    }

    fn next_node(&self) -> Option<NodeId> {
        let with_room = &self.nodes.with_room;
        let chosen = match self.placement {
            Placement::Packed => with_room.last(),
            Placement::Spread => with_room.first(),
        };
        chosen.map(|(_, node)| *node)
    }

    fn next_to_delete(&self) -> Option<ReplicaId> {
        match self.placement {
            Placement::Packed => self.ready_on(self.nodes.ready_by_pods.first()?.1),
            Placement::Spread => self.ready.first().copied(),
        }
    }

    fn ready_on(&self, node: NodeId) -> Option<ReplicaId> {
        self.nodes.get(node)?.in_state(ReplicaState::Ready).next().map(|replica| replica.id)
    }

    fn bind(&mut self, node: NodeId) -> ReplicaId {
        (self.created, self.bound) = (self.created + 1, self.bound + 1);
        let id = ReplicaId { serial: self.created, node };
        let replica = Replica { id, state: ReplicaState::Starting, version: 0 };
        self.nodes.update(node, |node| node.replicas.push(replica));
        self.starting.insert(id);
        id
    }

    fn forget(&mut self, id: ReplicaId) {
        self.bound -= 1;
        self.starting.remove(&id);
        self.ready.remove(&id);
    }
}
