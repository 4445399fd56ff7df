//! FleetScalers, as far as they bear on nodes.

use fleetnode_core::policy::Rules;
use serde_json::Value;

use super::resource::{HpaSpec, ONE_MODE, READY};
use crate::fleets::draft::PrimaryBounds;
use crate::fleets::policy::rules;
use crate::kubernetes::json::{Compiled, parse, parse_part};
use crate::kubernetes::slim::meta::{Condition, Raw};
use crate::kubernetes::slim::{Meta, Settings, Target};
use crate::kubernetes::{Scales, Selector, Slim};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FleetScaler {
    pub(crate) meta: Meta,
    pub(crate) target: Target,
    settings: Settings,
    /// Which of the target's pods are allocated.
    pub(crate) allocated: Option<Selector>,
    pub(crate) rules: Option<Compiled<Rules>>,
    pub(crate) hpa: Option<HpaSpec>,
    pub(crate) primary_bounds: PrimaryBounds,
    /// Whether it has taken its target over.
    pub(crate) holds_target: bool,
    /// Whether its controller has found that it cannot act on it.
    pub(crate) refused: bool,
}

impl Slim for FleetScaler {
    const SCALES: Scales<Self> = Some(|it| (&it.target, &it.settings));

    /// No fault of the policy may hide which pods are allocated, so each block fails alone.
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Value, Value> { metadata, spec, status } = parse(json)?;
        let target: Target = parse_part("spec.scaleTargetRef", &spec["scaleTargetRef"])?;
        let block = |name: &str| Some(&spec[name]).filter(|block| !block.is_null());
        let (policy, hpa, allocated) = (block("policy"), block("hpa"), block("allocatedSelector"));
        if policy.is_some() == hpa.is_some() && (policy.is_some() || allocated.is_none()) {
            faults.push(format!("spec: {ONE_MODE}"));
        }
        let conditions: Vec<Condition> = parse_part("", &status["conditions"]).unwrap_or_default();
        let settings = metadata.settings(faults);
        let mut note = |fault| faults.push(fault);
        Ok(Self {
            meta: metadata.slim(),
            settings,
            holds_target: status["scaleTarget"] == target.qualified(),
            target,
            // Under a selector that cannot be read, any pod may be allocated.
            allocated: allocated.map(|it| {
                parse_part("spec.allocatedSelector", it).map_err(&mut note).unwrap_or_default()
            }),
            rules: policy.and_then(|it| rules(it).map_err(&mut note).ok()),
            primary_bounds: block("primaryReplicas")
                .and_then(|it| parse_part("spec.primaryReplicas", it).map_err(&mut note).ok())
                .unwrap_or_default(),
            hpa: hpa.and_then(|it| parse_part("spec.hpa", it).map_err(note).ok()),
            // A webhook that fails must not hide the schedules ahead of it.
            refused: Condition::find(&conditions, READY).is_some_and(|ready| {
                ready.is(false) && !matches!(&*ready.reason, "PolicyFailed" | "ApiError")
            }),
        })
    }
}
