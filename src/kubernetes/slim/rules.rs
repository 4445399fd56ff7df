//! The parts of a pod's spec that depend on other pods: affinity, anti-affinity and spread.

use std::sync::Arc;

use fleetnode_core::pod::{
    HOSTNAME, Operator, Peers, PodSelector, Requirement, Rule, RuleKind, Spread,
};
use serde::Deserialize;

use super::shape::PodSpec;
use crate::kubernetes::json::TextMap;
use crate::kubernetes::labels::Selector;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
}

/// A term of pod affinity or anti-affinity, or a topology spread constraint.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodTerm {
    label_selector: Option<Selector>,
    match_label_keys: Vec<String>,
    mismatch_label_keys: Vec<String>,
    topology_key: String,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
    max_skew: u32,
    when_unsatisfiable: String,
    min_domains: u32,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl PodTerm {
    /// What it selects for a pod with these labels. Without a label selector, that is no pod.
    fn selector(&self, namespace: &str, own: &TextMap) -> PodSelector {
        let Some(written) = &self.label_selector else { return PodSelector::default() };
        let mut labels = written.requirements().to_vec();
        for (keys, operator) in
            [(&self.match_label_keys, Operator::In), (&self.mismatch_label_keys, Operator::NotIn)]
        {
            labels.extend(keys.iter().filter_map(|key| {
                let values = vec![own.get(key)?.0.clone()];
                Some(Requirement { key: key.clone(), operator, values })
            }));
        }
        // The API server has merged those keys into the selector of a real pod already.
        labels.sort();
        labels.dedup();
        let namespace_labels =
            self.namespace_selector.as_ref().map(|it| it.requirements().to_vec());
        let mut namespaces = self.namespaces.clone();
        if namespaces.is_empty() && namespace_labels.is_none() {
            namespaces.push(namespace.to_owned());
        }
        PodSelector { labels, namespaces, namespace_labels }
    }

    fn rule(&self, kind: RuleKind, selectors: Vec<PodSelector>) -> Rule {
        let what = match kind {
            RuleKind::AntiAffinity => "anti-affinity to",
            RuleKind::Affinity => "affinity to",
            RuleKind::Spread(_) => "spread of",
        };
        let whom: Vec<_> = selectors.iter().map(describe).collect();
        let mut name = format!("{what} {}", whom.join(" and "));
        if self.topology_key != HOSTNAME {
            name = format!("{name} over {}", self.topology_key);
        }
        let topology_key = self.topology_key.clone();
        Rule { kind, peers: Arc::new(Peers { name, topology_key, selectors }) }
    }
}

/// The required rules of a pod with these labels.
pub(super) fn rules(spec: &PodSpec, namespace: &str, labels: &TextMap) -> Vec<Rule> {
    let selector = |term: &PodTerm| term.selector(namespace, labels);
    let apart = spec.affinity.pod_anti_affinity.required.iter();
    let apart = apart.filter(|term| term.label_selector.is_some());
    let mut rules: Vec<_> =
        apart.map(|term| term.rule(RuleKind::AntiAffinity, vec![selector(term)])).collect();
    // The scheduler counts only pods that match every term of an affinity.
    let near = &spec.affinity.pod_affinity.required;
    let all = || near.iter().map(selector).collect();
    rules.extend(near.iter().map(|term| term.rule(RuleKind::Affinity, all())));
    for term in &spec.topology_spread_constraints {
        if term.when_unsatisfiable == "ScheduleAnyway" {
            continue;
        }
        let spread = Spread {
            max_skew: term.max_skew.max(1),
            min_domains: term.min_domains.max(1),
            honors_affinity: term.node_affinity_policy != "Ignore",
            honors_taints: term.node_taints_policy == "Honor",
        };
        // Unlike an affinity's, a spread's empty selector counts no pod.
        let counted = Some(selector(term)).filter(|selector| !selector.labels.is_empty());
        rules.push(term.rule(RuleKind::Spread(spread), vec![counted.unwrap_or_default()]));
    }
    rules.sort();
    rules.dedup();
    rules
}

/// Whether any rule selects by the pod's own value of this label.
pub(super) fn selects_by_own(spec: &PodSpec, label: &str) -> bool {
    let affinity = &spec.affinity;
    let terms = affinity.pod_affinity.required.iter().chain(&affinity.pod_anti_affinity.required);
    let terms = terms.chain(&spec.topology_spread_constraints);
    terms
        .flat_map(|it| it.match_label_keys.iter().chain(&it.mismatch_label_keys))
        .any(|it| it == label)
}

fn describe(selector: &PodSelector) -> String {
    let text = |labels: &[Requirement]| Selector::of(labels.to_vec()).to_string();
    let mut places = selector.namespaces.clone();
    places.extend(selector.namespace_labels.as_deref().map(|labels| match labels {
        [] => "any namespace".to_owned(),
        labels => format!("namespaces with {}", text(labels)),
    }));
    match (&*selector.labels, places.join(" or ")) {
        _ if places.is_empty() => "no pod".to_owned(),
        ([], places) => format!("any pod in {places}"),
        (labels, places) => format!("{} in {places}", text(labels)),
    }
}
