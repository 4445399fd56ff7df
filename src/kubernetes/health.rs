//! How each watch is doing, and which CRDs are installed.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::{KINDS, Kind, Origin};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Health {
    /// Not yet listed.
    Loading,
    Live,
    /// Its CRD is not installed.
    Absent,
    /// Forbidden or not served; `frozen` if plans rest on objects that no longer change.
    Refused {
        problem: String,
        frozen: bool,
    },
    /// The API server fails or does not answer.
    Lost(String),
}

/// The health of each running watcher, by [`Kind::id`].
#[derive(Debug, Clone, Default)]
pub(super) struct Report(pub(super) BTreeMap<String, Health>);

impl Report {
    pub(super) fn is_loading(&self) -> bool {
        self.0.values().any(|health| *health == Health::Loading)
    }

    pub(super) fn is_stale(&self) -> bool {
        self.0.iter().any(|(id, health)| match health {
            // The kind of a new scaler's target had no part in earlier plans.
            Health::Loading => KINDS.iter().any(|kind| kind.id() == *id),
            Health::Lost(_) => true,
            Health::Refused { frozen, .. } => *frozen,
            Health::Live | Health::Absent => false,
        })
    }

    /// Why a kind that no plan can do without is not read.
    pub(super) fn fatal(&self) -> Option<String> {
        let mut essential = KINDS.iter().filter(|kind| kind.origin == Origin::Essential);
        essential.find_map(|kind| match self.0.get(&kind.id())? {
            Health::Refused { problem, .. } => Some(problem.clone()),
            Health::Lost(cause) => Some(format!("cannot list {}: {cause}", kind.resource())),
            _ => None,
        })
    }

    /// A line for each refused kind, and one for each cause for which watches are lost.
    pub(super) fn problems(&self) -> Vec<String> {
        let (mut lines, mut lost) = (Vec::new(), BTreeMap::new());
        for (id, health) in &self.0 {
            match health {
                Health::Refused { problem, .. } => lines.push(problem.clone()),
                Health::Lost(cause) => {
                    lost.entry(cause).and_modify(|what| *what = "the cluster").or_insert(&**id);
                }
                _ => {}
            }
        }
        lines.extend(lost.iter().map(|(cause, what)| format!("cannot watch {what}: {cause}")));
        lines
    }
}

/// The CRDs that are installed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Crds {
    Loading,
    /// They cannot be listed, so any may be there.
    Unknown,
    /// By name, such as `fleets.agones.dev`.
    Known(BTreeSet<String>),
}

impl Crds {
    /// Whether the CRD of this name is installed, if that is known.
    pub(crate) fn has(&self, name: &str) -> Option<bool> {
        match self {
            Self::Known(names) => Some(names.contains(name)),
            Self::Loading | Self::Unknown => None,
        }
    }

    pub(super) fn serves(&self, kind: &Kind) -> Option<bool> {
        match self {
            // Until discovery has named the resource, any CRD of its group may be the one.
            Self::Known(names) if kind.origin == Origin::Target && kind.plural.is_empty() => {
                let mut groups = names.iter().filter_map(|name| name.split_once('.'));
                Some(groups.any(|(_, group)| group == kind.group))
            }
            _ => self.has(&kind.resource()),
        }
    }
}
