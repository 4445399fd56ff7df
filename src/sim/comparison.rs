//! The four strategies on one trace.

use std::io::Write;

use super::model::{Model, Outcome};
use super::progress::Progress;
use super::strategy;
use super::trace::{STEP, Steps};

pub(crate) struct Comparison<'a> {
    pub(super) steps: &'a Steps,
    pub(super) model: Model,
    /// fleetnode's floor at each step.
    pub(super) floors: Vec<u32>,
    pub(super) reactive: Outcome,
    pub(super) headroom: Outcome,
    /// The spare replicas of `headroom`, as a share.
    pub(super) headroom_share: f64,
    pub(super) fleetnode: Outcome,
    pub(super) oracle: Outcome,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(steps: &'a Steps, model: Model, progress: &mut Progress) -> Self {
        let replicas = &steps.replicas[..];
        progress.start("replaying", replicas.len());
        let floors = strategy::fleetnode(steps, model, progress);
        let fleetnode = model.replay(replicas, floors.iter().copied());
        let (headroom_share, headroom) =
            strategy::headroom_costing(replicas, model, fleetnode.node_hours);
        let (reactive, oracle) =
            (strategy::reactive(replicas, model), strategy::oracle(replicas, model));
        Self { steps, model, floors, reactive, headroom, headroom_share, fleetnode, oracle }
    }

    /// How many more node-hours than `reactive`, in percent.
    pub(super) fn extra_percent(&self, outcome: &Outcome) -> f64 {
        let base = self.reactive.node_hours;
        if base > 0.0 { (outcome.node_hours / base - 1.0) * 100.0 } else { 0.0 }
    }

    /// How many times less wait than `reactive`; `None` where no pod waits.
    pub(super) fn times_less_wait(&self, outcome: &Outcome) -> Option<f64> {
        (outcome.wait_pod_hours > 0.0)
            .then(|| self.reactive.wait_pod_hours / outcome.wait_pod_hours)
    }

    /// Writes fleetnode's floor as CSV, a row a step.
    pub(crate) fn write_timeline(&self, out: &mut impl Write) -> std::io::Result<()> {
        writeln!(out, "seconds,replicas,floor")?;
        for ((step, replicas), floor) in (0..).zip(&self.steps.replicas).zip(&self.floors) {
            writeln!(out, "{},{replicas},{floor}", step * STEP)?;
        }
        Ok(())
    }
}
