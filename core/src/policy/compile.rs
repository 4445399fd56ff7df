//! Checks a written policy by Agones' rules, and names the field that breaks one.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::buffer::{Buffer, Size};
use super::capacity::Capacity;
use super::cron::{Cron, expand_shorthand, time_zone};
use super::rules::{Entry, Remote, Rule, Rules};
use super::schedule::{EARLY, Period, Schedule};
use super::spec::{
    ActivePeriod, BufferSize, CapacityPolicy, Endpoint, Policy, PolicyType, SchedulePolicy,
    SyncSpec, WasmPolicy, default_seconds,
};
use super::state::TallyKind;
use crate::time::parse_duration;

/// A field whose value is not allowed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Invalid {
    /// The path from the block that was checked: `chain[0].buffer.minReplicas`.
    pub field: String,
    pub cause: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into() }
    }

    /// The same, with the path of the enclosing block in front.
    #[must_use]
    pub fn under(self, parent: &str) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), ..self }
    }
}

/// Checks the block of that name, which must be there.
fn block<B, T>(
    name: &str,
    written: Option<&B>,
    check: impl FnOnce(&B) -> Result<T, Invalid>,
) -> Result<T, Invalid> {
    let written = written.ok_or_else(|| Invalid::new(name, "is required by this policy's type"))?;
    check(written).map_err(|invalid| invalid.under(name))
}

