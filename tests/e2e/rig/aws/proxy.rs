//! The server that fleetnode talks to: it records each call, and fails or changes some.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::model::Model;
use super::{Call, Reply};

/// What goes wrong with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// It waits until the faults are healed, and is carried out then if the caller still waits.
    Hang,
    /// It is carried out, and its reply waits until the faults are healed.
    HoldReply,
    /// It is carried out, and the connection breaks.
    LoseReply,
    /// The connection breaks, and nothing is carried out.
    Down,
    Throttle,
    /// IAM does not allow it.
    Deny,
    /// AWS finds fault with the request.
    Refuse,
}

pub(super) struct Rule {
    /// An action, or `*`.
    pub(super) action: String,
    pub(super) fault: Fault,
    pub(super) left: usize,
}

pub(super) type Fake = Box<dyn FnMut(&Call) -> Option<Reply> + Send>;
pub(super) type Rewrite = Box<dyn FnMut(&Call, &mut Reply) + Send>;

pub(super) struct Proxy {
    pub(super) model: Model,
    pub(super) calls: Mutex<Vec<Call>>,
    pub(super) rules: Mutex<Vec<Rule>>,
    pub(super) fakes: Mutex<Vec<Fake>>,
    pub(super) rewrites: Mutex<Vec<Rewrite>>,
    pub(super) healed: watch::Sender<()>,
}

impl Proxy {
    pub(super) fn new(model: Model) -> Self {
        let (calls, rules, fakes, rewrites) = Default::default();
        Self { model, calls, rules, fakes, rewrites, healed: watch::Sender::new(()) }
    }

    fn fault_for(&self, call: &Call) -> Option<Fault> {
        let mut rules = self.rules.lock();
        let rule = rules
            .iter_mut()
            .rfind(|rule| rule.left > 0 && (rule.action == "*" || rule.action == call.action))?;
        rule.left -= 1;
        Some(rule.fault)
    }

    async fn carry_out(self: Arc<Self>, call: Call) -> Reply {
        let fake = self.fakes.lock().iter_mut().rev().find_map(|fake| fake(&call));
        let mut reply = match fake {
            Some(reply) => reply,
            None => self.model.answer(&call).await,
        };
        self.rewrites.lock().iter_mut().for_each(|rewrite| rewrite(&call, &mut reply));
        reply
    }
}

pub(super) async fn handle(
    State(proxy): State<Arc<Proxy>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let signature = headers.get("authorization").and_then(|value| value.to_str().ok());
    let service = signature.and_then(|signature| signature.split('/').nth(3)).unwrap_or("");
    let key = signature.and_then(|signature| signature.split(['=', '/']).nth(1)).unwrap_or("");
    let target = headers.get("x-amz-target").and_then(|value| value.to_str().ok()?.split_once('.'));
    let call = match target {
        Some((_, action)) => Call::with_json(service, action, &body),
        None => Call::received(service, method, uri.path(), &body),
    };
    let call = Call { key: key.to_owned(), ..call };
    let mut healed = proxy.healed.subscribe();
    let fault = proxy.fault_for(&call);
    proxy.calls.lock().push(call.clone());
    match fault {
        Some(Fault::Down) => return broken(),
        Some(Fault::Throttle) => return respond(call.refuse(400, "Throttling", "Rate exceeded")),
        Some(Fault::Deny) => return respond(denial(&call)),
        Some(Fault::Refuse) => return respond(call.refuse(400, "ValidationError", "Not now")),
        Some(Fault::Hang) => drop(healed.changed().await),
        _ => {}
    }
    // A task of its own: a call that AWS has taken is carried out even if the caller is killed.
    let reply = tokio::spawn(proxy.carry_out(call)).await.unwrap();
    match fault {
        Some(Fault::LoseReply) => return broken(),
        Some(Fault::HoldReply) => drop(healed.changed().await),
        _ => {}
    }
    respond(reply)
}

pub(super) fn denial(call: &Call) -> Reply {
    let message = format!("User: test is not authorized to perform: {}", call.permission());
    call.refuse(403, "AccessDenied", &message)
}

fn respond(reply: Reply) -> Response {
    (StatusCode::from_u16(reply.status).unwrap(), reply.body).into_response()
}

/// A body that fails makes the server drop the connection.
fn broken() -> Response {
    let failure = std::future::ready(Err::<String, _>(std::io::Error::other("cut")));
    Body::from_stream(futures::stream::once(failure)).into_response()
}
