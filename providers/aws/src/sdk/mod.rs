//! Every AWS call, on the official SDK, each with a time limit and counted.

mod error;
mod groups;
mod hooks;
mod images;
mod launch;
mod listing;
mod machines;
mod notices;
mod prices;
mod probe;
mod queue;
mod requirements;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_autoscaling::error::{ProvideErrorMetadata, SdkError};
use fleetnode_core::cloud::{CloudError, GroupName, InstanceId, TagFilter};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::api::{
    Api, Asg, Attempt, Calls, Image, Machine, Message, NodeGroup, NodeGroupId, Offer, Rate, Report,
    Settings, Source, TypeQuery, Write,
};
use hooks::{AwsClock, FreshCredentials};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const ATTEMPT_LIMIT: Duration = Duration::from_secs(10);
/// For all the attempts of one call together.
const CALL_LIMIT: Duration = Duration::from_secs(12);
/// The SDK's own second would use up most of the 5 s that cluster-autoscaler gives a call.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

/// A server that speaks AWS's protocols, such as moto or LocalStack, and the keys for it.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub region: String,
    pub access_key_id: String,
    pub secret_access_key: String,
}

pub(crate) struct Sdk {
    scaling: aws_sdk_autoscaling::Client,
    ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    /// `None` where AWS serves no price list.
    pricing: Option<aws_sdk_pricing::Client>,
    sqs: aws_sdk_sqs::Client,
    region: String,
    clock: AwsClock,
    calls: Mutex<Calls>,
}

impl Sdk {
    /// Takes its settings from the SDK's standard chain.
    pub(crate) async fn from_environment() -> Result<Self, CloudError> {
        let config = aws_config::defaults(BehaviorVersion::latest()).load().await;
        let Some(region) = config.region().filter(|it| !it.as_ref().is_empty()).cloned() else {
            return Err(CloudError::Denied(
                "no AWS region is set; set AWS_REGION, or `region` in the AWS profile".to_owned(),
            ));
        };
        let credentials = SharedCredentialsProvider::new(FreshCredentials(region));
        Ok(Self::new(config.into_builder().credentials_provider(credentials).build()))
    }

    /// Reads no variable, file or metadata service.
    pub(crate) fn at(endpoint: Endpoint) -> Self {
        let keys = Credentials::new(
            endpoint.access_key_id,
            endpoint.secret_access_key,
            None,
            None,
            "given",
        );
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(endpoint.url)
            .region(Region::new(endpoint.region))
            .credentials_provider(SharedCredentialsProvider::new(keys));
        Self::new(config.build())
    }

    fn new(config: SdkConfig) -> Self {
        let retries = config.retry_config().cloned().unwrap_or_else(RetryConfig::standard);
        let limits = TimeoutConfig::builder()
            .connect_timeout(CONNECT_LIMIT)
            .operation_attempt_timeout(ATTEMPT_LIMIT)
            .operation_timeout(CALL_LIMIT);
        let config = config
            .into_builder()
            .retry_config(retries.with_initial_backoff(FIRST_BACKOFF))
            .timeout_config(limits.build())
            .build();
        let clock = AwsClock::default();
        let scaling =
            aws_sdk_autoscaling::config::Builder::from(&config).interceptor(clock.clone());
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let pricing = prices::served_from(&region).map(|served_from| {
            let pricing = aws_sdk_pricing::config::Builder::from(&config);
            aws_sdk_pricing::Client::from_conf(pricing.region(Region::new(served_from)).build())
        });
        let long_poll = TimeoutConfig::builder()
            .connect_timeout(CONNECT_LIMIT)
            .operation_attempt_timeout(queue::LONG_POLL + ATTEMPT_LIMIT)
            .operation_timeout(queue::LONG_POLL + CALL_LIMIT);
        let sqs = aws_sdk_sqs::config::Builder::from(&config).timeout_config(long_poll.build());
        Self {
            scaling: aws_sdk_autoscaling::Client::from_conf(scaling.build()),
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            pricing,
            sqs: aws_sdk_sqs::Client::from_conf(sqs.build()),
            region,
            clock,
            calls: Mutex::default(),
        }
    }

