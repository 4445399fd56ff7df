//! What fleetnode adds to the SDK's clients: renewed credentials, a limit on late writes, AWS's clock.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_sdk_autoscaling::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextRef,
};
use aws_sdk_autoscaling::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_autoscaling::error::BoxError;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The life given to keys that state none. The SDK's cache loads them again 5 to 10 s before it ends.
const KEY_LIFE: Duration = Duration::from_secs(20);
/// A write rests on a read made just before it, so it is sent within this time or not at all.
const SEND_LIMIT: Duration = Duration::from_secs(2);
/// `Date` has whole seconds and takes time to arrive, so a smaller difference means nothing.
const LEAST_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// The SDK's standard chain, built anew for each load because it reads its files only once.
#[derive(Debug)]
pub(super) struct FreshCredentials(pub(super) Region);

impl ProvideCredentials for FreshCredentials {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let config = aws_config::defaults(BehaviorVersion::latest()).region(self.0.clone());
            let chain = config.load().await.credentials_provider();
            let chain = chain.ok_or_else(CredentialsError::not_loaded_no_source)?;
            let mut credentials = chain.provide_credentials().await?;
            credentials.expiry_mut().get_or_insert(SystemTime::now() + KEY_LIFE);
            Ok(credentials)
        })
    }
}

/// Stops a write that is not ready to go by this time, say because credentials were slow.
#[derive(Debug)]
pub(super) struct SendBy(Instant);

#[derive(Debug, thiserror::Error)]
#[error("it was not ready within {SEND_LIMIT:?}, and may be out of date")]
pub(super) struct TooLate;

impl SendBy {
    pub(super) fn soon() -> Self {
        Self(Instant::now() + SEND_LIMIT)
    }
}

impl Intercept for SendBy {
    fn name(&self) -> &'static str {
        "SendBy"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if Instant::now() > self.0 { Err(TooLate.into()) } else { Ok(()) }
    }
}

/// How far AWS's clock, by which activities are dated, was ahead of ours at its latest reply.
#[derive(Debug, Clone, Default)]
pub(super) struct AwsClock(Arc<Mutex<SignedDuration>>);

impl AwsClock {
    pub(super) fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(*self.0.lock()).unwrap_or(now)
    }
}

impl Intercept for AwsClock {
    fn name(&self) -> &'static str {
        "AwsClock"
    }

    fn read_after_transmit(
        &self,
        reply: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let date = reply.response().headers().get("date");
        if let Some(date) = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()) {
            let skew = date.duration_since(Timestamp::now());
            *self.0.lock() = if skew.abs() < LEAST_SKEW { SignedDuration::ZERO } else { skew };
        }
        Ok(())
    }
}
