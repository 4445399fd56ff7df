//! The three strategies on one trace of sessions.

use std::io::Write;

use super::replay::{Outcome, Strategy, replay, warm_up};
use super::{Buffer, Scenario};
use crate::sim::progress::Progress;
use crate::sim::trace::{STEP, Steps};

/// The search for a buffer stops within one part in this many of the smallest.
const PRECISION: u32 = 16;

pub(crate) struct Comparison<'a> {
    pub(crate) steps: &'a Steps,
    pub(super) scenario: Scenario,
    pub(super) reactive: Outcome,
    /// cluster-autoscaler alone, with `equal_buffer`.
    pub(super) buffer: Outcome,
    /// The smallest that waits no longer than fleetnode, or else the largest allowed.
    pub(super) equal_buffer: Buffer,
    pub(super) fleetnode: Outcome,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(steps: &'a Steps, scenario: Scenario, progress: &mut Progress) -> Self {
        let (length, peak) = (steps.replicas.len(), steps.peak());
        // Roughly how many steps without sessions take as long as one of these.
        let cost = 8 + peak as usize / 20;
        progress.start_slow("replaying with fleetnode".to_owned(), length, cost);
        let fleetnode = replay(steps, &scenario, Strategy::Fleetnode, progress);

        let mut alone = |size, most_wait| {
            let buffer = scenario.buffer.with_size(size);
            let task = format!("replaying without it, with a buffer of {buffer}");
            progress.start_slow(task, length, cost.div_ceil(4));
            let strategy = Strategy::Autoscaler { most_wait };
            replay(steps, &Scenario { buffer, ..scenario }, strategy, progress)
        };
        let given = scenario.buffer;
        let reactive = alone(given.size(), u64::MAX);
        let sizes =
            (given.size_of_one_node(peak, scenario.model.pods_per_node), given.largest_size());
        let (size, buffer) =
            smallest(sizes, (given.size(), reactive.clone()), fleetnode.waited, alone);
        Self { steps, scenario, reactive, buffer, equal_buffer: given.with_size(size), fleetnode }
    }

    pub(crate) fn outcomes(&self) -> [(&'static str, &Outcome); 3] {
        [("reactive", &self.reactive), ("buffer", &self.buffer), ("fleetnode", &self.fleetnode)]
    }

    pub(crate) fn pods_per_node(&self) -> u32 {
        self.scenario.model.pods_per_node
    }

    /// The steps at the start that the figures leave out.
    pub(crate) fn warm_up(&self) -> usize {
        warm_up(self.steps)
    }

    /// Writes the cluster under fleetnode as CSV, a row a step.
    pub(crate) fn write_timeline(&self, out: &mut impl Write) -> std::io::Result<()> {
        writeln!(out, "seconds,replicas,floor,sessions,waiting,nodes,retiring")?;
        for (step, it) in (0..).zip(&self.fleetnode.samples) {
            let counts = [it.replicas, it.floor, it.sessions, it.waiting, it.nodes, it.retiring];
            writeln!(out, "{},{}", step * STEP, counts.map(|count| count.to_string()).join(","))?;
        }
        Ok(())
    }
}

/// The smallest size from `least` to `most` that waits at most `allowed`, starting from a known one.
///
/// `replay` is given a size, and the wait at which it may give up.
pub(super) fn smallest(
    (least, most): (u32, u32),
    mut best: (u32, Outcome),
    allowed: u64,
    mut replay: impl FnMut(u32, u64) -> Outcome,
) -> (u32, Outcome) {
    let mut too_small = least;
    if best.1.waited <= allowed && best.0 > least {
        let outcome = replay(least, allowed);
        if outcome.waited <= allowed {
            return (least, outcome);
        }
    }
    while best.1.waited > allowed {
        if best.0 >= most {
            return best;
        }
        too_small = best.0.max(least);
        let size = (too_small * 2).clamp(1, most);
        best = (size, replay(size, if size == most { u64::MAX } else { allowed }));
    }
    while best.0.saturating_sub(too_small) > (best.0 / PRECISION).max(1) {
        let size = too_small.midpoint(best.0);
        let outcome = replay(size, allowed);
        if outcome.waited <= allowed { best = (size, outcome) } else { too_small = size }
    }
    best
}
