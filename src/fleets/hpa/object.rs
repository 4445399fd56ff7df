//! HorizontalPodAutoscalers, and what their metrics call for.

use fleetnode_core::resources::parse_millis;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::behavior::ScaleUp;
use crate::kubernetes::json::{Count, parse};
use crate::kubernetes::slim::meta::{Condition, Raw};
use crate::kubernetes::slim::{Meta, Settings, Target};
use crate::kubernetes::{Kind, Scales, Slim};

/// Enough for a rise at every sync of a window of a quarter of an hour.
const MOST_ASKED: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hpa {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    settings: Settings,
    pub(crate) min: u32,
    pub(crate) max: u32,
    pub(super) behavior: ScaleUp,
    /// Kept only while it matters, since metrics change at every sync.
    held_back: Option<HeldBack>,
    /// The time of its last step, while its policies allow no other.
    pub(super) limited_since: Option<Timestamp>,
    /// Since when its metrics have called for at least each count, in rising order.
    pub(super) asked: Vec<(Timestamp, u32)>,
}

/// The last sync of an HPA that would scale up further if its `behavior` let it.
#[derive(Debug, Clone, PartialEq)]
struct HeldBack {
    /// The count before that sync.
    replicas: u32,
    metrics: Vec<Metric>,
    /// Whether the stabilization window holds it, and not only a policy.
    stabilizing: bool,
}

/// A metric and its target, both in thousandths.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Metric {
    current: i64,
    target: i64,
    /// Whether `current` is a total divided by all replicas, ready or not, and rounded up.
    shared_out: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    min_replicas: Option<Count>,
    max_replicas: Count,
    #[serde(default)]
    metrics: Vec<Value>,
    #[serde(default)]
    behavior: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    current_replicas: u32,
    last_scale_time: Option<Timestamp>,
    current_metrics: Vec<Value>,
    conditions: Vec<Condition>,
}

impl Slim for Hpa {
    const SCALES: Scales<Self> = Some(|it| (&it.target, &it.settings));

    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, mut spec, status } = parse(json)?;
        let (min, max) = (spec.min_replicas.map_or(1, |min| min.0), spec.max_replicas.0);
        if min > max {
            return Err(format!("spec.minReplicas: {min} is above maxReplicas, {max}"));
        }
        if spec.metrics.is_empty() {
            let target = serde_json::json!({"target": {"averageUtilization": 80}});
            spec.metrics.push(serde_json::json!({"type": "Resource", "resource": target}));
        }
        let mut metrics = Vec::new();
        for (at, wanted) in spec.metrics.iter().enumerate() {
            let seen = status.current_metrics.get(at).unwrap_or(&Value::Null);
            metrics.extend(
                metric(wanted, seen).map_err(|fault| format!("spec.metrics[{at}].{fault}"))?,
            );
        }
        let behavior = ScaleUp::read("spec.behavior", &spec.behavior)?;
        let find = |kind| Condition::find(&status.conditions, kind);
        // Without metrics, the other conditions are left over from an earlier sync.
        let active = !find("ScalingActive").is_some_and(|active| active.is(false));
        let says = |kind, reason: &str| active && find(kind).is_some_and(|it| it.reason == reason);
        let limited = says("ScalingLimited", "ScaleUpLimit");
        let stabilizing = says("AbleToScale", "ScaleUpStabilized");
        let held_back = HeldBack { replicas: status.current_replicas, metrics, stabilizing };
        Ok(Self {
            meta: metadata.slim(),
            target: spec.scale_target_ref,
            settings: metadata.settings(faults),
            min,
            max,
            behavior,
            held_back: (limited || stabilizing).then_some(held_back),
            limited_since: status.last_scale_time.filter(|_| limited),
            asked: Vec::new(),
        })
    }

    /// The controller keeps its recommendations to itself, so they are noted as they pass.
    fn in_context(mut self, last: Option<&Self>, _: &[Kind]) -> Self {
        let Some(wanted) = self.wanted(None).filter(|_| !self.behavior.window().is_zero()) else {
            return self;
        };
        let mut asked = last.map(|last| last.asked.clone()).unwrap_or_default();
        let lower = asked.partition_point(|(_, count)| *count < wanted);
        let since = asked.get(lower).map_or_else(Timestamp::now, |(since, _)| *since);
        asked.truncate(lower);
        asked.push((since, wanted));
        self.asked = asked.split_off(asked.len().saturating_sub(MOST_ASKED));
        self
    }
}

impl Hpa {
    pub(super) fn is_stabilizing(&self) -> bool {
        self.held_back.as_ref().is_some_and(|held| held.stabilizing)
    }

    /// While it is held back, the count that it would set at once if nothing held it.
    pub(super) fn wanted(&self, ready: Option<u32>) -> Option<u32> {
        let held = self.held_back.as_ref()?;
        // The metrics are of the pods before the last step; the count after it would inflate them.
        let ready = ready.unwrap_or(u32::MAX).min(held.replicas);
        let tolerance = u128::try_from(self.behavior.tolerance()).ok()?;
        let wanted = |metric: &Metric| {
            let (current, target) =
                (u128::try_from(metric.current).ok()?, u128::try_from(metric.target).ok()?);
            if current * 1000 <= target * (1000 + tolerance) {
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
        held.metrics.iter().filter_map(wanted).max().map(|wanted| wanted.min(self.max))
    }
}

/// One of `spec.metrics` with its value; none if the HPA could not fetch it.
fn metric(wanted: &Value, seen: &Value) -> Result<Option<Metric>, String> {
    let block = match wanted["type"].as_str() {
        Some("Resource") => "resource",
        Some("ContainerResource") => "containerResource",
        Some("Pods") => "pods",
        Some("Object") => "object",
        Some("External") => "external",
        _ => return Ok(None),
    };
    for field in ["averageUtilization", "averageValue", "value"] {
        let target = millis(&wanted[block]["target"][field])
            .map_err(|cause| format!("{block}.target.{field}: {cause}"))?;
        let current = millis(&seen[block]["current"][field]).ok().flatten();
        if let (Some(target @ 1..), Some(current)) = (target, current) {
            let shared_out = field == "averageValue" && matches!(block, "object" | "external");
            return Ok(Some(Metric { current, target, shared_out }));
        }
    }
    Ok(None)
}

fn millis(quantity: &Value) -> Result<Option<i64>, String> {
    let text = match quantity {
        Value::Null => return Ok(None),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    parse_millis(&text).map(Some).map_err(|error| error.to_string())
}
