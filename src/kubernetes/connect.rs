//! Finding the cluster, and checking that it answers.

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use tower::retry::Retry;
use tower::{BoxError, ServiceExt};

use super::api::{self, ErrorKind};
use super::kubeconfig;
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
    let mut config = configure(flags)?;
    config.connect_timeout = Some(FIRST_ANSWER);
    config.default_retry = false;
    let mut url = config.cluster_url.to_string();
    if let Some(proxy) = config.proxy_url.as_ref().and_then(http::Uri::host) {
        url = format!("{url} through the proxy {proxy}");
    }
    let client = Client::try_from(config).map_err(|error| {
        Failure::Failed(format!("cannot use the credentials for the cluster at {url}: {error}"))
    })?;
    // Unlike `/version`, this path is closed to anonymous callers.
    let probe = api::within(FIRST_ANSWER, client.list_core_api_versions()).await;
    let cannot = |cause| format!("cannot reach the cluster at {url}: {cause}");
    Err(match probe {
        Ok(_) => return Ok(retrying_reads(client)),
        Err(error) if error.kind == ErrorKind::Unauthorized => {
            Failure::Failed(cannot(error.to_string()))
        }
        Err(cause) if cause.kind == ErrorKind::Forbidden => {
            Failure::Failed(cannot(format!("{cause}; check the kubeconfig's user")))
        }
        Err(error) => Failure::Unavailable(cannot(format!(
            "{error}; check that it is up, and --kubeconfig or KUBECONFIG"
        ))),
    })
}

/// kube would also send a throttled write again, when the term that allowed it may be over.
fn retrying_reads(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let once = tower::service_fn(move |request: http::Request<Body>| {
        let client = client.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    });
    let retried = Retry::new(RetryPolicy::server_retry(), once.clone());
    let service = tower::service_fn(move |request: http::Request<Body>| match *request.method() {
        http::Method::GET => retried.clone().oneshot(request).boxed(),
        _ => once.clone().oneshot(request).boxed(),
    });
    Client::new(service, namespace)
}

/// A kubeconfig that is named but broken is an error, never a reason to try another cluster.
fn configure(flags: &ClusterFlags) -> Result<Config, Failure> {
    let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let file = match &flags.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None if named || at_home => Kubeconfig::read(),
        None => return Config::incluster().map_err(|error| no_cluster(&error)),
    };
    file.map_err(Into::into).and_then(kubeconfig::settings).map_err(|error| {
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_throttled_read_is_sent_again_and_a_write_is_not() {
        let sent = Arc::new(AtomicU32::new(0));
        let count = sent.clone();
        let throttled = tower::service_fn(move |_: http::Request<Body>| {
            count.fetch_add(1, Ordering::Relaxed);
            std::future::ready(http::Response::builder().status(429).body(Body::empty()))
        });
        let client = retrying_reads(Client::new(throttled, "default"));
        for (method, repeated) in [("GET", true), ("PATCH", false), ("POST", false)] {
            let request = http::Request::builder().method(method).body(Body::empty()).unwrap();
            assert_eq!(client.send(request).await.unwrap().status(), 429);
            assert_eq!(sent.swap(0, Ordering::Relaxed) > 1, repeated, "{method}");
        }
    }
}
