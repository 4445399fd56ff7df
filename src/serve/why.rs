//! The answer to `fleetnode why`, for a node, a group, a fleet or a pod.

use fleetnode_core::cloud::GroupName;
use fleetnode_core::demand::Demand;
use fleetnode_core::planner::{
    Count, GroupPlan, NodeReport, Owner, Plan, Purpose, Reason, Row, breakdowns, node_reports,
};
use fleetnode_core::time::{elapsed, format_duration};
use jiff::Timestamp;
use serde::Serialize;

use super::history::History;
use crate::executor::Outlook;
use crate::fleets::{Resident, Watches};
use crate::output::{plain, section};

/// The most pods of a node that the text lists.
const PODS: usize = 20;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    /// `node`, `group`, `fleet` or `pod`.
    kind: &'static str,
    name: String,
    summary: String,
    #[serde(flatten)]
    node: Option<NodeFacts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    breakdown: Vec<Row>,
    reasons: Vec<String>,
    what_would_change_it: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeFacts {
    node: NodeReport,
    /// Since when this process has seen it with a session.
    busy_since: Option<Timestamp>,
    pods: Vec<Resident>,
}

/// All that an answer is made from.
pub(super) struct Sources<'a> {
    pub(super) outlook: &'a Outlook,
    /// The outlook's plan, with its breakdowns.
    pub(super) plan: &'a Plan,
    pub(super) history: &'a History,
    pub(super) watches: Option<&'a Watches>,
    pub(super) now: Timestamp,
}

