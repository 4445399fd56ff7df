//! The `ScaleDownSafe` condition, and whether the admission policy that it rests on is in force.
//!
//! The chart's policy refuses a workload controller's deletion of an allocated pod. That it exists
//! proves little: the API server ignores it while it does not know the CRD, or has the plugin off.
//! So the policy also refuses a dry-run deletion of the FleetScaler's budget, which is the probe.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::api::DeleteParams;
use serde_json::Value;
use tokio::time::Instant;

use super::controller::Context;
use super::floor::Removal;
use super::record::Identity;
use super::resize::Held;
use super::triggers::digest;
use super::workload::Workload;
use crate::fleets::fleet_scaler::resource::{KIND, SCALE_DOWN_SAFE, Status, Truth};
use crate::kubernetes::Revisions;
use crate::kubernetes::api::ApiError;
use crate::kubernetes::slim::Pod;

/// What the policy answers the probe with.
const PROBE_REFUSED: &str = "allocated pods are kept";

/// API servers take up a changed policy within a second, so an earlier probe may meet the old one.
pub(super) const SETTLE: Duration = Duration::from_secs(3);

/// An API server learns of a new CRD within 30 s.
const STARTING: Duration = Duration::from_secs(60);

/// The labels by which the policy tells a pod's revision, in the order that it tries them.
const REVISION_LABELS: [&str; 3] =
    ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Admission {
    InForce,
    NotInForce,
    NotInstalled,
    Unreadable,
}

/// What one worker knows of the policy. Once that is found in force, nothing more is sent until
/// it or its binding changes.
#[derive(Default)]
pub(super) struct Probe {
    /// A digest of the policies and bindings, and when it was first seen.
    seen: Option<(u64, Instant)>,
    confirmed: bool,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn selects_all(selector: &Value) -> bool {
    selector.as_object().is_none_or(|fields| fields.is_empty())
}

/// Whether a policy's or a binding's match rules leave pods out, which the probe would not notice.
fn leaves_pods_out(matching: &Value) -> bool {
    let has_pods = |rule: &Value| {
        items(&rule["resources"]).any(|it| it == "pods") && rule["resourceNames"].is_null()
    };
    let rules = &matching["resourceRules"];
    !selects_all(&matching["objectSelector"])
        || !matching["excludeResourceRules"].is_null()
        || !(rules.is_null() || items(rules).any(has_pods))
}

impl Probe {
    pub(super) async fn check(
        &mut self,
        context: &Context,
        id: &Identity,
    ) -> Result<Admission, ApiError> {
        if !(context.policies.loaded().await && context.bindings.loaded().await) {
            return Ok(Admission::Unreadable);
        }
        let (mut versions, mut by_namespace) = (BTreeSet::new(), false);
        for binding in context.bindings.store.state() {
            let (bound, name) = (&binding.data["spec"], &binding.data["spec"]["policyName"]);
            let Some(policy) =
                context.policies.store.find(|it| *name == kube::ResourceExt::name_any(it))
            else {
                continue;
            };
            let matching = [&policy.data["spec"]["matchConstraints"], &bound["matchResources"]];
            if policy.data["spec"]["paramKind"]["kind"] == KIND
                && items(&bound["validationActions"]).any(|action| action == "Deny")
                && !matching.into_iter().any(leaves_pods_out)
            {
                let both = [&policy.metadata, &binding.metadata];
                versions.insert(digest(both.map(|it| (&it.uid, it.generation))));
                by_namespace |= matching.iter().any(|it| !selects_all(&it["namespaceSelector"]));
            }
        }
        if versions.is_empty() {
            *self = Self::default();
            return Ok(Admission::NotInstalled);
        }
        let version = digest(versions);
        let seen = self.seen.filter(|(known, _)| *known == version);
        if seen.is_some() && self.confirmed {
            return Ok(Admission::InForce);
        }
        let (_, since) = *self.seen.insert(seen.unwrap_or((version, Instant::now())));
        let settled = since.elapsed() >= SETTLE;
        self.confirmed = false;

        let budgets = context.client.api(&context.budgets.resource, &id.namespace);
        match budgets.delete(&id.owned_name(""), &DeleteParams::default().dry_run()).await {
            Err(error) if error.message.contains(PROBE_REFUSED) => {
                // Namespaces' labels are not watched.
                self.confirmed = settled && !by_namespace;
                Ok(Admission::InForce)
            }
            Err(error) if error.is_transient() => Err(error),
            _ => Ok(Admission::NotInForce),
        }
    }

