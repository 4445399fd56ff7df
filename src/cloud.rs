//! The flags that choose groups, and the one place that knows whether AWS is built in.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudProvider, NamedGroup, TagFilter};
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
    flags.selection()?;
    Err(Failure::Failed("this build has no AWS provider".to_owned()))
}

/// The chosen groups, read now and kept up to date until `shutdown`.
pub(crate) async fn follow(
    flags: &GroupFlags,
    _refresh: Duration,
    _regenerate: Duration,
    _shutdown: CancellationToken,
) -> Result<Arc<dyn CloudProvider>, Failure> {
    connect(flags).await
}
