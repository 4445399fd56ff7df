//! Retires nodes: closes them, marks their sessions, moves their idle replicas, and evicts the rest.
//!
//! A plan may be older than the last change to a node, so each step asks the API server first.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetnode_core::cloud::InstanceId;
use fleetnode_core::cluster::Node;
use fleetnode_core::planner::{GroupPlan, Move, NodeRef};
use fleetnode_core::retiring::{Cause, Retiring};
use fleetnode_core::time::elapsed;
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::shrink::TAINT_TIME;
use super::terminate::AT_ONCE;
use super::writer::GroupWriter;
use super::{ActionKind, PlanView, Refusal};

/// cluster-autoscaler may have asked for pods that the plan does not follow.
const STAY_OPEN: Duration = Duration::from_secs(120);

/// The pause between two batches, in which a raise or a request can have the group.
const BETWEEN_BATCHES: Duration = Duration::from_millis(50);

/// Spot warnings come for many nodes at once.
const CLOSE_AT_ONCE: usize = 25;

/// How long an attempt is remembered, so that nodes take turns.
const REMEMBER: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    Close,
    Mark,
    Move,
    Evict,
    Finish,
}

impl Task {
    /// How long the same task waits for the same node.
    fn every(self) -> Duration {
        match self {
            Self::Mark | Self::Move => Duration::from_secs(1),
            Self::Close | Self::Evict | Self::Finish => TAINT_TIME,
        }
    }
}

/// What is remembered of a group's retiring during one term. The rest is on the Nodes.
#[derive(Debug, Default)]
pub(super) struct RetireState {
    attempts: BTreeMap<(Task, InstanceId), Timestamp>,
    /// When this term first looked. The last leader may have closed a node just before.
    pub(super) started: Option<Timestamp>,
    /// When each node was opened, since cluster-autoscaler last asked.
    pub(super) opened: BTreeMap<InstanceId, Timestamp>,
    /// The deadline that each node's sessions have been given. No watch shows it.
    deadlines: BTreeMap<InstanceId, Timestamp>,
}

impl RetireState {
    /// Whether a node may be closed although the watch does not show it yet.
    pub(super) fn is_closing(&self) -> bool {
        self.attempts.keys().any(|(task, _)| *task == Task::Close)
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        self.attempts.retain(|_, at| elapsed(*at, now) < REMEMBER);
        self.opened.retain(|_, at| elapsed(*at, now) < REMEMBER);
        self.started.get_or_insert(now);
    }
}

