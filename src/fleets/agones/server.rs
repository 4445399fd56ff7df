//! GameServers.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::pod::PodShape;
use fleetnode_core::policy::{Tallies, Tally, TallyKind};
use fleetnode_core::time::after;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::template::ServerSpec;
use crate::fleets::kind::Session;
use crate::kubernetes::json::{parse_part, parse_value, parse_without_nulls};
use crate::kubernetes::slim::meta::{Raw, salvaged};
use crate::kubernetes::{Fingerprints, LabelSet, Name, Slim};

/// How long a deleted server's pod may take to go before it counts as staying.
const TIME_TO_END: Duration = Duration::from_secs(120);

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
    /// Whether Agones lets its pod be evicted in any state.
    pub(super) evictable: bool,
    /// Whether it counts players, or a counter or list is fuller than it began.
    has_players: bool,
    pub(crate) labels: LabelSet,
    pub(crate) annotations: Fingerprints,
    tallies: Box<[(TallyKind, Name, Tally)]>,
    pub(crate) created: Timestamp,
    pub(crate) deleting: bool,
    deleted: Option<Timestamp>,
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

    /// Whether it is on its way out, and no longer one of its Fleet's replicas.
    pub(super) fn is_ending(&self) -> bool {
        self.deleting || matches!(self.state, ServerState::Shutdown | ServerState::Failed)
    }

    /// When it will have taken too long to end.
    pub(super) fn overdue_at(&self) -> Option<Timestamp> {
        self.deleted.map(|deleted| after(deleted, TIME_TO_END))
    }

    /// Why its node must not be removed.
    pub(super) fn session(&self) -> Option<Session<'_>> {
        let (noun, because) = match self.state {
            _ if self.evictable => return None,
            ServerState::Allocated => ("Allocated game server", ""),
            ServerState::Reserved => ("Reserved game server", ""),
            ServerState::Unknown => ("game server", Session::UNREADABLE),
            ServerState::Ready if self.has_players => ("Ready game server", "which has players"),
            _ => return None,
        };
        Some(Session { noun, namespace: &self.namespace, name: &self.name, because, by: None })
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
        let Raw::<Value, Value> { metadata, spec, status } = parse_without_nulls(json)?;
        let players = status["players"]["count"].as_u64().is_some_and(|count| count > 0);
        let status: ServerStatus = parse_value::<Option<_>>("status", status)?.unwrap_or_default();
        let at_first: Tallies = match status.tallies == Tallies::default() {
            true => Tallies::default(),
            false => parse_part("spec", &spec)?,
        };
        let mut spec: ServerSpec = parse_value("spec", spec)?;
        let counters = status.tallies.counters.iter().map(|entry| (TallyKind::Counter, entry));
        let lists = status.tallies.lists.iter().map(|entry| (TallyKind::List, entry));
        let tallies = counters.chain(lists);
        let has_grown = |(kind, (key, now)): (TallyKind, (&String, &Tally))| {
            at_first.get(kind, key).is_some_and(|first| now.count > first.count)
        };
        Ok(Self {
            has_players: players || tallies.clone().any(has_grown),
            deleted: metadata.deletion_timestamp,
            fleet: metadata.label("agones.dev/fleet").map(Name::from),
            set: metadata.label("agones.dev/gameserverset").map(Name::from),
            state: ServerState::from(&*status.state),
            node: (!status.node_name.is_empty()).then(|| Name::from(&*status.node_name)),
            evictable: spec.is_evictable(),
            shape: spec.shape(&metadata.namespace),
            labels: LabelSet::new(&metadata.labels),
            annotations: Fingerprints::new(&metadata.annotations),
            tallies: tallies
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
