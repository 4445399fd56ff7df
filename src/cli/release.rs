//! The `release` command: undoes what fleetnode left on groups and on others' objects.

use std::time::Duration;

use fleetnode_core::cloud::CloudProvider;
use fleetnode_core::gate::{Gate, Permit};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::cloud::{self, GroupFlags};
use crate::executor::{Installation, Released, lift_taints, release_all, remove_pulling_pods};
use crate::failure::Failure;
use crate::kubernetes::api::{ApiError, ErrorKind, call};
use crate::kubernetes::store::{HomeFlags, Store};
use crate::kubernetes::{self, ClusterFlags, leader};
use crate::{output, scaler};

/// Longer than a pod's usual grace period, and shorter than Helm waits for a hook.
const STOP_WITHIN: Duration = Duration::from_secs(180);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    /// Also release groups whose tags another installation of fleetnode wrote, or may have
    #[arg(long, env = "FLEETNODE_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
    /// First scale this Deployment of fleetnode, in --namespace, to zero and wait for its pods to end
    #[arg(long, env = "FLEETNODE_STOP_DEPLOYMENT", value_name = "NAME")]
    stop_deployment: Option<String>,
    /// Also remove the finalizers, budgets, deletion costs and marks of the FleetScaler controller
    #[arg(long, env = "FLEETNODE_FLEET_SCALERS", value_name = "BOOL", default_value_t = true)]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    fleet_scalers: bool,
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
    let client = match client {
        Ok(client) => client,
        Err(failure @ Failure::Input(_)) => return Err(failure),
        Err(failure) if args.stop_deployment.is_some() => return Err(failure),
        // The cluster may be gone for good, and the tags are enough to give MinSize back.
        Err(failure) => {
            tracing::warn!(
                "{failure}. Only MinSize and its tags are released, and only in the groups that \
                 the flags name; make sure that fleetnode is not running"
            );
            let permit = Gate::sole_writer().permit().map_err(failed)?;
            return report(&release_all(&permit, &*cloud, None, args.all).await.map_err(failed)?);
        }
    };
    let store = args.home.open(&client);
    if let Some(name) = &args.stop_deployment {
        stop(&client, &store.namespace, name).await.map_err(failed)?;
    }
    // While this holds the Lease, no replica of the service can write.
    let (leadership, election) = leader::take(&client, &store.namespace, &store.name).await?;
    let gate = Gate::new(move || leadership.term());
    let result = release(&gate, &*cloud, &client, &store, &args).await;
    election.resign().await;
    result
}

/// Goes on after a failure, so that as little as possible is left.
async fn release(
    gate: &Gate,
    cloud: &dyn CloudProvider,
    client: &kube::Client,
    store: &Store,
    args: &Args,
) -> Result<(), Failure> {
    let permit = gate.permit().map_err(failed)?;
    let groups = release_all(&permit, cloud, Some(store), args.all).await.map_err(failed);
    let nodes = groups.iter().flatten().flat_map(|group| group.provider_ids.clone()).collect();
    let groups = groups.and_then(|groups| report(&groups));
    let taints = lift_taints(&permit, client, &nodes).await.map_err(failed).and_then(|lifted| {
        let say =
            |(taint, node)| output::print(&format!("lifted the taint {taint} from node {node}"));
        lifted.into_iter().try_for_each(say)
    });
    let scalers = if args.fleet_scalers { release_scalers(client, &permit).await } else { Ok(()) };
    let pulls = match remove_pulling_pods(&permit, client, &Installation::of(store)).await {
        Ok(0) => Ok(()),
        Ok(pods) => output::print(&format!("pulling pods deleted: {pods}")),
        Err(error) => Err(failed(error)),
    };
    groups.and(taints).and(scalers).and(pulls)
}

async fn release_scalers(client: &kube::Client, permit: &Permit) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for (object, result) in scaler::release(client.clone(), permit).await {
        let done = result.unwrap_or_else(|cause| {
            outcome = Err(failed(format!("cannot release {object}: {cause}")));
            format!("failed: {cause}")
        });
        output::print(&format!("{object}: {done}"))?;
    }
    outcome
}

fn report(groups: &[Released]) -> Result<(), Failure> {
    let rows = groups.iter().map(|Released { group, result, .. }| match result {
        Ok(done) => vec![group.to_string(), done.clone()],
        Err(refusal) => vec![group.to_string(), format!("failed: {refusal}")],
    });
    output::print(&output::table(&["GROUP", "RESULT"], rows))?;
    match groups.iter().find_map(|it| Some((&it.group, it.result.as_ref().err()?))) {
        Some((name, refusal)) => Err(failed(format!("cannot release {name}: {refusal}"))),
        None => Ok(()),
    }
}

fn failed(cause: impl ToString) -> Failure {
    Failure::Failed(cause.to_string())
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

    let failed = |cause| ApiError::new(ErrorKind::Invalid, format!("cannot {}: {cause}", doing()));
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
