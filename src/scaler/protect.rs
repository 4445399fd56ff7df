//! How allocated pods are kept through a scale-down or an eviction.

use fleetnode_core::pod::Operator;
use futures::{StreamExt, TryStreamExt, stream};
use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{ApiError, found};
use super::resource::TextMap;
use super::rivals::is_fleet;
use super::workload::{Workload, tally};
use crate::kubernetes::slim::Target;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The cost of an allocated pod, which no cost of a user's can exceed.
const ALLOCATED_COST: i32 = i32::MAX;

/// The cost of an idle pod that was marked to wind down, and so takes no new work.
const SPENT_COST: i32 = -i32::MAX;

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
            ("apps", "Deployment" | "ReplicaSet") | ("", "ReplicationController") => {
                Self::DeletionCost
            }
            ("apps", "StatefulSet") => Self::Ordinals,
            _ => Self::Unknown,
        }
    }
}

/// A pod, as a scale-down sees it.
#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    name: String,
    allocated: bool,
    marked: bool,
    cost: Option<i32>,
    /// The name of its ReplicaSet, if that is the target's.
    set: Option<String>,
    /// Scheduled, running, ready. A ReplicaSet removes the lowest first, whatever the costs.
    progress: (bool, bool, bool),
}

impl Member {
    /// The cost that it should have. One that is not fleetnode's stays on an idle pod.
    fn due_cost(&self) -> Option<i32> {
        match (self.allocated, self.marked) {
            (true, _) => Some(ALLOCATED_COST),
            (_, true) => Some(SPENT_COST),
            _ => self.cost.filter(|cost| ![ALLOCATED_COST, SPENT_COST].contains(cost)),
        }
    }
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
    pub(super) async fn floor(&self, members: &[Member]) -> Result<Floor, ApiError> {
        let first = self.first_ordinal(members).await?;
        let allocated = tally(members.iter().filter(|member| member.allocated));
        let floor = Floor::new(self.removal(), members, first, allocated > 0 && self.is_rolling());
        Ok(Floor { replicas: floor.replicas.min(self.replicas).max(allocated), ..floor })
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
        let members = self.pods.iter().map(|pod| Member {
            name: pod.name.to_string(),
            allocated: self.is_allocated(pod),
            cost: pod.deletion_cost,
            marked: self.overflow.is_some_and(|overflow| overflow.is_on_pod(pod)),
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
        let path = self.pods_path().with("labelSelector", selector.to_string());
        let list = self.context.api.get(&path).await?;
        let member = |pod: &Value| {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            let over = status["phase"] == "Succeeded" || status["phase"] == "Failed";
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
            let labels = TextMap::deserialize(&metadata["labels"]).unwrap_or_default();
            (!over && metadata["deletionTimestamp"].is_null()).then(|| Member {
                name: metadata["name"].as_str().unwrap_or_default().to_owned(),
                allocated: by.listed.matches(&labels),
                cost: metadata["annotations"][DELETION_COST]
                    .as_str()
                    .and_then(|cost| cost.parse().ok()),
                marked: self.overflow.is_some_and(|overflow| overflow.is_in(metadata)),
                set: metadata["ownerReferences"][0]["name"]
                    .as_str()
                    .and_then(|it| self.own_set(it)),
                progress: (
                    pod["spec"]["nodeName"].is_string(),
                    status["phase"] == "Running",
                    ready,
                ),
            })
        };
        Ok(list["items"].as_array().into_iter().flatten().filter_map(member).collect())
    }

    /// The ordinal of a StatefulSet's first pod, where it matters.
    async fn first_ordinal(&self, members: &[Member]) -> Result<u32, ApiError> {
        if self.removal() != Removal::Ordinals || !members.iter().any(|member| member.allocated) {
            return Ok(0);
        }
        Ok(super::workload::count(&self.object().await?["spec"]["ordinals"]["start"]))
    }

    /// Gives each pod the deletion cost that is due to it. Says whether any needed that.
    pub(super) async fn set_deletion_costs(&self, members: &[Member]) -> Result<bool, ApiError> {
        if self.removal() != Removal::DeletionCost || self.allocated_by.is_none() {
            return Ok(false);
        }
        let wrong = members.iter().filter(|member| member.cost != member.due_cost());
        let patches: Vec<_> = wrong.map(|member| self.set_deletion_cost(member)).collect();
        let any = !patches.is_empty();
        stream::iter(patches).buffer_unordered(8).try_collect::<()>().await.map(|()| any)
    }

    async fn set_deletion_cost(&self, member: &Member) -> Result<(), ApiError> {
        let cost = member.due_cost().map(|cost| cost.to_string());
        let patch = json!({"metadata": {"annotations": {DELETION_COST: cost}}});
        found(self.context.api.patch(&self.pods_path().join(&member.name), &patch).await).map(drop)
    }

    /// The spec of a PodDisruptionBudget that lets none of its allocated pods be evicted.
    pub(super) fn disruption_budget(&self) -> Option<Value> {
        let (own, allocated) = (self.selector.as_ref()?, &self.allocated_by?.watched);
        let expressions = own.requirements().iter().chain(allocated.requirements()).map(|it| {
            let mut expression = json!({"key": it.key, "operator": format!("{:?}", it.operator)});
            if matches!(it.operator, Operator::In | Operator::NotIn) {
                expression["values"] = json!(it.values);
            }
            expression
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
            name: format!("web-{ordinal}"),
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
