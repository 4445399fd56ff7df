//! How each watch is doing, and which CRDs are installed.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::{Kind, Origin};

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

/// The health of each running watcher and the origin of its kind, by [`Kind::id`].
#[derive(Debug, Clone, Default)]
pub(super) struct Report(pub(super) BTreeMap<String, (Origin, Health)>);

impl Report {
    pub(super) fn is_loading(&self) -> bool {
        self.0.values().any(|(_, health)| *health == Health::Loading)
    }

    pub(super) fn is_stale(&self) -> bool {
        self.0.values().any(|(origin, health)| match health {
            // The kind of a new scaler's target had no part in earlier plans.
            Health::Loading => *origin != Origin::Target,
            Health::Lost(_) => true,
            Health::Refused { frozen, .. } => *frozen,
            Health::Live | Health::Absent => false,
        })
    }

    fn essential(&self) -> impl Iterator<Item = (&String, &Health)> {
        let essential = self.0.iter().filter(|(_, (origin, _))| *origin == Origin::Essential);
        essential.map(|(id, (_, health))| (id, health))
    }

    /// Why a kind that no plan can do without is refused.
    pub(super) fn refusal(&self) -> Option<String> {
        self.essential().find_map(|(_, health)| match health {
            Health::Refused { problem, .. } => Some(problem.clone()),
            _ => None,
        })
    }

    /// Why such a kind cannot be read for now.
    pub(super) fn outage(&self) -> Option<String> {
        self.essential().find_map(|(id, health)| match health {
            Health::Lost(cause) => Some(format!("cannot list the objects of kind {id}: {cause}")),
            _ => None,
        })
    }

    /// A line for each refused kind, and one for each cause for which watches are lost.
    pub(super) fn problems(&self) -> Vec<String> {
        let (mut lines, mut lost) = (Vec::new(), BTreeMap::new());
        for (id, (_, health)) in &self.0 {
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
    /// By name, such as `fleetscalers.fleetnode.dev`.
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
            _ => self.has(&kind.crd()),
        }
    }
}
