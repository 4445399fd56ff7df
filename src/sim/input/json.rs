//! Reads one series out of the JSON of Prometheus' `query_range` or CloudWatch's `get-metric-data`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::number::is_gap;
use super::stamp::{self, Zone};
use super::{
    BadTrace, Choices, DateOrder, MOST_ROWS, Series, choose, not_a_number, point, quote, too_much,
};

const REMEDY: &str = "save the whole answer of Prometheus' /api/v1/query_range, \
                      or of aws cloudwatch get-metric-data";

#[derive(Default, Deserialize)]
struct Answer<'a> {
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(borrow)]
    data: Option<Data<'a>>,
    #[serde(borrow, rename = "MetricDataResults")]
    metrics: Option<Vec<Metric<'a>>>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<Range<'a>>,
}

/// A time and a value.
type Sample<'a> = (&'a RawValue, &'a RawValue);

#[derive(Deserialize)]
struct Range<'a> {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    #[serde(borrow)]
    values: Vec<Sample<'a>>,
}

/// One page of a CloudWatch metric.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metric<'a> {
    id: String,
    label: Option<String>,
    status_code: Option<String>,
    #[serde(borrow)]
    timestamps: Vec<&'a RawValue>,
    #[serde(borrow)]
    values: Vec<&'a RawValue>,
}

impl Range<'_> {
    /// As PromQL writes it.
    fn name(&self) -> String {
        let labels = self.metric.iter().filter(|(key, _)| *key != "__name__");
        let labels: Vec<String> = labels.map(|(key, value)| format!("{key}=\"{value}\"")).collect();
        let name = self.metric.get("__name__").map_or("", String::as_str);
        if labels.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", labels.join(",")) }
    }
}

/// Tells JSON from a CSV whose first header is a series name, such as `{job="api"}`.
pub(super) fn is_json(text: &str) -> bool {
    let mut marks = text.chars().filter(|c| !c.is_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '[' | ']'))
    )
}

pub(super) fn read(text: &str, choices: &Choices) -> Result<Series, BadTrace> {
    // Two commas a sample, and three full series: more would take seconds only to be refused.
    if text.matches(',').nth(6 * MOST_ROWS).is_some() {
        return Err(too_much(&format!("{MOST_ROWS} samples")));
    }
    let mut notes = Vec::new();
    // `promtool` prints the bare result.
    let answer = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text)
            .map(|result| Answer { data: Some(Data { result }), ..Answer::default() }),
        false => serde_json::from_str(text),
    };
    let unreadable = |error: serde_json::Error| {
        let cause =
            format!("this JSON is no range of samples ({}); {REMEDY}", quote(&error.to_string()));
        BadTrace::At(error.line() as u64, cause)
    };
    let (names, all): (Vec<_>, Vec<_>) = match answer.map_err(unreadable)? {
        Answer { error: Some(error), .. } => {
            let cause = format!("Prometheus refused the query: {}; mend it", quote(&error));
            return Err(BadTrace::At(1, cause));
        }
        Answer { data: Some(data), warnings, .. } => {
            notes.extend(
                warnings.iter().take(5).map(|it| format!("Prometheus warns: {}", quote(it))),
            );
            data.result.into_iter().map(|it| (it.name(), it.values)).unzip()
        }
        Answer { metrics: Some(pages), .. } => join_pages(pages, &mut notes)?.into_iter().unzip(),
        _ => return Err(BadTrace::At(1, format!("this JSON has no series; {REMEDY}"))),
    };
    let chosen = if all.is_empty() { 0 } else { choose(&names, "series", 1, choices)? };
    let Some((samples, name)) = all.into_iter().zip(names).nth(chosen) else {
        let remedy = "the query matched no series; check its labels and its time range";
        return Err(BadTrace::At(1, remedy.to_owned()));
    };
    if samples.len() > MOST_ROWS {
        return Err(too_much(&format!("{MOST_ROWS} samples")));
    }

    let mut lines = Lines { rest: text, line: 1 };
    let mut points = Vec::new();
    for (time, value) in &samples {
        let line = lines.of(value.get());
        let [time, cell] = [time, value].map(|raw| raw.get().trim_matches('"'));
        // Prometheus writes a division by zero as NaN or as an infinity.
        if !is_gap(cell) && cell != "+Inf" {
            let value = cell.parse::<f64>().ok().filter(|value| value.is_finite());
            let not_a_time =
                || BadTrace::At(line, format!("{} is not a time; {REMEDY}", quote(time)));
            let seconds = seconds(time).ok_or_else(not_a_time)?;
            points.push(point(line, seconds, value.ok_or_else(|| not_a_number(line, cell))?)?);
        }
    }
    let name = Some(name).filter(|name| !name.is_empty());
    Ok(Series { name, gaps: samples.len() - points.len(), points, notes })
}

fn seconds(time: &str) -> Option<f64> {
    match time.parse() {
        Ok(number) => stamp::from_epoch(number),
        Err(_) => stamp::parse(time)
            .filter(|it| matches!(it.zone, Zone::Utc | Zone::Known))?
            .seconds
            .with(DateOrder::Dmy),
    }
}

/// Each metric's name and samples. The AWS CLI lists a long one once for each page.
fn join_pages<'a>(
    pages: Vec<Metric<'a>>,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Vec<Sample<'a>>)>, BadTrace> {
    let (mut places, mut series) = (BTreeMap::new(), Vec::<(String, Vec<_>)>::new());
    for Metric { id, label, status_code, timestamps, values } in pages {
        let name = label.clone().unwrap_or_else(|| id.clone());
        if timestamps.len() != values.len() {
            let cause = format!("{} has not one value for each time; {REMEDY}", quote(&name));
            return Err(BadTrace::At(1, cause));
        }
        let (place, status) = places.entry((id, label)).or_insert_with(|| {
            series.push((name, Vec::new()));
            (series.len() - 1, None)
        });
        *status = status_code.filter(|status| status != "Complete");
        if let Some((_, samples)) = series.get_mut(*place) {
            samples.extend(timestamps.into_iter().zip(values));
        }
    }
    notes.extend(places.into_iter().filter_map(|((id, _), (_, status))| {
        Some(format!("CloudWatch gave only part of {}: {}", quote(&id), quote(&status?)))
    }));
    Ok(series)
}

/// Finds the lines of slices of a text, which are asked for in order.
struct Lines<'a> {
    rest: &'a str,
    line: u64,
}

impl Lines<'_> {
    fn of(&mut self, slice: &str) -> u64 {
        let offset = slice.as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        if let Some((passed, rest)) = self.rest.split_at_checked(offset) {
            self.line += passed.matches('\n').count() as u64;
            self.rest = rest;
        }
        self.line
    }
}
