//! The flags that choose groups, and the one place that knows whether AWS is built in.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, CloudProvider, NamedGroup, TagFilter};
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

/// The chosen groups, read once.
pub(crate) async fn connect(flags: &GroupFlags) -> Result<Arc<dyn CloudProvider>, Failure> {
    let account = Account::open(flags).await?;
    account.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(account.provider())
}

/// The chosen groups, read now and kept up to date until `shutdown`.
pub(crate) async fn follow(
    flags: &GroupFlags,
    refresh: Duration,
    regenerate: Duration,
    shutdown: CancellationToken,
) -> Result<Arc<dyn CloudProvider>, Failure> {
    let account = Account::open(flags).await?;
    account.follow(refresh, regenerate, shutdown);
    Ok(account.provider())
}

/// An AWS account with the chosen groups read.
#[cfg(feature = "aws")]
pub(crate) struct Account(fleetnode_aws::Registry);

#[cfg(feature = "aws")]
impl Account {
    pub(crate) async fn open(flags: &GroupFlags) -> Result<Self, Failure> {
        let (named, filter) = flags.selection()?;
        let registry = fleetnode_aws::Registry::connect().await?;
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

    fn follow(&self, refresh: Duration, regenerate: Duration, shutdown: CancellationToken) {
        let registry = self.0.clone();
        tokio::spawn(async move { registry.run(refresh, regenerate, shutdown).await });
    }
}

/// Without the feature, no account can be opened.
#[cfg(not(feature = "aws"))]
pub(crate) enum Account {}

#[cfg(not(feature = "aws"))]
impl Account {
    pub(crate) async fn open(flags: &GroupFlags) -> Result<Self, Failure> {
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

    fn follow(&self, _: Duration, _: Duration, _: CancellationToken) {
        match *self {}
    }
}