impl Sources<'_> {
    /// The answer for whatever has this name, or what to ask instead.
    pub(super) fn why(&self, name: &str) -> Result<Answer, String> {
        let (cluster, nodes) =
            (&self.outlook.cluster, node_reports(&self.outlook.snapshot(), self.plan));
        let fleet = |name: &str| cluster.fleets.iter().find(|it| it.fleet.to_string() == name);
        let mut answer = if let Some(group) = self.group_plan(&name.into()) {
            self.group(group)
        } else if let Some(node) =
            nodes.into_iter().find(|it| *it.name == *name || it.instance.as_str() == name)
        {
            self.node(node)
        } else if let Some(fleet) = fleet(name) {
            self.fleet(fleet)
        } else if let Some(pod) = self.pod(name) {
            let of = pod
                .fleet
                .as_ref()
                .and_then(|it| cluster.fleets.iter().find(|fleet| fleet.fleet == *it));
            self.resident(&pod, of)
        } else if cluster.nodes.iter().any(|node| *node.name == *name) {
            let summary = format!(
                "Node {name} is in none of fleetnode's groups, so fleetnode neither keeps nor removes it."
            );
            Answer { kind: "node", name: name.to_owned(), summary, ..Answer::default() }
        } else {
            let alike = cluster.fleets.iter().find(|it| it.fleet.name == name);
            return Err(match alike {
                Some(alike) => format!("a fleet needs its namespace; try {}", alike.fleet),
                None => format!(
                    "no node, group, followed fleet or pod is named {name:?}; give a fleet or a pod as NAMESPACE/NAME"
                ),
            });
        };
        if cluster.stale {
            answer.reasons.push(
                "A watch has lost the API server, so all this may be out of date.".to_owned(),
            );
        }
        Ok(answer)
    }

    fn group_plan(&self, name: &GroupName) -> Option<&GroupPlan> {
        self.plan.groups.iter().find(|group| group.name == *name)
    }

    fn pod(&self, name: &str) -> Option<Resident> {
        let name = name.split_once('/')?;
        self.watches?.residents(|pod| (&*pod.namespace, &*pod.name) == name).pop()
    }

    fn ago(&self, then: Timestamp) -> String {
        format!("{then:.0} ({} ago)", format_duration(elapsed(then, self.now)))
    }

    fn group(&self, plan: &GroupPlan) -> Answer {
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
        let (settings, group) = (&self.outlook.settings, self.outlook.group(&plan.name)?);
        let retiring =
            settings.retire.for_group(group).contains(fleetnode_core::retiring::Cause::Surplus);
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

    fn who_removes(&self) -> String {
        let settings = &self.outlook.settings;
        match settings.buy_for_unschedulable {
            true => format!("fleetnode removes a node above the floor once it has been empty for {} (--hold).", format_duration(settings.hold)),
            false => "cluster-autoscaler removes a node above the floor after its --scale-down-unneeded-time, 10m by default.".to_owned(),
        }
    }

    fn node(&self, node: NodeReport) -> Answer {
        let NodeReport { name, instance, group, state, .. } = &node;
        let mut summary = format!("Node {name} ({instance}) of group {group} is {state}");
        if let Some(retiring) = node.retiring {
            summary += &format!(" as {}, since {}", retiring.cause, self.ago(retiring.since));
            summary.extend(retiring.deadline.map(|at| format!(". AWS will end it at {at}")));
        }
        summary += &match &node.outdated {
            Some(how) => format!(". It is outdated: {how}."),
            None => ". It is not known to be outdated.".to_owned(),
        };
        let busy_since =
            self.history.groups.get(group).and_then(|it| it.nodes.get(name)?.busy_since);
        let mut reasons: Vec<_> =
            node.kept_by.iter().map(|it| format!("It is kept by {it}.")).collect();
        reasons.extend(
            busy_since
                .map(|at| format!("fleetnode has seen a session on it since {}.", self.ago(at))),
        );
        let mut changes: Vec<_> = node
            .kept_by
            .iter()
            .map(|it| it.remedy(node.retiring.is_some()).replace("GROUP", group.as_str()))
            .collect();
        changes.dedup();
        if node.kept_by.is_empty() {
            reasons.push("Nothing keeps it.".to_owned());
            changes.push(match node.retiring {
                Some(_) => "fleetnode terminates it as soon as the group can spare it.".to_owned(),
                None => self.who_removes(),
            });
        }
        let here =
            |watches: &Watches| watches.residents(|pod| pod.node.as_deref() == Some(&**name));
        let pods = self.watches.map(here).unwrap_or_default();
        Answer {
            kind: "node",
            name: name.to_string(),
            summary,
            reasons,
            what_would_change_it: changes,
            breakdown: Vec::new(),
            node: Some(NodeFacts { node, busy_since, pods }),
        }
    }

    fn fleet(&self, demand: &Demand) -> Answer {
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
                reasons
                    .push(format!("In {}, {} have no node yet: {why}", group.name, share.waiting));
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
            breakdowns(&self.outlook.snapshot(), self.plan, GroupPlan::size).into_iter().flatten();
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

    fn resident(&self, pod: &Resident, fleet: Option<&Demand>) -> Answer {
        let place =
            pod.node.as_ref().map_or("has no node".to_owned(), |node| format!("is on node {node}"));
        let mut answer = fleet.map(|fleet| self.fleet(fleet)).unwrap_or_else(|| {
            let who = match self.outlook.settings.buy_for_unschedulable {
                true => "fleetnode buys for it once the scheduler finds no node; `fleetnode plan` lists it if none would take it",
                false => "only cluster-autoscaler buys for it, once the scheduler finds no node; the pod's Events say more",
            };
            Answer {
                summary: format!("It is of no fleet that fleetnode follows, so {who}."),
                what_would_change_it: vec!["The annotation fleetnode.dev/follow: \"true\" on its workload makes that a fleet.".to_owned()],
                ..Answer::default()
            }
        });
        answer.summary = format!("Pod {} {place}. {}", pod.pod, answer.summary);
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

impl Answer {
    pub(super) fn to_text(&self, now: Timestamp) -> String {
        let pods = self.node.as_ref().map_or(&[][..], |facts| &facts.pods);
        let mut lines: Vec<_> = pods.iter().collect();
        lines.sort_by_key(|pod| pod.session.is_none());
        let lines = lines.into_iter().take(PODS).map(|pod| {
            let age = format_duration(elapsed(pod.created, now));
            match &pod.session {
                Some(session) => format!("session: {session}; made {age} ago"),
                None => format!("pod {}; made {age} ago", pod.pod),
            }
        });
        let more = (pods.len() > PODS).then(|| format!("and {} more", pods.len() - PODS));
        let sections = [
            Some(plain(&self.summary)),
            section("Its nodes", crate::breakdown::lines(&self.breakdown)),
            section("Why", self.reasons.iter().cloned()),
            section("Its pods", lines.chain(more)),
            section("What would change that", self.what_would_change_it.iter().cloned()),
        ];
        sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
    }
}
