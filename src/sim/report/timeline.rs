//! The charts that have time along the bottom.

use std::ops::Range;

use jiff::Timestamp;
use plotters::prelude::*;

use super::chart::{Axis, Drawn, STRIP, chart};
use super::{DEMAND, FLEETNODE, REACTIVE};
use crate::sim::comparison::Comparison;
use crate::sim::summary::figure;
use crate::sim::trace::{STEP, Steps};

/// The most points of a line. Each shows the highest value of its steps, so no peak is lost.
const POINTS: usize = 1000;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The seconds between ticks that are tried.
const TICKS: [i64; 13] = [
    60,
    300,
    900,
    1800,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
    7 * DAY,
    14 * DAY,
    56 * DAY,
];

/// Demand against fleetnode's ready capacity in these steps, and perhaps what waits without it.
pub(super) fn capacity(
    comparison: &Comparison<'_>,
    steps: Range<usize>,
    size: (u32, u32),
    with_reactive: bool,
) -> Drawn<String> {
    let [demand, reactive, fleetnode] =
        [&comparison.steps.replicas, &comparison.reactive.capacity, &comparison.fleetnode.capacity]
            .map(|values| line(values, steps.clone()));
    let x = time_axis(comparison.steps, steps, size.0);
    chart(size, (&x, &count_axis(&[&demand, &fleetnode], 5)), |chart| {
        chart.draw_series(AreaSeries::new(demand.iter().copied(), 0, DEMAND))?;
        if with_reactive {
            let waiting = demand.iter().zip(&reactive).map(|(want, room)| *want.max(room));
            let outline: Vec<_> = waiting.chain(reactive.iter().rev().copied()).collect();
            chart.draw_series([Polygon::new(outline, REACTIVE)])?;
        }
        chart.draw_series(LineSeries::new(fleetnode, FLEETNODE.stroke_width(3)))?;
        Ok(())
    })
}

pub(super) fn waiting(comparison: &Comparison<'_>) -> Drawn<String> {
    let replicas = &comparison.steps.replicas;
    let [reactive, fleetnode] = [&comparison.reactive, &comparison.fleetnode]
        .map(|outcome| line(&outcome.waiting(replicas), 0..replicas.len()));
    let x = time_axis(comparison.steps, 0..replicas.len(), STRIP.0);
    chart(STRIP, (&x, &count_axis(&[&reactive], 4)), |chart| {
        chart.draw_series(AreaSeries::new(reactive, 0, REACTIVE))?;
        chart.draw_series(AreaSeries::new(fleetnode, 0, FLEETNODE))?;
        Ok(())
    })
}

/// The steps of the hour in which `reactive` has the most wait.
pub(super) fn worst_hour(comparison: &Comparison<'_>) -> Range<usize> {
    let waiting = comparison.reactive.waiting(&comparison.steps.replicas);
    let length = waiting.len().min(HOUR as usize / STEP as usize);
    let wait = |start: &usize| {
        waiting.iter().skip(*start).take(length).map(|pods| u64::from(*pods)).sum::<u64>()
    };
    let start = (0..=waiting.len() - length).step_by(30).max_by_key(wait).unwrap_or(0);
    start..start + length
}

/// A staircase through the values in these steps.
pub(super) fn line(values: &[u32], steps: Range<usize>) -> Vec<(i64, i64)> {
    let width = steps.len().div_ceil(POINTS).max(1);
    let mut start = steps.start as i64;
    let chunks = values.get(steps).unwrap_or_default().chunks(width);
    let stairs = chunks.flat_map(|chunk| {
        let highest = chunk.iter().copied().max().map_or(0, i64::from);
        start += chunk.len() as i64;
        [(start - chunk.len() as i64, highest), (start, highest)]
    });
    stairs.collect()
}

pub(super) fn count_axis(lines: &[&[(i64, i64)]], ticks: i64) -> Axis {
    let most = lines.iter().copied().flatten().map(|(_, count)| *count).max().unwrap_or(0);
    Axis::from_zero(most, ticks, |count| figure(count as f64, 0))
}

pub(super) fn time_axis(trace: &Steps, steps: Range<usize>, width: u32) -> Axis {
    let [first, last] = [steps.start, steps.end].map(|step| trace.time(step).as_second());
    let room = i64::from(width / 200);
    let apart = TICKS.into_iter().find(|apart| (last - first) / apart < room).unwrap_or(112 * DAY);
    // Times that count from zero have no date.
    let dated = trace.start.as_second().abs() > 365 * DAY;
    let several_days = trace.replicas.len() as u64 * STEP > DAY as u64;
    let ticks = ((first + apart - 1).div_euclid(apart)..=last.div_euclid(apart)).zip(0..);
    let ticks = ticks.filter_map(|(count, number)| {
        let at = Timestamp::from_second(count * apart).ok()?;
        let day = if dated {
            at.strftime("%b %-d").to_string()
        } else {
            format!("day {}", count * apart / DAY + 1)
        };
        let clock = at.strftime("%H:%M");
        let label = match count * apart % DAY {
            0 if dated || several_days => day,
            _ if number == 0 && several_days => format!("{day}, {clock}"),
            _ => clock.to_string(),
        };
        Some(((count * apart - trace.start.as_second()) / STEP as i64, label))
    });
    Axis { range: steps.start as i64..steps.end as i64, ticks: ticks.collect() }
}
