//! The rules of a pod's spec that say where it may run.

use fleetnode_core::pod::{Claim, Effect, NodeTerm, PodShape, Toleration};
use serde::Deserialize;
use serde::de::{IgnoredAny, IntoDeserializer};

use super::shape::PodSpec;
use crate::kubernetes::json::{Text, TextMap};
use crate::kubernetes::labels::{LabelSet, RawRequirement, Selector};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONES: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

impl Affinity {
    /// Drops the term by which the DaemonSet controller ties a pod to its node.
    pub(crate) fn forget_node(&mut self) {
        self.node_affinity.required = NodeTerms::default();
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeTerms,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerms {
    node_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preference {
    weight: i32,
    preference: Term,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<RawRequirement>,
    match_fields: Vec<IgnoredAny>,
}

impl Term {
    fn requirements(&self) -> NodeTerm {
        self.match_expressions.iter().map(RawRequirement::checked).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<Selector>,
    topology_key: String,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spread {
    max_skew: u32,
    topology_key: String,
    when_unsatisfiable: String,
    min_domains: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RawToleration {
    key: String,
    operator: String,
    value: Text,
    effect: AnyEffect,
}

/// An effect, or the empty text that stands for all of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct AnyEffect(Option<Effect>);

impl TryFrom<String> for AnyEffect {
    type Error = serde::de::value::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let named = Some(text).filter(|text| !text.is_empty());
        named.map(|text| Effect::deserialize(text.into_deserializer())).transpose().map(Self)
    }
}

/// A template's labels, and its anti-affinity that is modelled as one such pod a node.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Company {
    pub(crate) labels: LabelSet,
    /// Each selector, with the name of the claim that stands for it.
    pub(crate) shuns: Vec<(Selector, String)>,
}

impl Company {
    pub(crate) fn of(spec: &PodSpec, namespace: &str, labels: &TextMap) -> Self {
        let terms = spec.affinity.pod_anti_affinity.required.iter();
        let shuns = terms.filter_map(|term| {
            Some((term.label_selector.clone()?, one_a_node(term, namespace, labels)?))
        });
        Self { labels: LabelSet::new(labels), shuns: shuns.collect() }
    }
}

/// Fills in everything of `shape` that limits the pod's choice of node.
pub(crate) fn place(spec: &PodSpec, namespace: &str, labels: &TextMap, shape: &mut PodShape) {
    let selector = spec.node_selector.iter();
    shape.node_selector = selector.map(|(key, value)| (key.clone(), value.0.clone())).collect();
    tolerate(&spec.tolerations, shape);
    choose_nodes(&spec.affinity.node_affinity, shape);
    for term in &spec.affinity.pod_anti_affinity.required {
        repel(term, namespace, labels, shape);
    }
    for term in &spec.affinity.pod_affinity.required {
        shape.unmodelled.push(format!("required pod affinity over {}", term.topology_key));
    }
    for spread in &spec.topology_spread_constraints {
        match (&*spread.when_unsatisfiable, &*spread.topology_key) {
            ("ScheduleAnyway", _) => {}
            (_, key) if ZONES.contains(&key) => {
                let skew = spread.max_skew.max(1);
                shape.zone_spread = Some(shape.zone_spread.map_or(skew, |other| other.min(skew)));
                if spread.min_domains > 1 {
                    shape.unmodelled.push("the minDomains of a spread over zones".to_owned());
                }
            }
            (_, key) => shape.unmodelled.push(format!("required topology spread over {key}")),
        }
    }
    if spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some()) {
        shape.unmodelled.push(VOLUME.to_owned());
    }
    if !spec.resource_claims.is_empty() {
        shape.unmodelled.push("dynamic resource claims".to_owned());
    }
    shape.unmodelled.dedup();
}

const VOLUME: &str = "the zone of a persistent volume";

fn tolerate(tolerations: &[RawToleration], shape: &mut PodShape) {
    for raw in tolerations {
        let exact = matches!(&*raw.operator, "" | "Equal");
        if !exact && raw.operator != "Exists" {
            shape.unmodelled.push(format!("a toleration with operator {}", raw.operator));
        }
        shape.tolerations.push(Toleration {
            key: Some(raw.key.clone()).filter(|key| !key.is_empty()),
            value: exact.then(|| raw.value.0.clone()),
            effect: raw.effect.0,
        });
    }
}

fn choose_nodes(affinity: &NodeAffinity, shape: &mut PodShape) {
    let required = &affinity.required.node_selector_terms;
    shape.required_affinity = required.iter().map(Term::requirements).collect();
    if required.iter().any(|term| !term.match_fields.is_empty()) {
        shape.unmodelled.push("node affinity to a node's name".to_owned());
    }
    let preferred = affinity.preferred.iter();
    shape.preferred_affinity =
        preferred.map(|term| (term.weight, term.preference.requirements())).collect();
}

fn repel(term: &PodTerm, namespace: &str, labels: &TextMap, shape: &mut PodShape) {
    match one_a_node(term, namespace, labels) {
        Some(name) => shape.claims.push(Claim { name, takes: 1, per_node: 1 }),
        None if term.label_selector.is_none() => {}
        None if term.topology_key == HOSTNAME => {
            shape.unmodelled.push("required anti-affinity to other pods".to_owned());
        }
        None => {
            shape.unmodelled.push(format!("required pod anti-affinity over {}", term.topology_key));
        }
    }
}

/// Anti-affinity to its own kind, node by node, is a claim that only one pod of a node can have.
/// This is the claim's name.
fn one_a_node(term: &PodTerm, namespace: &str, labels: &TextMap) -> Option<String> {
    let selector = term.label_selector.as_ref().filter(|_| term.topology_key == HOSTNAME)?;
    let only_here = term.namespace_selector.is_none() && term.namespaces.is_empty();
    let also_here = only_here
        || term.namespaces.iter().any(|listed| listed == namespace)
        || term.namespace_selector.as_ref().is_some_and(Selector::is_empty);
    let scope = if only_here { format!(" in {namespace}") } else { String::new() };
    (also_here && selector.matches(&LabelSet::new(labels)))
        .then(|| format!("anti-affinity to {selector}{scope}"))
}
