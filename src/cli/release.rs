//! The `release` command: undoes what fleetnode left on the groups.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::cloud::{self, GroupFlags};
use crate::executor::{Shelf, release_all};
use crate::failure::Failure;
use crate::kubernetes::store::{ApiError, HomeFlags, call};
use crate::kubernetes::{self, ClusterFlags};
use crate::output;

/// Longer than a pod's usual grace period, and shorter than Helm waits for a hook.
const STOP_WITHIN: Duration = Duration::from_secs(180);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    /// Also release groups whose tags another installation of fleetnode wrote
    #[arg(long, env = "FLEETNODE_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
    /// First scale this Deployment of fleetnode, in --namespace, to zero and wait for its pods to end
    #[arg(long, env = "FLEETNODE_STOP_DEPLOYMENT", value_name = "NAME")]
    stop_deployment: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    args.groups.selection()?;
    let (cloud, client) =
        tokio::join!(cloud::connect(&args.groups), kubernetes::connect(&args.cluster));
    let cloud = cloud?;
    // The cluster may be gone for good, and the tags are enough to give MinSize back.
    let store = match client {
        Ok(client) => {
            let store = args.home.open(&client);
            if let Some(name) = &args.stop_deployment {
                stop(&client, &store.namespace, name)
                    .await
                    .map_err(|error| Failure::Failed(error.message))?;
            }
            Some(store)
        }
        Err(failure @ Failure::Input(_)) => return Err(failure),
        Err(failure) if args.stop_deployment.is_some() => return Err(failure),
        Err(failure) => {
            tracing::warn!("{failure}. Without its records, scale-in protection stays as it is");
            None
        }
    };
    let shelf = store.as_ref().map(|store| store as &dyn Shelf);
    let results = release_all(&*cloud, shelf, args.all).await;
    let results = results.map_err(|refusal| Failure::Failed(refusal.to_string()))?;

    let rows = results.iter().map(|(name, result)| match result {
        Ok(done) => vec![name.to_string(), done.clone()],
        Err(refusal) => vec![name.to_string(), format!("failed: {refusal}")],
    });
    output::print(&output::table(&["GROUP", "RESULT"], rows))?;
    match results.iter().find_map(|(name, result)| Some((name, result.as_ref().err()?))) {
        Some((name, refusal)) => Err(Failure::Failed(format!("cannot release {name}: {refusal}"))),
        None => Ok(()),
    }
}

/// Stops the service, which would otherwise write its floors again.
async fn stop(client: &kube::Client, namespace: &str, name: &str) -> Result<(), ApiError> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), namespace);
    let doing = || format!("stop Deployment {namespace}/{name}");
    let Some(spec) = call(doing, deployments.get_opt(name)).await?.and_then(|found| found.spec)
    else {
        tracing::warn!("there is no Deployment {namespace}/{name} to stop");
        return Ok(());
    };
    let (params, none) = (PatchParams::default(), Patch::Merge(json!({"spec": {"replicas": 0}})));
    call(doing, deployments.patch_scale(name, &params, &none)).await?;

    let failed =
        |cause| ApiError { message: format!("cannot {}: {cause}", doing()), transient: false };
    let selector =
        kube::core::Selector::try_from(spec.selector).map_err(|error| failed(error.to_string()))?;
    let running = ListParams::default()
        .labels_from(&selector)
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    let (pods, deadline) =
        (Api::<Pod>::namespaced(client.clone(), namespace), Instant::now() + STOP_WITHIN);
    while !call(doing, pods.list_metadata(&running)).await?.items.is_empty() {
        if Instant::now() > deadline {
            return Err(failed(
                "its pods are still there; delete them, and run release again".to_owned(),
            ));
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
