//! Whether a node's name, labels and taints let a pod in.

use super::taints::{is_leaving, is_starting};
use crate::cluster::{Node, REMOVAL_TAINT};
use crate::pod::{Effect, HOSTNAME, Labels, NODE_NAME, NodeTerm, PodShape, Taint, Toleration};

/// The labels that hold a node's zone.
pub(crate) const ZONES: [&str; 3] = [
    "topology.kubernetes.io/zone",
    "topology.ebs.csi.aws.com/zone",
    "failure-domain.beta.kubernetes.io/zone",
];
/// Stands for the name of a node that is yet to be made: it has one, and no pod lists it.
const UNNAMED: &str = "(new)";

/// A label that depends on a new node's zone or type, and the values that it may get.
pub(crate) type Varying<'a> = (&'a str, Vec<Option<&'a str>>);

/// What a pod's selectors and tolerations are held against.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Traits<'a> {
    /// `None` for a node that is yet to be made.
    pub(crate) node: Option<&'a Node>,
    pub(crate) labels: &'a Labels,
    /// The labels that a young node may be expected to get.
    pub(crate) expected: Option<&'a Labels>,
    /// These overrule `labels`. Nobody can choose among their values, so a pod must accept them all.
    pub(crate) varying: &'a [Varying<'a>],
    pub(crate) taints: &'a [Taint],
}

/// Why a pod is kept off a node.
pub(crate) enum Objection<'a> {
    Label(&'a str, &'a str),
    Affinity,
    Taint(&'a Taint),
    Volume,
}

impl<'a> Traits<'a> {
    /// A node as the scheduler sees it now.
    pub(crate) fn of(node: &'a Node) -> Self {
        let (labels, taints) = (&node.shape.labels, &node.shape.taints);
        Self { node: Some(node), labels, expected: None, varying: &[], taints }
    }

    #[inline]
    pub(crate) fn admits(&self, pod: &PodShape) -> bool {
        let easy = pod.node_selector.is_empty()
            && pod.required_affinity.is_empty()
            && pod.volume_affinity.is_empty();
        (easy && self.taints.is_empty()) || self.objection(pod).is_none()
    }

    /// The first objection; one about a volume only if there is no other.
    pub(crate) fn objection<'p>(&self, pod: &'p PodShape) -> Option<Objection<'p>>
    where
        'a: 'p,
    {
        self.mismatch(pod).or_else(|| self.forbidding(pod).map(Objection::Taint)).or_else(|| {
            let reaches = pod.volume_affinity.iter().all(|terms| self.matches_any(terms));
            (!reaches).then_some(Objection::Volume)
        })
    }

    /// What it lacks of the pod's node selector and required node affinity.
    pub(crate) fn mismatch<'p>(&self, pod: &'p PodShape) -> Option<Objection<'p>> {
        let mut selector = pod.node_selector.iter();
        match selector.find(|(key, value)| !self.holds(key, |label| label == Some(value))) {
            Some((key, value)) => Some(Objection::Label(key, value)),
            None if pod.required_affinity.is_empty() => None,
            None => (!self.matches_any(&pod.required_affinity)).then_some(Objection::Affinity),
        }
    }

    /// A taint that keeps the pod out.
    pub(crate) fn forbidding(&self, pod: &PodShape) -> Option<&'a Taint> {
        self.untolerated(pod).find(|taint| taint.effect != Effect::PreferNoSchedule)
    }

    /// The weight of the pod's preferred affinity that is met.
    pub(crate) fn preference(&self, pod: &PodShape) -> i32 {
        let met = pod.preferred_affinity.iter().filter(|(_, term)| self.matches(term));
        met.fold(0, |sum, (weight, _)| weight.saturating_add(sum))
    }

    /// Whether a `PreferNoSchedule` taint asks the pod to go elsewhere.
    pub(crate) fn discourages(&self, pod: &PodShape) -> bool {
        self.untolerated(pod).next().is_some()
    }

    /// Whether a new node may get one of several values for this label.
    pub(crate) fn varies(&self, key: &str) -> bool {
        self.varying.iter().any(|(varies, values)| *varies == key && values.len() > 1)
    }

    /// The label's value; of one that varies, the first.
    pub(crate) fn label(&self, key: &str) -> Option<&'a str> {
        if let Some((_, values)) = self.varying.iter().find(|(varies, _)| *varies == key) {
            return values.first().copied().flatten();
        }
        match (key, self.node) {
            (HOSTNAME | NODE_NAME, None) => Some(UNNAMED),
            (HOSTNAME, Some(node)) => Some(node.hostname.as_ref().unwrap_or(&node.name)),
            (NODE_NAME, Some(node)) => Some(&node.name),
            _ => self.labels.get(key).or_else(|| self.expected?.get(key)).map(String::as_str),
        }
    }

    fn untolerated(&self, pod: &PodShape) -> impl Iterator<Item = &'a Taint> {
        self.taints.iter().filter(|taint| !pod.tolerations.iter().any(|it| tolerates(it, taint)))
    }

    fn matches_any(&self, terms: &[NodeTerm]) -> bool {
        terms.iter().any(|term| self.matches(term))
    }

    fn matches(&self, term: &NodeTerm) -> bool {
        !term.is_empty()
            && term.iter().all(|wanted| self.holds(&wanted.key, |label| wanted.accepts(label)))
    }

    fn holds(&self, key: &str, accepts: impl Fn(Option<&str>) -> bool) -> bool {
        match self.varying.iter().find(|(varies, _)| *varies == key) {
            Some((_, values)) => values.iter().all(|value| accepts(*value)),
            None => accepts(self.label(key)),
        }
    }
}

/// Whether a ready node that is to stay will let the pod in, once its startup taints are gone.
pub fn is_open_to(node: &Node, pod: &PodShape) -> bool {
    let taints: Vec<_> = node.shape.taints.iter().filter(|it| !is_starting(it)).cloned().collect();
    let leaving = taints.iter().any(|taint| is_leaving(taint) || taint.key == REMOVAL_TAINT);
    let closed = leaving || node.cordoned || node.deleting || node.retiring.is_some();
    node.ready && !closed && Traits { taints: &taints, ..Traits::of(node) }.admits(pod)
}

/// Whether the pod's node selector or required node affinity looks at a label that passes the test.
pub(crate) fn selects_by(pod: &PodShape, test: impl Fn(&str) -> bool) -> bool {
    let required = pod.required_affinity.iter().flatten().map(|wanted| &wanted.key);
    pod.node_selector.keys().chain(required).any(|key| test(key))
}

/// Whether the pod tells nodes apart that have one shape.
pub(crate) fn names_nodes(pod: &PodShape) -> bool {
    selects_by(pod, |key| key == HOSTNAME || key == NODE_NAME)
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && toleration.value.as_ref().is_none_or(|value| *value == taint.value)
        && toleration.effect.is_none_or(|effect| effect == taint.effect)
}
