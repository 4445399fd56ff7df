//! The page for replicas that can be evicted: demand over time, and wait against cost.

use super::page::{Page, cannot_draw, figure, table};
use super::{DEMAND, FLEETNODE, HEADROOM, REACTIVE, chart, curve, timeline};
use crate::failure::Failure;
use crate::sim::comparison::Comparison;
use crate::sim::progress::Progress;
use crate::sim::summary::Summary;

/// Draws the page. It replays the trace again for each level of the forecast.
pub(crate) fn page(
    comparison: &Comparison<'_>,
    summary: &Summary,
    progress: &mut Progress,
) -> Result<String, Failure> {
    let figures = figures(comparison, progress).map_err(cannot_draw)?;
    let page = Page {
        series: &summary.series,
        verdict: summary.verdict(),
        bill: summary.bill(),
        setting: summary.setting(),
        parts: &[table("described", &summary.header(), summary.rows()), figures],
        method: "A replay in steps of 10 seconds, in which each strategy but the oracle sees only \
                 the past. A pod-hour of wait is one replica without a ready node for an hour, or \
                 30 for two minutes.",
    };
    Ok(page.to_html())
}

fn figures(comparison: &Comparison<'_>, progress: &mut Progress) -> chart::Drawn<String> {
    let (all, worst) = (0..comparison.steps.replicas.len(), timeline::worst_hour(comparison));
    let (demand, fleetnode) = (("demand", DEMAND), ("ready with fleetnode", FLEETNODE));
    let figures = [
        figure(
            "wide",
            "Demand and ready capacity, in replicas",
            &[demand, fleetnode],
            &timeline::capacity(comparison, all, chart::WIDE, false)?,
        ),
        figure(
            "wide",
            "Where pods waited: replicas without a ready node",
            &[("reactive", REACTIVE), ("fleetnode", FLEETNODE)],
            &timeline::waiting(comparison)?,
        ),
        figure(
            "half",
            "The hour in which reactive waits most",
            &[demand, ("waiting, reactive", REACTIVE), fleetnode],
            &timeline::capacity(comparison, worst, chart::HALF, true)?,
        ),
        figure(
            "half",
            "Wait in pod-hours against extra node-hours",
            &[("fleetnode", FLEETNODE), ("fixed headroom", HEADROOM)],
            &curve::draw(comparison, progress)?,
        ),
    ];
    Ok(figures.join("\n"))
}
