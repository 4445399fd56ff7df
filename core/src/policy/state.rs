//! What a policy reads of the fleet that it scales.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::order::DeletionOrder;

/// A fleet at one instant. A Buffer policy reads only `allocated`.
#[derive(Debug, Clone, Default)]
pub struct FleetState {
    /// `status.replicas`.
    pub replicas: u32,
    /// `status.allocatedReplicas`.
    pub allocated: u32,
    /// What each new server starts with: the Fleet's `spec.template.spec`.
    pub template: Tallies,
    /// The sums in the Fleet's `status`.
    pub totals: Tallies,
    /// The Fleet's `spec.scheduling` and `spec.priorities`.
    pub order: DeletionOrder,
    /// Its servers in any order; needed only if [`Rules::reads_servers`](super::Rules::reads_servers).
    pub servers: Vec<Server>,
}

impl FleetState {
    /// A Fleet that has no servers and no status yet, as in a manifest.
    pub fn fresh(template: Tallies) -> Self {
        let zeroed = |tallies: &BTreeMap<String, Tally>| {
            tallies.keys().map(|key| (key.clone(), Tally::default())).collect()
        };
        let totals =
            Tallies { counters: zeroed(&template.counters), lists: zeroed(&template.lists) };
        Self { template, totals, ..Self::default() }
    }
}

/// A game server, or a pod that stands for one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Server {
    pub name: String,
    /// Empty until it is scheduled.
    pub node: String,
    /// The Ready and Allocated servers on its node, of all fleets.
    pub node_load: u32,
    /// Whether it has yet to become Ready.
    pub starting: bool,
    pub created: Timestamp,
    pub tallies: Tallies,
}

/// Counters and lists by key. It deserialises from a GameServer's spec or status, or a Fleet's status.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Tallies {
    #[serde(default, deserialize_with = "by_key")]
    pub counters: BTreeMap<String, Tally>,
    #[serde(default, deserialize_with = "by_key")]
    pub lists: BTreeMap<String, Tally>,
}

impl Tallies {
    /// The counter or list of that name.
    pub fn get(&self, kind: TallyKind, key: &str) -> Option<Tally> {
        match kind {
            TallyKind::Counter => self.counters.get(key).copied(),
            TallyKind::List => self.lists.get(key).copied(),
        }
    }
}

/// Whether a key names a counter or a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum TallyKind {
    Counter,
    List,
}

impl fmt::Display for TallyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Counter => "counter",
            Self::List => "list",
        })
    }
}

/// How full a counter or list is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// The count, or the number of a list's values.
    pub count: i64,
    pub capacity: i64,
    /// In a Fleet's status, the part of `count` on Allocated servers.
    pub allocated_count: i64,
}

impl Tally {
    pub(super) fn free(self) -> i128 {
        i128::from(self.capacity) - i128::from(self.count)
    }
}

/// The capacity that Agones' CRD gives a counter or list which names none.
const DEFAULT_CAPACITY: i64 = 1000;

fn by_key<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, Tally>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Written {
        count: Option<i64>,
        values: Option<Vec<IgnoredAny>>,
        capacity: Option<i64>,
        allocated_count: Option<i64>,
    }

    let tally = |written: Written| {
        let values = written.values.map_or(0, |values| values.len());
        Tally {
            count: written.count.unwrap_or(i64::try_from(values).unwrap_or(i64::MAX)),
            capacity: written.capacity.unwrap_or(DEFAULT_CAPACITY),
            allocated_count: written.allocated_count.unwrap_or_default(),
        }
    };
    let written = Option::<BTreeMap<String, Option<Written>>>::deserialize(input)?;
    Ok(written
        .into_iter()
        .flatten()
        .map(|(key, one)| (key, tally(one.unwrap_or_default())))
        .collect())
}
