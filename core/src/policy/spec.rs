//! The `policy` and `sync` blocks of a FleetAutoscaler or FleetScaler, as they are written.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the replica count is decided. Only the block that `type` names counts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Policy {
    /// The name of this chain entry, unique in its chain.
    pub id: Option<String>,
    /// Which of the blocks applies.
    #[serde(rename = "type")]
    pub kind: PolicyType,
    /// Keeps spare replicas beside the allocated ones.
    pub buffer: Option<BufferPolicy>,
    /// Keeps spare capacity in a counter of an Agones Fleet.
    pub counter: Option<CapacityPolicy>,
    /// Keeps spare capacity in a list of an Agones Fleet.
    pub list: Option<CapacityPolicy>,
    /// Asks an HTTP server for the count.
    pub webhook: Option<Endpoint>,
    /// Asks an Extism plugin for the count.
    pub wasm: Option<WasmPolicy>,
    /// Applies a policy at set times.
    pub schedule: Option<Box<SchedulePolicy>>,
    /// Applies the first entry that is active and does not fail.
    pub chain: Option<Vec<Policy>>,
}

/// The kinds of policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum PolicyType {
    #[default]
    Buffer,
    Counter,
    List,
    Webhook,
    Wasm,
    Schedule,
    Chain,
}

impl fmt::Display for PolicyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Buffer => "Buffer",
            Self::Counter => "Counter",
            Self::List => "List",
            Self::Webhook => "Webhook",
            Self::Wasm => "Wasm",
            Self::Schedule => "Schedule",
            Self::Chain => "Chain",
        })
    }
}

/// A number, or a percentage of the total such as `20%`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a whole number or a percentage such as 20%")]
pub enum BufferSize {
    Count(i64),
    Percent(String),
}

/// Spare replicas, within bounds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BufferPolicy {
    /// The spare replicas: a number, or a percentage of all replicas from 1% to 99%.
    pub buffer_size: BufferSize,
    /// The fewest replicas.
    #[serde(default)]
    pub min_replicas: i32,
    /// The most replicas.
    pub max_replicas: i32,
}

/// Spare capacity in a counter or list, within bounds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CapacityPolicy {
    /// The counter's or list's name in the Fleet's template.
    pub key: String,
    /// The spare capacity: a number, or a percentage of all capacity from 1% to 99%.
    pub buffer_size: BufferSize,
    /// The least capacity of the whole Fleet.
    #[serde(default)]
    pub min_capacity: i64,
    /// The most capacity of the whole Fleet.
    pub max_capacity: i64,
}

/// An HTTP address: either `url` or `service`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Endpoint {
    /// An http or https URL.
    pub url: Option<String>,
    /// A Service in the cluster; reached by https if `caBundle` is set.
    pub service: Option<Service>,
    /// Base64 of the PEM certificates to trust, in place of the system's.
    pub ca_bundle: Option<String>,
}

impl Endpoint {
    /// The base64 of the certificates to trust, if there are any.
    pub fn roots(&self) -> Option<&str> {
        self.ca_bundle.as_deref().filter(|bundle| !bundle.is_empty())
    }

    /// The URL to call.
    pub fn address(&self) -> String {
        let Some(service) = &self.service else {
            return self.url.clone().unwrap_or_default();
        };
        let scheme = if self.roots().is_some() { "https" } else { "http" };
        let namespace = service.namespace.as_deref().filter(|name| !name.is_empty());
        format!(
            "{scheme}://{}.{}.svc:{}/{}",
            service.name,
            namespace.unwrap_or("default"),
            service.port.unwrap_or(8000),
            service.path.as_deref().unwrap_or_default().trim_start_matches('/'),
        )
    }
}

/// A Kubernetes Service.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Service {
    /// The Service's name.
    pub name: String,
    /// Its namespace; `default` if unset.
    pub namespace: Option<String>,
    /// The path of the request.
    pub path: Option<String>,
    /// Its port; 8000 if unset.
    pub port: Option<i32>,
}

/// An Extism plugin that answers as a webhook does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WasmPolicy {
    /// The export to call.
    #[serde(default = "default_function")]
    pub function: String,
    /// Values that the plugin can read.
    pub config: Option<BTreeMap<String, String>>,
    /// Where the module comes from.
    pub from: WasmSource,
    /// The module's SHA-256, in hex.
    pub hash: Option<String>,
}

fn default_function() -> String {
    "scale".to_owned()
}

/// Where a module is downloaded from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WasmSource {
    /// The address to GET it from.
    pub url: Endpoint,
}

/// A policy and the times at which it applies.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulePolicy {
    /// The dates outside which it never applies.
    pub between: Option<Between>,
    /// When it applies within those dates; always, if unset.
    pub active_period: Option<ActivePeriod>,
    /// What applies then.
    pub policy: Policy,
}

/// A span of time, both ends included.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Between {
    /// An RFC 3339 time.
    pub start: Option<String>,
    /// An RFC 3339 time.
    pub end: Option<String>,
}

/// A recurring window.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ActivePeriod {
    /// The IANA time zone of `startCron`; UTC if unset.
    pub timezone: Option<String>,
    /// A five-field cron line. The window opens 90 seconds before each firing.
    pub start_cron: Option<String>,
    /// How long after the firing it closes, such as `1h30m`; never, if unset.
    pub duration: Option<String>,
}

/// How often the policy is applied.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SyncSpec {
    /// The kind of timer.
    #[serde(rename = "type", default)]
    pub kind: SyncType,
    /// The timer's period.
    pub fixed_interval: Option<FixedInterval>,
}

/// The kinds of timer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum SyncType {
    #[default]
    FixedInterval,
}

/// A timer's period.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FixedInterval {
    /// Seconds between syncs.
    #[serde(default = "default_seconds")]
    pub seconds: i32,
}

pub(super) fn default_seconds() -> i32 {
    30
}
