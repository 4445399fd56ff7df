//! Why a group has its size.

use fleetnode_core::planner::{Count, GroupPlan, Purpose, Reason, Row};
use fleetnode_core::retiring::Cause;
use fleetnode_core::time::format_duration;

use super::{Answer, Sources};

impl Sources<'_> {
    pub(super) fn group(&self, plan: &GroupPlan) -> Answer {
        let GroupPlan { name, desired, ready, coming, floor, min, max, .. } = plan;
        let mut summary = format!(
            "Group {name} has {}: {ready} ready and {coming} on the way. Its floor is {floor}, between a min of {min} and a max of {max}.",
            Count((*desired).into(), "node")
        );
        if plan.outdated > 0 {
            summary += &format!(" It has {}.", Count(plan.outdated.into(), "outdated instance"));
        }
        let warnings = plan.warnings.iter().map(|warning| format!("Warning: {warning}"));
        let mut changes: Vec<_> =
            plan.breakdown.iter().filter_map(|row| self.remedy(row, plan)).collect();
        changes.dedup();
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
            reasons: plan.reasons.iter().map(Reason::to_string).chain(warnings).collect(),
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
