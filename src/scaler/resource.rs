//! The FleetScaler resource. The CRD is generated from these types and their comments.

use std::collections::BTreeMap;

use fleetnode_core::policy::{Policy, Scheduling, SyncSpec};
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerBehavior, MetricSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const API_VERSION: &str = "fleetnode.dev/v1alpha1";
pub(super) const KIND: &str = "FleetScaler";
pub(super) const PLURAL: &str = "fleetscalers";
pub(super) const CRD_NAME: &str = "fleetscalers.fleetnode.dev";

/// Leaves room for `fleetnode-` and `-primary` in the names of the objects that it owns.
pub(super) const LONGEST_NAME: usize = 235;

pub(super) type TextMap = BTreeMap<String, String>;

/// What to scale, and how. Set exactly one of `policy` and `hpa`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// The workload: anything in this namespace that has `/scale`.
    pub(super) scale_target_ref: TargetRef,
    /// Which of the target's pods are allocated. An Agones Fleet needs none.
    pub(super) allocated_selector: Option<LabelSelector>,
    /// How the replica count is decided: a FleetAutoscaler's policy, unchanged.
    pub(super) policy: Option<Policy>,
    /// How often the policy is applied, or the target's activity is polled.
    #[serde(default)]
    pub(super) sync: SyncSpec,
    /// Leaves the count to a HorizontalPodAutoscaler named `fleetnode-NAME`.
    pub(super) hpa: Option<HpaSpec>,
    /// Marks for allocated pods or game servers that are in excess or outdated.
    pub(super) allocation_overflow: Option<Overflow>,
    /// The bounds of a Flagger Canary's primary, where they differ from those of `hpa`.
    pub(super) primary_replicas: Option<PrimaryReplicas>,
    /// Prefixes of the labels and annotations that the primary's HPA takes over; `*` is all.
    #[serde(default = "every_prefix")]
    #[schemars(length(max = 64))]
    pub(super) primary_metadata_prefixes: Vec<String>,
    /// Whether deleting this object sets the target back to `status.originalReplicas`.
    #[serde(default)]
    pub(super) restore_original_replicas: bool,
}

fn every_prefix() -> Vec<String> {
    vec!["*".to_owned()]
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TargetRef {
    #[serde(default = "apps_v1")]
    #[schemars(regex(pattern = r"^([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+$"))]
    pub(super) api_version: String,
    #[serde(default = "deployment")]
    #[schemars(length(min = 1))]
    pub(super) kind: String,
    #[schemars(length(min = 1, max = 253))]
    pub(super) name: String,
}

fn apps_v1() -> String {
    "apps/v1".to_owned()
}

fn deployment() -> String {
    "Deployment".to_owned()
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct HpaSpec {
    /// The fewest replicas of an active target.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub(super) min_replicas: u32,
    /// The most replicas.
    #[schemars(range(min = 1))]
    pub(super) max_replicas: u32,
    /// The count of an inactive target, below `minReplicas`. If unset, it never idles.
    pub(super) idle_replicas: Option<u32>,
    /// How long the target must have been inactive before it idles.
    #[serde(default = "five_minutes")]
    pub(super) cooldown_seconds: u32,
    /// The HPA's metrics. An External or Object metric above zero makes the target active.
    #[schemars(with = "Option<Vec<MetricSpec>>")]
    pub(super) metrics: Option<Vec<Value>>,
    /// The HPA's behavior.
    #[schemars(with = "Option<HorizontalPodAutoscalerBehavior>")]
    pub(super) behavior: Option<Value>,
}

fn one() -> u32 {
    1
}

fn five_minutes() -> u32 {
    300
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct Overflow {
    /// Labels to merge in.
    pub(super) labels: Option<TextMap>,
    /// Annotations to merge in.
    pub(super) annotations: Option<TextMap>,
    /// `Packed` marks the emptiest nodes first, `Distributed` the oldest pods. If unset, a Fleet's
    /// own setting applies, and `Packed` to anything else.
    pub(super) scheduling: Option<Scheduling>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PrimaryReplicas {
    #[schemars(range(min = 1))]
    pub(super) min_replicas: Option<u32>,
    #[schemars(range(min = 1))]
    pub(super) max_replicas: Option<u32>,
}

impl Spec {
    /// The least and the most replicas of a Canary's primary.
    pub(super) fn primary_bounds(&self, hpa: &HpaSpec) -> (u32, u32) {
        let own = self.primary_replicas.unwrap_or_default();
        (own.min_replicas.unwrap_or(hpa.min_replicas), own.max_replicas.unwrap_or(hpa.max_replicas))
    }
}

/// What the controller last saw and did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    /// `Ready`, `Active` and `ScaleDownSafe`.
    #[serde(default)]
    pub(super) conditions: Vec<Condition>,
    /// The generation that this status speaks of.
    pub(super) observed_generation: Option<i64>,
    /// The target's `status.replicas`.
    pub(super) current_replicas: Option<u32>,
    /// The count that the target was last set or found to have; unset while unable to scale.
    pub(super) desired_replicas: Option<u32>,
    /// The allocated pods or game servers.
    pub(super) allocated_replicas: Option<u32>,
    /// The target's count when this object took it over.
    pub(super) original_replicas: Option<u32>,
    /// The target that `originalReplicas` was read from.
    pub(super) scale_target: Option<String>,
    /// Whether the last sync succeeded.
    #[serde(default)]
    pub(super) able_to_scale: bool,
    /// Whether one of the policy's bounds changed the count.
    #[serde(default)]
    pub(super) scaling_limited: bool,
    /// When the controller last changed the count.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub(super) last_scale_time: Option<Timestamp>,
    /// The policy's type, or `Chain:ID:TYPE`.
    pub(super) last_applied_policy: Option<String>,
    /// The Canary's `lastPromotedSpec` when the primary's HPA was last brought up to date.
    pub(super) last_promoted_spec: Option<String>,
    /// The node groups that the target's replicas are planned on.
    pub(super) node_groups: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) status: Truth,
    pub(super) reason: String,
    pub(super) message: String,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub(super) last_transition_time: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Truth {
    True,
    False,
    Unknown,
}

pub(super) const READY: &str = "Ready";
pub(super) const ACTIVE: &str = "Active";
pub(super) const SCALE_DOWN_SAFE: &str = "ScaleDownSafe";

/// The time as Kubernetes stores it.
pub(super) fn this_second() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

impl Status {
    pub(super) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Sets a condition, and gives the time since which it has had that status.
    pub(super) fn set(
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
pub(super) fn clipped(message: &str) -> &str {
    message.get(..message.floor_char_boundary(1024)).unwrap_or_default()
}
