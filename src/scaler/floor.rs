//! The lowest count that removes no allocated pod, and the budget that stops their eviction.

use std::sync::Arc;

use fleetnode_core::pod::Operator;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::costs;
use super::workload::{Workload, tally};
use crate::fleets::agones::is_fleet;
use crate::kubernetes::Name;
use crate::kubernetes::api::ApiError;
use crate::kubernetes::slim::Target;

/// How a kind of target picks the pods that a scale-down removes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Removal {
    /// It spares Allocated servers by itself.
    Agones,
    DeletionCost,
    /// From the highest ordinal down.
    Ordinals,
    Unknown,
}

impl Removal {
    pub(super) fn of(target: &Target) -> Self {
        match (&*target.group, &*target.kind) {
            _ if is_fleet(target) => Self::Agones,
            ("apps", "Deployment" | "ReplicaSet")
            | ("", "ReplicationController")
            | ("argoproj.io", "Rollout") => Self::DeletionCost,
            ("apps", "StatefulSet") => Self::Ordinals,
            _ => Self::Unknown,
        }
    }
}

/// A pod, as a scale-down sees it.
#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    name: Name,
    allocated: bool,
    wrong_cost: bool,
    /// The name of its ReplicaSet, if that is the target's.
    set: Option<String>,
    /// Scheduled, running, ready. A ReplicaSet removes the lowest first, whatever the costs.
    progress: (bool, bool, bool),
}

pub(super) fn ordinal(pod: &str) -> Option<u32> {
    pod.rsplit_once('-')?.1.parse().ok()
}

/// The lowest count that removes no allocated pod, and why it is no lower.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Floor {
    pub(super) replicas: u32,
    pub(super) why: &'static str,
}

impl Floor {
    /// The number of allocated pods, or a StatefulSet's count up to the last of them.
    fn of_allocated(removal: Removal, members: &[Member], first_ordinal: u32) -> Self {
        let allocated = members.iter().filter(|member| member.allocated);
        let last = allocated
            .clone()
            .filter_map(|member| ordinal(&member.name))
            .max()
            .filter(|_| removal == Removal::Ordinals);
        let through_last =
            last.map_or(0, |last| last.saturating_add(1).saturating_sub(first_ordinal));
        match tally(allocated) {
            count if count >= through_last => {
                Self { replicas: count, why: "that many pods are allocated" }
            }
            _ => Self { replicas: through_last, why: "the last pod is allocated" },
        }
    }

    /// Also allows for the allocated pods that a ReplicaSet would remove despite their cost.
    /// `rolling` tells of a rollout that the pods may not show.
    fn new(removal: Removal, members: &[Member], first_ordinal: u32, rolling: bool) -> Self {
        let least = Self::of_allocated(removal, members, first_ordinal);
        let allocated = members.iter().filter(|member| member.allocated);
        let first_to_go = allocated.min_by_key(|member| member.progress);
        let Some(first_to_go) = first_to_go.filter(|_| removal == Removal::DeletionCost) else {
            return least;
        };
        let mut sets = members.iter().filter_map(|member| member.set.as_ref());
        if rolling || sets.next().is_some_and(|first| sets.any(|set| set != first)) {
            // A Deployment shares a scale-down out among its ReplicaSets, with no look at the pods.
            return Self {
                replicas: u32::MAX,
                why: "a rollout is under way while pods are allocated",
            };
        }
        let behind = |member: &&Member| member.allocated || member.progress > first_to_go.progress;
        match tally(members.iter().filter(behind)) {
            kept if kept > least.replicas => Self {
                replicas: kept,
                why: "an allocated pod is not ready, and would go before the idle ones",
            },
            _ => least,
        }
    }
}

