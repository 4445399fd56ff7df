//! The figures of a replay with sessions, as JSON and in words.

use std::time::Duration;

use fleetnode_core::time::format_duration;
use serde::Serialize;

use super::replay::Outcome;
use super::{Buffer, Comparison, Scenario};
use crate::output::plain;
use crate::sim::cluster::Placement;
use crate::sim::summary::{figure, length, text_table};
use crate::sim::trace::STEP;

/// As AWS's price calculator counts them.
const HOURS_A_MONTH: f64 = 730.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(crate) series: String,
    seconds: u64,
    /// The time at the start that the figures leave out.
    warm_up_seconds: u64,
    /// The trace's largest value: its sessions, without the buffer.
    peak_replicas: u32,
    pods_per_node: u32,
    boot_seconds: u64,
    unneeded_seconds: u64,
    forecast: String,
    session_median_seconds: u64,
    session_p90_seconds: u64,
    placement: Placement,
    /// The sessions that arrived after the warm-up.
    sessions: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<f64>,
    /// `reactive`, `buffer` and `fleetnode`.
    strategies: [Strategy; 3],
    pub(crate) warnings: Vec<String>,
    #[serde(skip)]
    buffer: Buffer,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    name: &'static str,
    /// As `--buffer` takes it.
    buffer: String,
    mean_wait_seconds: f64,
    node_hours: f64,
    /// Node-hours over those that sessions filled; null where there are no sessions.
    bill_over_use: Option<f64>,
    sessions_ended: u64,
    /// Against `reactive`; null where no session waits.
    times_less_wait: Option<f64>,
    /// Node-hours against `reactive`; a saving is negative.
    extra_percent: f64,
    #[serde(flatten)]
    money: Option<Money>,
    unused_node_hours: Unused,
    #[serde(skip)]
    description: String,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct Money {
    cost: f64,
    extra_cost: f64,
    monthly_cost: f64,
    extra_monthly_cost: f64,
}

/// Where the node-hours go that sessions do not fill.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Unused {
    idle_replicas: f64,
    room_on_open_nodes: f64,
    room_on_retiring_nodes: f64,
    empty_nodes: f64,
    booting_nodes: f64,
}

impl Summary {
    /// `price` is that of one node for an hour.
    pub(crate) fn new(
        comparison: &Comparison<'_>,
        price: Option<f64>,
        warnings: Vec<String>,
    ) -> Self {
        let Comparison { steps, scenario, reactive, buffer, equal_buffer, fleetnode } = comparison;
        let Scenario { model, lengths, placement, .. } = *scenario;
        let [seconds, warm_up_seconds] =
            [steps.replicas.len(), comparison.warm_up()].map(|steps| steps as u64 * STEP);
        let months = (seconds - warm_up_seconds) as f64 / 3600.0 / HOURS_A_MONTH;
        let node_hours = |room: u64| (room * STEP) as f64 / 3600.0 / f64::from(model.pods_per_node);

        let strategy = |name, outcome: &Outcome, buffer: Buffer, description: String| {
            let sessions = outcome.room.sessions;
            let (hours, extra) =
                (outcome.node_hours(), outcome.node_hours() - reactive.node_hours());
            Strategy {
                name,
                buffer: buffer.to_string(),
                mean_wait_seconds: outcome.mean_wait_seconds(),
                node_hours: hours,
                bill_over_use: (sessions > 0).then(|| hours / node_hours(sessions)),
                sessions_ended: outcome.sessions_ended,
                times_less_wait: (outcome.waited > 0)
                    .then(|| reactive.waited as f64 / outcome.waited as f64),
                // The buffer keeps one node at least, so `reactive` has some.
                extra_percent: extra / reactive.node_hours() * 100.0,
                money: price.map(|price| Money {
                    cost: price * hours,
                    extra_cost: price * extra,
                    monthly_cost: price * hours / months,
                    extra_monthly_cost: price * extra / months,
                }),
                unused_node_hours: Unused {
                    idle_replicas: node_hours(outcome.room.idle_replicas),
                    room_on_open_nodes: node_hours(outcome.room.open_nodes),
                    room_on_retiring_nodes: node_hours(outcome.room.retiring_nodes),
                    empty_nodes: node_hours(outcome.room.empty_nodes),
                    booting_nodes: node_hours(outcome.room.booting),
                },
                description,
            }
        };
        let with = equal_buffer.describe(steps.peak(), model.pods_per_node);
        let waits = if buffer.waited <= fleetnode.waited { "no longer" } else { "longer" };
        let equal = format!("the same with {with}: waits {waits} than fleetnode");
        let flags = format!("--retire surplus --forecast {}", model.level);
        Self {
            series: steps.name.clone(),
            seconds,
            warm_up_seconds,
            peak_replicas: steps.peak(),
            pods_per_node: model.pods_per_node,
            boot_seconds: model.boot_time.as_secs(),
            unneeded_seconds: model.unneeded_time.as_secs(),
            forecast: model.level.to_string(),
            session_median_seconds: lengths.median.as_secs(),
            session_p90_seconds: lengths.p90.as_secs(),
            placement,
            sessions: reactive.arrived,
            price,
            strategies: [
                strategy("reactive", reactive, scenario.buffer, "cluster-autoscaler alone".into()),
                strategy("buffer", buffer, *equal_buffer, equal),
                strategy("fleetnode", fleetnode, scenario.buffer, flags),
            ],
            warnings,
            buffer: scenario.buffer,
        }
    }