impl GroupWriter<'_> {
    /// Closes the nodes that have a deadline, or else those that have none.
    pub(super) async fn close_planned(
        &mut self,
        plan: &GroupPlan,
        urgent: bool,
    ) -> Result<(), Refusal> {
        let close = plan.retire.close.iter().filter(|node| node.deadline.is_some() == urgent);
        let surplus = close.clone().any(|node| node.cause == Cause::Surplus)
            && self.may_lower
            && self.waited(self.state.asked_at, STAY_OPEN);
        let close = close.filter(|node| surplus || node.cause != Cause::Surplus);
        // Nothing else may come before a deadline, not even a turn or the records.
        let batch = if urgent { close.collect() } else { self.next_batch(Task::Close, close) };
        if batch.is_empty() {
            return Ok(());
        } else if urgent {
            self.change_record(|record| record.tainted = true);
            self.note_attempts(Task::Close, &batch);
        } else {
            self.save_record(|record| record.tainted = true).await?;
        }
        let calls: Vec<_> = batch.iter().map(|node| self.close(node)).collect();
        let results: Vec<_> = stream::iter(calls).buffer_unordered(CLOSE_AT_ONCE).collect().await;
        // A call that had no reply may have closed its node as well.
        self.note_attempts(Task::Finish, &batch);
        self.note_attempts(Task::Evict, &batch.into_iter().filter(|_| !urgent).collect::<Vec<_>>());
        results.into_iter().collect()
    }

    async fn close(
        &self,
        node @ &NodeRef { cause, deadline, .. }: &NodeRef,
    ) -> Result<(), Refusal> {
        let (nodes, name, group) = (&self.executor.nodes, &node.name, self.name);
        let retiring = Retiring { cause, since: self.now(), deadline };
        if self.send(nodes.set_retiring(&self.permit, name, Some(retiring))).await? {
            let why = match (cause, deadline) {
                (_, Some(at)) => format!("AWS will end its instance at {at}"),
                (Cause::Surplus, _) => format!("the other nodes of {group} have room for its pods"),
                (Cause::Cordoned, _) => {
                    "it is cordoned, and other nodes have room for its pods".into()
                }
                (Cause::Outdated, _) => {
                    "it is outdated, and other nodes have room for its pods".into()
                }
                (Cause::Interrupted, _) => "AWS may soon take its instance back".into(),
            };
            let then =
                if deadline.is_none() { ", and it goes when its sessions have ended" } else { "" };
            self.report_on(name, ActionKind::Closed, format!("closed node {name}: {why}{then}"));
        }
        if deadline.is_none() {
            self.send(nodes.mark_sessions(&self.permit, name, retiring)).await?;
        }
        Ok(())
    }

    /// Marks the sessions of closed nodes, and moves and evicts their idle pods.
    pub(super) async fn sweep(
        &mut self,
        view: &PlanView,
        GroupPlan { retire, .. }: &GroupPlan,
    ) -> Result<(), Refusal> {
        let going =
            || retire.closed.iter().chain(retire.close.iter().filter(|it| it.deadline.is_some()));
        let with_deadline: BTreeSet<_> =
            going().filter_map(|it| it.deadline.map(|_| &it.instance)).collect();
        self.state.retire.deadlines.retain(|id, _| with_deadline.contains(id));
        let unmarked = going().filter(|node| {
            self.state.retire.deadlines.get(&node.instance) != node.deadline.as_ref()
                || (!view.cluster.stale && self.watched(node, view).is_some_and(|it| it.unmarked))
        });
        let unmarked: Vec<_> = unmarked.collect();
        let batch = self.next_batch(Task::Mark, unmarked.into_iter());
        let mut results = Vec::new();
        for (node, result) in batch.iter().zip(join_all(batch.iter().map(|it| self.mark(it))).await)
        {
            results.push(result.map(|given| {
                self.state.retire.deadlines.extend(given.map(|at| (node.instance.clone(), at)));
            }));
        }

        // Room was found before a node that is being replaced was closed. Surplus is a judgement
        // that a new leader makes again.
        let may_lower = self.may_lower;
        let moved = retire.moves.chunk_by(|one, other| one.node == other.node);
        let moved = moved.filter_map(|moves| Some(&moves.first()?.node));
        let moved = moved.filter(|node| may_lower || node.cause != Cause::Surplus);
        let batch = self.next_batch(Task::Move, moved);
        results.extend(join_all(batch.iter().map(|it| self.move_idle(it, &retire.moves))).await);

        let batch = self.next_batch(Task::Evict, retire.evict.iter());
        let evicted = join_all(batch.iter().map(|node| self.evict(node))).await;
        results.into_iter().chain(evicted.into_iter().map(|result| result.map(drop))).collect()
    }

    /// Gives the deadline that the sessions now have.
    async fn mark(&self, node: &NodeRef) -> Result<Option<Timestamp>, Refusal> {
        let nodes = &self.executor.nodes;
        let Some(retiring) = nodes.retiring(&node.name).await? else { return Ok(None) };
        self.send(nodes.mark_sessions(&self.permit, &node.name, retiring)).await?;
        Ok(retiring.deadline)
    }

    async fn move_idle(&self, node: &NodeRef, moves: &[Move]) -> Result<(), Refusal> {
        let (nodes, name) = (&self.executor.nodes, &node.name);
        if nodes.retiring(name).await?.is_none() {
            return Ok(());
        }
        for Move { fleet, keep, .. } in moves.iter().filter(|it| it.node == *node) {
            let moved = self.send(nodes.move_idle(&self.permit, name, fleet, *keep)).await?;
            if moved > 0 {
                let message = format!(
                    "moved {moved} of the idle replicas of {}/{} off retiring node {name}",
                    fleet.namespace, fleet.name
                );
                self.report_on(name, ActionKind::Moved, message);
            }
        }
        Ok(())
    }

    /// Evicts the node's idle pods, and says whether it is closed.
    pub(super) async fn evict(&self, node: &NodeRef) -> Result<bool, Refusal> {
        let (nodes, name) = (&self.executor.nodes, &node.name);
        let Some(retiring) = nodes.retiring(name).await? else { return Ok(false) };
        let urgent = retiring.deadline.is_some();
        let evicted = self.send(nodes.evict_idle(&self.permit, name, urgent)).await?;
        if evicted > 0 {
            let message = format!("evicted {evicted} of the pods of retiring node {name}");
            self.report_on(name, ActionKind::Evicted, message);
        }
        Ok(true)
    }

    /// The node as the plan saw it.
    fn watched<'o>(&self, node: &NodeRef, view: &'o PlanView) -> Option<&'o Node> {
        view.node(view.group(self.name)?.instance(&node.instance)?)
    }

    /// The nodes whose turn it is, those that have waited longest first. One that is stuck holds
    /// up no other.
    pub(super) fn next_batch<'n>(
        &mut self,
        task: Task,
        nodes: impl Iterator<Item = &'n NodeRef>,
    ) -> Vec<&'n NodeRef> {
        let mut due = Vec::new();
        for node in nodes {
            let last = self.state.retire.attempts.get(&(task, node.instance.clone())).copied();
            if self.waited(last, task.every()) {
                due.push((last, node));
            }
        }
        if !due.is_empty() {
            let pause = if due.len() > AT_ONCE { BETWEEN_BATCHES } else { task.every() };
            self.waited(Some(self.now()), pause);
        }
        due.sort_by_key(|(last, _)| *last);
        let batch: Vec<_> = due.into_iter().take(AT_ONCE).map(|(_, node)| node).collect();
        self.note_attempts(task, &batch);
        batch
    }

    fn note_attempts(&mut self, task: Task, nodes: &[&NodeRef]) {
        let now = self.now();
        let attempts = nodes.iter().map(|node| ((task, node.instance.clone()), now));
        self.state.retire.attempts.extend(attempts);
    }
}
