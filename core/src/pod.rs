//! What a pod needs from a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::resources::Resources;

/// Kubernetes labels.
pub type Labels = BTreeMap<String, String>;

/// Everything about a pod that decides where it fits. Equal pods share one shape.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodShape {
    /// Effective requests, with sidecars and overhead; `pods` is 1.
    pub requests: Resources,
    /// `nodeSelector`.
    pub node_selector: Labels,
    /// Required node affinity: empty, or at least one term must match.
    pub required_affinity: Vec<NodeTerm>,
    /// Preferred node affinity, each term with its weight.
    pub preferred_affinity: Vec<(i32, NodeTerm)>,
    /// The taints that the pod accepts.
    pub tolerations: Vec<Toleration>,
    /// What the pod takes of a node besides resources.
    pub claims: Vec<Claim>,
    /// The `maxSkew` of a required spread over zones.
    pub zone_spread: Option<u32>,
    /// Required constraints that fleetnode does not model, each in a few words.
    pub unmodelled: Vec<String>,
}

impl PodShape {
    /// Whether both ask for the same labels on their nodes.
    pub fn selects_like(&self, other: &Self) -> bool {
        self.node_selector == other.node_selector
            && self.required_affinity == other.required_affinity
    }
}

/// A share of something that each node has a fixed number of.
///
/// A host port is 1 of 1, as is one-pod-a-node anti-affinity; two of Agones' dynamic
/// ports are 2 of 1001. Claims with the same name draw on the same supply.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    /// The supply, in words fit for a reason: `host port 7777/UDP`.
    pub name: String,
    /// How many the pod takes.
    pub takes: u32,
    /// How many a node has.
    pub per_node: u32,
}

/// Requirements that must all hold. An empty term matches no node.
pub type NodeTerm = Vec<Requirement>;

/// One expression of a node selector term or a label selector.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// The comparison.
    pub operator: Operator,
    /// What the label is compared with.
    #[serde(default)]
    pub values: Vec<String>,
}

/// The operators of Kubernetes' selectors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Requirement {
    /// Whether it holds where the label has this value, or is absent.
    pub fn accepts(&self, label: Option<&str>) -> bool {
        let listed = || label.is_some_and(|label| self.values.iter().any(|value| value == label));
        let order = || {
            let bound: i64 = self.values.first()?.parse().ok()?;
            Some(label?.parse::<i64>().ok()?.cmp(&bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

/// A node's taint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: Effect,
}

/// What a taint does to pods that do not tolerate it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// A pod's toleration. `None` matches anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    pub key: Option<String>,
    /// `None` for the `Exists` operator.
    pub value: Option<String>,
    pub effect: Option<Effect>,
}
