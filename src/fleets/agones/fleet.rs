//! Fleets and GameServerSets.

use fleetnode_core::policy::{DeletionOrder, Priority, Scheduling, Tallies};
use serde::Deserialize;
use serde_json::Value;

use super::template::ServerTemplate;
use crate::kubernetes::json::{Count, parse, parse_part};
use crate::kubernetes::slim::meta::Raw;
use crate::kubernetes::slim::workload::surge;
use crate::kubernetes::slim::{Meta, Settings, Target};
use crate::kubernetes::{Name, Share, Slim};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fleet {
    pub(crate) meta: Meta,
    /// How a scaler points at it.
    pub(crate) target: Target,
    pub(crate) settings: Settings,
    pub(crate) replicas: u32,
    pub(crate) template: ServerTemplate,
    pub(crate) surge: Share,
    pub(crate) order: DeletionOrder,
    /// The counters and lists that each new server starts with.
    pub(crate) tallies: Tallies,
    pub(crate) status: FleetStatus,
    /// The sums of the counters and lists in its status.
    pub(crate) totals: Tallies,
}

/// The counts in the status of a Fleet or a GameServerSet.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FleetStatus {
    pub(crate) replicas: u32,
    pub(crate) allocated_replicas: u32,
    pub(crate) reserved_replicas: u32,
}

impl FleetStatus {
    pub(crate) fn busy(self) -> u32 {
        self.allocated_replicas.saturating_add(self.reserved_replicas)
    }
}

#[derive(Deserialize)]
struct FleetSpec {
    #[serde(default)]
    replicas: Count,
    template: Value,
    #[serde(default)]
    strategy: Value,
    #[serde(default)]
    scheduling: Scheduling,
    priorities: Option<Vec<Priority>>,
}

impl Slim for Fleet {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<FleetSpec, serde_json::Map<String, Value>> { metadata, spec, status } =
            parse(json)?;
        let status = Value::Object(status);
        Ok(Self {
            meta: metadata.slim(),
            target: super::target(&metadata.name),
            settings: metadata.settings(faults),
            replicas: spec.replicas.0,
            template: ServerTemplate::read(&spec.template, &metadata.namespace)?,
            surge: surge(&spec.strategy)?.unwrap_or(Share::DEFAULT_SURGE),
            order: DeletionOrder { scheduling: spec.scheduling, priorities: spec.priorities },
            tallies: parse_part("spec.template.spec", &spec.template["spec"])?,
            totals: parse_part("status", &status)?,
            status: parse_part("status", &status)?,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct GameServerSet {
    pub(crate) meta: Meta,
    pub(crate) fleet: Option<Name>,
    pub(crate) template: ServerTemplate,
    /// Its servers that are neither Allocated nor Reserved.
    pub(crate) idle: u32,
}

impl Slim for GameServerSet {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<FleetSpec, FleetStatus> { metadata, spec, status } = parse(json)?;
        let owner = || metadata.owner().map(|owner| owner.name);
        Ok(Self {
            meta: metadata.slim(),
            fleet: metadata.label("agones.dev/fleet").map(Name::from).or_else(owner),
            template: ServerTemplate::read(&spec.template, &metadata.namespace)?,
            idle: status.replicas.saturating_sub(status.busy()),
        })
    }
}
