//! One sync of a FleetScaler that has a `policy`.

use fleetnode_core::policy::{Answer, Decision, FleetState, Remote, Rules, Tallies};
use jiff::Timestamp;
use kube::runtime::events::EventType;
use serde_json::{Value, json};

use super::activation::Activity;
use super::problem::{Problem, Reason};
use super::record::{Identity, Record};
use super::remote::Remotes;
use super::resize::Held;
use super::workload::{Workload, count, tally};
use crate::fleets::agones::{Fleet, Servers, is_fleet};

/// The entry that decided, and what the active ones before it failed with.
struct Applied<'a> {
    entry: &'a str,
    decision: Decision,
    failures: Vec<String>,
}

/// Applies the policy, and gives the count that it wants.
pub(super) async fn apply(
    rules: &Rules,
    remotes: &mut Remotes,
    workload: &mut Workload<'_>,
    record: &mut Record,
) -> Result<(u32, Held), Problem> {
    let client = &workload.context.client;
    Activity::of_allocations(workload).report(&mut record.status);
    let Some(Applied { entry, decision, failures }) =
        decide(rules, remotes, workload, &record.id).await?
    else {
        // No schedule is active, which is no fault: the count stays as it is.
        (record.status.last_applied_policy, record.status.scaling_limited) = (None, false);
        return Ok((workload.replicas, None));
    };
    let held = workload.resize(record, decision.replicas, &decision.reason).await?;

    let before = record.status.last_applied_policy.replace(entry.to_owned());
    if entry.starts_with("Chain:") && before.as_deref() != Some(entry) {
        let (severity, note) = match failures.is_empty() {
            true => (EventType::Normal, format!("Applying {entry}")),
            false => {
                (EventType::Warning, format!("Applying {entry}, after {}", failures.join("; ")))
            }
        };
        record.publish(client, severity, "ChainPolicy", &note).await;
    }
    record.status.scaling_limited = decision.limited.is_some();
    let was = (record.stored.scaling_limited, record.stored.desired_replicas);
    if decision.limited.is_some() && was != (true, Some(workload.replicas)) {
        record.publish(client, EventType::Warning, "ScalingLimited", &decision.reason).await;
    }
    Ok((decision.replicas, held))
}

async fn decide<'a>(
    rules: &'a Rules,
    remotes: &mut Remotes,
    workload: &Workload<'_>,
    scaler: &Identity,
) -> Result<Option<Applied<'a>>, Problem> {
    let state = state(rules, workload)?;
    let mut failures = Vec::new();
    for entry in rules.active(Timestamp::now()).collect::<Vec<_>>() {
        let decided = match entry.answer(&state) {
            Answer::Decided(decision) => Ok(decision),
            Answer::Failed(error) => Err(error.to_string()),
            Answer::Ask(remote) => {
                let object = workload.api.get(&workload.target.name).await?;
                let status = fleet_status(workload, &object.data);
                let answer =
                    remotes.ask(scaler, (entry.applied(), remote), &object.metadata, &status);
                answer.await.map(|answer| remote_decision(remote, answer, workload, &status))
            }
        };
        match decided {
            Ok(decision) => {
                return Ok(Some(Applied { entry: entry.applied(), decision, failures }));
            }
            Err(cause) => failures.push(format!("{} failed: {cause}", entry.applied())),
        }
    }
    if failures.is_empty() {
        Ok(None)
    } else {
        Err(Reason::PolicyFailed.because(failures.join("; ")))
    }
}

fn state(rules: &Rules, workload: &Workload<'_>) -> Result<FleetState, Problem> {
    if !is_fleet(&workload.target) {
        let (replicas, allocated) = (workload.current, workload.allocated);
        return Ok(FleetState { replicas, allocated, ..FleetState::default() });
    }
    let objects = workload.context.watches.read();
    let unseen =
        || Reason::ApiError.because(format!("the watches have not read {}", workload.title()));
    let fleet = objects
        .all::<Fleet>()
        .find(workload.namespace, &workload.target.name)
        .ok_or_else(unseen)?;
    let mut state = Servers::new(&objects).state(fleet, rules.reads_servers());
    // With no servers a missing sum is zero. With some it is unknown, and the policy must fail.
    if state.replicas > 0 {
        state.totals = Tallies::clone(&fleet.totals);
    }
    Ok(state)
}

fn remote_decision(
    remote: &Remote,
    answer: Option<u32>,
    workload: &Workload<'_>,
    status: &Value,
) -> Decision {
    let who = if matches!(remote, Remote::Wasm(_)) { "the Wasm module" } else { "the webhook" };
    let (replicas, reason) = match answer {
        Some(replicas) => (replicas, format!("{who} asked for {replicas}")),
        None if is_fleet(&workload.target) => {
            (count(&status["replicas"]), format!("{who} kept the Fleet's size"))
        }
        // A Deployment's status counts a rollout's surge, which must not become its spec.
        None => (workload.replicas, format!("{who} asked for no change")),
    };
    Decision { replicas, limited: None, reason }
}

/// A Fleet's own status, or the same figures for any other target.
fn fleet_status(workload: &Workload<'_>, object: &Value) -> Value {
    let idle = workload.pods.iter().filter(|pod| pod.ready && !workload.is_allocated(pod));
    let mut status = json!({
        "replicas": workload.current,
        "readyReplicas": tally(idle),
        "reservedReplicas": 0,
        "allocatedReplicas": workload.allocated,
    });
    if is_fleet(&workload.target) && object["status"].is_object() {
        json_patch::merge(&mut status, &object["status"]);
    }
    status
}
