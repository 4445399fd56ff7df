//! Raises desired capacity: to the floor, or as cluster-autoscaler asks.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, Group, Instance};
use fleetnode_core::planner::{GroupPlan, shortfall};
use fleetnode_core::time::elapsed;

use super::protect::{NO_MIN_SIZE, NO_REPLY};
use super::reconcile::Step;
use super::records::LATE_WRITES;
use super::writer::GroupWriter;
use super::{ActionKind, Mode, PlanView, Refusal};

/// After this long a node is no longer on its way: cluster-autoscaler's own default.
pub(super) const PROVISION_TIME: Duration = Duration::from_secs(15 * 60);

/// After this many failures, `alongside` mode raises desired capacity without `MinSize`.
const TRIES_WITH_MIN_SIZE: u32 = 2;

impl GroupWriter<'_> {
    pub(super) async fn raise(&mut self, view: &PlanView, plan: &GroupPlan) -> Result<(), Refusal> {
        let group = self.cached()?;
        // What failed to launch is not on its way, and is still fleetnode's to cancel.
        if on_their_way(plan, &group) == 0 && group.missing() == 0 {
            self.state.bought_at = None;
        }
        if self.target(view, plan, &group) <= group.desired {
            return Ok(());
        }
        // Someone else may have raised it since the last refresh.
        let mut group = self.read().await?;
        let size = self.target(view, plan, &group);
        if size > group.desired {
            group = self.guard_against_late_writes(group, size, view).await?;
        }
        let size = self.target(view, plan, &group);
        if size <= group.desired {
            return Ok(());
        }
        self.state.bought_at = Some(self.now());
        let size = self.raise_to(&group, size, view).await?;
        let message = format!("raised {} from {} to {size} nodes", self.name, group.desired);
        self.report(ActionKind::Raised, message, Some(plan));
        Ok(())
    }

    /// The plan's target for the group as it is now.
    fn target(&self, view: &PlanView, plan: &GroupPlan, group: &Group) -> u32 {
        // The target counts instances that sit above the floor. One that has been removed since
        // the plan was made must not be bought back.
        let above = plan.target.saturating_sub(plan.floor) as usize;
        let planned = view.group(&group.name).into_iter().flat_map(Group::live);
        let gone = planned.filter(|was| !group.instance(&was.id).is_some_and(Instance::is_live));
        let target = plan.target - gone.take(above).count() as u32;
        // A write that landed late left instances that only their protection keeps.
        let landed_late = self.record().unanswered_desired.contains_key(&group.desired);
        let kept = group.live().filter(|it| landed_late && it.protected).count() as u32;
        target.max(kept).min(group.max())
    }

    /// A write with no reply may land after a raise to `size`, and would then lower the group.
    async fn guard_against_late_writes(
        &mut self,
        group: Arc<Group>,
        size: u32,
        view: &PlanView,
    ) -> Result<Arc<Group>, Refusal> {
        // The cloud need not choose the new instances, so only the very same size is harmless.
        let (live, sent) = (group.live().count() as u32, self.record().unanswered_desired);
        let size = sent.keys().copied().fold(size, u32::max);
        if sent.keys().all(|sent| *sent == size && *sent > live) {
            return Ok(group);
        }
        self.protect_all(group, view, NO_REPLY).await
    }

    /// Raises desired capacity, never to less than a write with no reply may have left it.
    async fn raise_to(
        &mut self,
        group: &Group,
        size: u32,
        view: &PlanView,
    ) -> Result<u32, Refusal> {
        let (unanswered, now) = (self.record().unanswered_desired, self.now());
        let recent = unanswered.iter().filter(|(_, at)| elapsed(**at, now) < LATE_WRITES);
        let size = recent.map(|(sent, _)| *sent).fold(size, u32::max).min(group.max());
        let done = match view.group_plan(self.name) {
            Some(plan) if self.executor.mode == Mode::Alongside => {
                self.raise_beside_autoscaler(plan, group, size, view).await?
            }
            _ => false,
        };
        if !done {
            // Time has passed if MinSize was tried, and the size must rest on a fresh read.
            if self.read_unless_recent().await?.desired >= size {
                return Ok(size);
            }
            self.set_desired(size, None).await?;
        }
        self.change_record(|record| record.lowering = None);
        if !unanswered.is_empty() {
            // The new instances are to be protected as soon as they run.
            self.state.read_at = None;
        }
        Ok(size)
    }

    /// Raises the group together with its `MinSize`, and says whether it could. If not, it protects
    /// the running instances: cluster-autoscaler may yet write a lower size from its cache.
    async fn raise_beside_autoscaler(
        &mut self,
        plan: &GroupPlan,
        group: &Group,
        size: u32,
        view: &PlanView,
    ) -> Result<bool, Refusal> {
        // A later step says what the operator must mend, and pods need not wait for that. With no
        // API server, cluster-autoscaler writes nothing either.
        let lasts = |refusal: &Refusal| match refusal {
            Refusal::Unsafe(_) | Refusal::Cloud(CloudError::Denied(_)) => true,
            Refusal::Unavailable(_) => view.cluster.stale,
            _ => false,
        };
        if self.state.retries.get(&Step::Raise).is_none_or(|it| it.failures < TRIES_WITH_MIN_SIZE) {
            match self.raise_with_min_size(plan, group, size).await {
                Ok(true) => return Ok(true),
                Err(refusal) if !lasts(&refusal) => return Err(refusal),
                _ => {}
            }
        }
        self.state.raised_bare_at = Some(self.now());
        match self.protect_all(self.cached()?, view, NO_MIN_SIZE).await {
            Err(refusal) if !lasts(&refusal) => Err(refusal),
            _ => Ok(false),
        }
    }

    pub(super) async fn increase(&mut self, delta: u32, view: &PlanView) -> Result<(), Refusal> {
        let asked = format!("cluster-autoscaler asked for {delta} more");
        let opened = self.open_in_place_of(delta, view).await;
        let delta = delta - opened;
        if opened > 0 {
            self.state.asked_at = Some(self.now());
            if delta == 0 {
                let message = format!(
                    "bought no node for {}: {asked}, and retiring ones were opened",
                    self.name
                );
                self.report(ActionKind::Absorbed, message, None);
                return Ok(());
            }
        }
        let group = self.read().await?;
        let most = group.desired.saturating_add(delta);
        let group = self.guard_against_late_writes(group, most, view).await?;
        let (name, desired) = (self.name, group.desired);
        let short = self.still_needed(view, &group);
        let add = short.map_or(delta, |short| short.min(delta));
        if desired.saturating_add(add) > group.max() && add > 0 || delta > group.max() {
            return Err(Refusal::OutOfBounds(format!(
                "{name} has {desired} nodes and a max of {}, so it cannot grow by {delta}",
                group.max()
            )));
        }
        if group.launch_suspended {
            let message = format!("the Launch process of {name} is suspended; resume it");
            return Err(Refusal::Unsafe(message));
        }
        self.state.asked_at = Some(self.now());
        if add == 0 {
            let message = format!(
                "left {name} at {desired} nodes: {asked}, and its pods fit on those on their way"
            );
            self.report(ActionKind::Absorbed, message, None);
            return Ok(());
        }
        let size = self.raise_to(&group, desired + add, view).await?;
        let rest = if add < delta { ", and the rest are on their way" } else { "" };
        let message = format!("raised {name} from {desired} to {size} nodes: {asked}{rest}");
        self.report(ActionKind::Raised, message, None);
        Ok(())
    }

    /// The nodes that unschedulable pods need beyond those on their way, while some of those are
    /// fleetnode's own. From 1.36 cluster-autoscaler does not count them, and its call says
    /// neither its version nor the pods.
    fn still_needed(&self, view: &PlanView, group: &Group) -> Option<u32> {
        let bought =
            self.state.bought_at.is_some_and(|at| elapsed(at, self.now()) < PROVISION_TIME);
        let coming = on_their_way(view.group_plan(self.name)?, group);
        if !bought || coming == 0 || view.cluster.stale || group.launch_failure.is_some() {
            return None;
        }
        shortfall(&view.snapshot(), &view.plan, self.name, coming)
    }
}

/// The nodes that the plan saw coming, and those that have been asked for since.
fn on_their_way(plan: &GroupPlan, group: &Group) -> u32 {
    plan.coming.saturating_add(group.desired).saturating_sub(plan.desired)
}
