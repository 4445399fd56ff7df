//! gRPC status codes.

use axum::response::Response;
use fleetnode_core::cloud::CloudError;
use tonic::{Code, Status};

use crate::executor::Refusal;

const NAMES: [&str; 17] = [
    "OK",
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
];

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match &refusal {
            Refusal::UnknownGroup(_) | Refusal::Cloud(CloudError::NotFound(_)) => Code::NotFound,
            Refusal::Invalid(_) => Code::InvalidArgument,
            Refusal::OutOfBounds(_) => Code::OutOfRange,
            Refusal::Unsafe(_) | Refusal::DryRun | Refusal::Cloud(CloudError::Refused(_)) => {
                Code::FailedPrecondition
            }
            Refusal::Cloud(CloudError::OutOfCapacity(_)) => Code::ResourceExhausted,
            Refusal::Cloud(CloudError::Denied(_)) => Code::PermissionDenied,
            Refusal::NotLeader | Refusal::Unavailable(_) | Refusal::Cloud(_) => Code::Unavailable,
        };
        Self::new(code, refusal.to_string())
    }
}

/// The name of a unary reply's code. An error has no body, so its code is among the headers.
pub(super) fn name_of(response: &Response) -> &'static str {
    let code = response.headers().get(Status::GRPC_STATUS);
    let code = code.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    NAMES.get(code as usize).unwrap_or(&"Unknown")
}
