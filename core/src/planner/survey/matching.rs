//! Whether a node's labels and taints let a pod in.

use crate::cluster::REMOVAL_TAINT;
use crate::pod::{Effect, Labels, NodeTerm, PodShape, Taint, Toleration};

/// The label that names a node's zone.
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

/// Whether this label holds a node's zone.
pub(crate) fn is_zone(key: &str) -> bool {
    [ZONE, "topology.ebs.csi.aws.com/zone", "failure-domain.beta.kubernetes.io/zone"].contains(&key)
}

/// Whether a taint only lasts until a new node is set up.
pub(crate) fn is_starting(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    key == "node.cloudprovider.kubernetes.io/uninitialized"
        || key == "node.kubernetes.io/not-ready"
        || key == "node.kubernetes.io/network-unavailable"
        || key.ends_with("/agent-not-ready")
        || key.starts_with("startup-taint.cluster-autoscaler.kubernetes.io/")
        || key.starts_with("ignore-taint.cluster-autoscaler.kubernetes.io/")
}

/// Whether a taint says that the node is on its way out.
pub(crate) fn is_leaving(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    key == "ToBeDeletedByClusterAutoscaler"
        || key == REMOVAL_TAINT
        || key == "node.kubernetes.io/unschedulable"
        || key == "node.kubernetes.io/out-of-service"
        || key == "node.cloudprovider.kubernetes.io/shutdown"
        || key.starts_with("aws-node-termination-handler/")
}

/// Whether a taint tells of one node's state, and not of what its group is for.
pub fn is_passing(taint: &Taint) -> bool {
    let key = taint.key.as_str();
    key.starts_with("node.kubernetes.io/")
        || key.starts_with("status-taint.cluster-autoscaler.kubernetes.io/")
        || key == "DeletionCandidateOfClusterAutoscaler"
        || is_starting(taint)
        || is_leaving(taint)
}

/// What a pod's selectors and tolerations are held against.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Traits<'a> {
    pub(crate) labels: &'a Labels,
    /// The labels that a young node may be expected to get.
    pub(crate) expected: Option<&'a Labels>,
    pub(crate) taints: &'a [Taint],
    /// The zones that a new node may land in. Nobody can choose, so a pod must accept them all.
    pub(crate) zones: &'a [String],
}

/// Why a pod is kept off a node.
pub(crate) enum Objection<'a> {
    Label(&'a str, &'a str),
    Affinity,
    Taint(&'a Taint),
}

impl<'a> Traits<'a> {
    #[inline]
    pub(crate) fn admits(&self, pod: &PodShape) -> bool {
        let easy = pod.node_selector.is_empty() && pod.required_affinity.is_empty();
        (easy && self.taints.is_empty()) || self.objection(pod).is_none()
    }

    pub(crate) fn objection<'p>(&self, pod: &'p PodShape) -> Option<Objection<'p>>
    where
        'a: 'p,
    {
        let mut selector = pod.node_selector.iter();
        if let Some((key, value)) =
            selector.find(|(key, value)| !self.holds(key, |label| label == Some(value)))
        {
            return Some(Objection::Label(key, value));
        }
        let terms = &pod.required_affinity;
        if !terms.is_empty() && !terms.iter().any(|term| self.matches(term)) {
            return Some(Objection::Affinity);
        }
        self.untolerated(pod)
            .find(|taint| taint.effect != Effect::PreferNoSchedule)
            .map(Objection::Taint)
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

    /// The zone, if there is just one.
    pub(crate) fn zone(&self) -> Option<&'a str> {
        match self.zones {
            [] => self.labels.get(ZONE).map(String::as_str),
            [zone] => Some(self.labels.get(ZONE).unwrap_or(zone)),
            _ => None,
        }
    }

    fn untolerated(&self, pod: &PodShape) -> impl Iterator<Item = &'a Taint> {
        self.taints.iter().filter(|taint| {
            !pod.tolerations.iter().any(|toleration| tolerates(toleration, taint))
                && !is_passing(taint)
        })
    }

    fn matches(&self, term: &NodeTerm) -> bool {
        !term.is_empty()
            && term.iter().all(|wanted| self.holds(&wanted.key, |label| wanted.accepts(label)))
    }

    fn holds(&self, key: &str, accepts: impl Fn(Option<&str>) -> bool) -> bool {
        if self.zones.len() > 1 && is_zone(key) {
            return self.zones.iter().all(|zone| accepts(Some(zone)));
        }
        let label = self.labels.get(key).or_else(|| self.expected?.get(key));
        accepts(label.or_else(|| self.zones.first().filter(|_| is_zone(key))).map(String::as_str))
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && toleration.value.as_ref().is_none_or(|value| *value == taint.value)
        && toleration.effect.is_none_or(|effect| effect == taint.effect)
}
