//! A standby passes calls to the leader, since cluster-autoscaler may be connected to either.
//!
//! When no leader answers, reads are served from this replica's own memory, and writes fail.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::request::Parts;
use http::{HeaderValue, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_util::either::Either;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;

use super::{WRITES, method};
use crate::kubernetes::leader::Leadership;
use crate::serve::Tls;

/// Marks a forwarded call, which is never forwarded again.
const FORWARDED: &str = "fleetnode-forwarded";
/// tonic's own limit on a message, with its frame.
const MOST_BYTES: usize = (4 << 20) + 5;
/// How long a write waits out a hand-over. A failed one costs its group five minutes.
const HAND_OVER: Duration = Duration::from_millis(1500);
/// Short enough to leave time for an answer from memory.
const READ_WITHIN: Duration = Duration::from_secs(2);
const WRITE_WITHIN: Duration = Duration::from_millis(4800);
/// How long reads leave a leader alone after it failed one. A loop makes hundreds in a row.
const REST: Duration = Duration::from_secs(5);

pub(super) struct Forwarder {
    leadership: Leadership,
    tls: Option<Tls>,
    connection: Mutex<Option<(SocketAddr, Channel)>>,
    failed: Mutex<Option<(SocketAddr, Instant)>>,
}

pub(super) async fn route(
    State(forwarder): State<Arc<Forwarder>>,
    request: Request,
    here: Next,
) -> Response {
    let writes = WRITES.contains(&method(&request));
    if writes && !forwarder.leadership.is_leader() {
        forwarder.leadership.settled(HAND_OVER).await;
    }
    let leader = forwarder.leadership.other().filter(|leader| {
        !request.headers().contains_key(FORWARDED) && (writes || !forwarder.rests(*leader))
    });
    let Some(leader) = leader else { return here.run(request).await };

    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, MOST_BYTES).await else {
        return Status::out_of_range("the request is cut short or over 4 MiB").into_http();
    };
    let patience = if writes { WRITE_WITHIN } else { READ_WITHIN };
    let sent = tokio::time::timeout(patience, forwarder.send(leader, &head, body.clone())).await;
    let cause = match sent {
        Ok(Ok(response)) => return response,
        Ok(Err(error)) => root_cause(&*error),
        Err(_) => "no answer in time".to_owned(),
    };
    let message = format!("cannot forward a call to the leader at {leader}: {cause}");
    forwarder.note_failure(leader, &message);
    if writes {
        // The leader may have carried it out, so it is not tried again.
        return Status::unavailable(message).into_http();
    }
    here.run(Request::from_parts(head, body.into())).await
}

impl Forwarder {
    pub(super) fn new(leadership: Leadership, tls: Option<Tls>) -> Self {
        Self { leadership, tls, connection: Mutex::default(), failed: Mutex::default() }
    }

    fn rests(&self, leader: SocketAddr) -> bool {
        self.failed.lock().is_some_and(|(failed, at)| failed == leader && at.elapsed() < REST)
    }

    fn note_failure(&self, leader: SocketAddr, message: &str) {
        if !self.rests(leader) {
            tracing::warn!("{message}; reads are answered from this replica's memory");
        }
        *self.failed.lock() = Some((leader, Instant::now()));
        *self.connection.lock() = None;
    }

    async fn send(
        &self,
        leader: SocketAddr,
        head: &Parts,
        body: Bytes,
    ) -> Result<Response, Box<dyn Error + Send + Sync>> {
        let body = tonic::body::Body::new(Body::from(body));
        let mut request = http::Request::post(head.uri.path()).version(head.version).body(body)?;
        request.headers_mut().clone_from(&head.headers);
        request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
        Ok(self.channel(leader)?.oneshot(request).await?.map(Body::new))
    }

    fn channel(&self, leader: SocketAddr) -> Result<Channel, tonic::transport::Error> {
        let mut connection = self.connection.lock();
        if let Some((_, channel)) = connection.as_ref().filter(|(address, _)| *address == leader) {
            return Ok(channel.clone());
        }
        let tls = self.tls.clone();
        let connector = tower::service_fn(move |_: Uri| {
            let tls = tls.clone();
            async move {
                let stream = TcpStream::connect(leader).await?;
                stream.set_nodelay(true)?;
                Ok::<_, std::io::Error>(TokioIo::new(match tls {
                    Some(tls) => Either::Left(tls.connect(stream).await?),
                    None => Either::Right(stream),
                }))
            }
        });
        // The connector brings the TLS, whatever the scheme says.
        let endpoint = Endpoint::from_shared(format!("http://{leader}"))?;
        let channel = endpoint.connect_timeout(READ_WITHIN).connect_with_connector_lazy(connector);
        *connection = Some((leader, channel.clone()));
        Ok(channel)
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
