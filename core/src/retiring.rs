//! Why a node may be retired, and the marks of one that is.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

/// The key of the taint that closes a node; its value is the cause. cluster-autoscaler leaves
/// taints with this prefix out of a group's template.
pub const RETIRING_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/fleetnode-retiring";
/// The group tag that overrides `--retire`.
pub const RETIRE_TAG: &str = "fleetnode.dev/retire";

/// Why a node is retiring.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// The other nodes have room for all that its group needs.
    Surplus,
}

impl Cause {
    pub const ALL: [Self; 1] = [Self::Surplus];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Surplus => "surplus",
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
        cause.ok_or_else(|| format!("{text:?} is not one of surplus, all and none"))
    }
}

/// The causes that are turned on. It parses from `CAUSE[,...]`, `all` or `none`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Causes(u8);

impl Causes {
    pub const ALL: Self = Self((1 << Cause::ALL.len()) - 1);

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

/// What a closed Node says of itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retiring {
    pub cause: Cause,
    pub since: Timestamp,
}
