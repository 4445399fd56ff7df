//! Labels and annotations in little memory, and the selectors that match them.

use std::hash::BuildHasher;

use fleetnode_core::pod::{Operator, Requirement};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;

use super::intern::Name;
use super::json::{Text, TextMap};

/// An object's labels.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct LabelSet {
    /// Keys and values in turn, each ended by a NUL.
    text: Name,
    /// What [`OWN_NAME`] stands for in the text.
    name: Option<Name>,
}

/// Game servers' and StatefulSets' pods are labelled with their names. Without those, they share a text.
const OWN_NAME: &str = "\u{1}";

impl LabelSet {
    pub(crate) fn new(labels: &TextMap) -> Self {
        Self::of(labels, None)
    }

    /// The labels of an object that has this name.
    pub(crate) fn named(labels: &TextMap, name: &str) -> Self {
        Self::of(labels, labels.iter().any(|(_, value)| &**value == name).then_some(name))
    }

    fn of(labels: &TextMap, name: Option<&str>) -> Self {
        let mut text = String::new();
        for (key, value) in labels.iter() {
            for part in [&**key, if Some(&**value) == name { OWN_NAME } else { value }] {
                text.extend(part.split('\0'));
                text.push('\0');
            }
        }
        Self { text: Name::from(&*text), name: name.map(Name::from) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.text.split_terminator('\0');
        std::iter::from_fn(move || {
            let (key, value) = (parts.next()?, parts.next()?);
            Some((key, self.name.as_deref().filter(|_| value == OWN_NAME).unwrap_or(value)))
        })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(label, _)| *label == key).map(|(_, value)| value)
    }
}

/// A hash of each annotation. Annotations can be large, and are only ever asked for by value.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Fingerprints(Box<[u64]>);

impl Fingerprints {
    pub(crate) fn new(annotations: &TextMap) -> Self {
        Self(annotations.iter().map(|(key, value)| Self::hash(key, value)).collect())
    }

    pub(crate) fn has(&self, key: &str, value: &str) -> bool {
        self.0.contains(&Self::hash(key, value))
    }

    fn hash(key: &str, value: &str) -> u64 {
        FxBuildHasher.hash_one((key, value))
    }
}

/// A label selector. An empty one matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "RawSelector")]
pub(crate) struct Selector(Vec<Requirement>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawSelector {
    match_labels: TextMap,
    match_expressions: Vec<RawRequirement>,
}

/// A [`Requirement`] whose values may lack their quotes.
#[derive(Deserialize)]
pub(crate) struct RawRequirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<Text>,
}

impl RawRequirement {
    pub(crate) fn checked(&self) -> Requirement {
        let values = self.values.iter().map(|value| value.0.clone()).collect();
        Requirement { key: self.key.clone(), operator: self.operator, values }
    }
}

impl From<RawSelector> for Selector {
    fn from(raw: RawSelector) -> Self {
        let equal = |(key, value): (String, Text)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value.0],
        };
        let expressions = raw.match_expressions.iter().map(RawRequirement::checked);
        Self(raw.match_labels.into_iter().map(equal).chain(expressions).collect())
    }
}

impl Selector {
    pub(crate) const EVERYTHING: Self = Self(Vec::new());

