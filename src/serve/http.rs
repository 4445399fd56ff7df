//! `/healthz`, `/readyz` and `/metrics` for everyone, and the page, `/plan`, `/nodes` and `/why` for
//! callers on loopback.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fleetnode_core::planner::{Plan, node_reports};
use http::StatusCode;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, X_CONTENT_TYPE_OPTIONS};
use http::uri::Authority;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Status;
use super::listener::Loopback;
use super::why::Sources;
use crate::executor::PlanView;
use crate::output::plain;

const STARTING: (StatusCode, &str) = (
    StatusCode::SERVICE_UNAVAILABLE,
    "starting: the cluster and the groups have not been read yet\n",
);
const LOOPBACK_ONLY: (StatusCode, &str) = (
    StatusCode::FORBIDDEN,
    "this is served on loopback only; use `fleetnode page` or kubectl port-forward, and ask localhost\n",
);

pub(super) fn router(status: Arc<Status>) -> Router {
    let private = Router::new()
        .route("/", get(page))
        .route("/plan", get(plan))
        .route("/nodes", get(nodes))
        .route("/why", get(why))
        .route_layer(from_fn(loopback_only));
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .merge(private)
        .with_state(status)
        .fallback((
            StatusCode::NOT_FOUND,
            "try /, /why, /plan, /nodes, /metrics, /healthz or /readyz\n",
        ))
}

/// The host must be local too, or a web page could reach a port-forward by DNS rebinding, and a
/// sidecar proxy would pass other pods' requests off as local.
fn is_local(request: &Request) -> bool {
    let header = request.headers().get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let host = request.uri().authority().or(header.as_ref()).map_or("", Authority::host);
    let local = host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    local && matches!(request.extensions().get(), Some(Loopback(true)))
}

async fn loopback_only(request: Request, next: Next) -> Response {
    if is_local(&request) { next.run(request).await } else { LOOPBACK_ONLY.into_response() }
}

/// It stays ready through an outage of AWS or the API server, since it still answers from memory.
async fn ready(State(status): State<Arc<Status>>) -> (StatusCode, &'static str) {
    if status.is_ready() { (StatusCode::OK, "ok\n") } else { STARTING }
}

/// Answers from the latest plan. That takes a pass over every pod, so it has a thread of its own.
async fn explain(
    status: Arc<Status>,
    answer: impl FnOnce(&Status, &PlanView, &Plan) -> Response + Send + 'static,
) -> Response {
    let answer = tokio::task::spawn_blocking(move || {
        let (engine, _) = status.service.get()?;
        let view = engine.view()?;
        status.history.lock().follow(&view, Timestamp::now());
        Some(answer(&status, &view, &engine.report(&view)))
    });
    answer.await.ok().flatten().unwrap_or_else(|| STARTING.into_response())
}

async fn page(State(status): State<Arc<Status>>) -> Response {
    explain(status, |status, view, plan| {
        let (history, leads) = (status.history.lock(), status.leadership.is_leader());
        let page = super::page::render(view, plan, &history, leads, Timestamp::now());
        ([(CONTENT_SECURITY_POLICY, super::page::POLICY)], axum::response::Html(page))
            .into_response()
    })
    .await
}

async fn plan(State(status): State<Arc<Status>>) -> Response {
    explain(status, |_, _, plan| json(plan)).await
}

async fn nodes(State(status): State<Arc<Status>>) -> Response {
    explain(status, |_, view, plan| json(&node_reports(&view.snapshot(), plan))).await
}

#[derive(Deserialize)]
struct Question {
    name: String,
    /// `text`, or else the answer is JSON.
    format: Option<String>,
}

async fn why(State(status): State<Arc<Status>>, Query(question): Query<Question>) -> Response {
    let scheduler = match status.service.get() {
        Some((_, watches)) => watches.scheduler_says(&question.name).await,
        None => None,
    };
    explain(status, move |status, view, plan| {
        let (history, now) = (&*status.history.lock(), Timestamp::now());
        let watches = status.service.get().map(|(_, watches)| watches);
        let text = |code, text| (code, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], text).into_response();
        match (Sources { view, plan, history, watches, scheduler, now }).why(&question.name) {
            Ok(answer) if question.format.as_deref() == Some("text") => {
                text(StatusCode::OK, answer.to_text(now))
            }
            Ok(answer) => json(&answer),
            Err(unknown) => text(StatusCode::NOT_FOUND, plain(&unknown) + "\n"),
        }
    })
    .await
}

async fn scrape(State(status): State<Arc<Status>>, request: Request) -> Response {
    let fleet_names = status.fleet_names || is_local(&request);
    text(
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
        status.metrics.encode(&status, fleet_names),
    )
}

fn json(value: &impl Serialize) -> Response {
    text("application/json", serde_json::to_string_pretty(value).map(|json| json + "\n"))
}

fn text(media: &'static str, body: Result<String, impl ToString>) -> Response {
    match body {
        Ok(body) => ([(CONTENT_TYPE, media)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use tower::ServiceExt;

    use super::*;

    async fn code(peer: &str, local: &str, host: &str, path: &str) -> u16 {
        let from = Loopback::between(peer.parse().unwrap(), local.parse().unwrap());
        let request = http::Request::get(path).header(HOST, host).extension(from);
        let router = router(Status::new(Default::default(), false));
        router.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().status().as_u16()
    }

    #[tokio::test]
    async fn the_plan_is_for_loopback_and_the_probes_for_all() {
        for (ip, host) in
            [("127.0.0.1", "localhost:8087"), ("::1", "[::1]:1"), ("::ffff:127.0.0.1", "127.0.0.1")]
        {
            assert_eq!(code(ip, ip, host, "/plan").await, 503, "let through to a starting service");
        }
        for (peer, local, host) in [
            ("192.0.2.9", "192.0.2.1", "localhost:8087"),
            // Istio's sidecar.
            ("127.0.0.6", "192.0.2.1", "localhost:8087"),
            ("127.0.0.1", "127.0.0.1", "fleetnode.fleetnode.svc:8087"),
            ("127.0.0.1", "127.0.0.1", "localhost.example.test"),
        ] {
            for (path, want) in [
                ("/", 403),
                ("/plan", 403),
                ("/nodes", 403),
                ("/why?name=a", 403),
                ("/healthz", 200),
                ("/readyz", 503),
                ("/metrics", 200),
            ] {
                assert_eq!(
                    code(peer, local, host, path).await,
                    want,
                    "{path} from {peer} as {host}"
                );
            }
        }
    }
}
