//! What the service offers to others: gRPC, HTTP, metrics and events.

mod events;
mod flags;
mod grpc;
mod http;
mod listener;
mod metrics;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub(crate) use crate::kubernetes::leader::{Election, Leadership};
pub(crate) use events::publish_events;
pub(crate) use flags::{ServeFlags, listen_address};
pub(crate) use listener::Listener;
pub(crate) use tls::Tls;

use crate::failure::Failure;
use crate::service::Engine;
use metrics::Metrics;

/// The service's ports, bound and not yet served.
pub(crate) struct Servers {
    http: Listener,
    grpc: Option<Listener>,
    ballot: Ballot,
}

/// What this replica puts in the Lease.
#[derive(Clone, Copy)]
pub(crate) struct Ballot {
    duration: Duration,
    address: Option<SocketAddr>,
}

impl ServeFlags {
    /// Checks the flags, reads the certificates and binds the ports, so that a mistake shows at once.
    pub(crate) async fn bind(&self, with_grpc: bool) -> Result<Servers, Failure> {
        let (mut grpc, mut address) = (None, None);
        if with_grpc {
            let tls = match self.tls_files()? {
                Some([cert, key, client_ca]) => Some(Tls::load(cert, key, Some(client_ca)).await?),
                None => None,
            };
            let ip = self.advertised_ip()?;
            let listener = Listener::bind("--grpc-address", self.grpc_address, tls).await?;
            address = Some(SocketAddr::new(ip, listener.address.port()));
            grpc = Some(listener);
        }
        let http = Listener::bind("--http-address", self.http_address, None).await?;
        Ok(Servers { http, grpc, ballot: Ballot { duration: self.lease_duration, address } })
    }
}

impl Servers {
    /// For an election that starts once the servers run.
    pub(crate) fn ballot(&self) -> Ballot {
        self.ballot
    }

    /// Serves until `stop`, then lets calls under way finish.
    pub(crate) async fn serve(
        self,
        engine: Engine,
        leadership: Leadership,
        stop: CancellationToken,
    ) {
        let metrics = Arc::new(Metrics::new(engine.clone(), leadership.clone()));
        tracing::info!("serving HTTP on {}", self.http.address);
        let http = self.http.serve(http::router(engine.clone(), metrics.clone()), stop.clone());
        let grpc = async {
            if let Some(listener) = self.grpc {
                grpc::serve(listener, engine, leadership, metrics.clone(), &stop).await;
            }
        };
        tokio::join!(http, grpc, stop.run_until_cancelled(metrics.follow()));
    }
}

impl Ballot {
    /// Stands for the Lease `namespace/name`, unless `leadership` needs no election.
    pub(crate) fn elect(
        self,
        leadership: &Leadership,
        client: &kube::Client,
        namespace: &str,
        name: &str,
    ) -> Election {
        let Self { duration, address } = self;
        let leases = kube::Api::namespaced(client.clone(), namespace);
        crate::kubernetes::leader::Candidacy { leases, name: name.to_owned(), duration, address }
            .start(leadership)
    }
}

/// `text` in at most `bytes`, with an ellipsis where it was cut.
fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()));
    format!("{}…", text.get(..end).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn shortens_between_characters() {
        assert_eq!(super::shorten("ééé", 6), "ééé");
        assert_eq!(super::shorten("éééé", 6), "é…");
    }
}