    /// Reads the text form that `/scale` gives, such as `app=web,tier in (a,b),!old`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let parts = parts.map(str::trim).filter(|part| !part.is_empty());
        let requirements = parts.map(requirement).collect::<Option<_>>();
        requirements.map(Self).ok_or_else(|| format!("{text:?} is not a label selector"))
    }

    pub(super) fn of(requirements: Vec<Requirement>) -> Self {
        Self(requirements)
    }

    /// Selects by one label.
    pub(crate) fn on(key: &str, value: &str) -> Self {
        let values = vec![value.to_owned()];
        Self(vec![Requirement { key: key.to_owned(), operator: Operator::In, values }])
    }

    pub(crate) fn matches(&self, labels: &LabelSet) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// The labels that it requires to have one value.
    fn equalities(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|requirement| match (requirement.operator, &*requirement.values) {
            (Operator::In, [value]) => Some((&*requirement.key, &**value)),
            _ => None,
        })
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = self.0.iter().map(|Requirement { key, operator, values }| {
            let list = values.join(",");
            match operator {
                Operator::In if values.len() == 1 => format!("{key}={list}"),
                Operator::In => format!("{key} in ({list})"),
                Operator::NotIn => format!("{key} notin ({list})"),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
                Operator::Gt => format!("{key}>{list}"),
                Operator::Lt => format!("{key}<{list}"),
            }
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let comparisons = [
        (" notin ", Operator::NotIn),
        (" in ", Operator::In),
        ("!=", Operator::NotIn),
        ("==", Operator::In),
        ("=", Operator::In),
        (">", Operator::Gt),
        ("<", Operator::Lt),
    ];
    let compared = comparisons.iter().find_map(|(sign, operator)| {
        let (key, list) = text.split_once(sign)?;
        let list = list.trim().trim_start_matches('(').trim_end_matches(')');
        Some((key, *operator, list.split(',').map(|value| value.trim().to_owned()).collect()))
    });
    let (key, operator, values) = compared.unwrap_or_else(|| match text.strip_prefix('!') {
        Some(key) => (key, Operator::DoesNotExist, Vec::new()),
        None => (text, Operator::Exists, Vec::new()),
    });
    let key = key.trim();
    let valid = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    valid.then(|| Requirement { key: key.to_owned(), operator, values })
}

/// Finds the selectors that match a pod without trying every one of its namespace.
pub(crate) struct SelectorIndex<'a, T> {
    namespaces: FxHashMap<&'a Name, ByLabel<'a, T>>,
}

/// Each selector is filed under one label that it requires, or under `None`.
type ByLabel<'a, T> = FxHashMap<Option<(&'a str, &'a str)>, Vec<(&'a Selector, T)>>;

impl<'a, T: Copy> SelectorIndex<'a, T> {
    pub(crate) fn new() -> Self {
        Self { namespaces: FxHashMap::default() }
    }

    pub(crate) fn insert(&mut self, namespace: &'a Name, selector: &'a Selector, value: T) {
        let by_label = self.namespaces.entry(namespace).or_default();
        let rarest = selector
            .equalities()
            .min_by_key(|label| by_label.get(&Some(*label)).map_or(0, Vec::len));
        by_label.entry(rarest).or_default().push((selector, value));
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &'a Name> {
        self.namespaces.keys().copied()
    }

    pub(crate) fn covers(&self, namespace: &Name) -> bool {
        self.namespaces.contains_key(namespace)
    }

    pub(crate) fn matching(&self, namespace: &Name, labels: &'a LabelSet) -> Vec<T> {
        let Some(by_label) = self.namespaces.get(namespace) else { return Vec::new() };
        let keys = labels.iter().map(Some).chain([None]);
        let filed = keys.filter_map(|key| by_label.get(&key)).flatten();
        filed.filter(|(selector, _)| selector.matches(labels)).map(|(_, value)| *value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(json: &str) -> LabelSet {
        LabelSet::new(&serde_json::from_str(json).unwrap())
    }

    #[test]
    fn pods_that_differ_only_in_their_names_share_their_labels_and_read_as_written() {
        let [a, b] = ["a", "b"].map(|name| {
            let labels = serde_json::json!({"app": "arena", "server": name});
            LabelSet::named(&serde_json::from_value(labels).unwrap(), name)
        });
        assert!(a.text == b.text && a != b);
        assert_eq!(Vec::from_iter(b.iter()), [("app", "arena"), ("server", "b")]);
    }

    #[test]
    fn the_text_form_reads_as_it_is_written() {
        let text = "app=web,tier in (a,b),zone notin (x),!old,team";
        let selector = Selector::parse(text).unwrap();
        assert_eq!(selector.to_string(), text);
        assert!(selector.matches(&labels(r#"{"app":"web","tier":"b","team":""}"#)));
        assert!(!selector.matches(&labels(r#"{"app":"web","tier":"b","team":"","old":"1"}"#)));
        assert!(Selector::parse("a b").is_err());
    }

    #[test]
    fn the_index_finds_what_trying_each_would() {
        let selectors = ["app=a,tier=x", "app=b,tier=x", "tier in (x,y)", "", "app=a,!tier"]
            .map(|text| Selector::parse(text).unwrap());
        let (namespace, pod) = (Name::from("games"), labels(r#"{"app":"a","tier":"x"}"#));
        let mut index = SelectorIndex::new();
        selectors.iter().zip(0..).for_each(|(selector, at)| index.insert(&namespace, selector, at));
        assert_eq!(index.matching(&namespace, &pod), [0, 2, 3]);
        assert!(index.matching(&"other".into(), &pod).is_empty());
    }
}
