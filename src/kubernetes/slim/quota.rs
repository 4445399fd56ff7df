//! ResourceQuotas, as far as they limit pods.

use fleetnode_core::pod::{Operator, Requirement};
use fleetnode_core::resources::Resources;
use serde::Deserialize;

use super::charge::Charge;
use super::meta::Raw;
use super::shape::Amounts;
use crate::kubernetes::intern::Name;
use crate::kubernetes::json::parse;
use crate::kubernetes::table::Slim;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Quota {
    pub(crate) namespace: Name,
    pub(crate) limits: Vec<QuotaLimit>,
    /// All must hold for a pod. Each key is a scope's name.
    scopes: Vec<Requirement>,
}

/// One entry of `hard`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct QuotaLimit {
    measure: Measure,
    pub(crate) hard: i64,
    /// As the quota's status has it.
    pub(crate) used: i64,
}

#[derive(Debug, Clone, PartialEq)]
enum Measure {
    Request(String),
    /// By its place in [`Charge::LIMITED`].
    Limit(usize),
    /// The objects of this resource, such as `jobs.batch`.
    Count(String),
}

impl QuotaLimit {
    /// How much of it such a pod takes.
    pub(crate) fn cost(&self, requests: &Resources, charge: &Charge) -> i64 {
        match &self.measure {
            Measure::Request(resource) => requests.get(resource),
            Measure::Limit(at) => charge.limits.get(*at).copied().unwrap_or(0),
            Measure::Count(_) => 0,
        }
    }

    /// Whether it counts the objects of this resource.
    pub(crate) fn counts(&self, resource: &str) -> bool {
        matches!(&self.measure, Measure::Count(counted) if counted == resource)
    }

    /// What it makes every container state: `requests` or `limits`, and of which resource.
    pub(crate) fn requires(&self) -> Option<(&'static str, &str)> {
        let required = match &self.measure {
            Measure::Request(resource) => ("requests", &**resource),
            Measure::Limit(at) => ("limits", *Charge::LIMITED.get(*at)?),
            Measure::Count(_) => return None,
        };
        matches!(required.1, "cpu" | "memory").then_some(required)
    }
}

impl Quota {
    /// Whether such a pod is within its scopes.
    pub(crate) fn covers(&self, requests: &Resources, charge: &Charge) -> bool {
        let [cpu, memory, _] = charge.limits;
        let best_effort = [requests.cpu, requests.memory, cpu, memory] == [0; 4];
        self.scopes.iter().all(|scope| match &*scope.key {
            "Terminating" => charge.has_deadline,
            "NotTerminating" => !charge.has_deadline,
            "BestEffort" => best_effort,
            "NotBestEffort" => !best_effort,
            "PriorityClass" => scope.accepts(charge.priority_class.as_deref()),
            _ => false,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hard: Amounts,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<Scope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    scope_name: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    used: Amounts,
}

/// What a key of `hard` measures, and the resource whose unit it has; none if it cannot hold pods back.
fn measure(key: &str) -> Option<(Measure, &str)> {
    let resource = match key.split_once('.') {
        Some(("limits", resource)) => {
            let at = Charge::LIMITED.iter().position(|limited| *limited == resource)?;
            return Some((Measure::Limit(at), resource));
        }
        Some(("requests", resource)) => resource,
        None if matches!(key, "pods" | "count/pods") => "pods",
        None if Charge::LIMITED.contains(&key) || key.starts_with("hugepages-") => key,
        _ => return Some((Measure::Count(key.strip_prefix("count/")?.to_owned()), key)),
    };
    Some((Measure::Request(resource.to_owned()), resource))
}

impl Slim for Quota {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Option<Spec>, Status> { metadata, spec, status } = parse(json)?;
        let spec = spec.unwrap_or_default();
        let limits = spec.hard.iter().filter_map(|(key, hard)| {
            let (measure, unit) = measure(key)?;
            let used = status.used.get(key).map_or(0, |used| used.of(unit));
            Some(QuotaLimit { measure, hard: hard.of(unit), used })
        });
        let plain = spec.scopes.into_iter().map(|key| (key, Operator::Exists, Vec::new()));
        let selected = spec.scope_selector.match_expressions.into_iter();
        let scopes = plain.chain(selected.map(|it| (it.scope_name, it.operator, it.values)));
        Ok(Self {
            namespace: metadata.namespace,
            limits: limits.collect(),
            scopes: scopes
                .map(|(key, operator, values)| Requirement { key, operator, values })
                .collect(),
        })
    }
}
