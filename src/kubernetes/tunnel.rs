//! A way from this machine to the running service: a port-forward through the API server.

use std::net::{Ipv4Addr, SocketAddr};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams, Portforwarder};
use kube::{Client, ResourceExt};
use tokio::net::{TcpListener, TcpStream};

use super::api::{ApiError, ErrorKind, call};
use super::store::HomeFlags;
use crate::failure::Failure;

const LABEL: &str = "app.kubernetes.io/name=fleetnode";

/// The HTTP port of one of the service's pods.
#[derive(Clone)]
struct Remote {
    pods: Api<Pod>,
    name: String,
    port: u16,
}

/// Forwards a port on loopback to the leader for as long as the process runs. Port 0 is any.
/// `instead` is what to do if the leader is out of reach.
pub(crate) async fn open(
    client: &Client,
    home: &HomeFlags,
    port: u16,
    instead: &str,
) -> Result<SocketAddr, Failure> {
    let failed = |error: ApiError| Failure::Failed(format!("{error}; {instead}"));
    let remote = find(client, home).await.map_err(failed)?;
    remote.connect().await.map_err(failed)?.abort();
    let cannot = |error| Failure::Failed(format!("cannot listen on port {port}: {error}"));
    let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot)?;
    let address = listener.local_addr().map_err(cannot)?;
    tokio::spawn(async move {
        loop {
            let (local, _) = axum::serve::Listener::accept(&mut listener).await;
            tokio::spawn(remote.clone().carry(local));
        }
    });
    Ok(address)
}

/// The leader, or where nobody leads, as in a dry run, any replica.
async fn find(client: &Client, home: &HomeFlags) -> Result<Remote, ApiError> {
    let (store, doing) = (home.open(client), || "look for fleetnode's pods".to_owned());
    let running = ListParams::default().labels(LABEL).fields("status.phase=Running");
    let mut found =
        call(doing, Api::<Pod>::namespaced(client.clone(), &store.namespace).list(&running))
            .await?
            .items;
    if found.is_empty() && !home.has_namespace() {
        found = call(doing, Api::<Pod>::all(client.clone()).list(&running)).await?.items;
    }
    let none = |message: String| ApiError::new(ErrorKind::NotFound, message);
    let namespace = found.first().and_then(ResourceExt::namespace);
    let namespace = namespace
        .ok_or_else(|| none(format!("no running pod has the label {LABEL}; check --namespace")))?;
    if let Some(other) = found.iter().filter_map(ResourceExt::namespace).find(|it| *it != namespace)
    {
        return Err(none(format!(
            "fleetnode runs in {namespace} and in {other}; choose with --namespace"
        )));
    }
    let leases = Api::<Lease>::namespaced(client.clone(), &namespace);
    let leases = call(doing, leases.list(&ListParams::default()))
        .await
        .map(|it| it.items)
        .unwrap_or_default();
    let rank = |pod: &Pod| {
        let holds = |lease: &&Lease| {
            let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
            holder.and_then(|it| it.split('_').next()) == Some(&*pod.name_any())
        };
        leases.iter().find(holds).map(|lease| lease.name_any() == store.name)
    };
    let pods = Api::namespaced(client.clone(), &namespace);
    let served = found.iter().filter_map(|pod| {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
        let port = ports.find(|port| port.name.as_deref() == Some("http"))?.container_port;
        Some((
            rank(pod),
            Remote { pods: pods.clone(), name: pod.name_any(), port: port.try_into().ok()? },
        ))
    });
    let best = served.max_by_key(|(rank, _)| *rank).map(|(_, remote)| remote);
    best.ok_or_else(|| none(format!("no pod of fleetnode in {namespace} has a port named http")))
}

impl Remote {
    async fn connect(&self) -> Result<Portforwarder, ApiError> {
        let doing = || {
            format!(
                "forward a port of pod {}, which takes `get` and `create` on pods/portforward",
                self.name
            )
        };
        call(doing, self.pods.portforward(&self.name, &[self.port])).await
    }

    async fn carry(self, mut local: TcpStream) {
        match self.connect().await {
            Ok(mut forwarder) => {
                if let Some(mut remote) = forwarder.take_stream(self.port) {
                    // Either side may hang up.
                    let _ = tokio::io::copy_bidirectional(&mut local, &mut remote).await;
                }
                forwarder.abort();
            }
            Err(error) => tracing::warn!("{error}"),
        }
    }
}
