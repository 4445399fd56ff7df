//! What a kind of fleet declares, and the two parts that it can play.

use std::fmt;
use std::sync::Arc;

use fleetnode_core::pod::PodShape;
use jiff::Timestamp;

use super::draft::Fleets;
use crate::kubernetes::slim::{Pod, Target};
use crate::kubernetes::{Key, Kind, LabelSet, Lookup, Name, Objects};

/// A kind of fleet.
pub(crate) struct FleetKind {
    /// The product, as `doctor` names it.
    pub(crate) name: &'static str,
    /// The kinds of object to watch. Each needs `list` and `watch`.
    pub(crate) objects: fn() -> Vec<Kind>,
    /// What the FleetScaler controller needs for it besides.
    pub(crate) scaling: &'static [Permission],
    /// What retiring needs for it, besides the rights on nodes and pods.
    pub(crate) retiring: &'static [Permission],
    /// Whether a right that is missing for it is only a warning to `doctor`.
    pub(crate) optional: bool,
    pub(super) owner: Option<&'static dyn OwnsPods>,
    pub(super) scaler: Option<&'static dyn DecidesCounts>,
}

/// A cluster-wide RBAC rule. Resources and verbs have spaces between them.
pub(crate) struct Permission {
    pub(crate) group: &'static str,
    pub(crate) resources: &'static str,
    pub(crate) verbs: &'static str,
}

/// A kind that makes pods, or knows what they are doing.
pub(super) trait OwnsPods: Sync {
    /// Adds its fleets, each with the count that is written in it.
    fn follow(&self, _fleets: &mut Fleets<'_>) {}

    /// Something to show every pod to. It fills in what this kind knows of the pod.
    fn judge<'a>(&self, _view: View<'a>) -> Option<Judge<'a>> {
        None
    }

    /// The sessions that its own objects show, each with its node, whether or not a pod does.
    fn sessions<'a>(&self, _objects: &'a Objects) -> Vec<(&'a Name, Session<'a>)> {
        Vec::new()
    }

    /// What to read again just before a node is removed. `view.objects` has the node's pods.
    fn lookups(&self, _view: View<'_>, _node: &Name) -> Vec<Lookup> {
        Vec::new()
    }
}

/// A kind that decides how many replicas a fleet has.
pub(super) trait DecidesCounts: Sync {
    /// Sets the counts of its targets, now and ahead.
    fn decide(&self, fleets: &mut Fleets<'_>);

    /// In files, what is wrong with an object of this kind in the light of the others.
    fn check(&self, _objects: &Objects, _kind: &str, _key: &Key) -> Result<(), String> {
        Ok(())
    }
}

/// What pods are judged by.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    /// The pods, and the objects that say what they are doing.
    pub(super) objects: &'a Objects,
    /// Everything else. It differs from `objects` only in the check before a removal.
    pub(super) cached: &'a Objects,
    pub(super) now: Timestamp,
    pub(super) from_files: bool,
}

pub(super) type Judge<'a> = Box<dyn FnMut(&'a Pod, &mut Verdict<'a>) + 'a>;

/// What the kinds know of one pod.
#[derive(Default)]
pub(super) struct Verdict<'a> {
    pub(super) member: Member<'a>,
    pub(super) session: Option<Session<'a>>,
    /// Whether it stays a session although it is annotated as safe to evict.
    pub(super) always_a_session: bool,
    /// Whether it is known to do no work, whatever its annotations say.
    pub(super) idle: bool,
    /// Whether its controller would make another if it were evicted.
    pub(super) replaceable: bool,
    /// Whether cluster-autoscaler would leave it, although nothing in the pod says so.
    pub(super) pinned: bool,
    /// Whether a session may begin on it at any moment.
    pub(super) allocatable: bool,
    /// Whether it can take a session now.
    pub(super) ready: bool,
    /// The object of the same name that stands for the pod, if one does.
    pub(super) wrapper: Option<Wrapper<'a>>,
    /// Whether it is on its way out, although it may not be deleted yet.
    pub(super) ending: bool,
    /// Whether a rollout leaves it running.
    pub(super) spared: bool,
    /// What it takes of its node, if its spec does not tell.
    pub(super) shape: Option<Arc<PodShape>>,
}

/// The object that stands for a pod. It bears the mark of a session on a retiring node.
#[derive(Clone, Copy)]
pub(super) struct Wrapper<'a> {
    pub(super) kind: fn() -> Kind,
    pub(super) labels: &'a LabelSet,
    /// Whether the pod is moved by deleting it, and not by an eviction.
    pub(super) deletable: bool,
}

/// Which fleet a pod belongs to.
#[derive(Clone, Copy, Default)]
pub(super) enum Member<'a> {
    /// The one that its owners lead to, or else the one that selects its labels.
    #[default]
    AsOwned,
    Of {
        fleet: &'a Target,
        outdated: bool,
    },
    OfNone,
}

/// Work that must not be cut short. It displays as `pod default/a, a Job's pod`.
#[derive(Clone, Copy)]
pub(super) struct Session<'a> {
    pub(super) noun: &'static str,
    pub(super) namespace: &'a Name,
    pub(super) name: &'a Name,
    /// Empty if the noun says it all.
    pub(super) because: &'static str,
    /// The name that ends `because`.
    pub(super) by: Option<&'a Name>,
}

impl<'a> Session<'a> {
    pub(super) const UNREADABLE: &'static str = "whose state cannot be read";

    pub(super) fn on(pod: &'a Pod, because: &'static str) -> Self {
        Self { noun: "pod", namespace: &pod.namespace, name: &pod.name, because, by: None }
    }
}

impl fmt::Display for Session<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.noun, self.namespace, self.name)?;
        if !self.because.is_empty() {
            write!(f, ", {}", self.because)?;
        }
        self.by.map_or(Ok(()), |name| write!(f, " {name}"))
    }
}
