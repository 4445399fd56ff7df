//! How each watch is doing, and which CRDs are installed.

use std::collections::BTreeSet;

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

impl Health {
    pub(super) fn is_stale(&self) -> bool {
        matches!(self, Self::Loading | Self::Lost(_) | Self::Refused { frozen: true, .. })
    }

    /// Watches that are lost for one cause give the same words, so that they are said once.
    pub(super) fn problem(&self) -> Option<String> {
        match self {
            Self::Refused { problem, .. } => Some(problem.clone()),
            Self::Lost(cause) => Some(format!("cannot watch the cluster: {cause}")),
            Self::Loading | Self::Live | Self::Absent => None,
        }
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
