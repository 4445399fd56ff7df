//! The `owner` command.

use std::collections::HashMap;

use fleetnode_core::cloud::GroupName;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde::Serialize;

use crate::cloud::{self, GroupFlags};
use crate::failure::Failure;
use crate::kubernetes::api::call;
use crate::kubernetes::{self, ClusterFlags};
use crate::output::{self, Format, OutputFlags};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Node names, provider IDs or instance IDs; only a node name needs a cluster
    #[arg(required = true, value_name = "X")]
    queries: Vec<String>,
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Serialize)]
struct Row<'a> {
    query: &'a str,
    group: Option<&'a GroupName>,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    // The listing is a moment old, so a miss needs no second look.
    let groups = cloud::connect(&args.groups).await?.groups();
    let mut owners = HashMap::new();
    for group in &groups {
        for instance in &group.instances {
            owners
                .extend([instance.id.as_str(), &instance.provider_id].map(|id| (id, &group.name)));
        }
    }
    let queries = || args.queries.iter().map(|query| query.trim());
    let nodes = provider_ids(&args.cluster, queries().filter_map(node_name).collect()).await?;
    let row = |(query, id)| {
        let node = node_name(id).and_then(|name| nodes.get(name));
        Row { query, group: owners.get(node.map_or(id, String::as_str)).copied() }
    };
    let rows: Vec<_> = args.queries.iter().map(String::as_str).zip(queries()).map(row).collect();
    if args.output.output == Format::Json {
        return output::print_json(&rows);
    }
    let cells = |row: &Row| {
        vec![row.query.to_owned(), row.group.map_or("<none>", GroupName::as_str).to_owned()]
    };
    output::print(&output::table(&["QUERY", "GROUP"], rows.iter().map(cells)))
}

/// The query as the name of a node, if it can be one. `kubectl get -o name` writes `node/NAME`.
fn node_name(query: &str) -> Option<&str> {
    let is_instance = |id: &str| id.bytes().all(|c| c.is_ascii_alphanumeric());
    if query.strip_prefix("i-").is_some_and(is_instance) {
        return None;
    }
    let name = query.strip_prefix("node/").unwrap_or(query);
    let allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-' || c == b'.';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    (starts_well && name.len() <= 253 && name.bytes().all(allowed)).then_some(name)
}

/// The provider IDs of those of the nodes that exist.
async fn provider_ids<'a>(
    flags: &ClusterFlags,
    names: Vec<&'a str>,
) -> Result<HashMap<&'a str, String>, Failure> {
    let Some(first) = names.first() else { return Ok(HashMap::new()) };
    let client = kubernetes::connect(flags).await.map_err(|failure| match failure {
        Failure::Failed(cause) | Failure::Unavailable(cause) => {
            Failure::Failed(format!("cannot look up node {first}: {cause}"))
        }
        input @ Failure::Input(_) => input,
    })?;
    let nodes = &Api::<Node>::all(client);
    let read = |name: &'a str| async move {
        let node = call(|| format!("read node {name}"), nodes.get_opt(name)).await;
        let node = node.map_err(|error| Failure::Failed(error.message))?;
        if node.is_none() {
            tracing::warn!("the cluster has no node named {name}");
        }
        Ok((name, node.and_then(|node| node.spec?.provider_id).unwrap_or_default()))
    };
    stream::iter(names).map(read).buffer_unordered(8).try_collect().await
}
