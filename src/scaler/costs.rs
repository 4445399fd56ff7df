//! Deletion costs, which make a ReplicaSet remove idle pods first. They follow the pod watch.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::ObjectMeta;
use kube::core::SelectorExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::check::Allocated;
use super::client::{Client, RETRIES, lost_race};
use super::controller::Context;
use crate::fleets::fleet_scaler::resource::Overflow;
use crate::kubernetes::api::{ApiError, found};
use crate::kubernetes::slim::{Pod, Target};
use crate::kubernetes::{Name, Selector, SelectorIndex};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// On a pod whose cost is fleetnode's: the cost to go back to, or nothing.
const OWN_COST: &str = "fleetnode.dev/own-deletion-cost";

/// The cost of an allocated pod, which no cost of a user's can exceed.
const ALLOCATED: i32 = i32::MAX;

/// The cost of an idle pod that was marked to wind down, and so takes no new work.
const MARKED: i32 = -i32::MAX;

/// The least time between two passes over the pods.
const PAUSE: Duration = Duration::from_millis(50);

/// What decides the costs of one workload's pods.
pub(super) struct CostRule {
    pub(super) namespace: Name,
    pub(super) selector: Selector,
    pub(super) allocated: Allocated,
    pub(super) overflow: Option<Overflow>,
}

fn due(allocated: bool, marked: bool) -> Option<i32> {
    allocated.then_some(ALLOCATED).or(marked.then_some(MARKED))
}

fn is_ours(cost: Option<i32>) -> bool {
    matches!(cost, Some(ALLOCATED | MARKED))
}

fn annotation<'a>(pod: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    pod.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Whether fleetnode has noted the pod's own cost, as it does when it sets one.
pub(super) fn has_own_cost_noted(pod: &ObjectMeta) -> bool {
    annotation(pod, OWN_COST).is_some()
}

/// The change of annotations that gives a pod this cost, or its own back; none if it has it.
pub(super) fn cost_change(pod: &ObjectMeta, due: Option<i32>) -> Option<Value> {
    let cost = annotation(pod, COST).and_then(|cost| cost.parse().ok());
    let own = annotation(pod, if is_ours(cost) { OWN_COST } else { COST });
    match due {
        Some(due) => (cost != Some(due))
            .then(|| json!({COST: due.to_string(), OWN_COST: own.unwrap_or_default()})),
        None => (is_ours(cost) || has_own_cost_noted(pod))
            .then(|| json!({COST: own.filter(|own| !own.is_empty()), OWN_COST: null})),
    }
}

impl CostRule {
    fn due(&self, pod: &Pod) -> Option<i32> {
        let marked = self.overflow.as_ref().is_some_and(|marks| marks.is_on_pod(pod));
        due(self.allocated.watched.matches(&pod.labels), marked)
    }

    /// Whether a pod of the watch needs another cost.
    pub(super) fn is_wrong(&self, pod: &Pod) -> bool {
        self.due(pod) != pod.deletion_cost.filter(|cost| is_ours(Some(*cost)))
    }

    /// The change that a pod needs which was just read.
    pub(super) fn change(&self, pod: &ObjectMeta) -> Option<Value> {
        let allocated = self.allocated.listed.matches(&pod.labels.clone().unwrap_or_default());
        cost_change(pod, due(allocated, self.overflow.as_ref().is_some_and(|it| it.is_in(pod))))
    }

    /// Reads a pod first, since the watch may be behind and does not keep the pod's own cost.
    async fn correct(&self, client: &Client, name: &str) -> Result<(), ApiError> {
        let (pods, mut retries) = (client.pods(&self.namespace), 0..RETRIES);
        loop {
            let Some(pod) = found(pods.get(name).await)? else { return Ok(()) };
            let Some(annotations) = self.change(&pod.metadata) else { return Ok(()) };
            let version = pod.metadata.resource_version;
            let patch =
                json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
            let result = found(pods.patch(name, &patch).await).map(drop);
            if !lost_race(&result) || retries.next().is_none() {
                return result;
            }
        }
    }
}

/// Corrects the cost of each of these pods. One that fails does not stop the others.
pub(super) async fn correct(
    client: &Client,
    pods: Vec<(Arc<CostRule>, Name)>,
) -> Result<(), ApiError> {
    let patches: Vec<_> = pods.iter().map(|(rule, name)| rule.correct(client, name)).collect();
    stream::iter(patches).buffer_unordered(8).collect::<Vec<_>>().await.into_iter().collect()
}

/// The rules of all workloads. Each is followed for as long as its worker holds it.
#[derive(Default)]
pub(super) struct Costs(Mutex<HashMap<(Name, Target), Weak<CostRule>>>);

impl Costs {
    pub(super) fn insert(&self, target: &Target, rule: &Arc<CostRule>) {
        self.0.lock().insert((rule.namespace.clone(), target.clone()), Arc::downgrade(rule));
    }
}

/// Keeps the costs right between syncs, since an HPA scales down without warning.
pub(super) async fn follow(context: &Context) {
    let mut changes = context.watches.changes();
    while changes.changed().await.is_ok() {
        let started = Instant::now();
        let wrong = wrong_costs(context);
        // However many pods there are, this takes a twentieth of a core at most.
        let pause = PAUSE.max(started.elapsed() * 20);
        if let Err(error) = correct(&context.client, wrong).await {
            // The next sync meets the same error, and puts it in the status.
            tracing::debug!(%error, "cannot set a deletion cost");
            changes.mark_changed();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        tokio::time::sleep_until(started + pause).await;
    }
}

fn wrong_costs(context: &Context) -> Vec<(Arc<CostRule>, Name)> {
    let mut rules = Vec::new();
    context.costs.0.lock().retain(|_, rule| rule.upgrade().map(|it| rules.push(it)).is_some());
    let objects = context.watches.read();
    let mut index = SelectorIndex::new();
    rules.iter().for_each(|rule| index.insert(&rule.namespace, &rule.selector, rule));
    let pods = index.namespaces().flat_map(|namespace| objects.pods.within(namespace));
    let wrong = pods.filter(|pod| !pod.deleting).filter_map(|pod| {
        // Where selectors overlap, a pod that any of them calls allocated is.
        let matching = index.matching(&pod.namespace, &pod.labels).into_iter();
        let rule = matching.max_by_key(|rule| rule.due(pod))?;
        rule.is_wrong(pod).then(|| (Arc::clone(rule), pod.name.clone()))
    });
    wrong.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_own_cost_comes_back() {
        for own in [json!({}), json!({COST: "-5"})] {
            let mut annotations = own.clone();
            for due in [Some(ALLOCATED), Some(MARKED), None] {
                let pod = |it: &Value| serde_json::from_value(json!({"annotations": it})).unwrap();
                let change = cost_change(&pod(&annotations), due).unwrap();
                json_patch::merge(&mut annotations, &change);
                assert_eq!(cost_change(&pod(&annotations), due), None);
                assert!(due.is_none_or(|due| annotations[COST] == *due.to_string()));
            }
            assert_eq!(annotations, own);
        }
    }
}
