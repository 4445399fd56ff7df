//! The answer to `fleetnode why`, for a node, a group, a fleet or a pod.

mod fleet;
mod group;
mod node;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::planner::{GroupPlan, NodeReport, Plan, Row, node_reports};
use fleetnode_core::time::{elapsed, format_duration};
use jiff::Timestamp;
use serde::Serialize;

pub(super) use self::group::census;
use super::history::History;
use crate::executor::PlanView;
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
    pub(super) view: &'a PlanView,
    /// The view's plan, with its breakdowns.
    pub(super) plan: &'a Plan,
    pub(super) history: &'a History,
    pub(super) watches: Option<&'a Watches>,
    /// What the scheduler says of a waiting pod of the subject.
    pub(super) scheduler: Option<String>,
    pub(super) now: Timestamp,
}

impl Sources<'_> {
    /// The answer for whatever has this name, or what to ask instead.
    pub(super) fn why(&self, name: &str) -> Result<Answer, String> {
        let (cluster, nodes) = (&self.view.cluster, node_reports(&self.view.snapshot(), self.plan));
        let fleet = |name: &str| cluster.fleets.iter().find(|it| it.fleet.to_string() == name);
        // As kubectl prints it.
        let node_name = name.strip_prefix("node/").unwrap_or(name);
        let mut answer = if let Some(group) = self.group_plan(&name.into()) {
            self.group(group, &nodes)
        } else if let Some(node) = nodes.into_iter().find(|it| {
            *it.name == *node_name || name.rsplit('/').next() == Some(it.instance.as_str())
        }) {
            self.node(node)
        } else if let Some(fleet) = fleet(name) {
            self.fleet(fleet)
        } else if let Some(pod) = self.pod(name) {
            let of = pod
                .fleet
                .as_ref()
                .and_then(|it| cluster.fleets.iter().find(|fleet| fleet.fleet == *it));
            self.resident(&pod, of)
        } else if cluster.nodes.iter().any(|node| *node.name == *node_name) {
            let summary = format!(
                "Node {node_name} is in none of fleetnode's groups, so fleetnode neither keeps nor removes it."
            );
            Answer { kind: "node", name: node_name.to_owned(), summary, ..Answer::default() }
        } else {
            let alike = cluster.fleets.iter().find(|it| it.fleet.name == name);
            return Err(match alike {
                Some(alike) => format!("a fleet needs its namespace; try {}", alike.fleet),
                None => format!(
                    "no node, group, followed fleet or pod is named {name:?}; give a fleet or a pod as NAMESPACE/NAME"
                ),
            });
        };
        answer.reasons.extend(self.scheduler.clone());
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
