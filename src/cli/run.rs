//! The `run` command: wires the service together, and takes it down in a safe order.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use clap::builder::BoolishValueParser;
use fleetnode_core::gate::Gate;
use fleetnode_core::planner::Settings;
use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::flags::{PlanFlags, up_to_a_day};
use super::scalers::{self, ScalerFlags};
use crate::cloud::{Account, GroupFlags, queue_name_or_url};
use crate::executor::{Backends, Executor, Installation, LiveNodes, Mode, Prepull, steady_clock};
use crate::failure::Failure;
use crate::fleets::Watches;
use crate::kubernetes::leader::{Candidate, Leadership, refuse_if_running_elsewhere};
use crate::kubernetes::store::HomeFlags;
use crate::kubernetes::{self, ClusterFlags};
use crate::output::plain;
use crate::serve::{self, ServeFlags, Status};
use crate::service::{Engine, Service};
use crate::supervisor::Supervisor;

/// cluster-autoscaler adds its own unneeded time to the hold; in `standalone` nobody does.
pub(super) const HOLD: Duration = Duration::from_secs(30);
const STANDALONE_HOLD: Duration = Duration::from_secs(600);

/// The longest pause between tries to reach AWS or the API server at the start.
const RETRY_AT_MOST: Duration = Duration::from_secs(8);
/// How long readiness waits for a leader to be known, so that the first write is not refused.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    plan: PlanFlags,
    /// Plan and log, but change nothing in AWS or the cluster
    #[arg(long, env = "FLEETNODE_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// Pull fleets' images onto the nodes that wait for them, and ahead of rollouts
    #[arg(long, env = "FLEETNODE_PREPULL", value_parser = BoolishValueParser::new())]
    prepull: bool,
    /// How long a floor must have been too high before it falls [default: 30s; 10m in standalone]
    #[arg(long, env = "FLEETNODE_HOLD", value_name = "DURATION", value_parser = up_to_a_day)]
    hold: Option<Duration>,
    /// The SQS queue to which EventBridge sends Spot and maintenance notices [default: poll EC2]
    #[arg(long, env = "FLEETNODE_INTERRUPTION_QUEUE", value_name = "NAME_OR_URL")]
    #[arg(value_parser = queue_name_or_url)]
    interruption_queue: Option<String>,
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
    fn settings(&self) -> Settings {
        let standalone = self.plan.mode == Mode::Standalone;
        let hold = self.hold.unwrap_or(if standalone { STANDALONE_HOLD } else { HOLD });
        Settings { hold, ..self.plan.settings() }
    }
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    args.groups.selection()?;
    let stop = on_signal()?;
    let supervisor = Supervisor::new(stop.clone());
    supervisor.watch_panics();
    supervisor.run(serve(args, &supervisor, stop)).await
}

async fn serve(
    args: Args,
    supervisor: &Supervisor,
    stop: CancellationToken,
) -> Result<(), Failure> {
    let ports = args.serve.bind(args.plan.mode == Mode::Plugin).await?;
    let webhook = args.scalers.bind().await?;
    // Probes, watches and refreshes outlive `stop`: the changes still under way depend on them.
    let done = CancellationToken::new();
    let _done = (stop.clone().drop_guard(), done.clone().drop_guard());
    // A dry run writes nothing, so it keeps no other replica from leading.
    let leadership = if args.dry_run { Leadership::sole() } else { Leadership::default() };
    let status = Status::new(leadership.clone(), args.serve.metrics_fleet_names);
    supervisor.spawn("the HTTP server", status.clone().serve_http(ports.http, done.clone()));

    let aws = async {
        let account =
            until_available(|| Account::open(&args.groups, args.settings().retire)).await?;
        account.follow(args.refresh_interval, args.regenerate_interval, done.clone());
        Ok(account)
    };
    let cluster = until_available(|| kubernetes::connect(&args.cluster));
    let connect = async { tokio::try_join!(aws, cluster) };
    let Some((account, client)) = stop.run_until_cancelled(connect).await.transpose()? else {
        return Ok(());
    };

    let (store, watches) = (args.home.open(&client), Watches::start(client.clone(), done));
    if !args.dry_run && args.home.are_defaults() {
        refuse_if_running_elsewhere(&client, &store.namespace, &store.name).await?;
    }
    let lease = leadership.clone();
    let gate = if args.dry_run { Gate::dry_run() } else { Gate::new(move || lease.term()) };
    account.follow_notices(args.interruption_queue.clone(), gate.clone(), stop.clone());
    let backends = Backends {
        cloud: account.provider(),
        nodes: Arc::new(LiveNodes { client: client.clone(), watches: watches.clone() }),
        records: Arc::new(store.clone()),
    };
    let engine = Engine::new(Executor::new(gate.clone(), backends, args.plan.mode, steady_clock()));

    let serving =
        status.clone().serve_engine(engine.clone(), watches.clone(), ports.grpc, stop.clone());
    let serving = supervisor.spawn("the gRPC server", serving);
    let events = serve::publish_events(client.clone(), &store, &engine);
    supervisor.spawn("the publisher of Events", events);
    let prepull = Prepull {
        client: client.clone(),
        watches: watches.clone(),
        gate: gate.clone(),
        installation: Installation::of(&store),
        views: engine.views(),
    };
    let pulling = stop.clone().run_until_cancelled_owned(prepull.run(args.prepull));
    supervisor.spawn("the pulling of images", async move { pulling.await.unwrap_or_default() });
    if let Some(webhook) = webhook {
        let webhook = webhook.serve(crate::scaler::admission(watches.clone()), stop.clone());
        supervisor.spawn("the webhook", webhook);
    }
    let controller = (args.scalers.fleet_scalers && !args.dry_run).then(|| {
        let (client, watches, engine) = (client.clone(), watches.clone(), engine.clone());
        let control =
            scalers::control(client, watches, engine, gate, leadership.clone(), stop.clone());
        supervisor.spawn("the FleetScaler controller", control)
    });
    let candidate = (!args.dry_run).then(|| Candidate {
        leases: kube::Api::namespaced(client.clone(), &store.namespace),
        name: store.name.clone(),
        duration: args.serve.lease_duration,
        address: ports.advertised,
    });
    // Only a replica with warm caches stands for election.
    let election = async {
        stop.run_until_cancelled(engine.ready()).await?;
        let election = candidate.map(|candidate| candidate.start(&leadership));
        stop.run_until_cancelled(leadership.settled(SETTLE)).await;
        status.set_ready();
        election
    };
    let service = Service {
        engine: engine.clone(),
        watches,
        store: store.clone(),
        settings: args.settings(),
        leadership: leadership.clone(),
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

/// Tries until the answer is one that waiting cannot change.
async fn until_available<T, F>(attempt: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let pauses = ExponentialBuilder::new().with_max_delay(RETRY_AT_MOST).with_jitter();
    attempt
        .retry(pauses.without_max_times())
        .when(|failure| matches!(failure, Failure::Unavailable(_)))
        .notify(|failure, _| {
            tracing::warn!("{}; not ready, and trying again", plain(&failure.to_string()))
        })
        .await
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