    pub(crate) fn to_text(&self) -> String {
        let table = text_table(&self.header(), self.rows());
        let (series, [sessions, nodes]) = (plain(&self.series), self.setting());
        format!("{series}: {sessions}\n{nodes}\n\n{table}\n\n{}{}", self.verdict(), self.bill())
    }

    pub(crate) fn header(&self) -> Vec<&'static str> {
        let figures = ["Strategy", "Mean wait", "Node-hours", "Change", "Bill/use", "Ended"];
        figures.into_iter().chain(self.price.map(|_| "A month")).chain(["What it is"]).collect()
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.strategies.iter().map(|it| {
            let figures = [
                it.name.to_owned(),
                wait(it.mean_wait_seconds),
                figure(it.node_hours, 1),
                if it.name == "reactive" { "-".into() } else { change(it.extra_percent) },
                it.bill_over_use.map_or("-".to_owned(), |ratio| figure(ratio, 2)),
                figure(it.sessions_ended as f64, 0),
            ];
            let month = it.money.map(|money| figure(money.monthly_cost, 0));
            figures.into_iter().chain(month).chain([it.description.clone()]).collect()
        })
    }

    /// A table of what each strategy's node-hours are spent on, in percent.
    pub(crate) fn spending(&self) -> ([&'static str; 7], impl Iterator<Item = Vec<String>>) {
        let header = [
            "Where the bill goes",
            "Sessions",
            "Idle replicas",
            "Room on open nodes",
            "Room on retiring nodes",
            "Empty nodes",
            "Booting nodes",
        ];
        let rows = self.strategies.iter().map(|it| {
            let unused = &it.unused_node_hours;
            let hours = [
                it.bill_over_use.map_or(0.0, |ratio| it.node_hours / ratio),
                unused.idle_replicas,
                unused.room_on_open_nodes,
                unused.room_on_retiring_nodes,
                unused.empty_nodes,
                unused.booting_nodes,
            ];
            let shares = hours.map(|hours| figure(hours / it.node_hours * 100.0, 1) + "%");
            std::iter::once(it.name.to_owned()).chain(shares).collect()
        });
        (header, rows)
    }

    /// A line on the sessions, and one on the fleet and its nodes.
    pub(crate) fn setting(&self) -> [String; 2] {
        let span = |seconds| format_duration(Duration::from_secs(seconds));
        let sessions = format!(
            "{}{}, up to {} sessions of {} (p90 {})",
            length(self.seconds),
            if self.warm_up_seconds > 0 { " (the figures leave out the first day)" } else { "" },
            figure(self.peak_replicas.into(), 0),
            span(self.session_median_seconds),
            span(self.session_p90_seconds),
        );
        let nodes = format!(
            "{}, {}, {} a node, {} to boot, removed after {} empty",
            if self.placement == Placement::Packed { "packed" } else { "spread" },
            self.buffer.describe(self.peak_replicas, self.pods_per_node),
            self.pods_per_node,
            span(self.boot_seconds),
            span(self.unneeded_seconds),
        );
        [sessions, nodes]
    }

    /// What fleetnode would have changed, in a sentence.
    pub(crate) fn verdict(&self) -> String {
        let [reactive, _, fleetnode] = &self.strategies;
        let bill = match fleetnode.extra_percent {
            fewer @ ..-0.05 => format!("{}% fewer node-hours", figure(fewer, 1)),
            more @ 0.05.. => format!("{}% more node-hours", figure(more, 1)),
            _ => "the same node-hours".to_owned(),
        };
        let [without, with] = [reactive, fleetnode].map(|it| wait(it.mean_wait_seconds));
        let than = if with == without { "as without".into() } else { format!("against {without}") };
        format!("With fleetnode the group uses {bill}, and the mean wait is {with}, {than}.")
    }

    /// What that is in money, as a sentence to put after another; or nothing.
    pub(crate) fn bill(&self) -> String {
        let [_, _, fleetnode] = &self.strategies;
        let Some((price, money)) = self.price.zip(fleetnode.money) else {
            return String::new();
        };
        let verb = if money.extra_monthly_cost < 0.0 { "saves" } else { "adds" };
        format!(
            " At {price} a node-hour that {verb} {} a month.",
            figure(money.extra_monthly_cost, 0)
        )
    }
}

fn wait(seconds: f64) -> String {
    figure(seconds, if seconds < 10.0 { 2 } else { 1 }) + "s"
}

/// A percentage with its sign, which is never that of `-0.0%`.
fn change(percent: f64) -> String {
    format!("{:+.1}%", if percent.abs() < 0.05 { 0.0 } else { percent })
}
