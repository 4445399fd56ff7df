//! Why a sync could not be completed, as the `Ready` condition says it.

use crate::kubernetes::api::ApiError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(super) struct Problem {
    pub(super) reason: Reason,
    pub(super) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    InvalidSpec,
    TargetNotFound,
    TargetNotScalable,
    TargetDeleting,
    /// The spec asks for what this kind of target cannot do.
    TargetMismatch,
    TargetAlreadyOwned,
    /// An HPA or PodDisruptionBudget of the name that is needed belongs to someone else.
    NameTaken,
    PolicyFailed,
    ApiError,
}

impl Reason {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::InvalidSpec => "InvalidSpec",
            Self::TargetNotFound => "TargetNotFound",
            Self::TargetNotScalable => "TargetNotScalable",
            Self::TargetDeleting => "TargetDeleting",
            Self::TargetMismatch => "TargetMismatch",
            Self::TargetAlreadyOwned => "TargetAlreadyOwned",
            Self::NameTaken => "NameTaken",
            Self::PolicyFailed => "PolicyFailed",
            Self::ApiError => "ApiError",
        }
    }

    pub(super) fn because(self, message: impl ToString) -> Problem {
        Problem { reason: self, message: message.to_string() }
    }

    /// Whether it may pass by itself, so that it is worth trying again before the next tick.
    pub(super) fn may_pass(self) -> bool {
        matches!(self, Self::PolicyFailed | Self::ApiError)
    }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Reason::ApiError.because(error)
    }
}
