//! Reads demand history as Grafana, Prometheus, CloudWatch and spreadsheets export it.

mod json;
mod layout;
mod local_time;
mod number;
mod readings;
mod stamp;
mod table;
#[cfg(test)]
mod tests;

use std::io::Read;

use jiff::tz::TimeZone;

use super::trace::{MOST_DAYS, Point, Trace};

const MOST_MEBIBYTES: u64 = 128;
const YEAR_LAST: &str = "a year of two digits is read as a date's last part, so write all four";
const MOST_ROWS: usize = 2_500_000;

/// The user's answers to what a file may leave open.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the trace")]
pub(crate) struct Choices {
    /// The column or series to replay, by name or by number, where there are several
    #[arg(long, env = "FLEETNODE_COLUMN", value_name = "NAME", visible_alias = "series")]
    column: Option<String>,
    /// Whether the day or the month comes first in dates like 01/02/2026
    #[arg(long, env = "FLEETNODE_DATE_ORDER", value_enum, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark, where numbers like 1,234 leave it open
    #[arg(long, env = "FLEETNODE_DECIMAL", value_enum, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, env = "FLEETNODE_TIME_ZONE", value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

/// What is wrong with a trace, and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadTrace {
    #[error("line {0}: {1}")]
    At(u64, String),
    #[error("{0}")]
    Whole(String),
}

/// One series as a file gives it, in any order.
struct Series {
    name: Option<String>,
    points: Vec<Point>,
    /// The rows that had no value.
    gaps: usize,
    notes: Vec<String>,
}

