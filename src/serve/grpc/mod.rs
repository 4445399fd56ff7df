//! cluster-autoscaler's `externalgrpc` cloud provider, with gRPC health and reflection.

mod forward;
mod instances;
mod options;
mod pricing;
mod provider;
mod status;
mod template;
#[cfg(test)]
mod wire_tests;

#[allow(unreachable_pub, dead_code, clippy::all, reason = "generated")]
mod proto {
    tonic::include_proto!("clusterautoscaler.cloudprovider.v1.externalgrpc");
}

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::Listener;
use super::metrics::Metrics;
use crate::kubernetes::leader::Leadership;
use crate::service::Engine;
use forward::Forwarder;
use proto::cloud_provider_server::{CloudProviderServer, SERVICE_NAME};
use provider::Provider;

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("externalgrpc");

const WRITES: [&str; 3] =
    ["NodeGroupIncreaseSize", "NodeGroupDeleteNodes", "NodeGroupDecreaseTargetSize"];
const READS: [&str; 12] = [
    "NodeGroups",
    "NodeGroupForNode",
    "PricingNodePrice",
    "PricingPodPrice",
    "GPULabel",
    "GetAvailableGPUTypes",
    "Cleanup",
    "Refresh",
    "NodeGroupTargetSize",
    "NodeGroupNodes",
    "NodeGroupTemplateNodeInfo",
    "NodeGroupGetOptions",
];

pub(super) async fn serve(
    listener: Listener,
    engine: Engine,
    leadership: Leadership,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
) {
    let security = if listener.tls.is_some() { "mutual TLS" } else { "no TLS" };
    tracing::info!("serving gRPC on {}, with {security}", listener.address);
    let (health, health_service) = tonic_health::server::health_reporter();
    set_health(&health, ServingStatus::NotServing).await;

    let forwarder = Arc::new(Forwarder::new(leadership, listener.tls.clone()));
    let provider = Routes::new(CloudProviderServer::new(Provider::new(engine.clone())))
        .into_axum_router()
        .route_layer(from_fn_with_state(forwarder, forward::route))
        .route_layer(from_fn_with_state(metrics, count));
    let routes = with_reflection(Routes::from(provider).add_service(health_service));

    let ready = async {
        if engine.views().wait_for(Option::is_some).await.is_ok() {
            set_health(&health, ServingStatus::Serving).await;
        }
    };
    let served = listener.serve(routes.into_axum_router(), stop.clone());
    tokio::join!(served, stop.run_until_cancelled(ready));
}

async fn set_health(health: &HealthReporter, status: ServingStatus) {
    for service in ["", SERVICE_NAME] {
        health.set_service_status(service, status).await;
    }
}

/// Adds both versions of the protocol, since tools differ in which they ask for.
fn with_reflection(routes: Routes) -> Routes {
    let described = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    match (described().build_v1(), described().build_v1alpha()) {
        (Ok(current), Ok(older)) => routes.add_service(current).add_service(older),
        (Err(error), _) | (_, Err(error)) => {
            tracing::warn!("gRPC reflection is off: {error}");
            routes
        }
    }
}

/// The call's name. It comes from a fixed list, so that a client cannot invent series.
fn method(request: &Request) -> &'static str {
    let name = request.uri().path().rsplit('/').next();
    READS.into_iter().chain(WRITES).find(|known| Some(*known) == name).unwrap_or("unknown")
}

async fn count(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let method = method(&request);
    let response = next.run(request).await;
    metrics.count_call(method, status::name_of(&response));
    response
}
