//! Agones' Fleets, GameServerSets, GameServers and FleetAutoscalers.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::pod::{Claim, PodShape};
use fleetnode_core::policy::{
    DeletionOrder, Policy, Priority, Rules, Scheduling, Tallies, Tally, TallyKind,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::meta::{Meta, Raw, Settings, salvaged};
use super::placement::Company;
use super::shape::{Container, PodTemplate, host_port};
use super::workload::surge;
use crate::kubernetes::intern::{Name, pod_shape};
use crate::kubernetes::json::{Compiled, Share, Text, digest, parse, parse_part};
use crate::kubernetes::labels::{Fingerprints, LabelSet};
use crate::kubernetes::table::Slim;

pub(crate) const SIDECAR: &str = "agones-gameserver-sidecar";
pub(crate) const SIDECAR_CPU_MILLIS: i64 = 30;
/// Ports 7000 to 8000.
const PORTS_IN_RANGE: u32 = 1001;

/// A GameServer's `spec`, which is also the heart of a Fleet's template.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerSpec {
    ports: Vec<ServerPort>,
    template: PodTemplate,
    eviction: Eviction,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServerPort {
    port_policy: PortPolicy,
    range: Option<String>,
    host_port: u32,
    protocol: Option<String>,
}

#[derive(Default, Deserialize)]
enum PortPolicy {
    #[default]
    #[serde(alias = "")]
    Dynamic,
    Passthrough,
    Static,
    None,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Eviction {
    safe: String,
}

impl ServerSpec {
    /// An annotation in its template wins over `eviction.safe`.
    fn is_evictable(&self) -> bool {
        use super::eviction::Eviction as Pod;
        match Pod::of(&self.template.metadata.annotations, &self.template.spec) {
            Pod::Safe => true,
            Pod::Refused | Pod::OnCompletion => false,
            Pod::LosesData | Pod::Unstated => self.eviction.safe == "Always",
        }
    }

    /// The pod that Agones makes of it.
    fn shape(&mut self, namespace: &str) -> Arc<PodShape> {
        let pod = &mut self.template;
        pod.metadata.labels.insert("agones.dev/role".to_owned(), Text("gameserver".to_owned()));
        if !pod.spec.containers.iter().chain(&pod.spec.init_containers).any(|c| c.name == SIDECAR) {
            pod.spec.containers.push(Container::asking(SIDECAR_CPU_MILLIS));
        }
        let mut shape = pod.unshared(namespace);
        let mut ranges = BTreeMap::<&str, u32>::new();
        for port in &self.ports {
            match (&port.port_policy, port.protocol.as_deref().unwrap_or("UDP")) {
                (PortPolicy::Dynamic | PortPolicy::Passthrough, _) => {
                    *ranges.entry(port.range.as_deref().unwrap_or("default")).or_default() += 1;
                }
                (PortPolicy::Static, "TCPUDP") => {
                    shape.claims.extend(["TCP", "UDP"].map(|each| host_port(port.host_port, each)));
                }
                (PortPolicy::Static, one) => shape.claims.push(host_port(port.host_port, one)),
                (PortPolicy::None, _) => {}
            }
        }
        shape.claims.extend(ranges.into_iter().map(|(range, takes)| Claim {
            name: format!("Agones' {range} port range"),
            takes,
            per_node: PORTS_IN_RANGE,
        }));
        shape.claims.sort();
        shape.claims.dedup();
        pod_shape(&shape)
    }
}

/// The template of a Fleet or a GameServerSet.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ServerTemplate {
    pub(crate) shape: Arc<PodShape>,
    pub(crate) company: Company,
    /// A hash of its images.
    pub(crate) images: u64,
    /// Of all of it, since any change makes a new set.
    pub(crate) digest: u64,
}

impl ServerTemplate {
    fn read(written: &Value, namespace: &str) -> Result<Self, String> {
        let mut spec: ServerSpec = parse_part("spec.template.spec", &written["spec"])?;
        let (images, shape) = (spec.template.images(), spec.shape(namespace));
        Ok(Self {
            shape,
            company: spec.template.company(namespace),
            images,
            digest: digest(written),
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fleet {
    pub(crate) meta: Meta,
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
    replicas: u32,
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
            settings: metadata.settings(faults),
            replicas: spec.replicas,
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

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct GameServer {
    pub(crate) namespace: Name,
    pub(crate) name: Name,
    pub(crate) fleet: Option<Name>,
    pub(crate) set: Option<Name>,
    pub(crate) state: ServerState,
    pub(crate) node: Option<Name>,
    /// The pod that its spec calls for.
    pub(crate) shape: Arc<PodShape>,
    /// Whether `eviction.safe` is `Always`.
    evictable: bool,
    pub(crate) labels: LabelSet,
    pub(crate) annotations: Fingerprints,
    tallies: Box<[(TallyKind, Name, Tally)]>,
    pub(crate) created: Timestamp,
    pub(crate) deleting: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ServerState {
    /// Any state on the way to Ready.
    #[default]
    Starting,
    Ready,
    Reserved,
    Allocated,
    Shutdown,
    /// Unhealthy or Error.
    Failed,
    /// Unreadable, or in a state that Agones did not have: it may hold a session.
    Unknown,
}

impl From<&str> for ServerState {
    fn from(state: &str) -> Self {
        match state {
            "" | "PortAllocation" | "Creating" | "Starting" | "Scheduled" | "RequestReady" => {
                Self::Starting
            }
            "Ready" => Self::Ready,
            "Reserved" => Self::Reserved,
            "Allocated" => Self::Allocated,
            "Shutdown" => Self::Shutdown,
            "Unhealthy" | "Error" => Self::Failed,
            _ => Self::Unknown,
        }
    }
}

impl GameServer {
    /// Whether scale-downs and rollouts spare it.
    pub(crate) fn is_in_use(&self) -> bool {
        matches!(self.state, ServerState::Allocated | ServerState::Reserved | ServerState::Unknown)
    }

    /// Whether its node must not be removed.
    pub(crate) fn is_busy(&self) -> bool {
        self.is_in_use() && !self.evictable
    }

    pub(crate) fn tallies(&self) -> Tallies {
        let mut all = Tallies::default();
        for (kind, key, tally) in &self.tallies {
            let of_kind = if *kind == TallyKind::List { &mut all.lists } else { &mut all.counters };
            of_kind.insert(key.to_string(), *tally);
        }
        all
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServerStatus {
    state: String,
    node_name: String,
    #[serde(flatten)]
    tallies: Tallies,
}

impl Slim for GameServer {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<ServerSpec, ServerStatus> { metadata, mut spec, status } = parse(json)?;
        let counters = status.tallies.counters.iter().map(|entry| (TallyKind::Counter, entry));
        let lists = status.tallies.lists.iter().map(|entry| (TallyKind::List, entry));
        Ok(Self {
            fleet: metadata.label("agones.dev/fleet").map(Name::from),
            set: metadata.label("agones.dev/gameserverset").map(Name::from),
            state: ServerState::from(&*status.state),
            node: (!status.node_name.is_empty()).then(|| Name::from(&*status.node_name)),
            evictable: spec.is_evictable(),
            shape: spec.shape(&metadata.namespace),
            labels: LabelSet::new(&metadata.labels),
            annotations: Fingerprints::new(&metadata.annotations),
            tallies: counters
                .chain(lists)
                .map(|(kind, (key, tally))| (kind, Name::from(&**key), *tally))
                .collect(),
            created: metadata.creation_timestamp,
            deleting: metadata.deletion_timestamp.is_some(),
            namespace: metadata.namespace,
            name: metadata.name,
        })
    }

    fn salvage(object: &Value, last: Option<&Self>) -> Option<Self> {
        Some(Self {
            namespace: salvaged(object, "/metadata/namespace").unwrap_or_default(),
            name: salvaged(object, "/metadata/name").unwrap_or_default(),
            fleet: salvaged(object, "/metadata/labels/agones.dev~1fleet"),
            set: salvaged(object, "/metadata/labels/agones.dev~1gameserverset"),
            node: salvaged(object, "/status/nodeName").or_else(|| last?.node.clone()),
            state: ServerState::Unknown,
            evictable: false,
            ..last.cloned().unwrap_or_default()
        })
    }

    /// Its counters and lists reach a plan with their sums in the Fleet's status.
    fn plans_alike(&self, other: &Self) -> bool {
        let Self { labels, annotations, tallies, .. } = other.clone();
        *other == Self { labels, annotations, tallies, ..self.clone() }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FleetAutoscaler {
    pub(crate) meta: Meta,
    pub(crate) fleet: Name,
    /// None if the policy is faulty and there is no earlier one.
    pub(crate) rules: Option<Compiled<Rules>>,
    /// Its last decision; none while it is unable to scale.
    pub(crate) desired: Option<u32>,
}

/// Checks the `spec.policy` of a FleetAutoscaler or a FleetScaler.
pub(super) fn rules(written: &Value) -> Result<Compiled<Rules>, String> {
    let policy: Policy = parse_part("spec.policy", written)?;
    let rules = policy.compile().map_err(|invalid| invalid.under("spec.policy").to_string())?;
    Ok(Compiled::new(written, rules))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    fleet_name: Name,
    policy: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AutoscalerStatus {
    able_to_scale: bool,
    desired_replicas: u32,
}

impl Slim for FleetAutoscaler {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<AutoscalerSpec, AutoscalerStatus> { metadata, spec, status } = parse(json)?;
        Ok(Self {
            meta: metadata.slim(),
            fleet: spec.fleet_name,
            rules: Some(rules(&spec.policy)?),
            desired: status.able_to_scale.then_some(status.desired_replicas),
        })
    }

    /// It still owns its Fleet, whatever its policy.
    fn salvage(object: &Value, last: Option<&Self>) -> Option<Self> {
        let Raw::<AutoscalerSpec, IgnoredAny> { metadata, spec, .. } =
            parse(&object.to_string()).ok()?;
        let rules = last.and_then(|last| last.rules.clone());
        Some(Self { meta: metadata.slim(), fleet: spec.fleet_name, rules, desired: None })
    }
}