/// Reads a trace. The notes say what was passed over.
pub(crate) fn read(source: impl Read, choices: &Choices) -> Result<(Trace, Vec<String>), BadTrace> {
    let mut bytes = Vec::new();
    let most = MOST_MEBIBYTES << 20;
    (source.take(most + 1).read_to_end(&mut bytes))
        .map_err(|error| BadTrace::Whole(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > most {
        return Err(too_much(&format!("{MOST_MEBIBYTES} MiB")));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        let remedy = "this is not text; unpack it, or save the sheet as CSV in UTF-8";
        return Err(BadTrace::At(1, remedy.to_owned()));
    }
    let series = if text.trim().is_empty() {
        let remedy = "the file is empty; export rows of a time and a value, or try --example";
        return Err(BadTrace::At(1, remedy.to_owned()));
    } else if json::is_json(&text) {
        json::read(&text, choices)?
    } else {
        table::read(&text, choices)?
    };
    tidy(series)
}

fn too_much(limit: &str) -> BadTrace {
    BadTrace::Whole(format!("a trace may have at most {limit}; export less time, or a larger step"))
}

/// Puts the points in order, one for each time.
fn tidy(series: Series) -> Result<(Trace, Vec<String>), BadTrace> {
    let Series { name, mut points, gaps, mut notes } = series;
    points.sort_by(|a, b| a.seconds.total_cmp(&b.seconds).then(b.value.total_cmp(&a.value)));
    let mut clashes = 0;
    points.dedup_by(|lower, highest| {
        let same_time = lower.seconds == highest.seconds;
        clashes += usize::from(same_time && lower.value != highest.value);
        same_time
    });
    if clashes * 2 > points.len() {
        let cause = "most times are repeated with other values, as when a spreadsheet rounds them \
                     or two series are joined; export one series, with its times in full";
        return Err(BadTrace::At(points.first().map_or(1, |point| point.line), cause.to_owned()));
    }
    if gaps > 0 {
        notes.push(format!("rows with no value, bridged by a straight line: {gaps}"));
    }
    if clashes > 0 {
        notes
            .push(format!("rows that repeat a time, of which the highest value counts (see --time-zone): {clashes}"));
    }
    let [first, .., last] = points[..] else {
        let remedy = "a trace needs values at two or more times; export a longer range";
        return Err(BadTrace::At(points.first().map_or(1, |point| point.line), remedy.to_owned()));
    };
    check_span(last.seconds - first.seconds, first.line, last.line)?;
    notes.extend(longest_hole(&points)?);
    Ok((Trace { name, points }, notes))
}

/// A note on the longest time without a row, if that is a tenth of the trace and far from usual.
fn longest_hole(points: &[Point]) -> Result<Option<String>, BadTrace> {
    let steps = points.windows(2).map(|two| (two[1].seconds - two[0].seconds, two[1].line));
    let span: f64 = steps.clone().map(|(step, _)| step).sum();
    let Some((hole, line)) = steps.max_by(|a, b| a.0.total_cmp(&b.0)) else { return Ok(None) };
    if (364.0..=366.0).contains(&(hole / 86_400.0)) && points.len() > 2 {
        return Err(BadTrace::At(line, format!("a year passes before this row; {YEAR_LAST}")));
    }
    let usual = (span - hole) / (points.len() - 2).max(1) as f64;
    Ok((points.len() > 2 && hole > span / 10.0 && hole > 20.0 * usual).then(|| {
        format!(
            "no row for {:.1} hours before line {line}, bridged by a straight line",
            hole / 3600.0
        )
    }))
}

/// Refuses two lines whose times are this many seconds apart, if that is too long.
fn check_span(seconds: f64, one_line: u64, other_line: u64) -> Result<(), BadTrace> {
    let days = seconds / 86_400.0;
    if days <= MOST_DAYS {
        return Ok(());
    }
    let cause = format!(
        "this is {days:.0} days from line {one_line}, and a trace may span at most {MOST_DAYS}; \
         correct the time, or export less ({YEAR_LAST})"
    );
    Err(BadTrace::At(other_line, cause))
}

/// The place of the wanted one among `names`, which stand on `line`.
fn choose(names: &[String], what: &str, line: u64, choices: &Choices) -> Result<usize, BadTrace> {
    let listed = || {
        let each = names.iter().zip(1..).map(|(name, number)| format!("{number} {}", quote(name)));
        let more = if names.len() > 12 { ", ..." } else { "" };
        each.take(12).collect::<Vec<_>>().join(", ") + more
    };
    let Some(wanted) = choices.column.as_deref().map(str::trim) else {
        let several =
            || format!("there are several {what} ({}); choose one with --column", listed());
        return if names.len() == 1 { Ok(0) } else { Err(BadTrace::At(line, several())) };
    };
    let only = |matches: &dyn Fn(&str) -> bool| {
        let mut found = (0..).zip(names).filter(|(_, name)| matches(name)).map(|(place, _)| place);
        found.next().filter(|_| found.next().is_none())
    };
    let lower = wanted.to_lowercase();
    only(&|name| name == wanted)
        .or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < names.len()))
        .or_else(|| only(&|name| name.to_lowercase() == lower))
        .or_else(|| only(&|name| name.contains(&format!("\"{wanted}\""))))
        .or_else(|| only(&|name| name.to_lowercase().contains(&lower)))
        .ok_or_else(|| {
            let cause = format!("--column {} is not one of the {what}", quote(wanted));
            BadTrace::At(line, format!("{cause}; give a name or number from: {}", listed()))
        })
}

/// A user's text for a message, cut to a readable length.
fn quote(text: &str) -> String {
    let start: String = text.chars().take(80).collect();
    format!("'{start}{}'", if start.len() < text.len() { "..." } else { "" })
}

fn not_a_number(line: u64, cell: &str) -> BadTrace {
    BadTrace::At(line, format!("{} is not a number; correct it, or leave it empty", quote(cell)))
}

fn point(line: u64, seconds: f64, value: f64) -> Result<Point, BadTrace> {
    if value < 0.0 {
        let cause = format!("{value} is negative, which demand cannot be; correct it, or write 0");
        return Err(BadTrace::At(line, cause));
    }
    Ok(Point { line, seconds, value })
}
