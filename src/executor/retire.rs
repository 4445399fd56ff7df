//! Retires nodes: closes them, marks their sessions, moves their idle replicas, and ends them.
//!
//! A plan may be older than the last change to a node, so each step asks the API server first.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetnode_core::cloud::{Instance, InstanceId};
use fleetnode_core::cluster::Node;
use fleetnode_core::planner::{GroupPlan, Move, NodeRef};
use fleetnode_core::retiring::{Cause, Retiring};
use fleetnode_core::time::elapsed;
use futures::future::join_all;
use jiff::Timestamp;

use super::shrink::TAINT_TIME;
use super::terminate::AT_ONCE;
use super::writer::GroupWriter;
use super::{ActionKind, Outlook, Refusal, lowest_size};

/// cluster-autoscaler may have asked for pods that the plan does not follow.
const STAY_OPEN: Duration = Duration::from_secs(120);

/// The pause between two batches, in which a raise or a request can have the group.
const BETWEEN_BATCHES: Duration = Duration::from_millis(50);

/// How long an attempt is remembered, so that nodes take turns.
const REMEMBER: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Close,
    Mark,
    Move,
    Finish,
}

impl Task {
    /// How long the same task waits for the same node.
    fn every(self) -> Duration {
        match self {
            Self::Mark | Self::Move => Duration::from_secs(1),
            Self::Close | Self::Finish => TAINT_TIME,
        }
    }
}

/// What is remembered of a group's retiring during one term. The rest is on the Nodes.
#[derive(Debug, Default)]
pub(super) struct RetireState {
    attempts: BTreeMap<(Task, InstanceId), Timestamp>,
    /// When this term first looked. The last leader may have closed a node just before.
    started: Option<Timestamp>,
    /// When each node was opened, since cluster-autoscaler last asked.
    pub(super) opened: BTreeMap<InstanceId, Timestamp>,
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
    pub(super) async fn close_surplus(&mut self, plan: &GroupPlan) -> Result<(), Refusal> {
        let close = &plan.retire.close;
        if close.is_empty() || !self.may_lower || !self.waited(self.state.asked_at, STAY_OPEN) {
            return Ok(());
        }
        let batch = self.next_batch(Task::Close, close.iter());
        if batch.is_empty() {
            return Ok(());
        }
        self.save_record(|record| record.tainted = true).await?;
        let results = join_all(batch.iter().map(|node| self.close(node))).await;
        // A call that had no reply may have closed its node as well.
        self.note_attempts(Task::Finish, &batch);
        results.into_iter().collect()
    }

    async fn close(&self, node: &NodeRef) -> Result<(), Refusal> {
        let (nodes, name) = (&self.executor.nodes, &node.name);
        let retiring = Retiring { cause: Cause::Surplus, since: self.now() };
        if self.send(nodes.set_retiring(&self.permit, name, Some(retiring))).await? {
            let message = format!(
                "closed node {name}: the other nodes of {} have room for its pods, and it goes \
                 when its sessions have ended",
                self.name
            );
            self.report_on(name, ActionKind::Closed, message);
        }
        self.send(nodes.mark_sessions(&self.permit, name, retiring.cause)).await.map(drop)
    }

    /// Marks the sessions that have started on closed nodes, and moves idle replicas off them.
    pub(super) async fn sweep(
        &mut self,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        if outlook.cluster.stale {
            return Ok(());
        }
        let unmarked = |node: &&NodeRef| self.watched(node, outlook).is_some_and(|it| it.unmarked);
        let unmarked: Vec<_> = plan.retire.closed.iter().filter(unmarked).collect();
        let batch = self.next_batch(Task::Mark, unmarked.into_iter());
        let mut results = join_all(batch.iter().map(|node| self.mark(node))).await;

        let moves: &[Move] = if self.may_lower { &plan.retire.moves } else { &[] };
        let by_node = moves.chunk_by(|one, other| one.node == other.node);
        let batch = self.next_batch(Task::Move, by_node.filter_map(|it| Some(&it.first()?.node)));
        results.extend(join_all(batch.iter().map(|node| self.move_idle(node, moves))).await);
        results.into_iter().collect()
    }

    async fn mark(&self, node: &NodeRef) -> Result<(), Refusal> {
        let nodes = &self.executor.nodes;
        if let Some(cause) = nodes.retiring(&node.name).await? {
            self.send(nodes.mark_sessions(&self.permit, &node.name, cause)).await?;
        }
        Ok(())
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

    /// Evicts what is left on the closed nodes that have no session, and terminates the empty ones.
    pub(super) async fn finish(
        &mut self,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let finish = &plan.retire.finish;
        if finish.is_empty()
            || !self.may_lower
            || !self.waited(self.state.retire.started, TAINT_TIME)
        {
            return Ok(());
        }
        let listed = self.cached()?;
        let live = |node: &&NodeRef| listed.instance(&node.instance).is_some_and(Instance::is_live);
        let batch = self.next_batch(Task::Finish, finish.iter().filter(live));
        if batch.is_empty() {
            return Ok(());
        }
        let group = self.read_unless_recent().await?;
        // In `alongside` mode this waits for MinSize, which an earlier step lowers.
        let spare = group.desired.saturating_sub(plan.floor.max(lowest_size(&group)));
        let going = batch.into_iter().filter_map(|it| Some((it, group.instance(&it.instance)?)));
        let going = going.filter(|(_, it)| it.is_live() && !self.operator_protects(&group, it));
        let going: Vec<_> = going.take(spare as usize).collect();
        if going.is_empty() {
            return Ok(());
        }
        // No pod is evicted for an instance that could not go afterwards.
        let instances: Vec<_> = going.iter().map(|(_, instance)| *instance).collect();
        self.check_removal(&group, &instances, instances.len() as u32).await?;

        let results = join_all(going.iter().map(|(node, _)| self.empty(node))).await;
        let empty = instances.into_iter().zip(&results).filter(|(_, it)| **it == Ok(true));
        let empty: Vec<_> = empty.map(|(instance, _)| instance).collect();
        let why = format!("its node has retired, and the floor is {}", plan.floor);
        let failures = self.terminate_all(&empty, true, outlook, &why).await;
        let mut failures =
            failures.into_values().chain(results.into_iter().filter_map(Result::err));
        failures.next().map_or(Ok(()), Err)
    }

    /// Evicts the node's idle pods, and says whether it is closed and empty.
    async fn empty(&self, node: &NodeRef) -> Result<bool, Refusal> {
        let (nodes, name) = (&self.executor.nodes, &node.name);
        if nodes.retiring(name).await?.is_none() {
            return Ok(false);
        }
        let evicted = self.send(nodes.evict_idle(&self.permit, name)).await?;
        if evicted > 0 {
            let message = format!("evicted {evicted} of the pods of retiring node {name}");
            self.report_on(name, ActionKind::Evicted, message);
        }
        Ok(nodes.occupied(name).await?.is_none())
    }

    /// The node as the plan saw it.
    fn watched<'o>(&self, node: &NodeRef, outlook: &'o Outlook) -> Option<&'o Node> {
        outlook.node(outlook.group(self.name)?.instance(&node.instance)?)
    }

    /// The nodes whose turn it is, those that have waited longest first. One that is stuck holds
    /// up no other.
    fn next_batch<'n>(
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
