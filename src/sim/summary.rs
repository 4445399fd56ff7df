//! A comparison's figures, as JSON and in words.

use std::time::Duration;

use fleetnode_core::time::format_duration;
use serde::Serialize;

use super::comparison::Comparison;
use super::model::Outcome;
use super::trace::STEP;
use crate::output::{plain, table};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(super) series: String,
    seconds: u64,
    peak_replicas: u32,
    pods_per_node: u32,
    boot_seconds: u64,
    unneeded_seconds: u64,
    forecast: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<f64>,
    /// `reactive`, `headroom`, `fleetnode` and `oracle`.
    pub(super) strategies: [Strategy; 4],
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Strategy {
    pub(super) name: &'static str,
    wait_pod_hours: f64,
    node_hours: f64,
    /// Against `reactive`; null where no pod waits.
    times_less_wait: Option<f64>,
    extra_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spare_percent: Option<f64>,
    #[serde(skip)]
    description: String,
}

impl Summary {
    /// `price` is that of one node for an hour.
    pub(crate) fn new(comparison: &Comparison<'_>, price: Option<f64>) -> Self {
        let Comparison { steps, model, reactive, headroom, fleetnode, oracle, .. } = comparison;
        let strategy = |name, outcome: &Outcome, description: &str| Strategy {
            name,
            wait_pod_hours: outcome.wait_pod_hours,
            node_hours: outcome.node_hours,
            times_less_wait: comparison.times_less_wait(outcome),
            extra_percent: comparison.extra_percent(outcome),
            cost: price.map(|price| price * outcome.node_hours),
            extra_cost: price.map(|price| price * (outcome.node_hours - reactive.node_hours)),
            spare_percent: None,
            description: description.to_owned(),
        };
        let spare = comparison.headroom_share * 100.0;
        let pause_pods = format!("{}% spare replicas, as pause pods give", figure(spare, 1));
        Self {
            series: steps.name.clone(),
            seconds: steps.replicas.len() as u64 * STEP,
            peak_replicas: steps.peak(),
            pods_per_node: model.pods_per_node,
            boot_seconds: model.boot_time.as_secs(),
            unneeded_seconds: model.unneeded_time.as_secs(),
            forecast: model.level.to_string(),
            price,
            strategies: [
                strategy("reactive", reactive, "cluster-autoscaler alone"),
                Strategy {
                    spare_percent: Some(spare),
                    ..strategy("headroom", headroom, &pause_pods)
                },
                strategy("fleetnode", fleetnode, &format!("--forecast {}", model.level)),
                strategy("oracle", oracle, "sees one boot time ahead: the limit"),
            ],
        }
    }

    pub(crate) fn to_text(&self) -> String {
        let table = text_table(&self.header(), self.rows());
        let (series, setting) = (plain(&self.series), self.setting());
        format!("{series}: {setting}\n\n{table}\n\n{}{}", self.verdict(), self.bill())
    }

    pub(super) fn header(&self) -> Vec<&'static str> {
        let figures = ["Strategy", "Wait (pod-hours)", "Less wait", "Node-hours", "Extra"];
        figures.into_iter().chain(self.price.map(|_| "Cost")).chain(["What it is"]).collect()
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.strategies.iter().map(|strategy| {
            let against =
                |text: String| if strategy.name == "reactive" { "-".to_owned() } else { text };
            let figures = [
                strategy.name.to_owned(),
                figure(strategy.wait_pod_hours, 2),
                against(
                    strategy.times_less_wait.map_or("no wait".to_owned(), |it| times(it) + "x"),
                ),
                figure(strategy.node_hours, 1),
                against(format!("+{}%", figure(strategy.extra_percent, 1))),
            ];
            let cost = strategy.cost.map(|cost| figure(cost, 2));
            figures.into_iter().chain(cost).chain([strategy.description.clone()]).collect()
        })
    }

    pub(super) fn setting(&self) -> String {
        let span = |seconds| format_duration(Duration::from_secs(seconds));
        let length = length(self.seconds);
        format!(
            "{length}, up to {} replicas, {} a node, {} to boot, removed after {} unneeded",
            figure(self.peak_replicas.into(), 0),
            self.pods_per_node,
            span(self.boot_seconds),
            span(self.unneeded_seconds),
        )
    }

    /// The price of fleetnode's extra nodes, as a sentence to put after another; or nothing.
    pub(super) fn bill(&self) -> String {
        let [_, _, fleetnode, _] = &self.strategies;
        let Some((price, extra)) = self.price.zip(fleetnode.extra_cost) else {
            return String::new();
        };
        format!(" At {price} a node-hour that is {}.", figure(extra, 2))
    }

    /// What fleetnode would have changed, in a sentence.
    pub(super) fn verdict(&self) -> String {
        let [reactive, _, fleetnode, _] = &self.strategies;
        let price = format!("{}% more node-hours", figure(fleetnode.extra_percent, 1));
        match fleetnode.times_less_wait {
            _ if reactive.wait_pod_hours == 0.0 => {
                format!("No pod waits even without fleetnode, which uses {price}.")
            }
            None => format!("With fleetnode no pod waits, for {price}."),
            Some(..1.05) => {
                format!("With fleetnode pods wait about as long as without, for {price}.")
            }
            Some(less) => {
                format!("With fleetnode pods wait {} times less, for {price}.", times(less))
            }
        }
    }
}

pub(super) fn text_table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let header: Vec<String> = header.iter().map(|name| name.to_uppercase()).collect();
    table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows)
}

/// A trace's length, no finer than is worth reading.
pub(super) fn length(seconds: u64) -> String {
    let shown = match seconds {
        ..600 => seconds,
        600..172_800 => seconds - seconds % 60,
        _ => return format!("{:.1} days", seconds as f64 / 86_400.0),
    };
    format_duration(Duration::from_secs(shown))
}

pub(super) fn times(factor: f64) -> String {
    figure(factor, usize::from(factor < 100.0))
}

/// A number without its sign, with commas between its thousands.
pub(super) fn figure(number: f64, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", number.abs());
    let whole = text.find('.').unwrap_or(text.len());
    for digits in (3..whole).step_by(3) {
        text.insert(whole - digits, ',');
    }
    text
}
