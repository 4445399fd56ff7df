//! The FleetScaler controller and its admission webhook, as parts of `run`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use fleetnode_core::gate::Gate;
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;
use crate::fleets::Watches;
use crate::kubernetes::leader::Leadership;
use crate::scaler;
use crate::serve::{Listener, Tls, listen_address};
use crate::service::Engine;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "FleetScalers")]
pub(super) struct ScalerFlags {
    /// Run the FleetScaler controller whenever its CRD is installed
    #[arg(long, env = "FLEETNODE_FLEET_SCALERS", value_name = "BOOL", default_value_t = true)]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub(super) fleet_scalers: bool,
    /// Where to serve the admission webhook, /mutate and /validate [default: nowhere]
    #[arg(long, env = "FLEETNODE_WEBHOOK_ADDRESS", value_name = "IP:PORT")]
    #[arg(value_parser = listen_address, requires_all = ["webhook_tls_cert", "webhook_tls_key"])]
    webhook_address: Option<SocketAddr>,
    /// The webhook's certificate chain (PEM), reloaded when it changes
    #[arg(
        long,
        env = "FLEETNODE_WEBHOOK_TLS_CERT",
        value_name = "FILE",
        requires = "webhook_address"
    )]
    webhook_tls_cert: Option<PathBuf>,
    /// The private key of that certificate (PEM)
    #[arg(
        long,
        env = "FLEETNODE_WEBHOOK_TLS_KEY",
        value_name = "FILE",
        requires = "webhook_address"
    )]
    webhook_tls_key: Option<PathBuf>,
}

impl ScalerFlags {
    /// The webhook's port, if one was asked for.
    pub(super) async fn bind(&self) -> Result<Option<Listener>, Failure> {
        let (Some(address), Some(cert), Some(key)) =
            (self.webhook_address, &self.webhook_tls_cert, &self.webhook_tls_key)
        else {
            return Ok(None);
        };
        let tls = Tls::load(cert, key, None).await?;
        Ok(Some(Listener::bind("--webhook-address", address, Some(tls)).await?))
    }
}

/// Runs the controller for as long as this replica leads, each time that it does, until `stop`.
pub(super) async fn control(
    client: kube::Client,
    watches: Watches,
    engine: Engine,
    gate: Gate,
    leadership: Leadership,
    stop: CancellationToken,
) {
    let mut leads = leadership.terms();
    let terms = async {
        while let Ok(current) = leads.wait_for(Option::is_some).await.map(|term| *term) {
            let control = async {
                match gate.permit() {
                    Ok(permit) => {
                        scaler::run(client.clone(), permit, watches.clone(), engine.plans()).await
                    }
                    Err(_over_already) => std::future::pending().await,
                }
            };
            tokio::select! {
                () = control => return,
                _ = leads.wait_for(|term| *term != current) => {}
            }
        }
    };
    stop.run_until_cancelled(terms).await;
}
