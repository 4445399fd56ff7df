//! A group's demand against its nodes, over the last hours.

use std::time::Duration;

use fleetnode_core::time::{elapsed, format_duration};
use maud::{Markup, html};

use crate::serve::history::{GroupHistory, Sample};

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 160.0;

pub(super) fn draw(history: &GroupHistory, now: Sample) -> Markup {
    let samples: Vec<_> = history.samples.iter().copied().chain([now]).collect();
    let oldest = samples.first().map_or(Duration::ZERO, |first| elapsed(first.at, now.at));
    let span = Duration::from_secs(oldest.as_secs().div_ceil(60).max(1) * 60);
    let top = samples.iter().map(|it| it.nodes.max(it.floor)).fold(1, u32::max);
    let x = |sample: &Sample| {
        WIDTH * (1.0 - elapsed(sample.at, now.at).as_secs_f64() / span.as_secs_f64())
    };
    let line = |value: fn(&Sample) -> f64| {
        let y = |sample| (HEIGHT * (1.0 - value(sample) / f64::from(top))).round();
        let points: Vec<_> = samples.iter().map(|it| (x(it).round(), y(it))).collect();
        // A level stretch needs only its two ends.
        let stretches = points.chunk_by(|one, other| one.1 == other.1);
        let ends = stretches.flat_map(|level| level.first().into_iter().chain(level[1..].last()));
        let path: String = ends.map(|(x, y)| format!("L{x} {y}")).collect();
        format!("M{} {HEIGHT}{path}", points.first().map_or(0.0, |(x, _)| *x))
    };
    html! {
        figure {
            figcaption.legend {
                span { i.sessions {} "what pods fill" } span { i.floor {} "floor" } span { i.bought {} "nodes" }
                "0 to " (top) " nodes, in the last " (format_duration(span))
            }
            svg viewBox=(format!("-2 -2 {} {}", WIDTH + 4.0, HEIGHT + 4.0)) role="img" aria-label="Demand against nodes" {
                path.demand d={ (line(|it| it.demand)) "V" (HEIGHT) "Z" } {}
                path.floor d=(line(|it| it.floor.into())) {}
                path.bought d=(line(|it| it.nodes.into())) {}
            }
        }
    }
}