    /// Whether the answer may be about to change by itself.
    pub(super) fn is_unsettled(&self) -> bool {
        !self.confirmed && self.seen.is_some_and(|(_, since)| since.elapsed() < STARTING)
    }
}

fn revision(pod: &Pod) -> Option<&str> {
    REVISION_LABELS.iter().find_map(|key| pod.labels.get(key))
}

impl Workload<'_> {
    /// The revisions of its pods that a rollout is replacing.
    pub(super) fn outdated_revisions(&self) -> BTreeSet<String> {
        let objects = self.context.watches.read();
        let revisions = Revisions::new(&objects);
        let outdated = self.pods.iter().filter(|pod| revisions.is_outdated(pod));
        outdated.filter_map(|pod| revision(pod)).map(str::to_owned).collect()
    }

    /// A ReplicaSet that it adopted, which the policy cannot know for its own by the name.
    fn adopted_replica_set(&self) -> Option<String> {
        let objects = self.context.watches.read();
        let adopted = self.pods.iter().filter_map(|pod| {
            let set = &objects.workload(&pod.namespace, pod.owner.as_ref()?)?.meta;
            let expected = format!("{}-{}", self.target.name, revision(pod).unwrap_or_default());
            (set.owner.as_ref() == Some(&self.target) && *set.name != *expected)
                .then_some(&set.name)
        });
        adopted.map(|name| name.to_string()).min()
    }

    /// Says in a condition how allocated pods are kept, or why they may not be.
    pub(super) fn report_safety(&self, status: &mut Status, admission: Admission, held: Held) {
        const POLICY: &str = "the admission policy that keeps allocated pods";
        let (truth, mut reason, mut message) = match (self.removal(), admission) {
            (Removal::Agones, _) => {
                (Truth::True, "Agones", "Agones spares Allocated servers".into())
            }
            _ if self.allocated_by.is_none() => return status.remove(SCALE_DOWN_SAFE),
            (Removal::Unknown, _) => {
                let message =
                    format!("a {} picks for itself which pods to remove", self.target.kind);
                (Truth::False, "UnknownRemovalOrder", message)
            }
            (_, Admission::Unreadable) => {
                let rules = "validatingadmissionpolicies and their bindings";
                let message =
                    format!("cannot look for {POLICY}; let fleetnode list and watch {rules}");
                (Truth::Unknown, "AdmissionPolicyUnreadable", message)
            }
            (_, Admission::NotInstalled) => {
                let remedy = "the chart installs it with fleetScalers.admissionPolicy";
                let message =
                    format!("{POLICY} is missing, or not bound to deny for all pods; {remedy}");
                (Truth::False, "NoAdmissionPolicy", message)
            }
            (_, Admission::NotInForce) => {
                let message =
                    format!("{POLICY} is installed, but the API server does not apply it here");
                (Truth::False, "AdmissionPolicyNotInForce", message)
            }
            (_, Admission::InForce) => match self.adopted_replica_set() {
                Some(set) => {
                    let message = format!("{POLICY} does not cover the adopted ReplicaSet {set}");
                    (Truth::False, "AdoptedReplicaSet", message)
                }
                None => {
                    let message =
                        "the API server refuses to let a scale-down delete an allocated pod";
                    (Truth::True, "AdmissionPolicy", message.into())
                }
            },
        };
        if let Some(why) = held {
            message = format!("held at {} replicas, since {why}; {message}", self.replicas);
            reason = if truth == Truth::True { "Held" } else { reason };
        }
        status.set(SCALE_DOWN_SAFE, truth, reason, &message);
    }
}
