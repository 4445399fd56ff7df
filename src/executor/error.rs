//! Why the executor did not do what was asked.

use fleetnode_core::cloud::{CloudError, GroupName};

use crate::kubernetes::store::ApiError;

/// Each variant but `Cloud` means that the step at fault changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("no group named {0} is registered")]
    UnknownGroup(GroupName),
    /// The request makes no sense, such as an instance of another group.
    #[error("{0}")]
    Invalid(String),
    /// It would take the group past its min or max.
    #[error("{0}")]
    OutOfBounds(String),
    /// A guard forbids it as things stand, such as a busy node.
    #[error("{0}")]
    Unsafe(String),
    #[error("fleetnode runs with --dry-run and changes nothing")]
    DryRun,
    #[error("this replica of fleetnode is not the leader")]
    NotLeader,
    /// What a guard needs to know cannot be had now.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Cloud(#[from] CloudError),
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        if error.transient { Self::Unavailable(error.message) } else { Self::Unsafe(error.message) }
    }
}
