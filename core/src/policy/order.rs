//! The order in which Agones gives up a Fleet's servers.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::{Server, TallyKind};

/// It deserialises from a Fleet's `spec`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct DeletionOrder {
    #[serde(default)]
    pub scheduling: Scheduling,
    pub priorities: Option<Vec<Priority>>,
}

/// Whether servers are kept on few nodes or spread over many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scheduling {
    #[default]
    Packed,
    Distributed,
}

/// Orders servers by the free capacity of one counter or list.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Priority {
    #[serde(rename = "type")]
    pub kind: TallyKind,
    pub key: String,
    #[serde(default)]
    pub order: Direction,
}

/// `Ascending` puts the least free capacity first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Direction {
    #[default]
    Ascending,
    Descending,
}

impl DeletionOrder {
    /// `Less` if `a` goes before `b`.
    pub fn compare(&self, a: &Server, b: &Server) -> Ordering {
        match self.scheduling {
            Scheduling::Packed => (a.node_load, &a.node, !a.starting)
                .cmp(&(b.node_load, &b.node, !b.starting))
                .then_with(|| self.by_priorities(a, b)),
            Scheduling::Distributed => self.by_priorities(a, b).then(a.created.cmp(&b.created)),
        }
        .then_with(|| a.name.cmp(&b.name))
    }

    fn by_priorities(&self, a: &Server, b: &Server) -> Ordering {
        let rank = |server: &Server, priority: &Priority| {
            // A server that lacks the key goes last in either direction.
            server.tallies.get(priority.kind, &priority.key).map_or(i128::MAX, |tally| {
                match priority.order {
                    Direction::Ascending => tally.free(),
                    Direction::Descending => -tally.free(),
                }
            })
        };
        let priorities = self.priorities.iter().flatten();
        priorities.clone().map(|by| rank(a, by)).cmp(priorities.map(|by| rank(b, by)))
    }
}
