//! The cron triggers of a ScaledObject or ScaledJob, and the counts that they come to together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::demand::Known;
use fleetnode_core::policy::CronTrigger;
use fleetnode_core::time::before;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::formula::Formula;
use crate::kubernetes::json::{Compiled, Text, TextMap, parse_part};

/// An object has room for ten thousand, and every fleet's plan would wait for them.
const MOST_CRONS: usize = 100;
/// How far back the opening of a window is looked for.
const LONGEST_RISE: Duration = Duration::from_secs(24 * 3600);

/// The triggers whose future is written down.
#[derive(Debug)]
pub(super) struct Triggers {
    crons: Vec<Cron>,
    combine: Combine,
    /// Whether there are others, such as a queue's.
    others: bool,
    /// Why some cron triggers are not read ahead.
    pub(super) problem: Option<String>,
    last: Mutex<Option<Arc<Schedule>>>,
}

impl PartialEq for Triggers {
    fn eq(&self, other: &Self) -> bool {
        (&self.crons, &self.combine, self.others, &self.problem)
            == (&other.crons, &other.combine, other.others, &other.problem)
    }
}

#[derive(Debug, PartialEq)]
struct Cron {
    name: String,
    trigger: Compiled<CronTrigger>,
}

/// How the counts of the active triggers become one.
#[derive(Debug, PartialEq)]
pub(super) enum Combine {
    Max,
    Sum,
    Min,
    Average,
    Formula(Formula),
    /// In a way that fleetnode cannot work out.
    Otherwise,
}

/// The least that the triggers will ask for, as worked out at one time.
#[derive(Debug)]
pub(super) struct Schedule {
    at: Timestamp,
    pub(super) windows: Vec<Known>,
    /// When a trigger next turns on or off.
    pub(super) changes: Option<Timestamp>,
}

/// A trigger's place in `spec.triggers`, its name and its metadata.
type Written = (usize, String, BTreeMap<String, String>);

impl Triggers {
    pub(super) fn read(triggers: &[Value], combine: Combine, faults: &mut Vec<String>) -> Self {
        let field = |at: usize| format!("spec.triggers[{at}].metadata");
        let (mut written, mut found) = (Vec::new(), Vec::new());
        for (at, trigger) in triggers.iter().enumerate().filter(|(_, it)| it["type"] == "cron") {
            let name = trigger["name"].as_str().unwrap_or_default().to_owned();
            match parse_part::<TextMap>(&field(at), &trigger["metadata"]) {
                Ok(map) => {
                    written.push((at, name, map.into_iter().map(|(k, Text(v))| (k, v)).collect()));
                }
                Err(fault) => found.push(fault),
            }
        }
        let others = written.len() < triggers.len();
        if written.len() > MOST_CRONS && matches!(combine, Combine::Max | Combine::Sum) {
            written = merged(written, combine == Combine::Sum);
        }
        let too_many = written.len() > MOST_CRONS;
        let mut crons = Vec::new();
        for (at, name, metadata) in written.into_iter().take(MOST_CRONS) {
            match CronTrigger::new(&metadata) {
                Ok(trigger) => {
                    let trigger = Compiled::new(&Value::from_iter(metadata), trigger);
                    crons.push(Cron { name, trigger });
                }
                Err(invalid) => found.push(invalid.under(&field(at)).to_string()),
            }
        }
        let others = others || too_many || !found.is_empty();
        faults.extend(found.into_iter().take(MOST_CRONS));
        let mut all = Self { crons, combine, others, problem: None, last: Mutex::default() };
        all.problem = if !all.crons.is_empty() && !all.promises_anything() {
            Some(
                "its triggers are combined so that no count is sure, so cron is not read ahead"
                    .into(),
            )
        } else {
            too_many.then(|| format!("only {MOST_CRONS} of its cron schedules are read ahead"))
        };
        all
    }

    /// Whether nothing but the clock decides its count.
    pub(super) fn are_all_cron(&self) -> bool {
        !self.others && !self.crons.is_empty() && self.problem.is_none()
    }

    fn promises_anything(&self) -> bool {
        let all: Vec<_> = self.crons.iter().map(|cron| (cron, u32::MAX)).collect();
        self.count(&all) > 0 || all.chunks(1).any(|alone| self.count(alone) > 0)
    }

