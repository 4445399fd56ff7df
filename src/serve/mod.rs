//! What the service offers to others: gRPC, HTTP, the page, metrics and Events.

mod events;
mod flags;
mod grpc;
mod history;
mod http;
mod listener;
mod metrics;
mod page;
mod tls;
mod why;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use events::publish_events;
pub(crate) use flags::{ServeFlags, listen_address};
pub(crate) use listener::Listener;
pub(crate) use tls::Tls;

use crate::failure::Failure;
use crate::fleets::Watches;
use crate::kubernetes::leader::Leadership;
use crate::service::Engine;
use history::History;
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
    service: OnceLock<(Engine, Watches)>,
    history: Mutex<History>,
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
        let (service, history, ready) = Default::default();
        Arc::new(Self {
            leadership,
            metrics: Arc::new(Metrics::new()),
            service,
            history,
            ready,
            fleet_names,
        })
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
        watches: Watches,
        grpc: Option<Listener>,
        stop: CancellationToken,
    ) {
        let (engine, _) = self.service.get_or_init(|| (engine, watches));
        let grpc = async {
            if let Some(port) = grpc {
                let (leadership, metrics) = (self.leadership.clone(), self.metrics.clone());
                grpc::serve(port, engine.clone(), leadership, metrics, stop.clone()).await;
            }
        };
        let follow = async { tokio::join!(self.metrics.follow(engine), self.keep_history(engine)) };
        tokio::join!(grpc, stop.run_until_cancelled(follow));
    }

    async fn keep_history(&self, engine: &Engine) {
        let mut actions = engine.actions();
        engine.ready().await;
        let (mut ticks, mut last) = (tokio::time::interval(history::TICK), Instant::now());
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
                    // Only the leader counts, so that a sum over the replicas is right.
                    let passed = if self.leadership.is_leader() { passed } else { Duration::ZERO };
                    if let Some(view) = engine.view() {
                        self.history.lock().tick(&view, passed, Timestamp::now());
                    }
                }
                Ok(action) = actions.recv() => self.history.lock().note(action, Timestamp::now()),
            }
        }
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
