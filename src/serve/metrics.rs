//! Prometheus metrics. Sizes are read at each scrape, so a group that is gone leaves no series.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::atomic::AtomicU64;

use fleetnode_core::cloud::{CloudStats, Group};
use fleetnode_core::cluster::Node;
use fleetnode_core::planner::{GroupPlan, Purpose};
use fleetnode_core::retiring::Cause;
use fleetnode_core::time::elapsed;
use jiff::Timestamp;
use prometheus_client::encoding::EncodeCounterValue;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::{Atomic, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::sync::broadcast::error::RecvError;

use super::Status;
use super::history::History;
use crate::executor::PlanView;
use crate::service::Engine;

type Labels = Vec<(&'static str, String)>;
type GroupGauge = (&'static str, &'static str, fn(&GroupPlan) -> f64);

const GROUP_GAUGES: [GroupGauge; 8] = [
    ("group_floor_nodes", "Nodes that the group needs", |group| group.floor.into()),
    ("group_desired_nodes", "The group's desired capacity", |group| group.desired.into()),
    ("group_ready_nodes", "Nodes that are ready and take pods", |group| group.ready.into()),
    ("group_min_nodes", "The operator's minimum", |group| group.min.into()),
    ("group_max_nodes", "The operator's maximum", |group| group.max.into()),
    ("group_waiting_pods", "Decided replicas that have no node yet", |group| group.waiting.into()),
    ("group_outdated_instances", "Instances unlike those that it launches now", |group| {
        group.outdated.into()
    }),
    ("group_boot_seconds", "Time from launch to a Ready node", |group| {
        group.boot_time.as_secs_f64()
    }),
];

pub(super) struct Metrics {
    /// What is counted as it happens.
    counted: Registry,
    plan_time: Histogram,
    actions: Family<Labels, Counter>,
    grpc_requests: Family<[(&'static str, &'static str); 2], Counter>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut counted = Registry::with_prefix("fleetnode");
        let plan_time = Histogram::new(exponential_buckets(0.0005, 2.0, 14));
        let (actions, grpc_requests) = (Family::default(), Family::default());
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        counted.register("build", "The running version", version);
        counted.register("plan_duration_seconds", "Time to make a plan", plan_time.clone());
        counted.register("actions", "Changes to groups, and failed ones", actions.clone());
        counted.register("grpc_requests", "Calls from cluster-autoscaler", grpc_requests.clone());
        Self { counted, plan_time, actions, grpc_requests }
    }

    pub(super) fn count_call(&self, method: &'static str, code: &'static str) {
        self.grpc_requests.get_or_create(&[("method", method), ("code", code)]).inc();
    }

    /// Counts plans and actions for as long as it is polled.
    pub(super) async fn follow(&self, engine: &Engine) {
        let (mut views, mut actions) = (engine.views(), engine.actions());
        views.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = views.changed() => {
                    if let Some(view) = &*views.borrow_and_update() {
                        self.plan_time.observe(view.took.as_secs_f64());
                    }
                }
                action = actions.recv() => match action {
                    Ok(action) => {
                        let reason = action.kind.reason().to_owned();
                        let labels = vec![("group", action.group.to_string()), ("action", reason)];
                        self.actions.get_or_create(&labels).inc();
                    }
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                },
            }
        }
    }

    pub(super) fn encode(&self, status: &Status, fleet_names: bool) -> Result<String, fmt::Error> {
        let mut now = Scrape(Registry::with_prefix("fleetnode"));
        let (engine, leads) = (status.service.get().map(|it| &it.0), status.leadership.is_leader());
        let view = engine.and_then(Engine::view);
        now.gauge("leader", "Whether this replica may write", leads);
        now.gauge("ready", "Whether the first plan has been made", view.is_some());
        if let Some(engine) = engine {
            now.cloud(&engine.cloud().stats());
        }
        if let Some((engine, view)) = engine.zip(view) {
            now.plan(&view);
            now.groups(&view, engine);
            let mut history = status.history.lock();
            history.follow(&view, Timestamp::now());
            now.usage(&view, &history);
            now.totals(&history, fleet_names);
            now.retiring(&view);
            now.fleets(&view, fleet_names);
        }
        let mut text = String::new();
        encode_registry(&mut text, &self.counted)?;
        encode(&mut text, &now.0)?;
        Ok(text)
    }
}

fn group_label(group: &Group) -> Labels {
    vec![("group", group.name.to_string())]
}

/// The nodes of a group's live instances.
fn nodes<'a>(view: &'a PlanView, group: &'a Group) -> impl Iterator<Item = &'a Node> {
    group.instances.iter().filter(|it| it.is_live()).filter_map(|it| view.node(it))
}

/// The series of one scrape.
struct Scrape(Registry);

