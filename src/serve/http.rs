//! `/healthz`, `/readyz`, `/metrics` and `/plan`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use super::metrics::Metrics;
use crate::service::Engine;

const STARTING: (StatusCode, &str) = (
    StatusCode::SERVICE_UNAVAILABLE,
    "starting: the cluster and the groups have not been read yet\n",
);

pub(super) fn router(engine: Engine, metrics: Arc<Metrics>) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/plan", get(plan))
        .with_state(engine)
        .route("/metrics", get(scrape).with_state(metrics))
        .fallback((StatusCode::NOT_FOUND, "try /healthz, /readyz, /metrics or /plan\n"))
}

/// It stays ready through an outage of AWS or the API server, since it still answers from memory.
async fn ready(State(engine): State<Engine>) -> (StatusCode, &'static str) {
    engine.outlook().map_or(STARTING, |_| (StatusCode::OK, "ok\n"))
}

async fn plan(State(engine): State<Engine>) -> Response {
    let Some(plan) = engine.report() else { return STARTING.into_response() };
    text("application/json", serde_json::to_string_pretty(&plan).map(|json| json + "\n"))
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    text("application/openmetrics-text; version=1.0.0; charset=utf-8", metrics.encode())
}

fn text(media: &'static str, body: Result<String, impl ToString>) -> Response {
    match body {
        Ok(body) => ([(CONTENT_TYPE, media)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
