//! The policies against worked examples.

mod arithmetic;
mod checks;
mod times;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn compile(policy: Value) -> Result<Rules, Invalid> {
    serde_json::from_value::<Policy>(policy).unwrap().compile()
}

fn buffer(size: impl Into<Value>, min: i64, max: i64) -> Value {
    let size = size.into();
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "minReplicas": min, "maxReplicas": max}})
}

fn schedule(cron: &str, duration: &str, zone: &str, policy: Value) -> Value {
    let period = json!({"startCron": cron, "duration": duration, "timezone": zone});
    json!({"type": "Schedule", "schedule": {"activePeriod": period, "policy": policy}})
}

fn chain(entries: impl IntoIterator<Item = Value>) -> Value {
    let with_id = |(mut entry, id): (Value, char)| {
        entry["id"] = json!(id);
        entry
    };
    json!({"type": "Chain", "chain": entries.into_iter().zip('a'..).map(with_id).collect::<Vec<_>>()})
}

fn allocated(allocated: u32) -> FleetState {
    FleetState { allocated, ..FleetState::default() }
}

/// The count, and whether a bound limited it.
fn decided(policy: Value, fleet: &FleetState, now: Timestamp) -> (u32, bool) {
    match compile(policy).unwrap().decide(fleet, now) {
        Outcome::Decided(decision) => (decision.replicas, decision.limited.is_some()),
        other => panic!("{other:?}"),
    }
}
