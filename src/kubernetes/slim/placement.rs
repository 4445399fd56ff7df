//! The parts of a pod's spec that choose among nodes: selectors, node affinity and tolerations.

use fleetnode_core::pod::{Effect, NodeTerm, PodShape, Toleration};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::rules::{PodAffinity, rules};
use super::shape::PodSpec;
use crate::kubernetes::json::{Text, TextMap};
use crate::kubernetes::labels::RawRequirement;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affinity {
    node_affinity: NodeAffinity,
    pub(super) pod_affinity: PodAffinity,
    pub(super) pod_anti_affinity: PodAffinity,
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
pub(super) struct NodeTerms {
    node_selector_terms: Vec<Term>,
}

impl NodeTerms {
    pub(super) fn terms(&self) -> Vec<NodeTerm> {
        self.node_selector_terms.iter().map(Term::requirements).collect()
    }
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
    match_fields: Vec<RawRequirement>,
}

impl Term {
    fn requirements(&self) -> NodeTerm {
        self.match_expressions
            .iter()
            .chain(&self.match_fields)
            .map(RawRequirement::checked)
            .collect()
    }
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

/// Fills in everything of `shape` that limits the pod's choice of node.
pub(crate) fn place(spec: &PodSpec, namespace: &str, labels: &TextMap, shape: &mut PodShape) {
    let selector = spec.node_selector.iter();
    shape.node_selector = selector.map(|(key, value)| (key.clone(), value.0.clone())).collect();
    tolerate(&spec.tolerations, shape);
    choose_nodes(&spec.affinity.node_affinity, shape);
    shape.rules = rules(spec, namespace, labels);
    if !spec.resource_claims.is_empty() {
        shape.unmodelled.push("dynamic resource claims".to_owned());
    }
    if !matches!(&*spec.scheduler_name, "" | "default-scheduler") {
        shape.unmodelled.push(format!("the scheduler {}", spec.scheduler_name));
    }
    shape.unmodelled.dedup();
}

pub(super) fn tolerate(tolerations: &[RawToleration], shape: &mut PodShape) {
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
    shape.required_affinity = affinity.required.terms();
    let preferred = affinity.preferred.iter();
    shape.preferred_affinity =
        preferred.map(|term| (term.weight, term.preference.requirements())).collect();
}
