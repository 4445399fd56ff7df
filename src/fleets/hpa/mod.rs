//! The targets of HorizontalPodAutoscalers.

mod behavior;
mod object;
#[cfg(test)]
pub(super) mod tests;

use std::time::Duration;

use fleetnode_core::demand::Known;
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;

pub(super) use self::behavior::ScaleUp;
pub(crate) use self::object::Hpa;
use super::draft::{Context, Draft, Fleets};
use super::kind::{DecidesCounts, FleetKind};
use crate::kubernetes::{Kind, Origin};

const HPA: &str = "HorizontalPodAutoscaler";

pub(super) static KIND: FleetKind = FleetKind {
    name: "HorizontalPodAutoscalers",
    objects: || vec![Kind::of::<Hpa>(Origin::BuiltIn, "autoscaling/v2", HPA)],
    scaling: &[],
    retiring: &[],
    optional: false,
    owner: None,
    scaler: Some(&Hpas),
};

struct Hpas;

impl DecidesCounts for Hpas {
    fn decide(&self, fleets: &mut Fleets<'_>) {
        let (objects, context) = (fleets.objects, fleets.context);
        for hpa in objects.all::<Hpa>().sorted() {
            if let Some(draft) = fleets.target_of(HPA, &hpa.meta, &hpa.target) {
                let workload = objects.workload(&hpa.meta.namespace, &hpa.target);
                scale(draft, hpa, workload.and_then(|of| of.ready), context);
            }
        }
    }
}

fn scale(draft: &mut Draft<'_>, hpa: &Hpa, ready: Option<u32>, context: &Context<'_>) {
    let scaler = format!("HPA {}", hpa.meta.name);
    draft.allow(hpa.max);
    draft.min_replicas = Some(hpa.min);
    match draft.demand.replicas {
        // An HPA leaves a target at 0 alone.
        0 => {}
        low if low < hpa.min => draft.set(hpa.min, format!("{scaler}, its minimum")),
        high if high > hpa.max && context.from_files => {
            draft.set(hpa.max, format!("{scaler}, its maximum"));
        }
        replicas => draft.set(replicas, scaler.clone()),
    }
    let (replicas, now) = (draft.demand.replicas, context.now);
    let wanted = hpa.wanted(ready).filter(|wanted| replicas > 0 && *wanted > replicas);
    if wanted.is_none() && hpa.behavior.is_default() {
        return;
    }
    // Files do not tell how long ago the metrics rose.
    let asked = hpa.asked.iter().filter(|_| !context.from_files);
    let asked: Vec<_> = asked.map(|(since, count)| (elapsed(*since, now), *count)).collect();
    let last_step = hpa.limited_since.map(|at| elapsed(at, now));
    let steps = hpa.behavior.steps(replicas.max(hpa.min).max(1), hpa.max, last_step, &asked);
    if let Some(wanted) = wanted {
        let reason = format!("{scaler}, as far as its behavior lets it follow its metrics");
        let goal = Known { from: now, until: None, replicas: wanted, scheduled: false, reason };
        let known = in_steps(&goal, &steps, now).into_iter();
        draft.demand.known.extend(known.filter(|known| known.replicas > replicas));
        // A spike that the stabilization window may yet swallow is nothing to learn from.
        draft.demand.metrics_ask = Some(wanted).filter(|_| !hpa.is_stabilizing());
    }
    if !hpa.behavior.is_default() {
        draft.demand.scale_up = steps;
    }
}

/// A count that an HPA is asked for, as the steps in which it gets there.
pub(super) fn in_steps(goal: &Known, steps: &[(Duration, u32)], now: Timestamp) -> Vec<Known> {
    /// Steps that come sooner than any node are as good as taken.
    const AT_ONCE: Duration = Duration::from_secs(60);
    /// Minutes of the smallest steps. Later ones come into sight as these are taken.
    const MOST: usize = 32;
    let mut known = Vec::<Known>::new();
    for (wait, allowed) in steps {
        let replicas = goal.replicas.min(*allowed);
        let from = if *wait <= AT_ONCE { goal.from } else { after(goal.from.max(now), *wait) };
        if goal.until.is_some_and(|until| until <= from) {
            break;
        }
        known.pop_if(|last| last.from == from);
        known.push(Known { from, replicas, ..goal.clone() });
        if replicas == goal.replicas || known.len() == MOST {
            break;
        }
    }
    known
}
