//! Brings one group into line with a plan, step by step. A step that fails backs off alone.

use std::mem::replace;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use fleetnode_core::cloud::GroupName;
use fleetnode_core::gate::GateClosed;
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;

use super::shrink::TAINT_TIME;
use super::writer::GroupWriter;
use super::{ActionKind, Executor, Mode, PlanView, Refusal};

/// Jitter adds up to as much again.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Open,
    /// Closing the nodes that have a deadline.
    Interrupt,
    Raise,
    /// Reading the records, which all later steps need.
    Records,
    Protect,
    MinSize,
    Cancel,
    Close,
    Sweep,
    Finish,
    Shrink,
    Release,
}

/// A step that is failing.
#[derive(Debug)]
pub(super) struct Retry {
    delays: ExponentialBackoff,
    due: Timestamp,
    pub(super) failures: u32,
    cause: String,
}

impl Executor {
    /// Does what the plan calls for in one group, and says how soon to call again with the same plan.
    pub(crate) async fn reconcile(&self, name: &GroupName, view: &PlanView) -> Option<Duration> {
        let (permit, leading_since) = match self.permit() {
            Ok(permit) => permit,
            Err(closed) => {
                self.failures.lock().remove(name);
                if closed == GateClosed::DryRun {
                    self.log_dry_run(name, view).await;
                }
                return None;
            }
        };
        let mut writer = self.writer(name, permit, None).await;
        writer.waited(Some(leading_since), view.settings.hold);
        writer.may_lower = self.may_lower(view, leading_since);
        writer.expire_record();
        let now = writer.now();
        writer.state.retire.expire(now);
        // Deadlines and room come first, so that no other call delays them. MinSize must fall
        // before capacity below it can be cancelled or retired.
        let steps: &[Step] = match view.group(name) {
            _ if view.group_plan(name).is_some_and(|plan| !plan.ownership.is_ours()) => &[],
            Some(group) if group.refused.is_none() => &[
                Step::Open,
                Step::Interrupt,
                Step::Raise,
                Step::Records,
                Step::Protect,
                Step::MinSize,
                Step::Cancel,
                Step::Close,
                Step::Sweep,
                Step::Finish,
                Step::Shrink,
            ],
            _ => &[Step::Records, Step::Release],
        };
        if steps.contains(&Step::Raise) {
            (writer.state.gone_since, writer.state.released_at) = (None, None);
        }
        writer.state.retries.retain(|step, _| steps.contains(step));
        for step in steps {
            if *step <= Step::Records || self.records.is_loaded(&writer.permit) {
                writer.attempt(*step, view).await;
            }
        }
        let causes = writer.state.retries.values().map(|retry| retry.cause.clone());
        self.failures.lock().insert(name.clone(), causes.collect());
        writer.expire_record();
        let GroupWriter { permit, wake, state, .. } = writer;
        drop(state);
        self.records.flush(&permit).await;
        wake.map(|wake| elapsed((self.clock)(), wake))
    }
}

impl GroupWriter<'_> {
    /// Forgets writes that can no longer land, and asks to be called when the next one cannot.
    fn expire_record(&mut self) {
        let (now, mut next) = (self.now(), None);
        let listed = self.listed().ok();
        self.change_record(|record| {
            next = record.expire(now);
            listed.iter().for_each(|group| record.see_min_size(group.cloud.min));
        });
        self.waited(next, Duration::ZERO);
    }

    async fn attempt(&mut self, step: Step, view: &PlanView) {
        let due = self.state.retries.get(&step).map(|retry| retry.due);
        if !self.waited(due, Duration::ZERO) {
            return;
        }
        match self.take(step, view).await {
            // A removal that has only got as far as the taint may yet fail as the last one did.
            Ok(()) if step == Step::Shrink && !self.state.tainted.is_empty() => {}
            Ok(()) | Err(Refusal::NotLeader | Refusal::UnknownGroup(_)) => {
                self.state.retries.remove(&step);
            }
            Err(refusal) => self.back_off(step, &refusal, view),
        }
    }

    async fn take(&mut self, step: Step, view: &PlanView) -> Result<(), Refusal> {
        match (step, view.group_plan(self.name), self.executor.mode) {
            (Step::Records, ..) => self.executor.records.load(&self.permit).await,
            (Step::Release, ..) => self.release_unregistered(view).await,
            (Step::Open, Some(plan), _) => self.open_planned(plan).await,
            (Step::Raise, Some(plan), _) => self.raise(view, plan).await,
            (Step::MinSize, Some(plan), Mode::Alongside) => self.write_floor(plan).await,
            (Step::MinSize, _, Mode::Plugin | Mode::Standalone) => self.remove_floor().await,
            (Step::Protect, ..) => self.update_protection(view).await,
            (Step::Cancel, Some(plan), _) => self.cancel_failed(view, plan).await,
            (Step::Interrupt, Some(plan), _) => self.close_planned(plan, true).await,
            (Step::Close, Some(plan), _) => self.close_planned(plan, false).await,
            (Step::Sweep, Some(plan), _) => self.sweep(view, plan).await,
            (Step::Finish, Some(plan), _) => self.finish(view, plan).await,
            (Step::Shrink, Some(plan), Mode::Standalone) => self.shrink(view, plan).await,
            (Step::Shrink, ..) => self.lift_taints(&*self.cached()?, view, &[]).await,
            _ => Ok(()),
        }
    }

    fn back_off(&mut self, step: Step, refusal: &Refusal, view: &PlanView) {
        let now = self.now();
        let doing = match step {
            Step::Open => "open a retiring node",
            Step::Close | Step::Interrupt => "close a node that is to retire",
            Step::Sweep => "mark or move the pods of a retiring node",
            Step::Finish => "remove a retired node",
            Step::Raise => "raise desired capacity",
            Step::Records => "read what fleetnode left",
            Step::MinSize => "set MinSize",
            Step::Protect => "change scale-in protection",
            Step::Cancel => "cancel failed capacity",
            Step::Shrink if self.executor.mode == Mode::Standalone => "remove an empty node",
            Step::Shrink => "lift the taint that `standalone` mode left",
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
            Retry { delays: delays.build(), due: now, failures: 0, cause: String::new() }
        });
        // A pass that came before any node's next turn would count as a success.
        let paced = matches!(step, Step::Close | Step::Sweep | Step::Finish);
        let least = if paced { TAINT_TIME } else { Duration::ZERO };
        let due = after(now, retry.delays.next().unwrap_or(SLOWEST_RETRY).max(least));
        (retry.due, retry.failures) = (due, retry.failures.saturating_add(1));
        if replace(&mut retry.cause, cause.clone()) != cause {
            let fleets = view.group_plan(self.name).filter(|_| step == Step::Raise);
            self.report(ActionKind::Failed, cause, fleets);
        }
        self.waited(Some(due), Duration::ZERO);
    }
}
