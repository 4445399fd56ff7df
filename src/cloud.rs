//! The flags that choose groups, and the one place that knows whether AWS is built in.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, CloudProvider, NamedGroup, TagFilter};
use fleetnode_core::gate::Gate;
use fleetnode_core::retiring::Causes;
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

/// Which groups to register.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct GroupFlags {
    /// Register a group by name, within these bounds (repeatable)
    #[arg(long, env = "FLEETNODE_NODES", value_name = "MIN:MAX:NAME", allow_hyphen_values = true)]
    nodes: Vec<String>,
    /// Register the groups that have all of these tags (repeatable)
    #[arg(long, env = "FLEETNODE_NODE_GROUP_AUTO_DISCOVERY", value_name = "asg:tag=K[=V][,...]")]
    node_group_auto_discovery: Vec<String>,
}

impl GroupFlags {
    /// Reads the flags. It calls nobody, so a command can refuse bad input before all else.
    pub(crate) fn selection(&self) -> Result<(Vec<NamedGroup>, TagFilter), Failure> {
        let bad = |flag, text, error| Failure::Input(format!("--{flag} {text:?}: {error}"));
        let mut named = Vec::new();
        for text in self.nodes.iter().flat_map(|text| split_nodes(text)) {
            named.push(text.parse().map_err(|error| bad("nodes", text, error))?);
        }
        let mut filter = TagFilter::default();
        for text in &self.node_group_auto_discovery {
            let more = text.parse().map_err(|error| bad("node-group-auto-discovery", text, error));
            filter = filter.and(more?);
        }
        if named.is_empty() && filter.is_empty() {
            return Err(Failure::Input(
                "no groups are chosen; give --nodes MIN:MAX:NAME or \
                 --node-group-auto-discovery asg:tag=KEY[=VALUE]"
                    .to_owned(),
            ));
        }
        Ok((named, filter))
    }
}

/// A variable cannot be repeated, so `FLEETNODE_NODES` may list groups with spaces between them.
fn split_nodes(text: &str) -> Vec<&str> {
    let parts: Vec<_> = text.split_whitespace().collect();
    if parts.len() > 1 && parts.iter().all(|part| part.contains(':')) { parts } else { vec![text] }
}

/// Reads `--interruption-queue`.
pub(crate) fn queue_name_or_url(text: &str) -> Result<String, &'static str> {
    let is_url = text.starts_with("https://") || text.starts_with("http://");
    let name = if is_url { text.splitn(5, '/').nth(4).unwrap_or("") } else { text };
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if plain && (1..=80).contains(&name.len()) {
        return Ok(text.to_owned());
    }
    Err(
        "give an SQS queue's name, or its URL, like https://sqs.us-east-1.amazonaws.com/123456789012/NAME",
    )
}

/// The chosen groups, read once.
pub(crate) async fn connect(flags: &GroupFlags) -> Result<Arc<dyn CloudProvider>, Failure> {
    let account = Account::open(flags, Causes::default()).await?;
    account.log_warnings();
    Ok(account.provider())
}

/// The same with their prices, and with all that these causes of retiring depend on.
pub(crate) async fn connect_with_prices(
    flags: &GroupFlags,
    retire: Causes,
) -> Result<Arc<dyn CloudProvider>, Failure> {
    let account = Account::open(flags, retire).await?;
    account.log_warnings();
    account.read_prices_and_notices().await;
    Ok(account.provider())
}

impl Account {
    fn log_warnings(&self) {
        self.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    }
}

/// An AWS account with the chosen groups read.
#[cfg(feature = "aws")]
pub(crate) struct Account(fleetnode_aws::Registry);

#[cfg(feature = "aws")]
impl Account {
    /// How long a command waits for prices. A private network may have no way to the price list.
    const PRICE_WAIT: Duration = Duration::from_secs(3);

    pub(crate) async fn open(flags: &GroupFlags, retire: Causes) -> Result<Self, Failure> {
        let (named, filter) = flags.selection()?;
        let registry = fleetnode_aws::Registry::connect().await?;
        registry.retire_for(retire);
        registry.discover(filter);
        for group in named {
            registry.register(group);
        }
        registry.refresh().await?;
        Ok(Self(registry))
    }

    pub(crate) fn provider(&self) -> Arc<dyn CloudProvider> {
        Arc::new(self.0.clone())
    }

    /// What is amiss with the choice of groups.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    /// Tries an IAM action, and changes nothing.
    pub(crate) async fn permits(&self, action: &str) -> Result<(), CloudError> {
        self.0.permits(action).await
    }

    /// Tries the calls on a queue, and takes no message.
    pub(crate) async fn permits_queue(&self, queue: &str) -> Result<(), CloudError> {
        self.0.permits_queue(queue).await
    }

    async fn read_prices_and_notices(&self) {
        let prices = tokio::time::timeout(Self::PRICE_WAIT, self.0.read_prices());
        if let (_, Err(error)) = tokio::join!(prices, self.0.poll_notices()) {
            tracing::warn!("interruptions go unseen: {error}");
        }
    }

    /// Keeps the groups and their prices up to date until `shutdown`.
    pub(crate) fn follow(
        &self,
        refresh: Duration,
        regenerate: Duration,
        shutdown: CancellationToken,
    ) {
        let registry = self.0.clone();
        tokio::spawn(async move {
            let groups = registry.run(refresh, regenerate, shutdown.clone());
            tokio::join!(groups, shutdown.run_until_cancelled(registry.follow_prices()))
        });
    }

    /// Takes in AWS's notices, from the queue or by polling, until `stop`.
    pub(crate) fn follow_notices(
        &self,
        queue: Option<String>,
        gate: Gate,
        stop: CancellationToken,
    ) {
        let registry = self.0.clone();
        tokio::spawn(async move {
            stop.run_until_cancelled(registry.follow_notices(queue.as_deref(), &gate)).await
        });
    }
}

/// Without the feature, no account can be opened.
#[cfg(not(feature = "aws"))]
pub(crate) enum Account {}

#[cfg(not(feature = "aws"))]
impl Account {
    pub(crate) async fn open(flags: &GroupFlags, _: Causes) -> Result<Self, Failure> {
        flags.selection()?;
        let remedy = "build it again without --no-default-features";
        Err(Failure::Failed(format!("this build of fleetnode has no AWS provider; {remedy}")))
    }

    pub(crate) fn provider(&self) -> Arc<dyn CloudProvider> {
        match *self {}
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        match *self {}
    }

    pub(crate) async fn permits(&self, _: &str) -> Result<(), CloudError> {
        match *self {}
    }

    pub(crate) async fn permits_queue(&self, _: &str) -> Result<(), CloudError> {
        match *self {}
    }

    async fn read_prices_and_notices(&self) {
        match *self {}
    }

    pub(crate) fn follow(&self, _: Duration, _: Duration, _: CancellationToken) {
        match *self {}
    }

    pub(crate) fn follow_notices(&self, _: Option<String>, _: Gate, _: CancellationToken) {
        match *self {}
    }
}
