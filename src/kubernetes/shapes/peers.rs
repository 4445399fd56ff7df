//! Matches pods against the selectors of all affinity, anti-affinity and spread rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::pod::{Operator, Peers, PodSelector, PodShape, Requirement, Rule, RuleKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kubernetes::intern::Name;
use crate::kubernetes::labels::LabelSet;
use crate::kubernetes::objects::Objects;
use crate::kubernetes::slim::Namespace;

/// Each set is filed under one label that it requires, or under `None`.
type ByLabel<'a> = FxHashMap<Option<(&'a str, &'a str)>, Vec<usize>>;

pub(super) struct PeerIndex<'a> {
    objects: &'a Objects,
    /// One rule for each set, in the order of their names.
    rules: Vec<&'a Rule>,
    by_namespace: FxHashMap<Name, ByLabel<'a>>,
    /// The sets that select namespaces by their labels.
    anywhere: ByLabel<'a>,
}

impl<'a> PeerIndex<'a> {
    /// The sets of these pods' rules.
    pub(super) fn new(objects: &'a Objects, shapes: impl Iterator<Item = &'a PodShape>) -> Self {
        let mut seen = FxHashSet::default();
        let shapes =
            shapes.filter(|it| !it.rules.is_empty() && seen.insert(std::ptr::from_ref(*it)));
        let rules: BTreeMap<_, _> =
            shapes.flat_map(|shape| &shape.rules).map(|rule| (&rule.peers.name, rule)).collect();
        let rules: Vec<&Rule> = rules.into_values().collect();

        let (mut by_namespace, mut anywhere) =
            (FxHashMap::<Name, ByLabel>::default(), ByLabel::default());
        for (at, rule) in rules.iter().enumerate() {
            let Some(selector) = rule.peers.selectors.first() else { continue };
            if selector.namespace_labels.is_some() {
                file(&mut anywhere, selector, at);
                continue;
            }
            for namespace in &selector.namespaces {
                file(by_namespace.entry(namespace.as_str().into()).or_default(), selector, at);
            }
        }
        Self { objects, rules, by_namespace, anywhere }
    }

    /// The places of the sets that a pod with these labels is in.
    pub(super) fn matching(&self, namespace: &Name, labels: &LabelSet) -> Vec<usize> {
        let mut found = Vec::new();
        for index in self.by_namespace.get(namespace).into_iter().chain([&self.anywhere]) {
            if !index.is_empty() {
                let keys = labels.iter().map(Some).chain([None]);
                found.extend(keys.filter_map(|key| index.get(&key)).flatten());
            }
        }
        found.retain(|at: &usize| {
            self.rules[*at].peers.selectors.iter().all(|it| self.selects(it, namespace, labels))
        });
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Makes the pod a member of these sets. Anti-affinity binds both sides, so a pod that another
    /// avoids gets a rule against that one in turn.
    pub(super) fn enter(&self, shape: &mut PodShape, sets: &[usize]) {
        let is_apart = |rule: &&Rule| rule.kind == RuleKind::AntiAffinity;
        shape.member_of = shape.rules.iter().filter(is_apart).map(holders).collect();
        for rule in sets.iter().map(|at| self.rules[*at]) {
            shape.member_of.push(Arc::clone(&rule.peers));
            if is_apart(&rule) {
                shape.rules.push(Rule { kind: RuleKind::AntiAffinity, peers: holders(rule) });
            }
        }
    }

    fn selects(&self, selector: &PodSelector, namespace: &Name, labels: &LabelSet) -> bool {
        let holds = |wanted: &Requirement| match &*wanted.key {
            "kubernetes.io/metadata.name" => wanted.accepts(Some(namespace)),
            key => {
                let object = self.objects.all::<Namespace>().get(&Name::default(), namespace);
                wanted.accepts(object.and_then(|object| object.0.get(key)))
            }
        };
        selector.labels.iter().all(|wanted| wanted.accepts(labels.get(&wanted.key)))
            && (selector.namespaces.iter().any(|listed| **listed == **namespace)
                || selector.namespace_labels.as_ref().is_some_and(|all| all.iter().all(holds)))
    }
}

fn file<'a>(index: &mut ByLabel<'a>, selector: &'a PodSelector, at: usize) {
    let required = selector.labels.iter().filter_map(|it| match (it.operator, &*it.values) {
        (Operator::In, [value]) => Some((&*it.key, &**value)),
        _ => None,
    });
    let rarest = required.min_by_key(|label| index.get(&Some(*label)).map_or(0, Vec::len));
    index.entry(rarest).or_default().push(at);
}

/// The set of the pods that have this rule.
fn holders(rule: &Rule) -> Arc<Peers> {
    let name = format!("other pods' {}", rule.peers.name);
    Arc::new(Peers { name, topology_key: rule.peers.topology_key.clone(), selectors: Vec::new() })
}
