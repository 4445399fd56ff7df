//! Says, once for each step, what a run that is not dry would do.

use std::collections::BTreeMap;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::cluster::PodKind;
use fleetnode_core::planner::{GroupPlan, Move, NodeRef};

use super::{Executor, PlanView};

impl Executor {
    pub(super) async fn log_dry_run(&self, name: &GroupName, view: &PlanView) {
        let steps = view.group_plan(name).map(|plan| steps(plan, view)).unwrap_or_default();
        let state = self.groups.lock().entry(name.clone()).or_default().clone();
        let said = &mut state.lock().await.dry_run_steps;
        for (step, detail) in steps.iter().filter(|(step, _)| !said.contains(*step)) {
            let line = crate::output::plain(&format!("{step}{detail}"));
            tracing::info!(group = name.as_str(), "dry run: would {line}");
        }
        *said = steps.into_keys().collect();
    }
}

/// Each step, with the details that may change while it stays the same step.
pub(crate) fn steps(plan: &GroupPlan, view: &PlanView) -> BTreeMap<String, String> {
    let (GroupPlan { name: group, desired, target, retire, .. }, mut steps) =
        (plan, BTreeMap::new());
    if target > desired {
        let step = format!("raise {group} from {desired} to {target} nodes");
        steps.insert(step, format!(": {}", plan.reasons));
    }
    for NodeRef { name, .. } in &retire.open {
        steps.insert(format!("open node {name} again"), String::new());
    }
    // A dry run closes nothing, so no later plan has the steps that follow.
    for NodeRef { name, instance, cause, .. } in &retire.close {
        let node = view.group(group).and_then(|it| view.node(it.instance(instance)?));
        let pods = node.map_or(&[][..], |node| &node.pods);
        let sessions = pods.iter().filter(|pod| pod.kind == PodKind::Session).count();
        let idle = pods.iter().filter(|pod| pod.ready && pod.fleet.is_some()).count();
        let rest = format!(
            " as {cause}, move its idle replicas ({idle}), mark and wait for its sessions \
             ({sessions}), evict its other pods, and terminate {instance}"
        );
        steps.insert(format!("close node {name}"), rest);
    }
    for Move { node, fleet, keep } in &retire.moves {
        let step = format!(
            "move idle replicas of {}/{} off node {}",
            fleet.namespace, fleet.name, node.name
        );
        steps.insert(step, format!(", leaving {keep}"));
    }
    for NodeRef { name, cause, .. } in &retire.awaiting_room {
        let when = format!(" as {cause}, once ready nodes have room for its pods");
        steps.insert(format!("replace node {name}"), when);
    }
    for NodeRef { name, .. } in &retire.evict {
        steps.insert(format!("evict the pods of node {name}"), String::new());
    }
    for NodeRef { name, instance, .. } in retire.finish.iter().chain(&retire.renew) {
        steps
            .insert(format!("evict the pods of node {name}"), format!(" and terminate {instance}"));
    }
    steps
}
