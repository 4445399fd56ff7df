//! Why a fleet's replicas, or one pod, wait.

use fleetnode_core::demand::Demand;
use fleetnode_core::planner::{Count, GroupPlan, Owner, breakdowns};
use fleetnode_core::time::format_duration;

use super::{Answer, Sources};
use crate::fleets::Resident;

impl Sources<'_> {
    pub(super) fn fleet(&self, demand: &Demand) -> Answer {
        let (fleet, name) = (&demand.fleet, demand.fleet.to_string());
        let (mut reasons, mut changes, mut waiting) = (Vec::new(), Vec::new(), 0);
        for group in &self.plan.groups {
            let Some(share) = group.fleets.iter().find(|share| share.fleet == *fleet) else {
                continue;
            };
            let own = group.reasons.iter().filter(|reason| reason.fleet() == Some(fleet));
            reasons.extend(own.map(|reason| format!("In {}: {reason}", group.name)));
            if share.waiting > 0 {
                waiting += share.waiting;
                let (why, change) = wait_in(group);
                let replicas = Count(share.waiting.into(), "replica");
                reasons
                    .push(format!("In {}, there is no node yet for {replicas}: {why}", group.name));
                changes.push(change);
            }
        }
        for unplaced in self.plan.unplaced.iter().filter(|it| it.object.as_ref() == Some(fleet)) {
            waiting += unplaced.replicas;
            reasons.push(format!(
                "No node is bought for {} of them: {}.",
                unplaced.replicas, unplaced.reason
            ));
            changes.push("Nodes are bought as soon as the fleet or a group changes so that this no longer holds.".to_owned());
        }
        let about = |line: &&String| line.split([' ', ':']).any(|word| word == name);
        reasons
            .extend(self.plan.warnings.iter().filter(about).map(|line| format!("Warning: {line}")));
        changes.dedup();

        let rows =
            breakdowns(&self.view.snapshot(), self.plan, GroupPlan::size).into_iter().flatten();
        let by = if demand.decided_by.is_empty() {
            String::new()
        } else {
            format!(" (decided by {})", demand.decided_by)
        };
        let waits = if waiting == 0 {
            "None waits for a node".to_owned()
        } else {
            format!("{waiting} cannot start yet")
        };
        Answer {
            kind: "fleet",
            summary: format!(
                "{} {name} wants {}{by}. {waits}.",
                fleet.kind,
                Count(demand.replicas.into(), "replica")
            ),
            name,
            breakdown: rows.filter(|row| row.owner == Some(Owner::Fleet(fleet.clone()))).collect(),
            reasons,
            what_would_change_it: changes,
            node: None,
        }
    }

    pub(super) fn resident(&self, pod: &Resident, fleet: Option<&Demand>) -> Answer {
        let (name, of) =
            (&pod.pod, fleet.map(|it| format!(" of {}", it.fleet)).unwrap_or_default());
        let settled = match &pod.node {
            Some(node) => Some((
                format!("is on node {node}, and waits for no other"),
                format!("`fleetnode why {node}` says what keeps that node."),
            )),
            None => pod.gated.then(|| {
                let why = "has scheduling gates, so no node is sought or bought for it";
                (why.to_owned(), "Whoever set its gates must lift them.".to_owned())
            }),
        };
        if let Some((state, change)) = settled {
            return Answer {
                kind: "pod",
                name: name.clone(),
                summary: format!("Pod {name}{of} {state}."),
                reasons: Vec::from_iter(
                    pod.session.as_ref().map(|it| format!("It is a session: {it}.")),
                ),
                what_would_change_it: vec![change],
                ..Answer::default()
            };
        }
        let mut answer = fleet.map(|fleet| self.fleet(fleet)).unwrap_or_else(|| {
            let who = match self.view.settings.buy_for_unschedulable {
                true => "fleetnode buys for it once the scheduler finds no node; `fleetnode plan` lists it if none would take it",
                false => "only cluster-autoscaler buys for it, once the scheduler finds no node",
            };
            Answer {
                summary: format!("It is of no fleet that fleetnode follows, so {who}."),
                what_would_change_it: vec!["The annotation fleetnode.dev/follow: \"true\" on its workload makes that a fleet.".to_owned()],
                ..Answer::default()
            }
        });
        answer.summary = format!("Pod {name} has no node. {}", answer.summary);
        Answer { kind: "pod", name: pod.pod.clone(), ..answer }
    }
}

/// Why replicas that are meant for this group have no node yet, and what will change that.
fn wait_in(group: &GroupPlan) -> (String, String) {
    let GroupPlan { name, desired, floor, coming, .. } = group;
    if desired < floor {
        let why = format!("the group needs {floor} nodes, and has been raised only to {desired}.");
        (
            why,
            format!(
                "`fleetnode why {name}` shows what holds the raise back. A dry run makes none."
            ),
        )
    } else if *coming > 0 {
        let why = format!("the group has {} booting.", Count((*coming).into(), "node"));
        (
            why,
            format!(
                "They start as those join, about {} after the launch.",
                format_duration(group.boot_time)
            ),
        )
    } else {
        let why = "its ready nodes have room for them.".to_owned();
        (why, "They start once their controller makes the pods and the scheduler binds them; their Events say what delays that.".to_owned())
    }
}
