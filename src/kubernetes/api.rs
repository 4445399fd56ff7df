//! Calls to the API server, each with a time limit, and the one error that they end in.

use std::error::Error;
use std::time::Duration;

use fleetnode_core::gate::Permit;
use kube::Client;
use kube::core::{ApiResource, GroupVersionKind};

use super::slim::Target;

const USUAL_LIMIT: Duration = Duration::from_secs(3);
const DISCOVERY_LIMIT: Duration = Duration::from_secs(10);

/// Why the API server gave no usable answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    Unauthorized,
    Forbidden,
    NotFound,
    /// The object has changed since it was read, or exists already.
    Conflict,
    /// The request is malformed or too large.
    Invalid,
    /// A watch or a list can no longer go on from where it was.
    Expired,
    Timeout,
    Other,
}

impl ApiError {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Whether trying again may help. A missing permission or namespace needs the operator.
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self.kind, ErrorKind::Forbidden | ErrorKind::NotFound | ErrorKind::Invalid)
    }

    pub(super) fn timeout(limit: Duration) -> Self {
        let seconds = limit.as_secs();
        Self::new(ErrorKind::Timeout, format!("the API server has not answered for {seconds}s"))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        use ErrorKind::*;
        match error {
            kube::Error::Api(status) => match status.code {
                401 => Self::new(
                    Unauthorized,
                    "the API server does not accept the credentials; renew them, or check the \
                     kubeconfig",
                ),
                403 => Self::new(Forbidden, status.message),
                404 => Self::new(NotFound, status.message),
                409 => Self::new(Conflict, status.message),
                410 => Self::new(Expired, status.message),
                413 | 422 => Self::new(Invalid, status.message),
                code => Self::new(Other, format!("status {code}: {}", status.message)),
            },
            kube::Error::Discovery(cause) => Self::new(NotFound, cause.to_string()),
            other => Self::new(Other, root_cause(&other)),
        }
    }
}

/// The innermost cause; the layers around it add only their own names.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}

/// Waits for an answer, for a bounded time.
pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(limit, request).await.map_err(|_| ApiError::timeout(limit))??)
}

/// The same, with an error that says what was being done. `doing` reads like "read node a".
pub(crate) async fn call_within<T>(
    limit: Duration,
    doing: impl FnOnce() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    let answer = within(limit, request).await;
    answer.map_err(|error| ApiError::new(error.kind, format!("cannot {}: {error}", doing())))
}

/// [`call_within`] the few seconds that a call about one object may take.
pub(crate) async fn call<T>(
    doing: impl FnOnce() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    call_within(USUAL_LIMIT, doing, request).await
}

/// [`call`] for a write, which is not sent once the permit's term is over.
pub(crate) async fn write<T>(
    permit: &Permit,
    doing: impl FnOnce() -> String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    let sent = permit.send(call(doing, request)).await;
    sent.unwrap_or_else(|closed| Err(ApiError::new(ErrorKind::Other, closed.to_string())))
}

/// Turns "not found" into `None`.
pub(crate) fn found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The resource of a target's kind, and whether it has `/scale`.
pub(crate) async fn discover(
    client: &Client,
    target: &Target,
) -> Result<(ApiResource, bool), ApiError> {
    let version = target.api_version.rsplit('/').next().unwrap_or_default();
    let kind = GroupVersionKind::gvk(&target.group, version, &target.kind);
    let (resource, abilities) =
        within(DISCOVERY_LIMIT, kube::discovery::pinned_kind(client, &kind)).await?;
    Ok((resource, abilities.subresources.iter().any(|(sub, _)| sub.plural == "scale")))
}
