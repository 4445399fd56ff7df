//! What a pod needs from a node.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::resources::Resources;

/// The label with a node's host name. As a topology key, it makes each node a domain.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The key of a [`Requirement`] from `matchFields`, which is held against the node's name.
pub const NODE_NAME: &str = "metadata.name";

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
    /// For each volume that only some nodes can attach, terms of which one must match.
    pub volume_affinity: Vec<Vec<NodeTerm>>,
    /// Required pod affinity, anti-affinity and spread, with other pods' anti-affinity to it.
    pub rules: Vec<Rule>,
    /// The sets, of any pod's rules, that it counts in.
    pub member_of: Vec<Arc<Peers>>,
    /// Required constraints that fleetnode does not model, each in a few words.
    pub unmodelled: Vec<String>,
}

impl PodShape {
    /// Whether both ask for the same labels on their nodes.
    pub fn selects_like(&self, other: &Self) -> bool {
        self.node_selector == other.node_selector
            && self.required_affinity == other.required_affinity
    }

    /// Whether it counts in this set.
    pub fn is_in(&self, set: &Peers) -> bool {
        self.member_of.iter().any(|own| own.name == set.name)
    }
}

/// A constraint on how many pods of a set may, or must, be near a pod.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    pub kind: RuleKind,
    pub peers: Arc<Peers>,
}

/// What a [`Rule`] asks of the node's domain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuleKind {
    /// It must hold none of the set.
    AntiAffinity,
    /// It must hold one, unless the pod is the first of the set.
    Affinity,
    /// It must not get too far ahead of the emptiest domain.
    Spread(Spread),
}

/// A topology spread constraint with `DoNotSchedule`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spread {
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest is taken to hold none.
    pub min_domains: u32,
    /// Whether only nodes that meet the pod's selector and node affinity make domains.
    pub honors_affinity: bool,
    /// Whether only nodes whose taints the pod tolerates do.
    pub honors_taints: bool,
}

impl Spread {
    /// A spread with Kubernetes' defaults.
    pub fn new(max_skew: u32) -> Self {
        Self { max_skew, min_domains: 1, honors_affinity: true, honors_taints: false }
    }
}

/// The pods that a rule counts. Selectors are matched once, when the cluster is read, and the
/// planner sees the result in [`PodShape::member_of`]: so pods share shapes whatever their labels.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peers {
    /// What tells it from all others, in words fit for a reason: `anti-affinity to app=db in shop`.
    pub name: String,
    /// The node label whose values are the domains.
    pub topology_key: String,
    /// A pod must match them all.
    pub selectors: Vec<PodSelector>,
}

impl Peers {
    /// Whether each node is a domain of its own.
    pub fn is_per_node(&self) -> bool {
        self.topology_key == HOSTNAME
    }
}

/// Selects pods by their labels, in the namespaces that are listed or selected.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSelector {
    pub labels: Vec<Requirement>,
    pub namespaces: Vec<String>,
    pub namespace_labels: Option<Vec<Requirement>>,
}

/// A share of something that each node has a fixed number of.
///
/// A host port is 1 of 1; two of Agones' dynamic ports are 2 of 1001. Claims with the same name
/// draw on the same supply.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    /// The supply, in words fit for a reason: `host port 7777/UDP`.
    pub name: String,
    /// How many the pod takes. With 0 it shares the whole supply, but only with others that take
    /// none, as pods do that bind one port on different addresses.
    pub takes: u32,
    /// How many a node has, unless it lists the supply among its allocatable resources.
    pub per_node: u32,
}

/// Requirements that must all hold. An empty term matches no node.
pub type NodeTerm = Vec<Requirement>;

/// One expression of a node selector term or a label selector.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
