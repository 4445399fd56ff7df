//! Turns the SDK's errors into typed ones, each one line with the cause and the remedy.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_autoscaling::error::{ProvideErrorMetadata, SdkError};
use fleetnode_core::cloud::CloudError;

use super::hooks::TooLate;

const REACH: &str = "check the network, AWS_REGION and AWS_ENDPOINT_URL";
const GIVE_CREDENTIALS: &str = "give the pod a role (IRSA or Pod Identity), or set AWS_PROFILE, \
                                or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

const THROTTLED: [&str; 5] = [
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "RequestLimitExceeded",
    "TooManyRequestsException",
];
const NOT_PERMITTED: [&str; 3] = ["AccessDenied", "AccessDeniedException", "UnauthorizedOperation"];
const NOT_AUTHENTICATED: [&str; 7] = [
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];
const NO_QUEUE: [&str; 2] = ["AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist"];
const PASSING: [&str; 3] = ["ScalingActivityInProgress", "ResourceContention", "InvalidNextToken"];

pub(super) fn classify<E>(action: &str, error: &SdkError<E>) -> CloudError
where
    E: ProvideErrorMetadata + Error + 'static,
{
    let causes = || std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    let root = causes().last().map(|cause| one_line(&cause.to_string())).unwrap_or_default();
    if let Some(cause) = causes().find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        return no_credentials(cause, &root);
    }
    if causes().any(|cause| cause.is::<TooLate>()) {
        return CloudError::Unavailable(format!("{action} was not sent: {TooLate}"));
    }
    match error {
        SdkError::ServiceError(answer) => answered(
            action,
            answer.raw().status().as_u16(),
            error.code().unwrap_or_default(),
            &one_line(error.message().unwrap_or_default()),
        ),
        SdkError::TimeoutError(_) => {
            CloudError::Unavailable(format!("AWS did not answer {action} in time; {REACH}"))
        }
        SdkError::ConstructionFailure(_) => {
            CloudError::Refused(format!("cannot make the call {action}: {root}; {REACH}"))
        }
        _ => CloudError::Unavailable(format!("cannot reach AWS for {action}: {root}; {REACH}")),
    }
}

fn no_credentials(cause: &CredentialsError, root: &str) -> CloudError {
    let unloaded = format!("cannot load AWS credentials: {root}; {GIVE_CREDENTIALS}");
    match cause {
        CredentialsError::CredentialsNotLoaded(_) => {
            CloudError::Denied(format!("no AWS credentials were found; {GIVE_CREDENTIALS}"))
        }
        CredentialsError::InvalidConfiguration(_) => CloudError::Denied(unloaded),
        // STS or the credentials agent may be back in a moment.
        _ => CloudError::Unavailable(unloaded),
    }
}

/// Auto Scaling has one code for most refusals, so only the message tells them apart.
fn answered(action: &str, status: u16, code: &str, message: &str) -> CloudError {
    let words = match (code, message) {
        ("", _) => format!("HTTP status {status}"),
        (_, "") => code.to_owned(),
        _ => format!("{code}: {message}"),
    };
    let says = |phrase: &str| message.to_lowercase().contains(phrase);
    if THROTTLED.contains(&code) || status == 429 {
        CloudError::Throttled(format!("AWS throttled {action} ({words}); try again shortly"))
    } else if NOT_AUTHENTICATED.contains(&code) || status == 401 {
        CloudError::Denied(format!(
            "AWS rejected the credentials ({words}); renew them and check the clock"
        ))
    } else if NOT_PERMITTED.contains(&code) || status == 403 {
        CloudError::Denied(format!(
            "AWS denied {action} ({words}); allow it in the role's IAM policy, as those in \
             deploy/iam do"
        ))
    } else if status >= 500 || PASSING.contains(&code) {
        CloudError::Unavailable(format!("AWS failed {action} ({words}); try again shortly"))
    } else if code.is_empty() {
        CloudError::Unavailable(format!("the answer to {action} is not AWS's ({words}); {REACH}"))
    } else if code.contains("NotFound")
        || NO_QUEUE.contains(&code)
        || says("not found")
        || says("no managed instance")
    {
        CloudError::NotFound(format!("{action} failed ({words})"))
    } else {
        CloudError::Refused(format!("AWS refused {action} ({words})"))
    }
}

/// Also cuts off the kilobyte of ciphertext that ends EC2's denials.
pub(super) fn one_line(text: &str) -> String {
    let text = text.split("Encoded authorization failure").next().unwrap_or(text);
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(600).collect()
}

#[cfg(test)]
mod tests {
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn answers_are_typed_by_what_a_caller_can_do() {
        use CloudError::{Denied, NotFound, Refused, Throttled, Unavailable};
        let cases = [
            (400, "Throttling", "Rate exceeded", Throttled as fn(String) -> CloudError),
            (503, "RequestLimitExceeded", "", Throttled),
            (429, "", "", Throttled),
            (403, "AccessDenied", "not authorized", Denied),
            (400, "ExpiredToken", "", Denied),
            (500, "", "", Unavailable),
            (404, "", "", Unavailable),
            (400, "ScalingActivityInProgress", "", Unavailable),
            (400, "ValidationError", "AutoScalingGroup name not found - x", NotFound),
            (400, "ValidationError", "No managed instance found for i-1", NotFound),
            (400, "InvalidLaunchTemplateId.NotFound", "does not exist", NotFound),
            (400, "ValidationError", "New value 9 is above max value 5", Refused),
            (400, "LimitExceeded", "too many tags", Refused),
        ];
        for (status, code, message, kind) in cases {
            let error = answered("autoscaling:X", status, code, message);
            assert_eq!(discriminant(&error), discriminant(&kind(String::new())), "{error:?}");
        }
    }
}