    /// The least count while these triggers are active, each with what it asks for.
    fn count(&self, active: &[(&Cron, u32)]) -> u32 {
        let counts = active.iter().map(|(_, count)| *count);
        let sum = counts.clone().fold(0, u32::saturating_add);
        match &self.combine {
            Combine::Max => counts.max().unwrap_or(0),
            Combine::Sum => sum,
            // Any other trigger may pull these down.
            Combine::Min | Combine::Average if self.others => 0,
            Combine::Min => counts.min().unwrap_or(0),
            Combine::Average => sum.div_ceil(u32::try_from(active.len()).unwrap_or(1).max(1)),
            Combine::Formula(formula) => formula.least(|name| {
                let asked = active.iter().find(|(cron, _)| cron.name == name).map(|it| it.1);
                asked.or(self.crons.iter().any(|cron| cron.name == name).then_some(0))
            }),
            Combine::Otherwise => 0,
        }
    }

    /// When the count that is asked for at `at` was first asked for, and the count before that.
    pub(super) fn last_rise(&self, at: Timestamp) -> (Timestamp, u32) {
        let active = |at| {
            let each = self.crons.iter().filter_map(|it| Some((it, it.trigger.replicas_at(at)?)));
            each.collect::<Vec<_>>()
        };
        let (since, asked) = (before(at, LONGEST_RISE), self.count(&active(at)));
        let openings = active(at).into_iter().map(|(cron, _)| {
            let opened = cron.trigger.opened(since, at).unwrap_or(since);
            (opened, self.count(&active(before(opened, Duration::from_secs(1)))))
        });
        openings.filter(|(_, earlier)| *earlier < asked).max().unwrap_or((since, 0))
    }

    /// It is worked out again only when a trigger has turned on or off.
    pub(super) fn schedule(&self, now: Timestamp) -> Arc<Schedule> {
        let mut last = self.last.lock();
        last.take_if(|last| now < last.at || last.changes.is_some_and(|changes| changes <= now));
        Arc::clone(last.get_or_insert_with(|| {
            let changes = self.crons.iter().filter_map(|it| it.trigger.next_change(now)).min();
            Arc::new(Schedule { at: now, windows: self.windows(now), changes })
        }))
    }

    fn windows(&self, now: Timestamp) -> Vec<Known> {
        let mut own = Vec::new();
        for cron in &self.crons {
            own.extend(cron.trigger.windows(now, u32::MAX).into_iter().map(|it| (cron, it)));
        }
        let edges = own.iter().flat_map(|(_, it)| [Some(it.from), it.until]).flatten();
        let edges = Vec::from_iter(edges.collect::<BTreeSet<_>>());
        let mut windows = Vec::<Known>::new();
        for (at, from) in edges.iter().copied().enumerate() {
            let is_open = |it: &Known| it.from <= from && it.until.is_none_or(|until| from < until);
            let open: Vec<_> = own.iter().filter(|(_, window)| is_open(window)).collect();
            let Some((_, largest)) = open.iter().max_by_key(|(_, it)| it.replicas) else {
                continue;
            };
            let active: Vec<_> = open.iter().map(|(cron, it)| (*cron, it.replicas)).collect();
            let (replicas, until) = (self.count(&active), edges.get(at + 1).copied());
            let reason = match (&self.combine, open.len()) {
                (Combine::Max, _) | (_, 1) => largest.reason.clone(),
                (Combine::Sum, count) => format!("the sum of {count} cron triggers"),
                (_, count) => format!("{count} cron triggers together"),
            };
            match windows.last_mut() {
                Some(last) if (last.until, last.replicas) == (Some(from), replicas) => {
                    last.until = until;
                }
                _ if replicas == 0 => {}
                _ => windows.push(Known { from, until, replicas, scheduled: true, reason }),
            }
        }
        windows
    }
}

/// One trigger for each schedule, the largest first.
fn merged(written: Vec<Written>, add: bool) -> Vec<Written> {
    const COUNT: &str = "desiredReplicas";
    let mut schedules = BTreeMap::<_, (usize, u32)>::new();
    for (at, _, mut metadata) in written {
        let count = metadata.remove(COUNT).and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let (_, all) = schedules.entry(metadata).or_insert((at, 0));
        *all = if add { all.saturating_add(count) } else { count.max(*all) };
    }
    let mut schedules = Vec::from_iter(schedules);
    schedules.sort_by_key(|(_, (at, count))| (Reverse(*count), *at));
    let trigger = |(mut metadata, (at, count)): (BTreeMap<_, _>, (usize, u32))| {
        metadata.insert(COUNT.to_owned(), count.to_string());
        (at, String::new(), metadata)
    };
    schedules.into_iter().map(trigger).collect()
}
