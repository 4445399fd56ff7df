//! The FleetScaler resource. The CRD is generated from these types and their comments.

use std::collections::BTreeMap;

use fleetnode_core::policy::{Policy, Scheduling, SyncSpec};
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerBehavior, MetricSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kubernetes::slim::Target;

pub(crate) const API_VERSION: &str = "fleetnode.dev/v1alpha1";
pub(crate) const KIND: &str = "FleetScaler";
pub(crate) const CRD_NAME: &str = "fleetscalers.fleetnode.dev";

/// Leaves room for `fleetnode-` and `-primary` in the names of the objects that it owns.
pub(crate) const LONGEST_NAME: usize = 235;

/// The rule for the three fields that say what a FleetScaler does.
pub(crate) const ONE_MODE: &str = "set exactly one of policy and hpa, or only allocatedSelector";

pub(crate) type TextMap = BTreeMap<String, String>;

/// What to scale, and how. Set one of `policy` and `hpa`; or neither, to decide no count and only
/// keep the pods of `allocatedSelector`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// The workload: anything in this namespace that has `/scale`.
    pub(crate) scale_target_ref: TargetRef,
    /// Which of the target's pods are allocated. An Agones Fleet needs none.
    pub(crate) allocated_selector: Option<LabelSelector>,
    /// Lets a rollout replace allocated pods like any others. Otherwise it waits for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) rollouts_may_end_allocated: bool,
    /// How the replica count is decided: a FleetAutoscaler's policy, unchanged.
    pub(crate) policy: Option<Policy>,
    /// How often the policy is applied, or the target's activity is polled.
    #[serde(default)]
    pub(crate) sync: SyncSpec,
    /// Leaves the count to a HorizontalPodAutoscaler named `fleetnode-NAME`.
    pub(crate) hpa: Option<HpaSpec>,
    /// Marks for allocated pods or game servers that are in excess or outdated.
    pub(crate) allocation_overflow: Option<Overflow>,
    /// The bounds of a Flagger Canary's primary, where they differ from those of `hpa`.
    pub(crate) primary_replicas: Option<PrimaryReplicas>,
    /// Prefixes of the labels and annotations that the primary's HPA takes over; `*` is all.
    #[serde(default = "every_prefix")]
    #[schemars(length(max = 64))]
    pub(crate) primary_metadata_prefixes: Vec<String>,
    /// Whether deleting this object sets the target back to `status.originalReplicas`.
    #[serde(default)]
    pub(crate) restore_original_replicas: bool,
}

