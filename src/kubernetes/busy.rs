//! Asks the API server itself whether a node is busy, just before it is removed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::api::{self, ApiError, Metadata, Page};
use super::intern::Name;
use super::kinds::{Kind, UNFINISHED};
use super::objects::Objects;
use super::table::Key;
use super::watches::Shared;
use crate::fleets;

const LIMIT: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

/// Fetches the node's pods and whatever could make one of them busy, and judges them as a plan does.
pub(super) async fn ask(shared: &Shared, node: &str) -> Result<Option<String>, ApiError> {
    let mut fresh = Objects::default();
    let on_node = format!("spec.nodeName={node},{UNFINISHED}");
    let pods = api::request("/api/v1/pods", &[("fieldSelector", Some(&on_node))])?;
    put_list(&mut fresh, ("", "Pod"), &api::fetch(&shared.client, pods, LIMIT).await?)?;

    let node = Name::from(node);
    let (servers, namespaces) = suspects(&fresh, &shared.read(), &node);
    let paths = servers.iter().map(|(namespace, name)| {
        format!("/apis/agones.dev/v1/namespaces/{namespace}/gameservers/{name}")
    });
    for server in fetch_all(shared, paths.collect(), false).await? {
        put(&mut fresh, ("agones.dev", "GameServer"), &server)?;
    }

    if shared.crds.borrow().has("fleetscalers.fleetnode.dev") != Some(false) {
        let paths = namespaces.iter().map(|namespace| {
            format!("/apis/fleetnode.dev/v1alpha1/namespaces/{namespace}/fleetscalers")
        });
        // Where fleetnode has never been let to read FleetScalers, it runs none.
        let unused = shared.read().fleet_scalers.iter().next().is_none();
        for list in fetch_all(shared, paths.collect(), unused).await? {
            put_list(&mut fresh, ("fleetnode.dev", "FleetScaler"), &list)?;
        }
    }
    Ok(fleets::busy_with(&fresh, &shared.read(), &node))
}

/// The game servers that may be on the node, and the namespaces of its pods.
fn suspects(fresh: &Objects, cached: &Objects, node: &Name) -> (BTreeSet<Key>, BTreeSet<Name>) {
    let pods = || fresh.pods.iter().filter(|pod| !pod.daemon);
    let of_pods = pods().filter(|pod| pod.game_server).map(|pod| (&pod.namespace, &pod.name));
    let placed = cached.game_servers.iter().filter(|server| server.node.as_ref() == Some(node));
    let servers = of_pods.chain(placed.map(|server| (&server.namespace, &server.name)));
    (
        servers.map(|(namespace, name)| (namespace.clone(), name.clone())).collect(),
        pods().map(|pod| pod.namespace.clone()).collect(),
    )
}

/// The answers for those of the paths that exist.
async fn fetch_all(
    shared: &Shared,
    paths: Vec<String>,
    may_be_forbidden: bool,
) -> Result<Vec<String>, ApiError> {
    let fetch = |path: String| async move {
        match api::fetch(&shared.client, api::request(&path, &[])?, LIMIT).await {
            Err(ApiError::NotFound) => Ok(None),
            Err(ApiError::Forbidden(_)) if may_be_forbidden => Ok(None),
            answer => answer.map(Some),
        }
    };
    let answers: Vec<_> =
        stream::iter(paths).map(fetch).buffer_unordered(AT_ONCE).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

fn put_list(objects: &mut Objects, kind: (&str, &str), list: &str) -> Result<(), ApiError> {
    Page::read(list)?.items().try_for_each(|item| put(objects, kind, item))
}

fn put(objects: &mut Objects, (group, kind): (&str, &str), json: &str) -> Result<(), ApiError> {
    let kind = Kind::known(group, kind).ok_or(ApiError::NotFound)?;
    objects.put(kind, &Metadata::of(json)?.key(), json);
    Ok(())
}
