//! Why a node may be retired, and the marks of one that is.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::Serialize;

use crate::cloud::Group;
use crate::pod::{Effect, Taint};

/// The key of the taint that closes a node; its value is the cause. cluster-autoscaler leaves
/// taints with this prefix out of a group's template.
pub const RETIRING_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/fleetnode-retiring";
/// The group tag that overrides `--retire`.
pub const RETIRE_TAG: &str = "fleetnode.dev/retire";

/// Why a node is retiring.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The other nodes have room for all that its group needs.
    Surplus,
    /// Someone has cordoned it.
    Cordoned,
    /// Its group now launches something else.
    Outdated,
    /// The cloud will, or may, end its instance.
    Interrupted,
}

impl Cause {
    pub const ALL: [Self; 4] = [Self::Surplus, Self::Cordoned, Self::Outdated, Self::Interrupted];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Surplus => "surplus",
            Self::Cordoned => "cordoned",
            Self::Outdated => "outdated",
            Self::Interrupted => "interrupted",
        }
    }

    /// The taint that closes a node for this cause.
    pub(crate) fn taint(self) -> Taint {
        Taint {
            key: RETIRING_TAINT.to_owned(),
            value: self.to_string(),
            effect: Effect::NoSchedule,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Cause {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cause = Self::ALL.into_iter().find(|cause| cause.as_str() == text);
        let known = "surplus, cordoned, outdated, interrupted, all and none";
        cause.ok_or_else(|| format!("{text:?} is not one of {known}"))
    }
}

/// The causes that are turned on. It parses from `CAUSE[,...]`, `all` or `none`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Causes(u8);

impl Causes {
    pub const ALL: Self = Self((1 << Cause::ALL.len()) - 1);

    /// Those of this group: its tag's, or else these. A tag that is wrong turns on none.
    #[must_use]
    pub fn for_group(self, group: &Group) -> Self {
        group.tags.get(RETIRE_TAG).map_or(self, |tag| tag.parse().unwrap_or_default())
    }

    pub fn contains(self, cause: Cause) -> bool {
        self.0 & Self::from(cause).0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl From<Cause> for Causes {
    fn from(cause: Cause) -> Self {
        Self(1 << cause as u8)
    }
}

impl FromStr for Causes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').try_fold(Self::default(), |causes, word| match word.trim() {
            "" | "none" => Ok(causes),
            "all" => Ok(Self::ALL),
            word => Ok(Self(causes.0 | Self::from(word.parse::<Cause>()?).0)),
        })
    }
}

/// How many of a group's cordoned and outdated nodes retire at once. It parses from `N` or `P%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaxRetiring {
    Nodes(u32),
    /// Of the nodes that the group had when its roll began, and at least two.
    Percent(u32),
}

impl MaxRetiring {
    pub(crate) fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(most) => most as usize,
            Self::Percent(percent) => (nodes * percent as usize / 100).max(2),
        }
    }
}

impl Default for MaxRetiring {
    fn default() -> Self {
        Self::Percent(10)
    }
}

impl FromStr for MaxRetiring {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent = text.trim().strip_suffix('%');
        match (percent.unwrap_or(text).trim().parse(), percent) {
            (Ok(percent @ 1..=100), Some(_)) => Ok(Self::Percent(percent)),
            (Ok(nodes @ 1..), None) => Ok(Self::Nodes(nodes)),
            _ => Err("write a number of nodes from 1 up, or a share from 1% to 100%"),
        }
    }
}

/// What a closed Node says of itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Retiring {
    pub cause: Cause,
    pub since: Timestamp,
    /// When the cloud will end it, to the second.
    pub deadline: Option<Timestamp>,
}
