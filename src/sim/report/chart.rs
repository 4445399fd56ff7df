//! The frame that every chart of the report is drawn in.

use std::ops::Range;

use plotters::coord::combinators::WithKeyPoints;
use plotters::coord::types::RangedCoordi64;
use plotters::prelude::*;

/// Sizes are twice those on the page, because plotters rounds to whole units.
pub(super) const WIDE: (u32, u32) = (2092, 460);
pub(super) const ROW: (u32, u32) = (2092, 360);
pub(super) const STRIP: (u32, u32) = (2092, 250);
pub(super) const HALF: (u32, u32) = (1000, 540);

const INK: RGBColor = RGBColor(0x56, 0x61, 0x73);
const GRID: RGBColor = RGBColor(0xe9, 0xed, 0xf2);

pub(super) type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;
type Scale = WithKeyPoints<RangedCoordi64>;
pub(super) type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Scale, Scale>>;

/// An axis with its labelled ticks.
pub(super) struct Axis {
    pub(super) range: Range<i64>,
    pub(super) ticks: Vec<(i64, String)>,
}

impl Axis {
    /// From zero to a round number at or above `most`, in about `count` round steps.
    pub(super) fn from_zero(most: i64, count: i64, label: impl Fn(i64) -> String) -> Self {
        let round = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)));
        let step =
            round.into_iter().find(|step| step.saturating_mul(count) >= most).unwrap_or(most);
        let steps = ((most + step - 1) / step).max(1);
        Self {
            range: 0..steps * step,
            ticks: (0..=steps).map(|n| (n * step, label(n * step))).collect(),
        }
    }

    /// The same labels, for values that are this many times as large.
    pub(super) fn stretched(self, times: i64) -> Self {
        Self {
            range: self.range.start * times..self.range.end * times,
            ticks: self.ticks.into_iter().map(|(at, label)| (at * times, label)).collect(),
        }
    }

    fn scale(&self) -> Scale {
        self.range.clone().with_key_points(self.ticks.iter().map(|(at, _)| *at).collect())
    }

    fn label(&self, at: i64) -> String {
        self.ticks
            .iter()
            .find(|(tick, _)| *tick == at)
            .map(|(_, text)| text.clone())
            .unwrap_or_default()
    }
}

pub(super) fn font(color: &RGBColor) -> TextStyle<'_> {
    ("sans-serif", 30).into_font().color(color)
}

/// An SVG with a grid and labels, and whatever `draw` adds.
pub(super) fn chart(
    size: (u32, u32),
    (x, y): (&Axis, &Axis),
    draw: impl FnOnce(&mut Chart<'_, '_>) -> Drawn<()>,
) -> Drawn<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(28)
            .margin_right(50)
            .x_label_area_size(48)
            .y_label_area_size(130)
            .build_cartesian_2d(x.scale(), y.scale())?;
        (chart.configure_mesh())
            .bold_line_style(GRID.stroke_width(2))
            .axis_style(TRANSPARENT)
            .label_style(font(&INK))
            .set_all_tick_mark_size(7)
            .x_label_formatter(&|at| x.label(*at))
            .y_label_formatter(&|at| y.label(*at))
            .draw()?;
        draw(&mut chart)?;
        area.present()?;
    }
    Ok(svg)
}
