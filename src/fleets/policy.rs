//! What a FleetAutoscaler's or FleetScaler's policy means for its fleet, now and later.

use fleetnode_core::policy::{FleetState, Outcome, Policy, Rules};
use serde_json::Value;

use super::draft::{Context, Draft};
use crate::kubernetes::json::{Compiled, parse_part};

/// Every entry's schedule is looked into at every plan.
const LONGEST_CHAIN: usize = 100;

/// Checks the `spec.policy` of a FleetAutoscaler or a FleetScaler.
pub(super) fn rules(written: &Value) -> Result<Compiled<Rules>, String> {
    if written["chain"].as_array().is_some_and(|chain| chain.len() > LONGEST_CHAIN) {
        return Err(format!("spec.policy.chain: has more than {LONGEST_CHAIN} entries"));
    }
    let policy: Policy = parse_part("spec.policy", written)?;
    let rules = policy.compile().map_err(|invalid| invalid.under("spec.policy").to_string())?;
    Ok(Compiled::new(written, rules))
}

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
        draft.demand.buffered = decision.limited.is_none() && !rules.reads_servers();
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
