//! One self-contained HTML page: the comparison, demand over time, and wait against cost.

mod chart;
mod curve;
mod timeline;

use plotters::style::RGBColor;

use super::comparison::Comparison;
use super::progress::Progress;
use super::summary::Summary;
use crate::failure::Failure;
use crate::output::plain;

const DEMAND: RGBColor = RGBColor(0xc5, 0xce, 0xda);
const FLEETNODE: RGBColor = RGBColor(0x0b, 0x63, 0xce);
const REACTIVE: RGBColor = RGBColor(0xe0, 0x68, 0x1b);
const HEADROOM: RGBColor = RGBColor(0x6b, 0x76, 0x86);
const ORACLE: RGBColor = RGBColor(0x1a, 0x93, 0x6f);

/// Draws the page. It replays the trace again for each level of the forecast.
pub(crate) fn page(
    comparison: &Comparison<'_>,
    summary: &Summary,
    progress: &mut Progress,
) -> Result<String, Failure> {
    let figures = figures(comparison, progress)
        .map_err(|error| Failure::Failed(format!("cannot draw the report: {error}")))?;
    let series = escape(&summary.series);
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>fleetnode simulate: {series}</title>
<style>
{style}</style>
</head>
<body>
<header>
<p class="product">fleetnode simulate</p>
<h1>{verdict}</h1>
<p>{bill}</p>
<p><strong id="series">{series}</strong>: {setting}</p>
</header>
<main>
{table}
{figures}
</main>
<footer>A replay in steps of 10 seconds, in which each strategy but the oracle sees only the past.
A pod-hour of wait is one replica without a ready node for an hour, or 30 for two minutes.
Made by fleetnode {version}.</footer>
</body>
</html>
"#,
        style = include_str!("style.css"),
        verdict = summary.verdict(),
        bill = summary.bill(),
        setting = summary.setting(),
        table = table(summary),
        version = env!("CARGO_PKG_VERSION"),
    ))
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

fn figure(class: &str, title: &str, legend: &[(&str, RGBColor)], svg: &str) -> String {
    let key = |(name, RGBColor(red, green, blue)): &(&str, RGBColor)| {
        format!(r#"<span><i style="background:rgb({red} {green} {blue})"></i>{name}</span>"#)
    };
    let legend: String = legend.iter().map(key).collect();
    format!(
        r#"<figure class="{class}"><figcaption><h2>{title}</h2><p>{legend}</p></figcaption>
<div role="img" aria-label="{title}">{svg}</div></figure>"#
    )
}

fn table(summary: &Summary) -> String {
    let header: String = summary.header().iter().map(|name| format!("<th>{name}</th>")).collect();
    let rows = summary.rows().zip(&summary.strategies).map(|(cells, strategy)| {
        let cells: String = cells.iter().map(|cell| format!("<td>{}</td>", escape(cell))).collect();
        format!("<tr class=\"{}\">{cells}</tr>\n", strategy.name)
    });
    let rows: String = rows.collect();
    format!("<section class=\"wide\"><table>\n<tr>{header}</tr>\n{rows}</table></section>")
}

/// Keeps a user's text as text.
fn escape(text: &str) -> String {
    let marks = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    marks.into_iter().fold(plain(text), |text, (mark, entity)| text.replace(mark, entity))
}
