//! HorizontalPodAutoscalers, of `autoscaling/v2` and, in files, older versions.

use fleetnode_core::resources::parse_millis;
use serde::Deserialize;
use serde_json::Value;

use super::meta::{Condition, Meta, Raw, Target};
use crate::kubernetes::json::parse;
use crate::kubernetes::table::Slim;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hpa {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    pub(crate) min: u32,
    pub(crate) max: u32,
    /// Kept only while it matters, since metrics change at every sync.
    pub(crate) held_back: Option<HeldBack>,
}

/// The last sync of an HPA that would scale up further if its `behavior` let it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HeldBack {
    /// The count before that sync.
    pub(crate) replicas: u32,
    /// How far above its target a metric may be without effect, in thousandths.
    pub(crate) tolerance: i64,
    pub(crate) metrics: Vec<Metric>,
}

/// A metric and its target, both in thousandths.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Metric {
    pub(crate) current: i64,
    pub(crate) target: i64,
    /// Whether `current` is a total divided by all replicas, ready or not, and rounded up.
    pub(crate) shared_out: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    min_replicas: Option<u32>,
    max_replicas: u32,
    #[serde(default)]
    metrics: Vec<Value>,
    #[serde(default)]
    behavior: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    current_replicas: u32,
    current_metrics: Vec<Value>,
    conditions: Vec<Condition>,
}

impl Slim for Hpa {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, mut spec, status } = parse(json)?;
        let (min, max) = (spec.min_replicas.unwrap_or(1), spec.max_replicas);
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
        let scale_up = &spec.behavior["scaleUp"];
        let tolerance = millis(&scale_up["tolerance"])
            .map_err(|cause| format!("spec.behavior.scaleUp.tolerance: {cause}"))?;
        let held = is_held_back(&status.conditions) && scale_up["selectPolicy"] != "Disabled";
        let held_back = held.then(|| HeldBack {
            replicas: status.current_replicas,
            tolerance: tolerance.unwrap_or(100),
            metrics,
        });
        Ok(Self { meta: metadata.slim(), target: spec.scale_target_ref, min, max, held_back })
    }
}

fn is_held_back(conditions: &[Condition]) -> bool {
    let find = |kind| Condition::find(conditions, kind);
    let says = |kind, reason: &str| find(kind).is_some_and(|found| found.reason == reason);
    // Without metrics, the other conditions are left over from an earlier sync.
    !find("ScalingActive").is_some_and(|active| active.is(false))
        && (says("ScalingLimited", "ScaleUpLimit") || says("AbleToScale", "ScaleUpStabilized"))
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
