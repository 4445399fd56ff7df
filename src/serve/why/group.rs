//! Why a group has its size.

use std::collections::BTreeMap;

use fleetnode_core::planner::{Count, GroupPlan, NodeReport, NodeState, Purpose, Reason, Row};
use fleetnode_core::retiring::Cause;
use fleetnode_core::time::format_duration;

use super::{Answer, Sources};

/// A group's nodes by state, and its bounds. `nodes` may hold those of other groups too.
pub(in crate::serve) fn census(plan: &GroupPlan, nodes: &[NodeReport]) -> String {
    let GroupPlan { name, desired, floor, min, max, .. } = plan;
    let own = || nodes.iter().filter(|node| node.group == *name);
    let asked = (*desired as usize).saturating_sub(own().count());
    let mut counts = BTreeMap::from([(NodeState::Ready, 0), (NodeState::Booting, asked)]);
    own().for_each(|node| *counts.entry(node.state).or_default() += 1);
    let counts = counts.iter().filter(|(state, count)| **count > 0 || **state == NodeState::Ready);
    let counts: Vec<_> = counts.map(|(state, count)| format!("{count} {state}")).collect();
    format!(
        "{}: {}. Its floor is {floor}, between a min of {min} and a max of {max}.",
        Count((*desired).into(), "node"),
        counts.join(", ")
    )
}

impl Sources<'_> {
    pub(super) fn group(&self, plan: &GroupPlan, nodes: &[NodeReport]) -> Answer {
        let name = &plan.name;
        let mut summary = format!("Group {name} has {}", census(plan, nodes));
        if plan.outdated > 0 {
            summary += &format!(" It has {}.", Count(plan.outdated.into(), "outdated instance"));
        }
        let warnings = plan.warnings.iter().map(|warning| format!("Warning: {warning}"));
        let mut changes: Vec<_> =
            plan.breakdown.iter().filter_map(|row| self.remedy(row, plan)).collect();
        changes.dedup();
        if plan.reasons.iter().any(|it| matches!(it, Reason::AtMax { .. }))
            && !self.plan.unplaced.is_empty()
        {
            changes.push("A higher max would let the group grow.".to_owned());
        }
        let unplaced =
            self.plan.unplaced.iter().filter(|it| {
                plan.fleets.iter().any(|share| it.object.as_ref() == Some(&share.fleet))
            });
        let unplaced = unplaced.map(|it| {
            format!("No node is bought for {} more of {}: {}.", it.replicas, it.fleet, it.reason)
        });
        let next = self
            .plan
            .next_change
            .as_ref()
            .filter(|next| plan.fleets.iter().any(|it| it.fleet.to_string() == next.fleet));
        changes.extend(
            next.map(|next| format!("At {:.0}, {} for {}.", next.at, next.reason, next.fleet)),
        );
        Answer {
            kind: "group",
            name: name.to_string(),
            summary,
            breakdown: plan.breakdown.clone(),
            reasons: plan
                .reasons
                .iter()
                .map(Reason::to_string)
                .chain(unplaced)
                .chain(warnings)
                .collect(),
            what_would_change_it: changes,
            node: None,
        }
    }

    fn remedy(&self, row: &Row, plan: &GroupPlan) -> Option<String> {
        let (settings, group) = (&self.view.settings, self.view.group(&plan.name)?);
        let retiring = settings.retire.for_group(group).contains(Cause::Surplus);
        Some(match row.purpose {
            Purpose::LeftOver if row.nodes.as_f64() >= 1.0 && !retiring => {
                "`--retire surplus` would close the nodes that the group can do without.".to_owned()
            }
            Purpose::Retiring => "Retiring nodes go when their sessions have ended.".to_owned(),
            Purpose::Forecast => "`--forecast`, or a fleet's annotation fleetnode.dev/forecast, sets how much is bought ahead.".to_owned(),
            Purpose::Minimum => "A lower min would free the nodes that only the min keeps.".to_owned(),
            Purpose::Hold => format!("The hold ends within {} (--hold).", format_duration(settings.hold)),
            Purpose::AboveFloor => self.who_removes(),
            _ => return None,
        })
    }

    pub(super) fn who_removes(&self) -> String {
        let settings = &self.view.settings;
        match settings.buy_for_unschedulable {
            true => format!("fleetnode removes a node above the floor once it has been empty for {} (--hold).", format_duration(settings.hold)),
            false => "cluster-autoscaler removes a node above the floor after its --scale-down-unneeded-time, 10m by default.".to_owned(),
        }
    }
}