impl Workload<'_> {
    pub(super) fn removal(&self) -> Removal {
        Removal::of(&self.target)
    }

    /// The count below which it must not fall now. It never asks for more pods, but for those
    /// that are allocated.
    pub(super) fn floor(&self, members: &[Member]) -> Floor {
        let allocated = tally(members.iter().filter(|member| member.allocated));
        let rolling = allocated > 0 && self.is_rolling();
        let floor = Floor::new(self.removal(), members, self.first_ordinal(), rolling);
        Floor { replicas: floor.replicas.min(self.replicas).max(allocated), ..floor }
    }

    fn first_ordinal(&self) -> u32 {
        let objects = self.context.watches.read();
        objects.workload(&self.namespace.into(), &self.target).map_or(0, |it| it.first_ordinal)
    }

    /// Whether several of its ReplicaSets want pods, be it that one of them cannot create any.
    fn is_rolling(&self) -> bool {
        let objects = self.context.watches.read();
        let mut sets = objects.apps("ReplicaSet").filter(|set| {
            set.replicas > 0
                && *set.meta.namespace == *self.namespace
                && set.meta.owner.as_ref() == Some(&self.target)
        });
        sets.nth(1).is_some()
    }

    /// A Deployment's ReplicaSets have its name and a hash. Other pods may only share its labels.
    fn own_set(&self, owner: &str) -> Option<String> {
        (*owner.rsplit_once('-')?.0 == *self.target.name).then(|| owner.to_owned())
    }

    /// Its pods as the watch has them.
    pub(super) fn members(&self) -> Vec<Member> {
        let rule = self.cost_rule();
        let members = self.pods.iter().map(|pod| Member {
            name: pod.name.clone(),
            allocated: self.is_allocated(pod),
            wrong_cost: rule.as_ref().is_some_and(|rule| rule.is_wrong(pod)),
            set: pod.owner.as_ref().and_then(|owner| self.own_set(&owner.name)),
            progress: (pod.node.is_some(), pod.ready, pod.ready),
        });
        members.collect()
    }

    /// Its pods as the API server has them at this moment.
    pub(super) async fn fresh_members(&self) -> Result<Vec<Member>, ApiError> {
        let (Some(selector), Some(by)) = (&self.selector, self.allocated_by) else {
            return Ok(Vec::new());
        };
        let rule = self.cost_rule();
        let member = |pod: DynamicObject| {
            let status = &pod.data["status"];
            let over = status["phase"] == "Succeeded" || status["phase"] == "Failed";
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
            (!over && pod.metadata.deletion_timestamp.is_none()).then(|| Member {
                name: pod.name_any().as_str().into(),
                allocated: by.listed.matches(pod.labels()),
                wrong_cost: rule.as_ref().is_some_and(|rule| rule.change(&pod.metadata).is_some()),
                set: pod.owner_references().first().and_then(|owner| self.own_set(&owner.name)),
                progress: (
                    pod.data["spec"]["nodeName"].is_string(),
                    status["phase"] == "Running",
                    ready,
                ),
            })
        };
        self.context.client.pods(self.namespace).list(&selector.to_string(), member).await
    }

    /// Gives each pod the deletion cost that is due to it. Says whether any needed that.
    pub(super) async fn set_deletion_costs(&self, members: &[Member]) -> Result<bool, ApiError> {
        let Some(rule) = self.cost_rule() else { return Ok(false) };
        let wrong = members.iter().filter(|member| member.wrong_cost);
        let wrong: Vec<_> = wrong.map(|member| (Arc::clone(&rule), member.name.clone())).collect();
        let any = !wrong.is_empty();
        costs::correct(&self.context.client, wrong).await.map(|()| any)
    }

    /// The spec of a PodDisruptionBudget that lets none of its allocated pods be evicted.
    pub(super) fn disruption_budget(&self) -> Option<Value> {
        let (own, allocated) = (self.selector.as_ref()?, &self.allocated_by?.watched);
        let expressions = own.requirements().iter().chain(allocated.requirements()).map(|it| {
            match it.operator {
                Operator::In => json!({"key": it.key, "operator": "In", "values": it.values}),
                Operator::NotIn => json!({"key": it.key, "operator": "NotIn", "values": it.values}),
                Operator::DoesNotExist => json!({"key": it.key, "operator": "DoesNotExist"}),
                // A budget's selector cannot compare numbers.
                Operator::Exists | Operator::Gt | Operator::Lt => {
                    json!({"key": it.key, "operator": "Exists"})
                }
            }
        });
        Some(
            json!({"maxUnavailable": 0, "selector": {"matchExpressions": expressions.collect::<Vec<_>>()}}),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pod for each letter: `A` allocated, `i` idle, `U` and `u` the same but not ready,
    /// `p` idle and unscheduled, `n` idle in a newer ReplicaSet, `s` someone else's.
    fn floor(removal: Removal, pods: &str, first: u32) -> u32 {
        let member = |(letter, ordinal): (char, u32)| Member {
            name: format!("web-{ordinal}").as_str().into(),
            allocated: letter.is_uppercase(),
            set: (letter != 's').then(|| if letter == 'n' { "new" } else { "old" }.to_owned()),
            progress: (letter != 'p', letter != 'p', !"Uup".contains(letter)),
            ..Member::default()
        };
        Floor::new(
            removal,
            &pods.chars().zip(first..).map(member).collect::<Vec<_>>(),
            first,
            false,
        )
        .replicas
    }

    #[test]
    fn a_deployment_goes_no_lower_than_its_replica_set_is_sure_to_spare() {
        for (pods, expected) in
            [("iiin", 0), ("AiAiu", 2), ("AUiiup", 4), ("AUup", 2), ("Ain", u32::MAX), ("sAii", 1)]
        {
            assert_eq!(floor(Removal::DeletionCost, pods, 0), expected, "{pods}");
        }
    }

    #[test]
    fn a_stateful_set_stops_above_its_highest_allocated_ordinal() {
        assert_eq!(floor(Removal::Ordinals, "AiiAii", 0), 4);
        assert_eq!(floor(Removal::Ordinals, "AiiAii", 100), 4);
        assert_eq!(floor(Removal::Ordinals, "iii", 0), 0);
        assert_eq!(floor(Removal::Unknown, "AiiUii", 0), 2);
    }
}
