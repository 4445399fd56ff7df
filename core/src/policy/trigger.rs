//! KEDA's cron trigger: a replica count from each `start` to the next `end`.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::compile::Invalid;
use super::cron::{Cron, time_zone};
use super::schedule::Phase;
use super::{LOOKAHEAD_STEPS, WINDOWS, to_replicas};
use crate::demand::Known;

/// A checked trigger of `type: cron`.
#[derive(Debug, Clone)]
pub struct CronTrigger {
    start: Cron,
    end: Cron,
    replicas: u32,
    words: String,
}

impl CronTrigger {
    /// Reads a trigger's `metadata`. An error's field is the key, such as `timezone`.
    pub fn new(metadata: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        let text = |key: &str| {
            let value = metadata.get(key).map(|value| value.trim());
            value.filter(|value| !value.is_empty()).ok_or_else(|| Invalid::new(key, "is required"))
        };
        let zone_name = text("timezone")?;
        let zone = time_zone(zone_name).map_err(|cause| Invalid::new("timezone", cause))?;
        let cron =
            |key| Cron::parse(text(key)?, zone.clone()).map_err(|cause| Invalid::new(key, cause));
        let (start, end) = (cron("start")?, cron("end")?);
        if text("start")? == text("end")? {
            return Err(Invalid::new("end", "must differ from start"));
        }
        let count = text("desiredReplicas")?.parse::<i64>().ok().filter(|count| *count > 0);
        let count = count
            .ok_or_else(|| Invalid::new("desiredReplicas", "must be a whole number above 0"))?;
        let words = format!("cron trigger {} to {} {zone_name}", text("start")?, text("end")?);
        Ok(Self { start, end, replicas: to_replicas(count.into()), words })
    }

    /// The count that it asks for at `now`, if it is active.
    pub fn replicas_at(&self, now: Timestamp) -> Option<u32> {
        self.phase(now).active.then_some(self.replicas)
    }

    /// When the window that is open at `now` began, if that was after `since`.
    pub fn opened(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        // A `start` may fire again within a window, and opens nothing then.
        self.start.next(self.end.last(since, now).unwrap_or(since)).filter(|start| *start <= now)
    }

    /// The next time that it may turn on or off.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.phase(now).until
    }

    /// The window under way, if any, and the next few, with the count capped at `max`.
    pub fn windows(&self, now: Timestamp, max: u32) -> Vec<Known> {
        let mut windows: Vec<Known> = Vec::new();
        let mut at = now;
        for _ in 0..LOOKAHEAD_STEPS {
            let Phase { active, until } = self.phase(at);
            let full = windows.len() == WINDOWS;
            match windows.last_mut() {
                Some(last) if active && last.until == Some(at) => last.until = until,
                _ if full => break,
                _ if active => windows.push(Known {
                    from: at,
                    until,
                    replicas: self.replicas.min(max),
                    scheduled: true,
                    reason: self.words.clone(),
                }),
                _ => {}
            }
            let Some(next) = until else { break };
            at = next;
        }
        windows
    }

    fn phase(&self, now: Timestamp) -> Phase {
        match (self.start.next(now), self.end.next(now)) {
            (Some(start), Some(end)) => Phase { active: end <= start, until: Some(start.min(end)) },
            _ => Phase { active: false, until: None },
        }
    }
}
