//! A group's nodes in the order in which they are kept, and which of them could be emptied.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::buffer::is_movable;
use super::steps::NodeRef;
use crate::cluster::{Pod, PodKind, Role};
use crate::planner::placement::pool::Pool;
use crate::planner::survey::hosts::Host;
use crate::planner::survey::matching::Traits;
use crate::planner::survey::members::Member;
use crate::pod::PodShape;
use crate::retiring::Cause;

/// A node that is neither dead nor cordoned.
pub(super) struct Candidate<'a> {
    pub(super) host: &'a Host<'a>,
    pub(super) member: &'a Member<'a>,
    pub(super) sessions: usize,
    /// Whether closing it would empty it.
    pub(super) can_retire: bool,
}

impl Candidate<'_> {
    pub(super) fn is_closed(&self) -> bool {
        self.host.node.retiring.is_some()
    }

    /// Whether cluster-autoscaler could not empty it.
    pub(super) fn needs_retiring(&self) -> bool {
        self.can_retire && (self.sessions > 0 || self.host.node.pods.iter().any(is_movable))
    }

    pub(super) fn name(&self) -> NodeRef {
        NodeRef::new(self.member.instance, self.host.node)
    }
}

/// Whether it will need room elsewhere once its node is closed, now or as a session's successor.
pub(super) fn stays_in_group(pod: &Pod) -> bool {
    !matches!(pod.role, Role::Daemon | Role::Terminating)
}

/// The pool's nodes, those with the most sessions first, and the `chosen` ones last.
///
/// A node that could take one of the `refused` pods stays open.
pub(super) fn candidates<'a>(
    pool: &Pool<'a>,
    refused: &[&PodShape],
    chosen: &[NodeRef],
) -> Vec<Candidate<'a>> {
    let taint = [Cause::Surplus.taint()];
    let mut judged = FxHashMap::default();
    let members = pool.survey.members.iter();
    let members: FxHashMap<_, _> = members.filter_map(|it| Some((&it.node?.name, it))).collect();
    let hosts = pool.hosts.occupied.iter().chain(&pool.hosts.vacant);
    let candidates = hosts.filter_map(|host| {
        let closed = Traits { taints: &taint, ..host.traits };
        let mut can_leave = |pod: &Pod| {
            let shape = &pod.shape;
            let judge = || {
                closed.forbidding(shape).is_some()
                    && shape.unmodelled.is_empty()
                    && pool.takes(shape)
            };
            let evictable = pod.kind == PodKind::Idle && !pod.pinned;
            (pod.kind == PodKind::Session || evictable || is_movable(pod))
                && *judged.entry(Arc::as_ptr(shape)).or_insert_with(judge)
        };
        let mut pods = host.node.pods.iter().filter(|pod| stays_in_group(pod));
        let sessions = pods.clone().filter(|pod| pod.kind == PodKind::Session).count();
        let can_retire = !host.node.scale_down_disabled
            && host.node.retiring.is_none_or(|it| it.cause == Cause::Surplus)
            && pods.all(&mut can_leave)
            && !refused.iter().any(|pod| host.traits.admits(pod) && host.free.fit(pod) > 0);
        Some(Candidate { host, member: members.get(&host.node.name)?, sessions, can_retire })
    });
    let mut candidates: Vec<_> = candidates.collect();
    let chosen: rustc_hash::FxHashSet<_> = chosen.iter().map(|node| &node.name).collect();
    candidates.sort_by_cached_key(|it| {
        let node = it.host.node;
        (chosen.contains(&node.name), Reverse((it.sessions, node.pods.len())), &node.name)
    });
    candidates
}
