//! Cancels desired capacity that has no instance: the one case in which a lower size is written.

use std::time::Duration;

use fleetnode_core::cloud::{Group, InstanceState};
use fleetnode_core::planner::GroupPlan;
use fleetnode_core::time::elapsed;

use super::raise::PROVISION_TIME;
use super::writer::GroupWriter;
use super::{ActionKind, Mode, PlanView, Refusal, lowest_size};

/// How long a failed launch is left for cluster-autoscaler, which backs the group off only if it
/// sees the failure itself, and reads instances every two minutes.
const GRACE: Duration = Duration::from_secs(150);

impl GroupWriter<'_> {
    /// Cancels what a failed launch left, so that it cannot arrive on top of the next group's.
    pub(super) async fn cancel_failed(
        &mut self,
        view: &PlanView,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let group = self.cached()?;
        let failure = group.launch_failure.as_ref();
        let Some(failure) = failure.filter(|_| plan.cancel_missing && group.missing() > 0) else {
            self.state.failing_since = None;
            return Ok(());
        };
        let now = self.now();
        let since = *self.state.failing_since.get_or_insert(now);
        let asked = self.state.asked_at.is_some_and(|at| elapsed(at, now) < PROVISION_TIME);
        let ours =
            self.executor.mode == Mode::Standalone || self.state.bought_at.is_some() && !asked;
        if !self.may_lower
            || group.desired <= lowest_size(&group)
            || group.live().any(|instance| instance.state == InstanceState::Pending)
            || !ours && !self.waited(Some(since), GRACE)
        {
            return Ok(());
        }
        let why = format!("a launch failed: {}", failure.message);
        self.cancel(u32::MAX, view, &why, Some(plan)).await.map(drop)
    }

    pub(super) async fn decrease(&mut self, delta: u32, view: &PlanView) -> Result<(), Refusal> {
        if self.cancel(delta, view, "cluster-autoscaler gave up on it", None).await? > 0 {
            return Ok(());
        }
        Err(Refusal::Unsafe(format!(
            "{} has no desired capacity above its min that lacks an instance; delete nodes instead",
            self.name
        )))
    }

    /// Cancels at most `most`, and returns how much.
    pub(super) async fn cancel(
        &mut self,
        most: u32,
        view: &PlanView,
        why: &str,
        cause: Option<&GroupPlan>,
    ) -> Result<u32, Refusal> {
        let spare = |group: &Group| {
            let above_min = group.desired.saturating_sub(lowest_size(group));
            most.min(group.missing()).min(above_min)
        };
        let group = self.read().await?;
        if spare(&group) == 0 {
            return Ok(0);
        }
        self.check_settled(&group).await?;
        let group = self.protect_all(group, view, "capacity is being cancelled").await?;
        self.check_settled(&group).await?;
        // It cannot be protected yet, and may have a session by the time that a late write lands.
        if let Some(instance) = group.live().find(|it| it.state == InstanceState::Pending) {
            return Err(Refusal::Unavailable(format!(
                "{} is still being launched; ask again once it is in service",
                instance.id
            )));
        }
        let cancelled = spare(&group);
        if cancelled > 0 {
            let (name, size) = (self.name, group.desired - cancelled);
            let now = self.now();
            self.save_record(|record| record.lowering = Some((size, now))).await?;
            self.set_desired(size, None).await?;
            let message = format!(
                "lowered {name} from {} to {size} nodes, cancelling capacity with no instance: {why}",
                group.desired
            );
            self.report(ActionKind::Cancelled, message, cause);
        }
        Ok(cancelled)
    }
}
