//! The page for `--sessions`: sessions against nodes for each strategy, and where the bill goes.

use plotters::prelude::*;

use super::chart::{Drawn, ROW, STRIP, chart};
use super::page::{Page, cannot_draw, escape, figure, table};
use super::timeline::{count_axis, line, time_axis};
use super::{DEMAND, FLEETNODE, HEADROOM, REACTIVE, RETIRING};
use crate::failure::Failure;
use crate::sim::sessions::{Comparison, Sample, Summary};

/// In the order of the strategies.
const COLORS: [RGBColor; 3] = [REACTIVE, HEADROOM, FLEETNODE];

pub(crate) fn page(comparison: &Comparison<'_>, summary: &Summary) -> Result<String, Failure> {
    let warnings = summary
        .warnings
        .iter()
        .map(|text| format!("<p class=\"wide warning\">Warning: {}.</p>", escape(text)));
    let (header, rows) = summary.spending();
    let parts = [
        warnings.collect(),
        table("described", &summary.header(), summary.rows()),
        figures(comparison).map_err(cannot_draw)?,
        table("", &header, rows),
    ];
    let page = Page {
        series: &summary.series,
        verdict: summary.verdict(),
        bill: summary.bill(),
        setting: summary.setting().join(", "),
        parts: &parts,
        method: "A simulated cluster in steps of 10 seconds, in which every strategy meets the same \
                 sessions. Bill/use is node-hours over those that sessions filled. Ended counts the \
                 sessions that lost their node.",
    };
    Ok(page.to_html())
}

fn figures(comparison: &Comparison<'_>) -> Drawn<String> {
    let (outcomes, per_node) = (comparison.outcomes(), comparison.pods_per_node());
    let counted = comparison.warm_up()..comparison.steps.replicas.len();
    let lines = |read: &dyn Fn(&Sample) -> u32| {
        outcomes
            .map(|(_, it)| line(&it.samples.iter().map(read).collect::<Vec<_>>(), counted.clone()))
    };
    // Sessions are drawn in the room that they fill, so that both share an axis.
    let sessions = lines(&|it| it.sessions);
    let nodes = lines(&|it| it.nodes * per_node);
    let retiring = lines(&|it| it.retiring * per_node);
    let x = time_axis(comparison.steps, counted.clone(), ROW.0);
    let in_nodes = lines(&|it| it.nodes);
    let y = count_axis(&in_nodes.each_ref().map(Vec::as_slice), 4).stretched(per_node.into());

    let mut figures = Vec::new();
    for (at, ((name, _), color)) in outcomes.into_iter().zip(COLORS).enumerate() {
        let svg = chart(ROW, (&x, &y), |chart| {
            chart.draw_series(AreaSeries::new(sessions[at].iter().copied(), 0, DEMAND))?;
            chart.draw_series(AreaSeries::new(retiring[at].iter().copied(), 0, RETIRING))?;
            chart.draw_series(LineSeries::new(nodes[at].iter().copied(), color.stroke_width(3)))?;
            Ok(())
        })?;
        let filled = format!("sessions, at {per_node} a node");
        let mut legend = vec![(filled.as_str(), DEMAND), ("nodes", color)];
        if retiring[at].iter().any(|(_, count)| *count > 0) {
            legend.push(("retiring nodes", RETIRING));
        }
        figures.push(figure("wide", &format!("{name}: sessions against nodes"), &legend, &svg));
    }

    let waiting = lines(&|it| it.waiting);
    let y = count_axis(&waiting.each_ref().map(Vec::as_slice), 4);
    let svg = chart(STRIP, (&x, &y), |chart| {
        for (waiting, color) in waiting.into_iter().zip(COLORS) {
            chart.draw_series(AreaSeries::new(waiting, 0, color))?;
        }
        Ok(())
    })?;
    let legend: Vec<_> = outcomes.iter().map(|(name, _)| *name).zip(COLORS).collect();
    figures.push(figure("wide", "Sessions that wait for a replica", &legend, &svg));
    Ok(figures.join("\n"))
}