fn every_prefix() -> Vec<String> {
    vec!["*".to_owned()]
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetRef {
    #[serde(default = "apps_v1")]
    #[schemars(regex(pattern = r"^([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+$"))]
    pub(crate) api_version: String,
    #[serde(default = "deployment")]
    #[schemars(length(min = 1))]
    pub(crate) kind: String,
    #[schemars(length(min = 1, max = 253))]
    pub(crate) name: String,
}

impl TargetRef {
    pub(crate) fn target(&self) -> Target {
        Target::new(&self.api_version, &self.kind, &self.name)
    }
}

fn apps_v1() -> String {
    "apps/v1".to_owned()
}

fn deployment() -> String {
    "Deployment".to_owned()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HpaSpec {
    /// The fewest replicas of an active target.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub(crate) min_replicas: u32,
    /// The most replicas.
    #[schemars(range(min = 1))]
    pub(crate) max_replicas: u32,
    /// The count of an inactive target, below `minReplicas`. If unset, it never idles.
    pub(crate) idle_replicas: Option<u32>,
    /// How long the target must have been inactive before it idles.
    #[serde(default = "five_minutes")]
    pub(crate) cooldown_seconds: u32,
    /// The HPA's metrics. An External or Object metric above zero makes the target active.
    #[schemars(with = "Option<Vec<MetricSpec>>")]
    pub(crate) metrics: Option<Vec<Value>>,
    /// The HPA's behavior.
    #[schemars(with = "Option<HorizontalPodAutoscalerBehavior>")]
    pub(crate) behavior: Option<Value>,
}

fn one() -> u32 {
    1
}

fn five_minutes() -> u32 {
    300
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Overflow {
    /// Labels to merge in.
    pub(crate) labels: Option<TextMap>,
    /// Annotations to merge in.
    pub(crate) annotations: Option<TextMap>,
    /// `Packed` marks the emptiest nodes first, `Distributed` the oldest pods. If unset, a Fleet's
    /// own setting applies, and `Packed` to anything else.
    pub(crate) scheduling: Option<Scheduling>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PrimaryReplicas {
    #[schemars(range(min = 1))]
    pub(crate) min_replicas: Option<u32>,
    #[schemars(range(min = 1))]
    pub(crate) max_replicas: Option<u32>,
}

impl Spec {
    pub(crate) fn decides_count(&self) -> bool {
        self.policy.is_some() || self.hpa.is_some()
    }

    /// The least and the most replicas of a Canary's primary.
    pub(crate) fn primary_bounds(&self, hpa: &HpaSpec) -> (u32, u32) {
        let own = self.primary_replicas.unwrap_or_default();
        (own.min_replicas.unwrap_or(hpa.min_replicas), own.max_replicas.unwrap_or(hpa.max_replicas))
    }
}

/// What the controller last saw and did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// `Ready`, `Active` and `ScaleDownSafe`.
    #[serde(default)]
    pub(crate) conditions: Vec<Condition>,
    /// The generation that this status speaks of.
    pub(crate) observed_generation: Option<i64>,
    /// The target's `status.replicas`.
    pub(crate) current_replicas: Option<u32>,
    /// The count that the target was last set or found to have; unset while unable to scale.
    pub(crate) desired_replicas: Option<u32>,
    /// The allocated pods or game servers.
    pub(crate) allocated_replicas: Option<u32>,
    /// The target's count when this object took it over.
    pub(crate) original_replicas: Option<u32>,
    /// The target that `originalReplicas` was read from.
    pub(crate) scale_target: Option<String>,
    /// Whether the last sync succeeded.
    #[serde(default)]
    pub(crate) able_to_scale: bool,
    /// Whether one of the policy's bounds changed the count.
    #[serde(default)]
    pub(crate) scaling_limited: bool,
    /// When the controller last changed the count.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub(crate) last_scale_time: Option<Timestamp>,
    /// The policy's type, or `Chain:ID:TYPE`.
    pub(crate) last_applied_policy: Option<String>,
    /// The primary of the target's Canary, whose allocated pods are kept too.
    pub(crate) primary: Option<String>,
    /// With `rolloutsMayEndAllocated`, the revisions whose allocated pods may be deleted.
    pub(crate) outdated_revisions: Option<Vec<String>>,
    /// The Canary's `lastPromotedSpec` when the primary's HPA was last brought up to date.
    pub(crate) last_promoted_spec: Option<String>,
    /// The node groups that the target's replicas are planned on.
    pub(crate) node_groups: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) status: Truth,
    pub(crate) reason: String,
    pub(crate) message: String,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub(crate) last_transition_time: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Truth {
    True,
    False,
    Unknown,
}

pub(crate) const READY: &str = "Ready";
pub(crate) const ACTIVE: &str = "Active";
pub(crate) const SCALE_DOWN_SAFE: &str = "ScaleDownSafe";

/// The time as Kubernetes stores it.
pub(crate) fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

impl Status {
    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub(crate) fn remove(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition.kind != kind);
    }

    /// Sets a condition, and gives the time since which it has had that status.
    pub(crate) fn set(
        &mut self,
        kind: &str,
        status: Truth,
        reason: &str,
        message: &str,
    ) -> Timestamp {
        let unchanged = self.condition(kind).filter(|old| old.status == status);
        let since = unchanged.map_or_else(this_second, |old| old.last_transition_time);
        let new = Condition {
            kind: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message: clipped(message).to_owned(),
            last_transition_time: since,
        };
        match self.conditions.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = new,
            None => self.conditions.push(new),
        }
        since
    }
}

/// As much of a message as an Event may hold.
pub(crate) fn clipped(message: &str) -> &str {
    message.get(..message.floor_char_boundary(1024)).unwrap_or_default()
}
