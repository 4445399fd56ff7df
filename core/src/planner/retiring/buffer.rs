//! How many of a fleet's idle replicas may be moved now: about a third of its buffer, so that half
//! stays ready although sessions go on starting.

use std::sync::Arc;

use super::steps::{Move, NodeRef};
use crate::cluster::{Cluster, Node, Pod, PodKind, Role};

/// The most ready replicas of one fleet that one plan moves.
const AT_A_TIME: u32 = 10;

/// Whether it is a replica that must be moved: it may take a session, or cannot be evicted.
pub(super) fn is_movable(pod: &Pod) -> bool {
    pod.kind == PodKind::Idle
        && pod.fleet.is_some()
        && (pod.ready || pod.pinned)
        && !matches!(pod.role, Role::Daemon | Role::Terminating)
}

/// For each fleet, the ready replicas that it can spare, in all groups together.
pub(super) struct Spare(Vec<u32>);

impl Spare {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let mut counts = vec![(0_u32, 0_u32); cluster.fleets.len()];
        let pods =
            cluster.nodes.iter().flat_map(|node| node.pods.iter().map(move |pod| (node, pod)));
        for (node, pod) in pods.filter(|(_, pod)| pod.role != Role::Terminating) {
            if let Some((ready, sessions)) = pod.fleet.and_then(|at| counts.get_mut(at as usize)) {
                *ready += u32::from(pod.ready && node.ready);
                *sessions += u32::from(pod.kind == PodKind::Session && pod.role != Role::Other);
            }
        }
        let spare = cluster.fleets.iter().zip(counts).map(|(fleet, (ready, sessions))| {
            let buffer = fleet.replicas.saturating_sub(sessions).max(ready);
            let moving = if buffer == 1 { 1 } else { buffer.div_ceil(3).min(buffer / 2) };
            ready.saturating_sub(buffer - moving).min(AT_A_TIME)
        });
        Self(spare.collect())
    }

    /// The moves off one closed node, but for the fleets that are `left`. A replica that is not
    /// ready is no loss to the buffer, and with a deadline all go at once.
    pub(super) fn moves(
        &mut self,
        cluster: &Cluster,
        node: &Node,
        name: &NodeRef,
        left: &[Option<u32>],
    ) -> Vec<Move> {
        let pods = node.pods.iter().filter(|pod| is_movable(pod) && !left.contains(&pod.fleet));
        let mut pods: Vec<_> = pods.filter_map(|it| Some((it.fleet? as usize, it.ready))).collect();
        pods.sort_unstable();
        let moves = pods.chunk_by(|one, other| one.0 == other.0).filter_map(|pods| {
            let (spare, demand) = self.0.get_mut(pods[0].0).zip(cluster.fleets.get(pods[0].0))?;
            let ready = pods.iter().filter(|(_, ready)| *ready).count() as u32;
            let keep = if name.deadline.is_some() { 0 } else { ready.saturating_sub(*spare) };
            *spare = spare.saturating_sub(ready - keep);
            let fleet = Arc::clone(&demand.fleet);
            ((keep as usize) < pods.len()).then(|| Move { node: name.clone(), fleet, keep })
        });
        let mut moves: Vec<_> = moves.collect();
        moves.sort_unstable_by(|one, other| one.fleet.cmp(&other.fleet));
        moves
    }
}
