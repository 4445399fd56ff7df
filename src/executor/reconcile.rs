//! Brings one group into line with a plan, step by step. A step that fails backs off alone.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use fleetnode_core::cloud::GroupName;
use fleetnode_core::time::after;
use jiff::Timestamp;

use super::Outlook;
use super::turn::Turn;
use super::{ActionKind, Executor, Mode, Refusal};

/// Jitter adds up to as much again.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Raise,
    /// Reading the records, which all later steps need.
    Records,
    MinSize,
    Protect,
    Cancel,
    Shrink,
    Release,
}

/// A step that is failing.
#[derive(Debug)]
pub(super) struct Retry {
    delays: ExponentialBackoff,
    due: Timestamp,
    cause: String,
}

impl Executor {
    /// Does what the plan calls for in one group, and returns when to call again with the same plan.
    pub(crate) async fn reconcile(&self, name: &GroupName, outlook: &Outlook) -> Option<Timestamp> {
        let mut turn = self.turn(name, None).await;
        if let Err(refusal) = self.gate.open() {
            self.ledger.yield_up();
            self.failures.lock().remove(name);
            if refusal == Refusal::DryRun {
                turn.rehearse(outlook);
            }
            return None;
        }
        // Raising comes first, so that no other call delays it. MinSize must fall before
        // capacity below it can be cancelled.
        let steps: &[Step] = match outlook.group(name) {
            Some(group) if group.refused.is_none() => &[
                Step::Raise,
                Step::Records,
                Step::MinSize,
                Step::Protect,
                Step::Cancel,
                Step::Shrink,
            ],
            _ => &[Step::Records, Step::Release],
        };
        turn.state.retries.retain(|step, _| steps.contains(step));
        for step in steps.iter().filter(|step| **step <= Step::Records || self.ledger.is_ours()) {
            turn.attempt(*step, outlook).await;
        }
        let causes = turn.state.retries.values().map(|retry| retry.cause.clone());
        self.failures.lock().insert(name.clone(), causes.collect());
        turn.wake
    }
}

impl Turn<'_> {
    async fn attempt(&mut self, step: Step, outlook: &Outlook) {
        let due = self.state.retries.get(&step).map(|retry| retry.due);
        if !self.waited(due, Duration::ZERO) {
            return;
        }
        match self.take(step, outlook).await {
            // A removal that has only got as far as the taint may yet fail as the last one did.
            Ok(()) if step == Step::Shrink && !self.state.tainted.is_empty() => {}
            Ok(()) | Err(Refusal::NotLeader | Refusal::UnknownGroup(_)) => {
                self.state.retries.remove(&step);
            }
            Err(refusal) => self.back_off(step, &refusal, outlook),
        }
    }

    async fn take(&mut self, step: Step, outlook: &Outlook) -> Result<(), Refusal> {
        match (step, outlook.group_plan(self.name), self.executor.mode) {
            (Step::Records, ..) => self.executor.ledger.load(&self.executor.gate).await,
            (Step::Release, ..) => self.release_abandoned(outlook).await,
            (Step::Raise, Some(plan), _) => self.raise(outlook, plan).await,
            (Step::MinSize, Some(plan), Mode::Alongside) => self.write_floor(outlook, plan).await,
            (Step::MinSize, _, Mode::Plugin | Mode::Standalone) => {
                self.release_min_size(outlook).await
            }
            (Step::Protect, ..) => self.protect_busy(outlook).await,
            (Step::Cancel, Some(plan), _) => self.cancel_failed(outlook, plan).await,
            (Step::Shrink, Some(plan), Mode::Standalone) => self.shrink(outlook, plan).await,
            _ => Ok(()),
        }
    }

    fn back_off(&mut self, step: Step, refusal: &Refusal, outlook: &Outlook) {
        let now = self.now();
        let doing = match step {
            Step::Raise => "raise desired capacity",
            Step::Records => "read what fleetnode left",
            Step::MinSize => "set MinSize",
            Step::Protect => "change scale-in protection",
            Step::Cancel => "cancel failed capacity",
            Step::Shrink => "remove an empty node",
            Step::Release => "undo the changes",
        };
        let cause = format!("cannot {doing} in {}: {refusal}", self.name);
        let retry = self.state.retries.entry(step).or_insert_with(|| {
            let delays = ExponentialBuilder::new()
                .with_min_delay(FIRST_RETRY)
                .with_max_delay(SLOWEST_RETRY)
                .without_max_times()
                .with_jitter()
                .with_jitter_seed(fastrand::u64(..));
            Retry { delays: delays.build(), due: now, cause: String::new() }
        });
        let due = after(now, retry.delays.next().unwrap_or(SLOWEST_RETRY));
        retry.due = due;
        if std::mem::replace(&mut retry.cause, cause.clone()) != cause {
            let fleets = outlook.group_plan(self.name).filter(|_| step == Step::Raise);
            self.report(ActionKind::Failed, cause, fleets);
        }
        self.wake_at(due);
    }
}
