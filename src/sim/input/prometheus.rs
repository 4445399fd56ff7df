//! Reads one series out of the answer to Prometheus' `query_range`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::number::is_gap;
use super::{
    BadTrace, Choices, MOST_ROWS, Series, choose, not_a_number, point, quote, stamp, too_much,
};

#[derive(Deserialize)]
struct Answer<'a> {
    error: Option<String>,
    #[serde(borrow)]
    data: Option<Data<'a>>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Range<'a> {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    #[serde(borrow)]
    values: Vec<(f64, &'a RawValue)>,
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
    let ranges = ranges(text)?;
    let names: Vec<String> = ranges.iter().map(Range::name).collect();
    let chosen = if ranges.is_empty() { 0 } else { choose(&names, "series", 1, choices)? };
    let Some((range, name)) = ranges.into_iter().zip(names).nth(chosen) else {
        let remedy = "the query matched no series; check its labels and its time range";
        return Err(BadTrace::At(1, remedy.to_owned()));
    };
    if range.values.len() > MOST_ROWS {
        return Err(too_much(&format!("{MOST_ROWS} samples")));
    }

    let mut lines = Lines::new(text);
    let mut points = Vec::new();
    for (time, value) in &range.values {
        let (line, cell) = (lines.of(value.get()), value.get().trim_matches('"'));
        // Prometheus writes a division by zero as NaN or as an infinity.
        if !is_gap(cell) && cell != "+Inf" {
            let value = cell.parse::<f64>().ok().filter(|value| value.is_finite());
            let not_a_time =
                || BadTrace::At(line, format!("{time:e} is not a time; export the range again"));
            let seconds = stamp::from_epoch(*time).ok_or_else(not_a_time)?;
            points.push(point(line, seconds, value.ok_or_else(|| not_a_number(line, cell))?)?);
        }
    }
    let (name, gaps) =
        (Some(name).filter(|name| !name.is_empty()), range.values.len() - points.len());
    Ok(Series { name, gaps, points, notes: Vec::new() })
}

/// The result, from the whole answer or bare as `promtool` prints it.
fn ranges(text: &str) -> Result<Vec<Range<'_>>, BadTrace> {
    const REMEDY: &str = "save the whole answer of Prometheus' /api/v1/query_range";
    let unreadable = |error: serde_json::Error, first_line: u64| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        let line = first_line + error.line().saturating_sub(1) as u64;
        BadTrace::At(line, format!("this JSON is no range of samples ({}); {REMEDY}", quote(cause)))
    };
    let mut result = text;
    if text.trim_start().starts_with('{') {
        result = match serde_json::from_str(text).map_err(|error| unreadable(error, 1))? {
            Answer { error: Some(error), .. } => {
                let cause = format!("Prometheus refused the query: {}; mend it", quote(&error));
                return Err(BadTrace::At(1, cause));
            }
            Answer { data: Some(data), .. } => data.result.get(),
            _ => return Err(BadTrace::At(1, format!("this JSON has no data.result; {REMEDY}"))),
        };
    }
    serde_json::from_str(result).map_err(|error| unreadable(error, Lines::new(text).of(result)))
}

/// Finds the lines of slices of a text, which are asked for in order.
struct Lines<'a> {
    rest: &'a str,
    line: u64,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    fn of(&mut self, slice: &str) -> u64 {
        let offset = slice.as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        if let Some((passed, rest)) = self.rest.split_at_checked(offset) {
            self.line += passed.matches('\n').count() as u64;
            self.rest = rest;
        }
        self.line
    }
}
