//! What a FleetAutoscaler's or FleetScaler's policy means for its fleet, now and later.

use fleetnode_core::policy::{FleetState, Outcome, Rules};

use super::Context;
use super::fleets::Draft;

/// Evaluates the policy without waiting for its controller's next tick.
pub(super) fn apply(
    draft: &mut Draft<'_>,
    scaler: &str,
    rules: &Rules,
    state: &FleetState,
    context: &Context<'_>,
) -> Outcome {
    // Files show no sync at work, so they get the count that syncs would end at.
    let decide = if context.from_files { Rules::settled } else { Rules::decide };
    let outcome = decide(rules, state, context.now);
    if let Outcome::Decided(decision) = &outcome {
        let decided_by = format!("{scaler}, {}", decision.reason);
        if context.from_files {
            draft.set(decision.replicas, decided_by);
        } else {
            draft.raise(decision.replicas, decided_by);
        }
    }
    if let Some(max) = rules.max_replicas(state) {
        draft.allow(max);
    }
    for mut window in rules.windows(state, context.now) {
        window.reason = format!("{scaler}, {}", window.reason);
        draft.demand.known.push(window);
    }
    draft.expire(rules.next_change(context.now));
    outcome
}
