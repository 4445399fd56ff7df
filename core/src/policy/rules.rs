//! A checked policy: what it decides now, and what it will decide when its schedules change.

use std::sync::Arc;

use jiff::Timestamp;

use super::buffer::Buffer;
use super::capacity::Capacity;
use super::schedule::{Phase, Schedule};
use super::spec::{Endpoint, WasmPolicy};
use super::state::{FleetState, TallyKind};
use super::{LOOKAHEAD_STEPS, WINDOWS};
use crate::demand::Known;

/// Any policy as a list of entries, of which the first that is active and does not fail wins.
#[derive(Debug, Clone)]
pub struct Rules {
    pub(super) entries: Arc<[Entry]>,
}

/// A whole policy, or one entry of a Chain.
#[derive(Debug, Clone)]
pub struct Entry {
    pub(super) applied: String,
    /// Its name in a reason, such as `schedule weekend`; empty for a lone policy.
    pub(super) words: String,
    /// The path of its schedule or rule, below `policy`.
    pub(super) field: String,
    pub(super) schedule: Option<Schedule>,
    pub(super) rule: Rule,
}

#[derive(Debug, Clone)]
pub(super) enum Rule {
    Buffer(Buffer),
    Capacity(Capacity),
    Remote(Remote),
}

/// A policy that someone else answers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remote {
    Webhook(Endpoint),
    Wasm(WasmPolicy),
}

/// A replica count and its arithmetic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub replicas: u32,
    /// The bound that changed the count, if one did.
    pub limited: Option<Bound>,
    /// In words fit for a reason: `25 allocated + buffer 5`.
    pub reason: String,
}

/// One of a policy's two bounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Min,
    Max,
}

/// Why a Counter or List policy has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    #[error("the Fleet's {place} has no {kind} {key:?}")]
    MissingKey { kind: TallyKind, key: String, place: &'static str },
    #[error(
        "a new server adds no free capacity to {kind} {key:?}; raise its capacity in the template"
    )]
    NoRoom { kind: TallyKind, key: String },
}

/// What one entry says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer<'a> {
    Decided(Decision),
    /// The caller has to ask; if that fails, the next entry applies.
    Ask(&'a Remote),
    Failed(PolicyError),
}

/// What a whole policy says to a caller that asks no webhook and runs no module.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Decided(Decision),
    /// A Webhook or Wasm entry has the word.
    Remote,
    /// No schedule is active and there is nothing else: the count stays as it is.
    Inactive,
    /// Every active entry failed; this is the last one's error.
    Failed(PolicyError),
}

impl Entry {
    /// Its name in `status.lastAppliedPolicy`: `Buffer`, or `Chain:ID:TYPE`.
    pub fn applied(&self) -> &str {
        &self.applied
    }

    /// What it says of `fleet`, whether or not it is active.
    pub fn answer(&self, fleet: &FleetState) -> Answer<'_> {
        self.evaluate(fleet, false)
    }

    fn evaluate(&self, fleet: &FleetState, settle: bool) -> Answer<'_> {
        let decided = match &self.rule {
            Rule::Buffer(buffer) => Ok(buffer.decide(fleet.allocated)),
            Rule::Capacity(capacity) => capacity.decide(fleet, settle),
            Rule::Remote(remote) => return Answer::Ask(remote),
        };
        match decided {
            Ok(decision) if self.words.is_empty() => Answer::Decided(decision),
            Ok(decision) => {
                let reason = format!("{}: {}", self.words, decision.reason);
                Answer::Decided(Decision { reason, ..decision })
            }
            Err(error) => Answer::Failed(error),
        }
    }

    fn phase(&self, now: Timestamp) -> Phase {
        self.schedule.as_ref().map_or(Phase { active: true, until: None }, |when| when.phase(now))
    }
}

