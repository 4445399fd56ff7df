//! Why a command ended, and the exit status that goes with it.

use std::process::ExitCode;

/// One line with the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    /// Bad usage or bad input: status 2.
    #[error("{0}")]
    Input(String),
    /// AWS or the API server is failing for now, and `run` waits for it: status 1.
    #[error("{0}")]
    Unavailable(String),
    /// Anything else: status 1.
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Unavailable(_) | Self::Failed(_) => 1,
            Self::Input(_) => 2,
        })
    }
}

impl From<fleetnode_core::cloud::CloudError> for Failure {
    fn from(error: fleetnode_core::cloud::CloudError) -> Self {
        let kind = if error.is_transient() { Self::Unavailable } else { Self::Failed };
        kind(error.to_string())
    }
}
