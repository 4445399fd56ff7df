//! Dates and times as exports write them.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{Timestamp, ZonedDateTime};
use regex::{Captures, Regex};

use super::DateOrder;
use super::readings::Readings;

pub(super) const ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];

const MONTHS: &str =
    "january february march april may june july august september october november december";
/// Hours east of UTC. North America's are those of RFC 2822. IST names three zones, so it is not here.
const ZONES: [(i8, &str); 15] = [
    (-10, "HST"),
    (-9, "AKST"),
    (-8, "PST AKDT"),
    (-7, "MST PDT"),
    (-6, "CST MDT"),
    (-5, "EST CDT"),
    (-4, "EDT"),
    (0, "Z UTC GMT WET"),
    (1, "CET WEST BST"),
    (2, "EET CEST"),
    (3, "EEST MSK"),
    (8, "SGT HKT"),
    (9, "JST KST"),
    (10, "AEST"),
    (11, "AEDT"),
];

static WRITTEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?xi-u)^
        (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
        (?<a>\d{1,4}|[a-z]{3,9}) (?<mark>[-/.\s])\s*
        (?<b>\d{1,2}|[a-z]{3,9}) [-/.,\s]+
        (?<c>\d{1,4})\.?
        (?:(?:t|[,\s_]+(?:at\s|@\s|-\s)?)
          (?<hour>\d{1,2}) (?:[:.](?<minute>\d\d) (?:[:.](?<second>\d\d(?:[.,]\d+)?))?)?
          \s*(?:(?<half>[ap])\.?m\.?)?
          \s*(?:(?:utc|gmt)?(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?
          \s*(?<zone>z|[a-z]{2,5}|[a-z]+/[a-z_/]+|\([a-z\s]+\))?
        )?$",
    )
    .ok()
});

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    /// Since the epoch. Unless the zone is known, as if it were UTC.
    pub(super) seconds: Readings<DateOrder>,
    pub(super) zone: Zone,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Zone {
    Utc,
    /// Another that is stated and known.
    Known,
    Missing,
    Unknown,
}

/// A time that can be read in one way only.
pub(super) fn exact(seconds: f64, zone: Zone) -> Option<Stamp> {
    Some(Stamp {
        seconds: Readings::new(ORDERS, |_| seconds.is_finite().then_some(seconds))?,
        zone,
    })
}

/// Reads a date, with or without a time of day. A bare number is none.
pub(super) fn parse(cell: &str) -> Option<Stamp> {
    let cell = cell.strip_prefix('\'').unwrap_or(cell);
    if cell.len() > 80 || cell.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let stated = |at: Timestamp, zone| exact(at.as_duration().as_secs_f64(), zone);
    if let Ok(at) = cell.parse() {
        stated(at, if cell.ends_with('Z') { Zone::Utc } else { Zone::Known })
    } else if cell.ends_with(']') {
        stated(cell.parse::<ZonedDateTime>().ok()?.timestamp(), Zone::Known)
    } else if let Ok(local) = cell.parse() {
        exact(utc(local)?, Zone::Missing)
    } else {
        written(cell)
    }
}

/// Whether a cell is a time of day and nothing else.
pub(super) fn is_time_of_day(cell: &str) -> bool {
    cell.contains(':') && written(&format!("2000-01-01 {cell}")).is_some()
}

/// The seconds that a number in a time column stands for. Its size tells its unit.
pub(super) fn from_epoch(number: f64) -> Option<f64> {
    let mut seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit);
    let seconds = seconds.find(|seconds| seconds.abs() < 1e10)?;
    // A date written like 202601311800 would pass for milliseconds in 1976.
    Some(seconds).filter(|seconds| *seconds == number || *seconds > 3e8)
}

fn utc(time: DateTime) -> Option<f64> {
    Some(Offset::UTC.to_timestamp(time).ok()?.as_duration().as_secs_f64())
}

fn written(cell: &str) -> Option<Stamp> {
    let cell = cell.replace(['\u{a0}', '\u{202f}'], " ");
    let parts = WRITTEN.as_ref()?.captures(&cell)?;
    let (a, b, c) = (&parts["a"], &parts["b"], &parts["c"]);
    let offset = offset(&parts);
    let time_of_day = time_of_day(&parts)? - offset.unwrap_or(0.0);
    let at = |year, month, day| Some(utc(date(year, month, day)?.into())? + time_of_day);
    let is_word = |part: &str| part.starts_with(|c: char| c.is_ascii_alphabetic());
    let zone = match (offset, parts.name("zone")) {
        (Some(0.0), _) => Zone::Utc,
        (Some(_), _) => Zone::Known,
        (None, None) => Zone::Missing,
        (None, Some(_)) => Zone::Unknown,
    };
    let seconds = Readings::new(ORDERS, |order| {
        // Every locale that parts a date with points puts the day first.
        let day_first = is_word(b) || &parts["mark"] == "." || order == DateOrder::Dmy;
        match (is_word(a), a.len(), day_first) {
            (false, 4, _) => at(a, b, c),
            (false, _, true) => at(c, b, a),
            _ => at(c, a, b),
        }
    })?;
    Some(Stamp { seconds, zone })
}

/// The seconds east of UTC that a time states, as a number or else by a known name.
fn offset(parts: &Captures<'_>) -> Option<f64> {
    let Some(sign) = parts.name("sign") else {
        let name = parts.name("zone")?.as_str().trim_matches(['(', ')']);
        let known = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
        return ZONES
            .iter()
            .find(|(_, names)| known(names))
            .map(|(hours, _)| f64::from(*hours) * 3600.0);
    };
    let number = |name| parts.name(name).and_then(|part| part.as_str().parse().ok()).unwrap_or(0.0);
    let east = number("zone_hour") * 3600.0 + number("zone_minute") * 60.0;
    Some(if sign.as_str() == "-" { -east } else { east })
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
        (1..)
            .zip(MONTHS.split(' '))
            .find(|(_, name)| name.starts_with(&word))
            .map(|(number, _)| number)
    };
    Date::new(year, month.parse().ok().or_else(named)?, day.parse().ok()?).ok()
}

/// Seconds after the date's midnight.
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
    Some(hour * 3600.0 + minute * 60.0 + second)
}