impl Rules {
    /// The entries that are active at `now`, in the order to try them.
    pub fn active(&self, now: Timestamp) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.phase(now).active)
    }

    /// The decision of one sync at `now`.
    pub fn decide(&self, fleet: &FleetState, now: Timestamp) -> Outcome {
        self.outcome(fleet, now, false)
    }

    /// The decision that syncs lead to: a Fleet below `minCapacity` gets its buffer only at the second.
    pub fn settled(&self, fleet: &FleetState, now: Timestamp) -> Outcome {
        self.outcome(fleet, now, true)
    }

    fn outcome(&self, fleet: &FleetState, now: Timestamp, settle: bool) -> Outcome {
        let mut outcome = Outcome::Inactive;
        for entry in self.active(now) {
            match entry.evaluate(fleet, settle) {
                Answer::Decided(decision) => return Outcome::Decided(decision),
                Answer::Ask(_) => return Outcome::Remote,
                Answer::Failed(error) => outcome = Outcome::Failed(error),
            }
        }
        outcome
    }

    /// Whether it has a Counter or List policy, which reads a Fleet's servers and sums.
    pub fn reads_servers(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.rule, Rule::Capacity(_)))
    }

    /// Its Webhook and Wasm entries, each with the path of its block below `policy`.
    pub fn remotes(&self) -> impl Iterator<Item = (String, &Remote)> {
        self.entries.iter().filter_map(|entry| {
            let Rule::Remote(remote) = &entry.rule else { return None };
            let inner = if entry.schedule.is_some() { "schedule.policy." } else { "" };
            let block = if matches!(remote, Remote::Wasm(_)) { "wasm" } else { "webhook" };
            Some((format!("{}{inner}{block}", entry.field), remote))
        })
    }

    /// The most replicas that any entry allows; none if one has no bound.
    pub fn max_replicas(&self, fleet: &FleetState) -> Option<u32> {
        self.entries.iter().try_fold(0, |most, entry| match &entry.rule {
            Rule::Buffer(buffer) => Some(most.max(super::to_replicas(buffer.max))),
            Rule::Capacity(capacity) => Some(most.max(capacity.max_replicas(fleet)?)),
            Rule::Remote(_) => None,
        })
    }

    /// The next time after `now` that a schedule may turn on or off.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.entries.iter().filter_map(|entry| entry.phase(now).until).min()
    }

    /// The window under way, if any, and the next few, each with the count that it would give
    /// `fleet` as it is now. The rise at the end of a window that lowers the count is one too.
    pub fn windows(&self, fleet: &FleetState, now: Timestamp) -> Vec<Known> {
        if self.entries.iter().all(|entry| entry.schedule.is_none()) {
            return Vec::new();
        }
        let answers: Vec<Answer<'_>> =
            self.entries.iter().map(|entry| entry.evaluate(fleet, true)).collect();
        let mut windows = Vec::new();
        let mut before = u32::MAX;
        for (winner, from, until) in self.reigns(&answers, now) {
            let won = winner.and_then(|index| self.entries.get(index).zip(answers.get(index)));
            let Some((entry, Answer::Decided(decision))) = won else {
                before = 0;
                continue;
            };
            if entry.schedule.is_some() || decision.replicas > before {
                windows.push(Known {
                    from: if from == now { now } else { whole_millis(from) },
                    until: until.map(whole_millis),
                    replicas: decision.replicas,
                    scheduled: true,
                    reason: decision.reason.clone(),
                });
            }
            before = decision.replicas;
        }
        windows
    }

    /// Which entry wins from when until when, starting at `now`.
    fn reigns(&self, answers: &[Answer<'_>], now: Timestamp) -> Vec<Reign> {
        let mut phases: Vec<Phase> = self.entries.iter().map(|entry| entry.phase(now)).collect();
        let mut reigns: Vec<Reign> = Vec::new();
        let mut at = now;
        for _ in 0..LOOKAHEAD_STEPS {
            let winner = phases
                .iter()
                .zip(answers)
                .position(|(phase, answer)| phase.active && !matches!(answer, Answer::Failed(_)));
            // Entries behind the winner cannot end its reign.
            let ahead = winner.map_or(phases.len(), |index| index + 1);
            let until = phases.iter().take(ahead).filter_map(|phase| phase.until).min();
            let full = reigns.len() == 2 * WINDOWS;
            match reigns.last_mut() {
                Some(last) if last.0 == winner => last.2 = until,
                _ if full => break,
                _ => reigns.push((winner, at, until)),
            }
            let Some(next) = until else { break };
            at = next;
            for (phase, entry) in phases.iter_mut().zip(self.entries.iter()) {
                if phase.until.is_some_and(|until| until <= at) {
                    *phase = entry.phase(at);
                }
            }
        }
        reigns
    }
}

/// The winning entry's index, and its start and end.
type Reign = (Option<usize>, Timestamp, Option<Timestamp>);

/// Drops the nanosecond by which a schedule's open ends are off the round time.
fn whole_millis(at: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(at.as_millisecond()).unwrap_or(at)
}