/// Agones reads an empty string as an unset field.
fn set(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Policy {
    /// Checks the blocks that are in use.
    pub fn compile(&self) -> Result<Rules, Invalid> {
        if self.kind != PolicyType::Chain {
            return Ok(Rules { entries: [self.entry()?].into() });
        }
        let chain = self.chain.as_deref().unwrap_or_default();
        if chain.is_empty() {
            return Err(Invalid::new("chain", "needs at least one entry"));
        }
        let mut ids = BTreeSet::new();
        let mut entries = Vec::new();
        for (index, link) in chain.iter().enumerate() {
            let field = format!("chain[{index}]");
            let id = link.id.as_deref().unwrap_or_default();
            if !ids.insert(id) {
                return Err(Invalid::new("id", format!("{id:?} is used twice")).under(&field));
            }
            let entry = link.entry().map_err(|invalid| invalid.under(&field))?;
            let noun = if entry.schedule.is_some() { "schedule" } else { "chain entry" };
            entries.push(Entry {
                applied: format!("Chain:{id}:{}", link.kind),
                words: if id.is_empty() { entry.words } else { format!("{noun} {id}") },
                field: format!("{field}."),
                ..entry
            });
        }
        Ok(Rules { entries: entries.into() })
    }

    fn entry(&self) -> Result<Entry, Invalid> {
        let (schedule, rule) = if self.kind == PolicyType::Schedule {
            block("schedule", self.schedule.as_deref(), |written| {
                let rule = written.policy.rule(true).map_err(|invalid| invalid.under("policy"))?;
                Ok((Some(schedule(written)?), rule))
            })?
        } else {
            (None, self.rule(false)?)
        };
        let words = if schedule.is_some() { "schedule" } else { "" }.to_owned();
        Ok(Entry { applied: self.kind.to_string(), words, field: String::new(), schedule, rule })
    }

    fn rule(&self, in_schedule: bool) -> Result<Rule, Invalid> {
        let capacity = |kind, written: &CapacityPolicy| {
            if written.key.is_empty() {
                return Err(Invalid::new("key", "is required"));
            }
            let bounds = (written.min_capacity, written.max_capacity);
            let buffer = buffer(&written.buffer_size, bounds, "Capacity", in_schedule)?;
            Ok(Rule::Capacity(Capacity { kind, key: written.key.clone(), buffer }))
        };
        match self.kind {
            PolicyType::Buffer => block("buffer", self.buffer.as_ref(), |written| {
                let bounds = (written.min_replicas.into(), written.max_replicas.into());
                buffer(&written.buffer_size, bounds, "Replicas", in_schedule).map(Rule::Buffer)
            }),
            PolicyType::Counter => {
                block("counter", self.counter.as_ref(), |it| capacity(TallyKind::Counter, it))
            }
            PolicyType::List => {
                block("list", self.list.as_ref(), |it| capacity(TallyKind::List, it))
            }
            PolicyType::Webhook => block("webhook", self.webhook.as_ref(), |written| {
                endpoint(written).map(|()| Rule::Remote(Remote::Webhook(written.clone())))
            }),
            PolicyType::Wasm => block("wasm", self.wasm.as_ref(), wasm),
            PolicyType::Schedule | PolicyType::Chain => {
                Err(Invalid::new("type", format!("a {} cannot be nested here", self.kind)))
            }
        }
    }
}

/// Agones checks nothing inside a Schedule, so there only what has no meaning is refused.
fn buffer(
    size: &BufferSize,
    (min, max): (i64, i64),
    unit: &str,
    in_schedule: bool,
) -> Result<Buffer, Invalid> {
    let bad_min = |cause: String| Err(Invalid::new(format!("min{unit}"), cause));
    let bad_size = |cause: String| Err(Invalid::new("bufferSize", cause));
    if max < 1 {
        return Err(Invalid::new(format!("max{unit}"), "must be at least 1"));
    } else if min < 0 {
        return bad_min("must not be negative".to_owned());
    } else if min > max {
        return bad_min(format!("{min} is above max{unit} {max}"));
    }
    let size = match *size {
        BufferSize::Count(count) if in_schedule && count >= 0 => Size::Count(count.into()),
        BufferSize::Count(count) if count < 1 => return bad_size("must be above 0".to_owned()),
        BufferSize::Count(count) if count > max => {
            return bad_size(format!("{count} is above max{unit} {max}"));
        }
        BufferSize::Count(count) if min != 0 && count > min => {
            return bad_min(format!("{min} is below bufferSize {count}; raise it, or use 0"));
        }
        BufferSize::Count(count) => Size::Count(count.into()),
        BufferSize::Percent(ref text) => match text.strip_suffix('%').map(str::parse) {
            Some(Ok(1..=99)) if min < 1 && !in_schedule => {
                return bad_min("must be at least 1 when bufferSize is a percentage".to_owned());
            }
            Some(Ok(percent @ 1..=99)) => Size::Percent(percent),
            _ => return bad_size(format!("{text:?} is not a percentage from 1% to 99%")),
        },
    };
    Ok(Buffer { size, min: min.into(), max: max.into() })
}

fn endpoint(written: &Endpoint) -> Result<(), Invalid> {
    match (set(&written.url), &written.service) {
        (Some(url), None) => match url.split_once("://") {
            Some(("http" | "https", rest)) if !rest.is_empty() => Ok(()),
            _ => Err(Invalid::new("url", "must start with http:// or https://")),
        },
        (None, Some(service)) if service.name.is_empty() => {
            Err(Invalid::new("service.name", "is required"))
        }
        (None, Some(service)) if service.port.is_some_and(|port| !(1..=65535).contains(&port)) => {
            Err(Invalid::new("service.port", "must be from 1 to 65535"))
        }
        (None, Some(_)) => Ok(()),
        _ => Err(Invalid::new("", "needs exactly one of url and service")),
    }
}

fn wasm(written: &WasmPolicy) -> Result<Rule, Invalid> {
    endpoint(&written.from.url).map_err(|invalid| invalid.under("from.url"))?;
    let is_sha256 =
        |hash: &str| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !set(&written.hash).is_none_or(is_sha256) {
        return Err(Invalid::new("hash", "must be a SHA-256 of 64 hex digits"));
    }
    Ok(Rule::Remote(Remote::Wasm(written.clone())))
}

fn schedule(written: &SchedulePolicy) -> Result<Schedule, Invalid> {
    let time = |field: &str, text: &Option<String>| {
        let read = |text: &str| {
            let cause = format!("{text:?} is not an RFC 3339 time such as 2030-01-31T18:00:00Z");
            text.parse::<Timestamp>().map_err(|_| Invalid::new(field, cause))
        };
        set(text).map(read).transpose()
    };
    let between = written.between.clone().unwrap_or_default();
    let (start, end) = (time("between.start", &between.start)?, time("between.end", &between.end)?);
    if start.zip(end).is_some_and(|(start, end)| end < start) {
        return Err(Invalid::new("between.end", "is before start"));
    }
    let period = written.active_period.as_ref().map(period).transpose();
    let period = period.map_err(|invalid| invalid.under("activePeriod"))?.unwrap_or_default();
    Ok(Schedule { start, end, period })
}

fn period(written: &ActivePeriod) -> Result<Period, Invalid> {
    let bad_cron = |cause: String| Invalid::new("startCron", cause);
    let zone = time_zone(set(&written.timezone).unwrap_or_default());
    let zone = zone.map_err(|cause| Invalid::new("timezone", cause))?;
    let duration = set(&written.duration).map(parse_duration).transpose();
    let duration = duration.map_err(|error| Invalid::new("duration", error.to_string()))?;
    let Some(line) = set(&written.start_cron) else {
        return Ok(Period::Always);
    };
    if line.contains("TZ") {
        return Err(bad_cron("must not name a time zone; use timezone".to_owned()));
    }
    if let Some(every) = line.strip_prefix("@every ") {
        // Its next firing is always the same time away, so it is active always or never.
        let every = parse_duration(every).map_err(|error| bad_cron(error.to_string()))?;
        let reached = duration.is_none_or(|duration| every < duration.saturating_add(EARLY));
        return Ok(if reached { Period::Always } else { Period::Never });
    }
    let cron = Cron::parse(expand_shorthand(line), zone).map_err(bad_cron)?;
    Ok(duration.map_or(Period::Always, |duration| Period::Recurring(cron, duration)))
}

impl Rules {
    /// Refuses a schedule that is already over. That is a fault only in a policy being written:
    /// a stored one simply grows old.
    pub fn check_not_over(&self, now: Timestamp) -> Result<(), Invalid> {
        let is_over = |entry: &&Entry| {
            entry.schedule.as_ref().and_then(|schedule| schedule.end).is_some_and(|end| end < now)
        };
        self.entries.iter().find(is_over).map_or(Ok(()), |entry| {
            Err(Invalid::new(format!("{}schedule.between.end", entry.field), "is in the past"))
        })
    }
}

impl SyncSpec {
    /// The time between syncs.
    pub fn interval(&self) -> Result<Duration, Invalid> {
        let seconds = self.fixed_interval.as_ref().map_or_else(default_seconds, |it| it.seconds);
        let seconds = u64::try_from(seconds).ok().filter(|seconds| *seconds > 0);
        seconds
            .map(Duration::from_secs)
            .ok_or_else(|| Invalid::new("fixedInterval.seconds", "must be above 0"))
    }
}
