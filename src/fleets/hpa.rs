//! The targets of HorizontalPodAutoscalers.

use fleetnode_core::demand::Known;

use super::fleets::Fleets;
use crate::kubernetes::slim::{Hpa, Metric};

pub(super) fn follow(fleets: &mut Fleets<'_>) {
    let (objects, context) = (fleets.objects, fleets.context);
    for hpa in objects.hpas.sorted() {
        let Some(draft) = fleets.target_of("HorizontalPodAutoscaler", &hpa.meta, &hpa.target)
        else {
            continue;
        };
        let scaler = format!("HPA {}", hpa.meta.name);
        draft.allow(hpa.max);
        // An HPA leaves a target at 0 alone.
        let replicas = draft.demand.replicas;
        if replicas == 0 {
            continue;
        }
        if replicas < hpa.min {
            draft.set(hpa.min, format!("{scaler}, its minimum"));
        } else if replicas > hpa.max && context.from_files {
            draft.set(hpa.max, format!("{scaler}, its maximum"));
        } else {
            draft.set(replicas, scaler.clone());
        }
        let ready = objects.workload(&hpa.meta.namespace, &hpa.target).and_then(|of| of.ready);
        if let Some(wanted) = unlimited(hpa, ready).filter(|wanted| *wanted > draft.demand.replicas)
        {
            draft.demand.known.push(Known {
                from: context.now,
                until: None,
                replicas: wanted,
                scheduled: false,
                reason: format!(
                    "{scaler}, what its metrics call for while its behavior holds it back"
                ),
            });
        }
    }
}

/// The count that the HPA would set at once if nothing limited its rate.
fn unlimited(hpa: &Hpa, ready: Option<u32>) -> Option<u32> {
    let held = hpa.held_back.as_ref()?;
    // The metrics are of the pods before the last step; the count after it would inflate them.
    let ready = ready.unwrap_or(u32::MAX).min(held.replicas);
    let wanted = |metric: &Metric| {
        let (current, target) =
            (u128::try_from(metric.current).ok()?, u128::try_from(metric.target).ok()?);
        if current * 1000 <= target * (1000 + u128::try_from(held.tolerance).ok()?) {
            return None;
        }
        let total = if metric.shared_out {
            // The least total that rounds up to this average.
            (current - 1) * u128::from(held.replicas) + 1
        } else {
            current * u128::from(ready)
        };
        Some(u32::try_from(total.div_ceil(target)).unwrap_or(u32::MAX))
    };
    held.metrics.iter().filter_map(wanted).max().map(|wanted| wanted.min(hpa.max))
}
