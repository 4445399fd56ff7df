//! The HTML around a report's tables and charts.

use plotters::style::RGBColor;

use crate::failure::Failure;
use crate::output::plain;

pub(super) struct Page<'a> {
    /// The user's text. All the rest is HTML.
    pub(super) series: &'a str,
    pub(super) verdict: String,
    pub(super) bill: String,
    pub(super) setting: String,
    pub(super) parts: &'a [String],
    pub(super) method: &'a str,
}

impl Page<'_> {
    pub(super) fn to_html(&self) -> String {
        let Self { verdict, bill, setting, method, .. } = self;
        let (series, parts) = (escape(self.series), self.parts.join("\n"));
        format!(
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
{parts}
</main>
<footer>{method}
Made by fleetnode {version}.</footer>
</body>
</html>
"#,
            style = include_str!("style.css"),
            version = env!("CARGO_PKG_VERSION"),
        )
    }
}

pub(super) fn cannot_draw(error: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot draw the report: {error}"))
}

pub(super) fn figure(class: &str, title: &str, legend: &[(&str, RGBColor)], svg: &str) -> String {
    let key = |(name, RGBColor(red, green, blue)): &(&str, RGBColor)| {
        format!(r#"<span><i style="background:rgb({red} {green} {blue})"></i>{name}</span>"#)
    };
    let legend: String = legend.iter().map(key).collect();
    format!(
        r#"<figure class="{class}"><figcaption><h2>{title}</h2><p>{legend}</p></figcaption>
<div role="img" aria-label="{title}">{svg}</div></figure>"#
    )
}

/// A row for each strategy, which its first cell names.
pub(super) fn table(
    class: &str,
    header: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let header: String = header.iter().map(|name| format!("<th>{name}</th>")).collect();
    let rows = rows.map(|cells| {
        let strategy = cells.first().map_or("", String::as_str);
        let cells: String = cells.iter().map(|cell| format!("<td>{}</td>", escape(cell))).collect();
        format!("<tr class=\"{strategy}\">{cells}</tr>\n")
    });
    let rows: String = rows.collect();
    format!("<section class=\"wide {class}\"><table>\n<tr>{header}</tr>\n{rows}</table></section>")
}

/// Keeps a user's text as text.
pub(super) fn escape(text: &str) -> String {
    let marks = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    marks.into_iter().fold(plain(text), |text, (mark, entity)| text.replace(mark, entity))
}
