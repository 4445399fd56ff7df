//! What all objects have: metadata, references to each other, and fleetnode's annotations.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::forecast::Level;
use fleetnode_core::time::parse_duration;
use jiff::Timestamp;
use serde::Deserialize;

use crate::kubernetes::intern::Name;
use crate::kubernetes::json::{Text, TextMap, parse};
use crate::kubernetes::table::Slim;

/// An object as it is written, with the two parts that differ by kind.
#[derive(Deserialize)]
pub(crate) struct Raw<Spec, Status> {
    pub(crate) metadata: RawMeta,
    pub(crate) spec: Spec,
    #[serde(default)]
    pub(crate) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RawMeta {
    pub(crate) namespace: Name,
    pub(crate) name: Name,
    pub(crate) uid: String,
    pub(crate) labels: TextMap,
    pub(crate) annotations: TextMap,
    pub(crate) generation: u64,
    owner_references: Vec<RawOwner>,
    #[serde(deserialize_with = "or_epoch")]
    pub(crate) creation_timestamp: Timestamp,
    pub(crate) deletion_timestamp: Option<Timestamp>,
}

/// Go writes a time that is not set as null.
fn or_epoch<'de, D: serde::Deserializer<'de>>(time: D) -> Result<Timestamp, D::Error> {
    Option::deserialize(time).map(Option::unwrap_or_default)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawOwner {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    controller: bool,
}

impl RawMeta {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(|value| &**value)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| value.trim())
    }

    /// The annotation as `read` understands it; one that it does not is a fault, and skipped.
    pub(crate) fn read_annotation<T>(
        &self,
        key: &str,
        faults: &mut Vec<String>,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = read(self.annotation(key)?);
        value.map_err(|cause| faults.push(format!("metadata.annotations[{key}]: {cause}"))).ok()
    }

    fn controller(&self) -> Option<&RawOwner> {
        let owners = &self.owner_references;
        owners.iter().find(|owner| owner.controller).or(owners.first())
    }

    pub(crate) fn owner(&self) -> Option<Target> {
        self.controller().map(|owner| Target::new(&owner.api_version, &owner.kind, &owner.name))
    }

    pub(crate) fn slim(&self) -> Meta {
        Meta {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.as_str().into(),
            owner: self.owner(),
            owner_uid: self.controller().map(|owner| Name::from(&*owner.uid)),
            created: self.creation_timestamp,
            deleting: self.deletion_timestamp.is_some(),
        }
    }

    pub(crate) fn settings(&self, faults: &mut Vec<String>) -> Settings {
        let follow = |text: &str| {
            text.to_lowercase().parse().map_err(|_| format!("{text:?} is neither true nor false"))
        };
        let lead = |text: &str| match parse_duration(text).map_err(|error| error.to_string())? {
            lead if lead > Settings::LONGEST_LEAD => Err("the most allowed is 24h".to_owned()),
            lead => Ok(lead),
        };
        let groups = self.annotation("fleetnode.dev/groups").unwrap_or_default().split(',');
        Settings {
            follow: self.read_annotation("fleetnode.dev/follow", faults, follow),
            groups: groups.map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect(),
            forecast: self.read_annotation("fleetnode.dev/forecast", faults, str::parse),
            lead: self.read_annotation("fleetnode.dev/lead", faults, lead),
        }
    }
}

/// The metadata of a workload or a scaler.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Meta {
    pub(crate) namespace: Name,
    pub(crate) name: Name,
    pub(crate) uid: Box<str>,
    /// Its controller.
    pub(crate) owner: Option<Target>,
    pub(crate) owner_uid: Option<Name>,
    pub(crate) created: Timestamp,
    pub(crate) deleting: bool,
}

/// The `fleetnode.dev/` annotations of a workload or of its scaler.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) follow: Option<bool>,
    pub(crate) groups: Vec<GroupName>,
    pub(crate) forecast: Option<Level>,
    pub(crate) lead: Option<Duration>,
}

impl Settings {
    const LONGEST_LEAD: Duration = Duration::from_secs(24 * 3600);

    /// These settings, with those of `other` where they say nothing.
    pub(crate) fn or(&self, other: &Self) -> Self {
        Self {
            follow: self.follow.or(other.follow),
            groups: if self.groups.is_empty() { &other.groups } else { &self.groups }.clone(),
            forecast: self.forecast.or(other.forecast),
            lead: self.lead.or(other.lead),
        }
    }
}

/// A reference to an object in the same namespace. The API version's group counts, not its version.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "RawTarget")]
pub(crate) struct Target {
    pub(crate) api_version: Name,
    pub(crate) group: Name,
    pub(crate) kind: Name,
    pub(crate) name: Name,
}

impl Target {
    pub(crate) fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            group: api_version.split_once('/').map_or("", |(group, _)| group).into(),
            kind: kind.into(),
            name: name.into(),
        }
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        *self.kind == *kind && *self.group == *group
    }

    /// As a FleetScaler's status names it: `Deployment.apps/web`.
    pub(crate) fn qualified(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        format!("{}{dot}{}/{}", self.kind, self.group, self.name)
    }

    /// Another object of the same kind.
    pub(crate) fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.group) == (&other.name, &other.kind, &other.group)
    }
}

impl Eq for Target {}

impl Hash for Target {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.kind).hash(state);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawTarget {
    #[serde(default)]
    api_version: String,
    #[serde(default)]
    kind: String,
    name: Text,
}

impl TryFrom<RawTarget> for Target {
    type Error = String;

    fn try_from(raw: RawTarget) -> Result<Self, String> {
        let api_version = if raw.api_version.is_empty() { "apps/v1" } else { &raw.api_version };
        let kind = if raw.kind.is_empty() { "Deployment" } else { &raw.kind };
        // It becomes part of a URL's path.
        let valid = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
        };
        if !api_version.splitn(2, '/').all(valid) {
            return Err(format!("{api_version:?} is not an apiVersion like apps/v1"));
        }
        Ok(Self::new(api_version, kind, &raw.name))
    }
}

/// One of `status.conditions`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: Text,
    pub(crate) reason: String,
    pub(crate) last_transition_time: Option<Timestamp>,
    pub(crate) observed_generation: Option<u64>,
}

impl Condition {
    pub(crate) fn find<'a>(all: &'a [Self], kind: &str) -> Option<&'a Self> {
        all.iter().find(|condition| condition.kind == kind)
    }

    pub(crate) fn is(&self, status: bool) -> bool {
        self.status.eq_ignore_ascii_case(if status { "true" } else { "false" })
    }
}

/// A CustomResourceDefinition.
#[derive(PartialEq)]
pub(crate) struct Crd {
    pub(crate) name: Name,
}

impl Slim for Crd {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            metadata: RawMeta,
        }
        parse(json).map(|head: Head| Self { name: head.metadata.name })
    }
}

/// The text at a JSON pointer into an object that could not be read as a whole.
pub(crate) fn salvaged(object: &serde_json::Value, pointer: &str) -> Option<Name> {
    object.pointer(pointer)?.as_str().filter(|text| !text.is_empty()).map(Name::from)
}
