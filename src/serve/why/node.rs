//! What keeps a node.

use fleetnode_core::planner::NodeReport;
use fleetnode_core::time::{elapsed, format_duration};
use jiff::Timestamp;

use super::{Answer, NodeFacts, Sources};
use crate::fleets::Watches;

impl Sources<'_> {
    pub(super) fn node(&self, node: NodeReport) -> Answer {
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
        let settings = &self.view.settings;
        let causes = self.view.group(group).map(|it| settings.retire.for_group(it));
        let remedies = node
            .kept_by
            .iter()
            .map(|it| it.remedy(node.retiring.is_some(), causes.unwrap_or_default(), settings));
        let mut changes: Vec<_> = remedies.map(|it| it.replace("GROUP", group.as_str())).collect();
        changes.dedup();
        if node.kept_by.is_empty() {
            reasons.push("Nothing keeps it.".to_owned());
            changes.push(match node.retiring {
                Some(_) => "fleetnode terminates it as soon as the group can spare it.".to_owned(),
                None => self.who_removes(),
            });
        }
        let here = |watches: &Watches| {
            watches.residents(|pod| !pod.daemon && pod.node.as_deref() == Some(&**name))
        };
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

    fn ago(&self, then: Timestamp) -> String {
        format!("{then:.0} ({} ago)", format_duration(elapsed(then, self.now)))
    }
}
