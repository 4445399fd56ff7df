//! Cron lines as Agones, KEDA and CronJobs read them.
//!
//! All use Go's robfig/cron, from which the Rust cron libraries differ: weekday 7, `L` and `#`
//! are errors, `*/2` restricts a day field, a time that daylight saving skips does not fire, and
//! one that it repeats fires twice.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// How many years ahead a firing is looked for.
const YEARS: i16 = 5;

/// The values that one of the five fields may take.
struct Range {
    name: &'static str,
    low: u32,
    high: u32,
    /// Names for the values from `low` up.
    words: &'static [&'static str],
}

const MINUTE: Range = Range { name: "minute", low: 0, high: 59, words: &[] };
const HOUR: Range = Range { name: "hour", low: 0, high: 23, words: &[] };
const DAY: Range = Range { name: "day", low: 1, high: 31, words: &[] };
const MONTH: Range = Range {
    name: "month",
    low: 1,
    high: 12,
    words: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
const WEEKDAY: Range = Range {
    name: "weekday",
    low: 0,
    high: 6,
    words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
};

impl Range {
    fn value(&self, text: &str) -> Result<u32, String> {
        let named = (self.low..).zip(self.words).find(|(_, word)| word.eq_ignore_ascii_case(text));
        named
            .map(|(value, _)| value)
            .or_else(|| text.parse().ok())
            .filter(|value| (self.low..=self.high).contains(value))
            .ok_or_else(|| {
                format!("{} {text:?} is not from {} to {}", self.name, self.low, self.high)
            })
    }

    fn field(&self, text: &str) -> Result<Field, String> {
        let mut field = Field::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (span, step) = item.split_once('/').map_or((item, None), |(a, b)| (a, Some(b)));
            let every = step.map_or(Some(1), |step| step.parse::<usize>().ok().filter(|n| *n > 0));
            let every = every.ok_or_else(|| format!("the step in {item:?} is not above 0"))?;
            let star = matches!(span, "*" | "?");
            let (first, last) = match span.split_once('-') {
                _ if star => (self.low, self.high),
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if step.is_some() => (self.value(span)?, self.high),
                None => (self.value(span)?, self.value(span)?),
            };
            if first > last {
                return Err(format!("the {} range {span:?} runs backwards", self.name));
            }
            field.unrestricted |= star && every == 1;
            field.bits = (first..=last).step_by(every).fold(field.bits, |bits, n| bits | 1 << n);
        }
        if field.bits == 0 {
            return Err(format!("the {} field is empty", self.name));
        }
        Ok(field)
    }
}

/// The values that a field matches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Field {
    bits: u64,
    unrestricted: bool,
}

impl Field {
    fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    /// The first match that is `value` or more.
    fn first_from(self, value: i8) -> Option<i8> {
        let rest = self.bits >> value;
        i8::try_from(rest.trailing_zeros()).ok().filter(|_| rest != 0).map(|skip| value + skip)
    }
}

/// Five cron fields in a time zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Cron {
    minute: Field,
    hour: Field,
    day: Field,
    month: Field,
    weekday: Field,
    zone: TimeZone,
}

impl Cron {
    /// Reads five fields or a shorthand such as `@daily`, in the IANA zone of this name.
    pub fn new(line: &str, zone: &str) -> Result<Self, String> {
        Self::parse(expand_shorthand(line), time_zone(zone)?)
    }

    pub(super) fn parse(line: &str, zone: TimeZone) -> Result<Self, String> {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(format!(
                "needs 5 fields (minute, hour, day, month, weekday), but has {}",
                fields.len()
            ));
        };
        Ok(Self {
            minute: MINUTE.field(minute)?,
            hour: HOUR.field(hour)?,
            day: DAY.field(day)?,
            month: MONTH.field(month)?,
            weekday: WEEKDAY.field(weekday)?,
            zone,
        })
    }

    /// The first firing strictly after `after`, if there is one within five years.
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        let mut from = after.checked_add(SignedDuration::from_nanos(1)).ok()?;
        let last_year = self.zone.to_datetime(from).year().saturating_add(YEARS);
        // Between two changes of offset the wall clock runs evenly, so each stretch is searched
        // on its own. Skipped times are in no stretch, and repeated ones are in two.
        loop {
            let offset = self.zone.to_offset(from);
            let found = self.on_the_wall(offset.to_datetime(from), last_year);
            let firing = offset.to_timestamp(found?).ok()?;
            match self.zone.following(from).next().map(|change| change.timestamp()) {
                Some(change) if change <= firing => from = change,
                _ => return Some(firing),
            }
        }
    }

    /// The last firing that is after `since` and no later than `now`.
    pub fn last(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let (mut last, mut until) = (self.next(since).filter(|first| *first <= now)?, now);
        // Firings are a minute apart at least, and none lies after `until`.
        while until.duration_since(last) >= SignedDuration::from_mins(1) {
            let middle = last.checked_add(until.duration_since(last) / 2).ok()?;
            match self.next(middle).filter(|later| *later <= now) {
                Some(later) => last = later,
                None => until = middle,
            }
        }
        Some(last)
    }

    /// The first matching wall-clock time that is `from` or later.
    fn on_the_wall(&self, from: DateTime, last_year: i16) -> Option<DateTime> {
        let from = from.checked_add(SignedDuration::new(59, 999_999_999)).ok()?;
        let (mut date, mut earliest) = (from.date(), from.time());
        while date.year() <= last_year {
            if !self.month.has(date.month()) {
                date = date.last_of_month();
            } else if self.fires_on(date)
                && let Some(time) = self.time_from(earliest)
            {
                return Some(date.to_datetime(time));
            }
            (date, earliest) = (date.tomorrow().ok()?, Time::midnight());
        }
        None
    }

    fn fires_on(&self, date: Date) -> bool {
        let day = self.day.has(date.day());
        let weekday = self.weekday.has(date.weekday().to_sunday_zero_offset());
        if self.day.unrestricted || self.weekday.unrestricted {
            day && weekday
        } else {
            day || weekday
        }
    }

    fn time_from(&self, earliest: Time) -> Option<Time> {
        let this_hour =
            self.minute.first_from(earliest.minute()).filter(|_| self.hour.has(earliest.hour()));
        let (hour, minute) = match this_hour {
            Some(minute) => (earliest.hour(), minute),
            None => (self.hour.first_from(earliest.hour() + 1)?, self.minute.first_from(0)?),
        };
        Time::new(hour, minute, 0, 0).ok()
    }
}

/// The five fields that `@daily` and the like stand for; any other line as it is.
pub(super) fn expand_shorthand(line: &str) -> &str {
    match line {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        other => other,
    }
}

/// An IANA time zone. `Local` is the controller's own, which in a container is UTC.
pub(super) fn time_zone(name: &str) -> Result<TimeZone, String> {
    if matches!(name, "" | "Local") {
        return Ok(TimeZone::UTC);
    }
    TimeZone::get(name)
        .ok()
        .filter(|zone| !zone.is_unknown())
        .ok_or_else(|| format!("{name:?} is not an IANA time zone such as Europe/Berlin"))
}
