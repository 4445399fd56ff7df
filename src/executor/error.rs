//! Why the executor did not do what was asked.

use fleetnode_core::cloud::{CloudError, GroupName};
use fleetnode_core::gate::GateClosed;

use crate::kubernetes::api::ApiError;

/// Each variant but `Cloud` and `NotLeader` means that the step at fault changed nothing.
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
    #[error("{}", GateClosed::DryRun)]
    DryRun,
    #[error("{}", GateClosed::NotLeader)]
    NotLeader,
    /// What a guard needs to know cannot be had now.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Cloud(#[from] CloudError),
}

impl Refusal {
    /// Whether a write that ended so may have taken effect, or may yet.
    pub(super) fn is_unanswered(&self) -> bool {
        matches!(self, Self::NotLeader | Self::Cloud(CloudError::Unavailable(_)))
    }
}

impl From<GateClosed> for Refusal {
    fn from(closed: GateClosed) -> Self {
        match closed {
            GateClosed::DryRun => Self::DryRun,
            GateClosed::NotLeader => Self::NotLeader,
        }
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        if error.is_transient() {
            Self::Unavailable(error.message)
        } else {
            Self::Unsafe(error.message)
        }
    }
}
