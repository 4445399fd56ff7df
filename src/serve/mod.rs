//! What the service offers to others: gRPC, HTTP, metrics and events.

mod events;
mod flags;
mod grpc;
mod http;
mod listener;
mod metrics;
mod tls;
mod usage;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

pub(crate) use events::publish_events;
pub(crate) use flags::{ServeFlags, listen_address};
pub(crate) use listener::Listener;
pub(crate) use tls::Tls;

use crate::failure::Failure;
use crate::kubernetes::leader::Leadership;
use crate::service::Engine;
use metrics::Metrics;

/// The service's ports, bound and not yet served.
pub(crate) struct Ports {
    pub(crate) http: Listener,
    pub(crate) grpc: Option<Listener>,
    /// Where other replicas reach the gRPC port.
    pub(crate) advertised: Option<SocketAddr>,
}

/// What the ports tell of the service. HTTP answers before there is an engine, so that a pod that
/// waits for AWS or the API server is unready, and is not restarted.
pub(crate) struct Status {
    leadership: Leadership,
    metrics: Arc<Metrics>,
    engine: OnceLock<Engine>,
    ready: AtomicBool,
    /// Whether metrics name fleets to callers off loopback too.
    fleet_names: bool,
}

impl ServeFlags {
    /// Checks the flags, reads the certificates and binds the ports, so that a mistake shows at once.
    pub(crate) async fn bind(&self, with_grpc: bool) -> Result<Ports, Failure> {
        let (mut grpc, mut advertised) = (None, None);
        if with_grpc {
            let tls = match self.tls_files()? {
                Some([cert, key, client_ca]) => Some(Tls::load(cert, key, Some(client_ca)).await?),
                None => None,
            };
            let ip = self.advertised_ip()?;
            let listener = Listener::bind("--grpc-address", self.grpc_address, tls).await?;
            advertised = ip.map(|ip| SocketAddr::new(ip, listener.address.port()));
            grpc = Some(listener);
        }
        let http = Listener::bind("--http-address", self.http_address, None).await?;
        Ok(Ports { http, grpc, advertised })
    }
}

impl Status {
    pub(crate) fn new(leadership: Leadership, fleet_names: bool) -> Arc<Self> {
        let (engine, ready) = Default::default();
        Arc::new(Self { leadership, metrics: Arc::new(Metrics::new()), engine, ready, fleet_names })
    }

    pub(crate) fn set_ready(&self) {
        self.ready.store(true, Ordering::Release);
    }

    fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
    }

    /// Serves probes, metrics and the plan until `stop`.
    pub(crate) async fn serve_http(self: Arc<Self>, port: Listener, stop: CancellationToken) {
        tracing::info!("serving HTTP on {}", port.address);
        port.serve(http::router(self), stop).await;
    }

    /// Shows the engine over HTTP, and over gRPC if there is a port for that, until `stop`.
    pub(crate) async fn serve_engine(
        self: Arc<Self>,
        engine: Engine,
        grpc: Option<Listener>,
        stop: CancellationToken,
    ) {
        let engine = self.engine.get_or_init(|| engine);
        let grpc = async {
            if let Some(port) = grpc {
                let (leadership, metrics) = (self.leadership.clone(), self.metrics.clone());
                grpc::serve(port, engine.clone(), leadership, metrics, stop.clone()).await;
            }
        };
        tokio::join!(grpc, stop.run_until_cancelled(self.metrics.follow(engine)));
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
