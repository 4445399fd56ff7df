//! Accepts HTTP/1 and HTTP/2 connections, with or without TLS.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use axum::middleware::AddExtension;
use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::Layer;

use super::Tls;
use crate::failure::Failure;

/// How long a new connection may stay silent, and then take over its handshake.
const GREETING: Duration = Duration::from_secs(10);
/// How long calls under way may take after a stop: as long as cluster-autoscaler waits.
const DRAIN: Duration = Duration::from_secs(5);
/// How often an HTTP/2 peer is asked whether it is still there.
const PING: Duration = Duration::from_secs(60);

/// On each request: whether both ends of its connection are on loopback.
#[derive(Clone, Copy)]
pub(super) struct Loopback(pub(super) bool);

impl Loopback {
    pub(super) fn between(peer: IpAddr, local: IpAddr) -> Self {
        Self([peer, local].iter().all(|ip| ip.to_canonical().is_loopback()))
    }
}

/// A bound port.
pub(crate) struct Listener {
    socket: TcpListener,
    pub(super) address: SocketAddr,
    pub(super) tls: Option<Tls>,
}

impl Listener {
    /// Binds the address that `flag` gave.
    pub(crate) async fn bind(
        flag: &str,
        address: SocketAddr,
        tls: Option<Tls>,
    ) -> Result<Self, Failure> {
        let failed =
            |error| Failure::Failed(format!("cannot listen on {address}: {error}; change {flag}"));
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, tls })
    }

    /// Serves until `stop`, then lets calls under way finish.
    pub(crate) async fn serve(mut self, router: Router, stop: CancellationToken) {
        let router = router.layer(axum::middleware::from_fn(crate::scaler::refuse_policies));
        let router = router.with_state(());
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                // axum's `accept` waits out errors such as a lack of file descriptors.
                (stream, peer) = axum::serve::Listener::accept(&mut self.socket) => {
                    let tls = self.tls.clone();
                    connections.spawn(greet(stream, peer, tls, router.clone(), stop.clone()));
                }
            }
        }
        drop(self.socket);
        let _ = timeout(DRAIN, async { while connections.join_next().await.is_some() {} }).await;
    }
}

async fn greet(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<Tls>,
    router: Router,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    // A TCP probe connects and says nothing, which is no failure worth a line.
    let spoke = stop.run_until_cancelled(timeout(GREETING, stream.peek(&mut [0]))).await;
    if !matches!(spoke, Some(Ok(Ok(1)))) {
        return;
    }
    let Ok(local) = stream.local_addr() else { return };
    let router = Extension(Loopback::between(peer.ip(), local.ip())).layer(router);
    let Some(tls) = tls else { return converse(stream, router, stop).await };
    match timeout(GREETING, tls.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, router, stop).await,
        Ok(Err(error)) => tls.note_refusal(peer, &error),
        Err(late) => tls.note_refusal(peer, &late.into()),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: AddExtension<Router, Loopback>,
    stop: CancellationToken,
) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new());
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(PING);
    let service = TowerToHyperService::new(router);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