    /// Counts a finished call and types its error. `action` is its name in IAM.
    fn done<T, E>(
        &self,
        action: &'static str,
        result: Result<T, SdkError<E>>,
    ) -> Result<T, CloudError>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let result = result.map_err(|error| error::classify(action, &error));
        let outcome = match &result {
            Ok(_) => "ok",
            Err(CloudError::Throttled(_)) => "throttled",
            Err(_) => "error",
        };
        self.count(action, outcome);
        result
    }

    /// The same for a call that fleetnode can do without, whose failure must set off no alert.
    fn done_if_allowed<T, E>(
        &self,
        action: &'static str,
        result: Result<T, SdkError<E>>,
    ) -> Result<T, CloudError>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        self.count(action, if result.is_ok() { "ok" } else { "unavailable" });
        result.map_err(|error| error::classify(action, &error))
    }

    fn count(&self, action: &'static str, outcome: &'static str) {
        let operation = action.split_once(':').map_or(action, |(_, operation)| operation);
        *self.calls.lock().entry((operation, outcome)).or_default() += 1;
        tracing::debug!(operation, outcome, "AWS call");
    }
}

/// The tokens of a paged listing.
#[derive(Default)]
struct Pages {
    token: Option<String>,
    count: u32,
}

impl Pages {
    /// Far more than AWS's quotas allow, so only a listing that goes in circles gets here.
    const MOST: u32 = 1000;

    /// Takes a page's token, and says whether another page follows.
    fn more(&mut self, token: Option<String>) -> Result<bool, CloudError> {
        self.count += 1;
        if self.count > Self::MOST {
            let message = format!("a listing from AWS has not ended after {} pages", Self::MOST);
            return Err(CloudError::Unavailable(message));
        }
        self.token = token.filter(|token| !token.is_empty());
        Ok(self.token.is_some())
    }
}

#[async_trait]
impl Api for Sdk {
    fn region(&self) -> &str {
        &self.region
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn calls(&self) -> Calls {
        self.calls.lock().clone()
    }

    async fn groups_tagged(&self, filter: &TagFilter) -> Result<Vec<Asg>, CloudError> {
        groups::tagged(self, filter).await
    }

    async fn groups_named(&self, names: &[GroupName]) -> Result<Vec<Asg>, CloudError> {
        groups::named(self, names).await
    }

    async fn launches(&self, group: &GroupName) -> Result<Vec<Attempt>, CloudError> {
        groups::launches(self, group).await
    }

    async fn terminated(&self, group: &GroupName) -> Result<Vec<InstanceId>, CloudError> {
        groups::terminated(self, group).await
    }

    async fn write(&self, group: &GroupName, write: &Write) -> Result<(), CloudError> {
        groups::write(self, group.as_str(), write).await
    }

    async fn settings(&self, source: &Source) -> Result<Settings, CloudError> {
        launch::settings(self, source).await
    }

    async fn current_settings(&self) -> Result<Vec<(Source, Settings)>, CloudError> {
        launch::current_settings(self).await
    }

    async fn machines(&self, names: &[String]) -> Result<Vec<Machine>, CloudError> {
        machines::named(self, names).await
    }

    async fn images(&self, ids: &[String]) -> Result<Vec<Image>, CloudError> {
        images::images(self, ids).await
    }

    async fn zone_ids(&self) -> Result<BTreeMap<String, String>, CloudError> {
        images::zone_ids(self).await
    }

    async fn matching(&self, query: &TypeQuery) -> Result<Vec<String>, CloudError> {
        machines::matching(self, query).await
    }

    async fn node_group(&self, id: &NodeGroupId) -> Result<NodeGroup, CloudError> {
        launch::node_group(self, id).await
    }

    async fn instance_images(
        &self,
        ids: &[InstanceId],
    ) -> Result<Vec<(InstanceId, String)>, CloudError> {
        images::of_instances(self, ids).await
    }

    async fn is_refreshing(&self, group: &GroupName) -> Result<bool, CloudError> {
        groups::is_refreshing(self, group).await
    }

    async fn rates(&self, offer: &Offer) -> Result<Vec<Rate>, CloudError> {
        prices::rates(self, offer).await
    }

    async fn spot_warnings(&self) -> Result<Vec<Report>, CloudError> {
        notices::spot_warnings(self).await
    }

    async fn scheduled_events(&self) -> Result<Vec<Report>, CloudError> {
        notices::scheduled_events(self).await
    }

    async fn queue_url(&self, queue: &str) -> Result<String, CloudError> {
        queue::url(self, queue).await
    }

    async fn receive(&self, url: &str, hidden: Duration) -> Result<Vec<Message>, CloudError> {
        queue::receive(self, url, hidden).await
    }

    async fn delete(&self, url: &str, receipts: &[String]) -> Result<(), CloudError> {
        queue::delete(self, url, receipts).await
    }

    async fn permits_queue(&self, url: &str) -> Result<(), CloudError> {
        queue::permits(self, url).await
    }

    async fn permits(&self, action: &str) -> Result<(), CloudError> {
        probe::permits(self, action).await
    }
}