impl Scrape {
    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.0.register(name, help, ConstGauge::new(value.into()));
    }

    fn gauges(&mut self, name: &str, help: &str, rows: impl Iterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in rows {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counters<N>(&mut self, name: &str, help: &str, rows: impl Iterator<Item = (Labels, N)>)
    where
        AtomicU64: Atomic<N>,
        N: EncodeCounterValue + Debug + Send + Sync + 'static,
    {
        let family = Family::<Labels, Counter<N, AtomicU64>>::default();
        for (labels, count) in rows {
            family.get_or_create(&labels).inc_by(count);
        }
        self.0.register(name, help, family);
    }

    fn cloud(&mut self, stats: &CloudStats) {
        let calls = stats.calls.iter().map(|(&(operation, outcome), count)| {
            (vec![("operation", operation.to_owned()), ("outcome", outcome.to_owned())], *count)
        });
        self.counters("aws_calls", "Calls to AWS", calls);
        let lookups =
            [("hit", stats.hits), ("negative_hit", stats.negative_hits), ("miss", stats.misses)];
        let lookups = lookups.map(|(result, count)| (vec![("result", result.to_owned())], count));
        self.counters("registry_lookups", "Lookups of an instance's group", lookups.into_iter());
    }

    fn plan(&mut self, view: &PlanView) {
        let plan = &view.plan;
        let of_groups: usize = plan.groups.iter().map(|group| group.warnings.len()).sum();
        let at = plan.at.as_duration().as_secs_f64();
        self.gauge("plan_timestamp_seconds", "When the latest plan was made", at);
        self.gauge(
            "plan_warnings",
            "Warnings in the plan",
            (plan.warnings.len() + of_groups) as f64,
        );
        self.gauge("watches_stale", "Whether the API server is out of reach", view.cluster.stale);
    }

    fn groups(&mut self, view: &PlanView, engine: &Engine) {
        let label = |name: &dyn ToString| vec![("group", name.to_string())];
        for (name, help, read) in GROUP_GAUGES {
            let rows = view.plan.groups.iter().map(|group| (label(&group.name), read(group)));
            self.gauges(name, help, rows);
        }
        let failing = view.groups.iter();
        let failing =
            failing.map(|group| (label(&group.name), group.launch_failure.is_some().into()));
        self.gauges("group_launch_failing", "Whether AWS cannot launch its instances", failing);
        let failing = view.groups.iter();
        let failing = failing.map(|it| (label(&it.name), engine.is_failing(&it.name).into()));
        self.gauges("group_changes_failing", "Whether a change to it is being retried", failing);
    }

    fn usage(&mut self, view: &PlanView, history: &History) {
        let histories = || view.groups.iter().zip(history.groups.values());
        let unused =
            histories().map(|(group, it)| (group_label(group), it.never_used(Timestamp::now())));
        self.gauges(
            "group_never_used_nodes",
            "Nodes that have long had no pod since they joined",
            unused,
        );
        let removed = histories().flat_map(|(group, it)| {
            let labels =
                |used: bool| [group_label(group), vec![("used", used.to_string())]].concat();
            [(labels(false), it.removed[0]), (labels(true), it.removed[1])]
        });
        self.counters(
            "removed_nodes",
            "Nodes that have gone, by whether they ever ran a pod",
            removed,
        );
        let filled =
            histories().map(|(group, it)| (group, it.nodes_for(|it| it == Purpose::Sessions)));
        let groups = Vec::from_iter(filled);
        let rows = groups.iter().map(|(group, filled)| (group_label(group), *filled));
        self.gauges("group_filled_nodes", "The nodes that sessions fill", rows);
        let rows = groups.iter().map(|(group, filled)| {
            let ratio = if *filled > 0.0 { f64::from(group.desired) / filled } else { f64::NAN };
            (group_label(group), ratio)
        });
        self.gauges("group_bill_over_use_ratio", "Desired capacity over filled nodes", rows);
    }

    /// Without `names`, a group's fleets share a series for each purpose.
    fn totals(&mut self, history: &History, names: bool) {
        let totals = history.groups.iter().flat_map(|(group, history)| {
            history.totals.iter().map(move |((purpose, fleet), total)| {
                let mut labels =
                    vec![("group", group.to_string()), ("purpose", purpose.as_str().to_owned())];
                labels.extend((names && !fleet.is_empty()).then(|| ("fleet", fleet.clone())));
                (labels, total)
            })
        });
        let seconds = totals.clone().map(|(labels, total)| (labels, total.node_seconds));
        self.counters("node_seconds", "Node time, by what it was for", seconds);
        let cost = totals.filter_map(|(labels, total)| Some((labels, total.cost?)));
        self.counters("node_cost", "What that time cost, where a price is known", cost);
    }

    fn retiring(&mut self, view: &PlanView) {
        let (mut counts, mut oldest, now) = (Vec::new(), Vec::new(), Timestamp::now());
        for group in &view.groups {
            let retiring = Vec::from_iter(nodes(view, group).filter_map(|it| it.retiring.as_ref()));
            for cause in Cause::ALL {
                let labels = [group_label(group), vec![("cause", cause.to_string())]].concat();
                counts
                    .push((labels, retiring.iter().filter(|it| it.cause == cause).count() as f64));
            }
            let longest = retiring.iter().map(|it| elapsed(it.since, now)).max();
            oldest.push((group_label(group), longest.unwrap_or_default().as_secs_f64()));
        }
        self.gauges("group_retiring_nodes", "Nodes that are retiring", counts.into_iter());
        let help = "How long its oldest retiring node has been retiring";
        self.gauges("group_oldest_retiring_seconds", help, oldest.into_iter());
    }

    /// Without `names`, fleets share a series: the sum of their replicas, and each kind's worst error.
    fn fleets(&mut self, view: &PlanView, names: bool) {
        let label =
            |fleet: &dyn ToString| Vec::from_iter(names.then(|| ("fleet", fleet.to_string())));
        // A fleet may be listed once for each reason.
        let mut unplaced = BTreeMap::<Labels, f64>::new();
        for each in &view.plan.unplaced {
            *unplaced.entry(label(&each.fleet)).or_default() += f64::from(each.replicas);
        }
        self.gauges(
            "unplaced_replicas",
            "Replicas for which no node is bought",
            unplaced.into_iter(),
        );
        let mut errors = BTreeMap::<Labels, f64>::new();
        for (fleet, error) in &view.forecast_errors {
            let labels = [label(fleet), vec![("kind", fleet.kind.clone())]].concat();
            let worst = errors.entry(labels).or_insert(*error);
            *worst = worst.max(*error);
        }
        self.gauges(
            "forecast_error_ratio",
            "How far the fleet lately outran its trend",
            errors.into_iter(),
        );
    }
}
