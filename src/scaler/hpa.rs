//! One sync of a FleetScaler that has `hpa`: the HPA and idling.

use std::time::Duration;

use fleetnode_core::time::after;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::activation::Activity;
use super::owned::{Content, Owned};
use super::problem::Problem;
use super::record::Record;
use super::resize::Held;
use super::workload::Workload;
use crate::fleets::fleet_scaler::resource::{ACTIVE, HpaSpec, TextMap, Truth};
use crate::kubernetes::slim::Target;

/// Parts of the keys by which other tools claim an object; a copy would be taken for their own.
const BOOKKEEPING: [&str; 5] = [
    "toolkit.fluxcd.io",
    "argocd.argoproj.io",
    "meta.helm.sh",
    "kubectl.kubernetes.io",
    "applyset.kubernetes.io",
];

/// What a poll does to the target's count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    /// At least the minimum; the rest is the HPA's business.
    Run,
    Idle(u32),
    /// Inactive, but not yet for the whole cooldown.
    CoolDown(Timestamp),
    /// The activity is unknown, so nothing changes.
    Stay,
}

fn step(
    hpa: &HpaSpec,
    activity: &Activity,
    since: Timestamp,
    replicas: u32,
    now: Timestamp,
) -> Step {
    let cooled = after(since, Duration::from_secs(hpa.cooldown_seconds.into()));
    match (hpa.idle_replicas, activity) {
        (None, _) | (_, Activity::Active(_)) => Step::Run,
        (Some(_), Activity::Unknown(_)) => Step::Stay,
        (Some(idle), Activity::Inactive(_)) if replicas <= idle || now >= cooled => {
            Step::Idle(idle)
        }
        (Some(_), Activity::Inactive(_)) => Step::CoolDown(cooled),
    }
}

pub(super) struct Applied {
    /// As stored.
    pub(super) hpa: Content,
    pub(super) held: Held,
    /// The end of a cooldown that is under way.
    pub(super) idles_at: Option<Timestamp>,
}

/// Keeps the HPA, and wakes or idles the target unless Flagger does that.
pub(super) async fn apply(
    hpa: &HpaSpec,
    owned: &mut Owned,
    workload: &mut Workload<'_>,
    under_canary: bool,
    record: &mut Record,
) -> Result<Applied, Problem> {
    let activity = Activity::poll(workload, hpa.metrics.as_deref().unwrap_or_default()).await;
    let since = activity.report(&mut record.status);
    let step = match step(hpa, &activity, since, workload.replicas, Timestamp::now()) {
        _ if under_canary => Step::Stay,
        // A pod may have been allocated since the watch last heard of it.
        Step::Idle(_) if workload.context.watches.is_stale() => Step::Stay,
        step => step,
    };

    // An HPA leaves a target at zero alone, but would raise any other idle count to its minimum.
    let idle = match step {
        Step::Idle(idle) => Some(idle),
        Step::Stay => hpa.idle_replicas.filter(|idle| *idle == workload.replicas && !under_canary),
        Step::Run | Step::CoolDown(_) => None,
    };
    let bounds = idle
        .filter(|idle| *idle > 0)
        .map_or((hpa.min_replicas, hpa.max_replicas), |idle| (idle, idle));
    let floor = workload.floor(&workload.members());
    let mut spec = json!({"metrics": hpa.metrics, "behavior": hpa.behavior});
    set_target(
        &mut spec,
        &workload.target,
        (bounds.0.max(floor.replicas), bounds.1.max(floor.replicas)),
    );
    let content = Content {
        labels: inherited(record.meta.labels.as_ref(), |_| true),
        annotations: inherited(record.meta.annotations.as_ref(), |_| true),
        spec,
    };
    let stored =
        owned.keep(&workload.context.client, &workload.context.hpas, content, true).await?;

    let held = match step {
        Step::Idle(idle) => workload.resize(record, idle, "the target is inactive").await?,
        Step::Run if workload.replicas < hpa.min_replicas => {
            let why = if let Activity::Active(why) = &activity { why } else { "minReplicas" };
            workload.resize(record, hpa.min_replicas, why).await?
        }
        _ => {
            (floor.replicas > bounds.0 && floor.replicas >= workload.replicas).then_some(floor.why)
        }
    };
    (record.status.last_applied_policy, record.status.scaling_limited) = (None, false);
    let idles_at = if let Step::CoolDown(until) = step { Some(until) } else { None };
    if let Some(until) = idles_at {
        let message = format!("inactive; it idles at {until}");
        record.status.set(ACTIVE, Truth::False, "ScalerCooldown", &message);
    }
    Ok(Applied { hpa: stored, held, idles_at })
}

/// Sets the target and the bounds in an HPA's spec.
pub(super) fn set_target(spec: &mut Value, target: &Target, (min, max): (u32, u32)) {
    let reference =
        json!({"apiVersion": &*target.api_version, "kind": &*target.kind, "name": &*target.name});
    json_patch::merge(
        spec,
        &json!({"scaleTargetRef": reference, "minReplicas": min, "maxReplicas": max}),
    );
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

pub(super) fn inherited(from: Option<&TextMap>, wanted: impl Fn(&str) -> bool) -> TextMap {
    let mut map = from.cloned().unwrap_or_default();
    map.retain(|key, _| wanted(key) && !BOOKKEEPING.iter().any(|part| key.contains(part)));
    map
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_idles_after_the_cooldown_and_never_on_a_failed_metric() {
        let hpa = |idle| {
            serde_json::from_value(
                json!({"minReplicas": 3, "maxReplicas": 9, "idleReplicas": idle}),
            )
            .unwrap()
        };
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let (active, inactive, unknown) = (
            Activity::Active(String::new()),
            Activity::Inactive(""),
            Activity::Unknown(String::new()),
        );
        for (idle, activity, replicas, now, expected) in [
            (Some(0), &active, 0, 999, Step::Run),
            (Some(0), &inactive, 5, 299, Step::CoolDown(at(300))),
            (Some(0), &inactive, 5, 300, Step::Idle(0)),
            (Some(1), &inactive, 1, 0, Step::Idle(1)),
            (Some(0), &unknown, 5, 999, Step::Stay),
            (None, &inactive, 0, 999, Step::Run),
        ] {
            assert_eq!(step(&hpa(idle), activity, at(0), replicas, at(now)), expected);
        }
    }
}
