//! Dates and times as exports write them. One with no zone is read as UTC.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use regex::{Captures, Regex};

use super::DateOrder;
use super::readings::Readings;

pub(super) const ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

static WRITTEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?xi-u)^
        (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
        (?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)? (?<mark>[-/.\s])\s*
        (?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)? [-/.,\s]+
        (?<c>\d{1,4})\.?
        (?:(?:t|[,\s_]+(?:at\s|@\s|-\s)?)
          (?<hour>\d{1,2}) (?:[:.](?<minute>\d\d) (?:[:.](?<second>\d\d(?:[.,]\d+)?))?)?
          \s*(?:(?<half>[ap])\.?m\.?)?
          \s*(?:z|utc|gmt)? (?:(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?
          (?:\s[a-z]{3,4}|\s\([a-z\s]+\))?
        )?$",
    )
    .ok()
});

/// Seconds since the epoch.
pub(super) type Stamp = Readings<DateOrder>;

/// A time that can be read in one way only.
pub(super) fn exact(seconds: f64) -> Option<Stamp> {
    Readings::new(ORDERS, |_| seconds.is_finite().then_some(seconds))
}

/// Reads a date, with or without a time of day. A bare number is none.
pub(super) fn parse(cell: &str) -> Option<Stamp> {
    let cell = cell.strip_prefix('\'').unwrap_or(cell);
    if cell.len() > 80 || cell.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    iso(cell).and_then(exact).or_else(|| written(cell))
}

/// Whether a cell is a time of day and nothing else.
pub(super) fn is_time_of_day(cell: &str) -> bool {
    cell.contains(':') && written(&format!("2000-01-01 {cell}")).is_some()
}

/// The seconds that a number in a time column stands for. Its size tells its unit.
pub(super) fn from_epoch(number: f64) -> Option<f64> {
    // As milliseconds these would be in the 1970s or the 27th century.
    if (1.99e11..2.1e11).contains(&number) || (1.99e13..2.1e13).contains(&number) {
        let digits = format!("{number:0<14}");
        return utc(DateTime::strptime("%Y%m%d%H%M%S", digits).ok()?);
    }
    [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit).find(|seconds| seconds.abs() < 1e11)
}

/// Reads a date of this century or the last that is written like 20260131.
pub(super) fn from_compact_date(cell: &str) -> Option<f64> {
    let is_one = cell.len() == 8 && (cell.starts_with("19") || cell.starts_with("20"));
    utc(Date::strptime("%Y%m%d", cell).ok().filter(|_| is_one)?.into())
}

fn iso(cell: &str) -> Option<f64> {
    match cell.parse::<Timestamp>() {
        Ok(at) => Some(at.as_duration().as_secs_f64()),
        Err(_) => utc(cell.parse().ok()?),
    }
}

fn utc(time: DateTime) -> Option<f64> {
    Some(Offset::UTC.to_timestamp(time).ok()?.as_duration().as_secs_f64())
}

fn written(cell: &str) -> Option<Stamp> {
    let cell = cell.replace(['\u{a0}', '\u{202f}'], " ");
    let parts = WRITTEN.as_ref()?.captures(&cell)?;
    let (a, b, c) = (&parts["a"], &parts["b"], &parts["c"]);
    let time_of_day = time_of_day(&parts)?;
    let at = |year, month, day| Some(utc(date(year, month, day)?.into())? + time_of_day);
    let is_word = |part: &str| part.starts_with(|c: char| c.is_ascii_alphabetic());
    Readings::new(ORDERS, |order| {
        // Every locale that parts a date with points puts the day first.
        let day_first = is_word(b) || &parts["mark"] == "." || order == DateOrder::Dmy;
        match (is_word(a), a.len(), day_first) {
            (false, 4, _) => at(a, b, c),
            (false, _, true) => at(c, b, a),
            _ => at(c, a, b),
        }
    })
}

fn date(year: &str, month: &str, day: &str) -> Option<Date> {
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year) => year,
        (2, year @ 69..) => 1900 + year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    let named = || {
        let word = month.to_ascii_lowercase();
        (1..).zip(MONTHS).find(|(_, name)| name.starts_with(&word)).map(|(number, _)| number)
    };
    Date::new(year, month.parse().ok().or_else(named)?, day.parse().ok()?).ok()
}

/// Seconds after the date's midnight in UTC.
fn time_of_day(parts: &Captures<'_>) -> Option<f64> {
    let number = |name| match parts.name(name) {
        Some(part) => part.as_str().replace(',', ".").parse::<f64>().ok(),
        None => Some(0.0),
    };
    let (hour, minute, second) = (number("hour")?, number("minute")?, number("second")?);
    let hour = match parts.name("half").map(|half| half.as_str()) {
        Some(_) if hour > 12.0 => return None,
        Some("p" | "P") => hour % 12.0 + 12.0,
        Some(_) => hour % 12.0,
        None => hour,
    };
    if (hour, minute, second) != (24.0, 0.0, 0.0) {
        Time::new(hour as i8, minute as i8, second as i8, 0).ok()?;
    }
    let west = parts.name("sign").is_some_and(|sign| sign.as_str() == "-");
    let zone = number("zone_hour")? * 3600.0 + number("zone_minute")? * 60.0;
    Some(hour * 3600.0 + minute * 60.0 + second + if west { zone } else { -zone })
}
