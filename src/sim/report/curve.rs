//! Wait against cost, for each level of the forecast and for fixed headroom.

use fleetnode_core::forecast::Level;
use plotters::prelude::*;

use super::chart::{Axis, Chart, Drawn, HALF, chart, font};
use super::{FLEETNODE, HEADROOM, ORACLE, REACTIVE};
use crate::sim::comparison::Comparison;
use crate::sim::model::{Model, Outcome};
use crate::sim::progress::Progress;
use crate::sim::strategy;
use crate::sim::summary::figure;

const LEVELS: [Level; 3] = [Level::Lean, Level::Balanced, Level::Eager];
const HEADROOM_POINTS: u32 = 16;
/// The chart's units in one percent of cost, and in one power of ten of wait.
const UNITS: i64 = 1000;
/// The most powers of ten that are shown.
const DECADES: i32 = 5;

/// Extra node-hours in percent, and wait in pod-hours.
type Trade = (f64, f64);

pub(super) fn draw(comparison: &Comparison<'_>, progress: &mut Progress) -> Drawn<String> {
    let Comparison { steps, model, .. } = *comparison;
    let trade = |outcome: &Outcome| (comparison.extra_percent(outcome), outcome.wait_pod_hours);
    let others = LEVELS.iter().filter(|level| **level != model.level).count();
    progress.start("replaying at the other levels", others * steps.replicas.len());
    let levels = LEVELS.map(|level| {
        if level == model.level {
            return trade(&comparison.fleetnode);
        }
        let floors = strategy::fleetnode(steps, Model { level, ..model }, progress);
        trade(&model.replay(&steps.replicas, floors))
    });
    let (reactive, oracle) = (trade(&comparison.reactive), trade(&comparison.oracle));

    // There is room on the right for the last label.
    let dearest = levels.iter().chain([&oracle]).map(|(extra, _)| extra * 1.15).fold(0.5, f64::max);
    let x = Axis::from_zero((dearest * UNITS as f64) as i64, 7, |at| {
        format!("+{}%", at as f64 / UNITS as f64)
    });
    let edge = x.range.end as f64 / UNITS as f64;
    let at_edge = comparison.reactive.node_hours * (1.0 + edge / 100.0);
    let (most_share, _) = strategy::headroom_costing(&steps.replicas, model, at_edge);
    let headroom: Vec<Trade> = (0..=HEADROOM_POINTS)
        .map(|point| most_share * f64::from(point) / f64::from(HEADROOM_POINTS))
        .map(|share| trade(&strategy::headroom(&steps.replicas, model, share)))
        .filter(|(extra, _)| *extra <= edge * 1.01)
        .collect();

    let scale = LogScale::new(headroom.iter().chain(&levels).map(|(_, wait)| *wait));
    let place = |(extra, wait): Trade| ((extra * UNITS as f64) as i64, scale.place(wait));
    chart(HALF, (&x, &scale.axis()), |chart| {
        chart.draw_series(LineSeries::new(
            headroom.into_iter().map(place),
            HEADROOM.stroke_width(4),
        ))?;
        chart.draw_series(LineSeries::new(levels.map(place), FLEETNODE.stroke_width(4)))?;
        let mut marks = vec![
            ("reactive".to_owned(), reactive, REACTIVE),
            ("oracle".to_owned(), oracle, ORACLE),
        ];
        marks.extend(
            LEVELS.iter().zip(levels).map(|(level, at)| (level.to_string(), at, FLEETNODE)),
        );
        mark(chart, marks.into_iter().map(|(name, at, color)| (name, place(at), color)))
    })
}

/// Draws named points, and moves a name up where it would cover another.
fn mark(
    chart: &mut Chart<'_, '_>,
    marks: impl Iterator<Item = (String, (i64, i64), RGBColor)>,
) -> Drawn<()> {
    let mut taken: Vec<(i32, i32)> = Vec::new();
    for (name, at, color) in marks {
        let (x, y) = chart.backend_coord(&at);
        let is_free = |lift: &i32| {
            taken.iter().all(|it| (it.0 - x).abs() > 120 || (it.1 - y - lift).abs() > 24)
        };
        let lift = [-28, 8, -56, 36, 64].into_iter().find(is_free).unwrap_or(92);
        taken.push((x, y + lift));
        let dot = EmptyElement::at(at) + Circle::new((0, 0), 9, color.filled());
        chart.draw_series([dot + Text::new(name, (14, lift), font(&color))])?;
    }
    Ok(())
}

/// Powers of ten, above a line of their own for no wait at all.
struct LogScale {
    lowest: i32,
    highest: i32,
}

impl LogScale {
    fn new(waits: impl Iterator<Item = f64> + Clone) -> Self {
        let powers = waits.filter(|wait| *wait > 0.0).map(f64::log10);
        let highest = powers.clone().reduce(f64::max).map_or(0, |power| power.ceil() as i32);
        let lowest = powers.reduce(f64::min).map_or(0, |power| power.floor() as i32);
        Self { lowest: lowest.clamp(highest - DECADES, highest - 1), highest }
    }

    fn place(&self, wait: f64) -> i64 {
        let decades =
            if wait > 0.0 { (wait.log10() - f64::from(self.lowest)).max(-0.3) + 0.5 } else { 0.0 };
        (decades * UNITS as f64).round() as i64
    }

    fn axis(&self) -> Axis {
        let ticks = (self.lowest..=self.highest).map(|power| {
            let wait = 10_f64.powi(power);
            (self.place(wait), figure(wait, power.min(0).unsigned_abs() as usize))
        });
        let range = 0..self.place(10_f64.powi(self.highest));
        Axis { range, ticks: ticks.chain([(0, "none".to_owned())]).collect() }
    }
}
