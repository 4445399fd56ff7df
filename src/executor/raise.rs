//! Raises desired capacity: to the floor, or as cluster-autoscaler asks.

use std::time::Duration;

use fleetnode_core::cloud::{Group, Instance};
use fleetnode_core::planner::{GroupPlan, shortfall};
use fleetnode_core::time::elapsed;

use super::Outlook;
use super::turn::Turn;
use super::{ActionKind, Refusal};

/// After this long a node is no longer on its way: cluster-autoscaler's own default.
pub(super) const PROVISION_TIME: Duration = Duration::from_secs(15 * 60);

impl Turn<'_> {
    pub(super) async fn raise(
        &mut self,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let group = self.remembered()?;
        // What failed to launch is not on its way, and is still fleetnode's to cancel.
        if on_their_way(plan, &group) == 0 && group.missing() == 0 {
            self.state.bought_at = None;
        }
        if target(outlook, plan, &group) <= group.desired {
            return Ok(());
        }
        // Someone else may have raised it since the last refresh.
        let group = self.read().await?;
        let size = target(outlook, plan, &group);
        if size <= group.desired {
            return Ok(());
        }
        self.state.bought_at = Some(self.now());
        let size = self.raise_to(&group, size).await?;
        let (name, why) = (self.name, plan.reasons.join("; "));
        let message = format!("raised {name} from {} to {size} nodes: {why}", group.desired);
        self.report(ActionKind::Raised, message, Some(plan));
        Ok(())
    }

    /// Says, once for each size, what a run that is not dry would do.
    pub(super) fn rehearse(&mut self, outlook: &Outlook) {
        let plan = outlook.group_plan(self.name).filter(|plan| plan.target > plan.desired);
        let before = std::mem::replace(&mut self.state.rehearsed, plan.map(|plan| plan.target));
        if let Some(plan) = plan.filter(|plan| before != Some(plan.target)) {
            let (group, why) = (self.name.as_str(), crate::output::plain(&plan.reasons.join("; ")));
            let (from, to) = (plan.desired, plan.target);
            tracing::info!(group, "dry run: would raise {group} from {from} to {to} nodes: {why}");
        }
    }

    pub(super) async fn increase(
        &mut self,
        delta: u32,
        outlook: Option<&Outlook>,
    ) -> Result<(), Refusal> {
        let group = self.read().await?;
        let (name, desired) = (self.name, group.desired);
        let short = outlook.and_then(|outlook| self.still_needed(outlook, &group));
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
        let asked = format!("cluster-autoscaler asked for {delta} more");
        if add == 0 {
            let message = format!(
                "left {name} at {desired} nodes: {asked}, and its pods fit on those on their way"
            );
            self.report(ActionKind::Absorbed, message, None);
            return Ok(());
        }
        let size = self.raise_to(&group, desired + add).await?;
        let rest = if add < delta { ", and the rest are on their way" } else { "" };
        let message = format!("raised {name} from {desired} to {size} nodes: {asked}{rest}");
        self.report(ActionKind::Raised, message, None);
        Ok(())
    }

    /// The nodes that unschedulable pods need beyond those on their way, while some of those are
    /// fleetnode's own. From 1.36 cluster-autoscaler does not count them, and its call says
    /// neither its version nor the pods.
    fn still_needed(&self, outlook: &Outlook, group: &Group) -> Option<u32> {
        let bought =
            self.state.bought_at.is_some_and(|at| elapsed(at, self.now()) < PROVISION_TIME);
        let coming = on_their_way(outlook.group_plan(self.name)?, group);
        if !bought || coming == 0 || outlook.cluster.stale || group.launch_failure.is_some() {
            return None;
        }
        shortfall(&outlook.snapshot(), &outlook.plan, self.name, coming)
    }
}

/// The plan's target for the group as it is now.
///
/// The target counts instances that sit above the floor. One that has been removed since the plan
/// was made must not be bought back.
fn target(outlook: &Outlook, plan: &GroupPlan, group: &Group) -> u32 {
    let above = plan.target.saturating_sub(plan.floor) as usize;
    let planned = outlook.group(&group.name).into_iter().flat_map(Group::live);
    let gone = planned.filter(|was| !group.instance(&was.id).is_some_and(Instance::is_live));
    (plan.target - gone.take(above).count() as u32).min(group.max())
}

/// The nodes that the plan saw coming, and those that have been asked for since.
fn on_their_way(plan: &GroupPlan, group: &Group) -> u32 {
    plan.coming.saturating_add(group.desired).saturating_sub(plan.desired)
}
