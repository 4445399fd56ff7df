//! The `run` command: wires the service together, and takes it down in a safe order.

use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::flags::{PlanFlags, up_to_a_day};
use super::scalers::{self, ScalerFlags};
use crate::cloud::{self, GroupFlags};
use crate::executor::{Executor, Gate, LiveNodes, Mode};
use crate::failure::Failure;
use crate::kubernetes::store::HomeFlags;
use crate::kubernetes::{self, ClusterFlags, Watches};
use crate::serve::{self, Leadership, ServeFlags};
use crate::service::{Engine, Service, Tuning};

/// cluster-autoscaler adds its own unneeded time to the hold; in `standalone` nobody does.
const HOLD: Duration = Duration::from_secs(30);
const STANDALONE_HOLD: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    plan: PlanFlags,
    /// Plan and log, but change nothing in AWS or the cluster
    #[arg(long, env = "FLEETNODE_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// How long a floor must have been too high before it falls [default: 30s; 10m in standalone]
    #[arg(long, env = "FLEETNODE_HOLD", value_name = "DURATION", value_parser = up_to_a_day)]
    hold: Option<Duration>,
    /// How often to read the groups' sizes and instances; sooner while instances boot
    #[arg(long, env = "FLEETNODE_REFRESH_INTERVAL", default_value = "1m")]
    #[arg(value_name = "DURATION", value_parser = interval)]
    refresh_interval: Duration,
    /// How often to rebuild the whole registry, templates included
    #[arg(long, env = "FLEETNODE_REGENERATE_INTERVAL", default_value = "1h")]
    #[arg(value_name = "DURATION", value_parser = interval)]
    regenerate_interval: Duration,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
    #[command(flatten)]
    serve: ServeFlags,
    #[command(flatten)]
    scalers: ScalerFlags,
}

fn interval(text: &str) -> Result<Duration, String> {
    let span = up_to_a_day(text)?;
    if span < Duration::from_millis(100) {
        return Err("the least allowed is 100ms".to_owned());
    }
    Ok(span)
}

impl Args {
    fn tuning(&self) -> Tuning {
        let standalone = self.plan.mode == Mode::Standalone;
        let mut tuning = self.plan.tuning();
        tuning.settings.hold = self.hold.unwrap_or(if standalone { STANDALONE_HOLD } else { HOLD });
        tuning
    }
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    args.groups.selection()?;
    let stop = on_signal()?;
    let servers = args.serve.bind(args.plan.mode == Mode::Plugin).await?;
    let webhook = args.scalers.bind().await?;
    // Watches and refreshes outlive `stop`: the changes still under way depend on them.
    let done = CancellationToken::new();
    let _done = done.clone().drop_guard();
    let follow =
        cloud::follow(&args.groups, args.refresh_interval, args.regenerate_interval, done.clone());
    let connect = async { tokio::try_join!(follow, kubernetes::connect(&args.cluster)) };
    let Some((cloud, client)) = stop.run_until_cancelled(connect).await.transpose()? else {
        return Ok(());
    };

    let (store, watches) = (args.home.open(&client), Watches::start(client.clone(), done));
    let leadership = Leadership::new(args.serve.leader_elect && !args.dry_run);
    let lease = leadership.clone();
    let gate = Gate {
        cloud,
        nodes: Arc::new(LiveNodes { client: client.clone(), watches: watches.clone() }),
        shelf: Arc::new(store.clone()),
        dry_run: args.dry_run,
        leads: Arc::new(move || lease.is_leader()),
    };
    let engine = Engine::new(Executor::new(gate, args.plan.mode, Arc::new(Timestamp::now)));

    let ballot = servers.ballot();
    let serving = tokio::spawn(servers.serve(engine.clone(), leadership.clone(), stop.clone()));
    // A dry run and a standby take no action, and so publish none.
    tokio::spawn(serve::publish_events(client.clone(), &store, engine.actions()));
    if let Some(webhook) = webhook {
        tokio::spawn(webhook.serve(crate::scaler::admission(watches.clone()), stop.clone()));
    }
    let controller = (args.scalers.fleet_scalers && !args.dry_run).then(|| {
        let (client, watches, engine) = (client.clone(), watches.clone(), engine.clone());
        tokio::spawn(scalers::control(client, watches, engine, leadership.clone(), stop.clone()))
    });
    // Only a replica with warm caches stands for election.
    let election = async {
        stop.run_until_cancelled(engine.ready()).await?;
        Some(ballot.elect(&leadership, &client, &store.namespace, &store.name))
    };
    let (tuning, changes) = (args.tuning(), leadership.changes());
    let service = Service {
        engine: engine.clone(),
        watches,
        store: store.clone(),
        tuning,
        leadership: changes,
    };
    let service = async {
        let result = service.run(stop.clone()).await;
        stop.cancel();
        result
    };
    let (result, election, ..) =
        tokio::join!(service, election, serving, OptionFuture::from(controller));
    // The next leader may start at once, so this comes after the last write.
    if let Some(election) = election {
        election.resign().await;
    }
    result
}

/// A token that SIGTERM or SIGINT cancels.
fn on_signal() -> Result<CancellationToken, Failure> {
    let listen = |kind| {
        signal(kind).map_err(|error| Failure::Failed(format!("cannot handle signals: {error}")))
    };
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        drop(guard);
    });
    Ok(stop)
}
