//! Finding the cluster, and checking that it answers.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::api::{self, ApiError};
use crate::failure::Failure;

const FIRST_ANSWER: Duration = Duration::from_secs(8);

/// Where the cluster is.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "FLEETNODE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// A client for a cluster that has just answered and accepted its credentials.
pub(crate) async fn connect(flags: &ClusterFlags) -> Result<Client, Failure> {
    let mut config = configure(flags).await?;
    config.connect_timeout = Some(FIRST_ANSWER);
    let url = config.cluster_url.to_string();
    let client = Client::try_from(config).map_err(|error| {
        Failure::Failed(format!("cannot use the credentials for the cluster at {url}: {error}"))
    })?;
    // Unlike `/version`, this path is closed to anonymous callers.
    let probe = async { api::fetch(&client, api::request("/api", &[])?, FIRST_ANSWER).await };
    let cause = match probe.await {
        Ok(_) => return Ok(client),
        Err(error @ ApiError::Unauthorized) => error.to_string(),
        Err(ApiError::Forbidden(cause)) => format!("{cause}; check the kubeconfig's user"),
        Err(error) => format!("{error}; check that it is up, and --kubeconfig or KUBECONFIG"),
    };
    Err(Failure::Failed(format!("cannot reach the cluster at {url}: {cause}")))
}

/// A kubeconfig that is named but broken is an error, never a reason to try another cluster.
async fn configure(flags: &ClusterFlags) -> Result<Config, Failure> {
    let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let file = match &flags.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None if named || at_home => Kubeconfig::read(),
        None => return Config::incluster().map_err(|error| no_cluster(&error)),
    };
    let config =
        async { Config::from_custom_kubeconfig(file?, &KubeConfigOptions::default()).await };
    config.await.map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        Failure::Input(format!(
            "cannot use the kubeconfig: {cause}; check --kubeconfig or KUBECONFIG"
        ))
    })
}

fn no_cluster(error: &kube::config::InClusterError) -> Failure {
    Failure::Failed(if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        format!(
            "cannot use the pod's service account: {error}; mount its token, or pass --kubeconfig"
        )
    } else {
        "no cluster is configured; pass --kubeconfig, set KUBECONFIG, or run in a pod".to_owned()
    })
}
