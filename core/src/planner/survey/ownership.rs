//! Whether a group belongs to this cluster. Discovery tags often match other clusters' groups too.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::launches::Launch;
use super::members::{Member, State};
use crate::cloud::{ChosenBy, Group, cluster_named_by};
use crate::cluster::Node;
use crate::planner::input::Snapshot;

/// The label in which eksctl names a node's cluster.
const EKSCTL_LABEL: &str = "alpha.eksctl.io/cluster-name";

/// Whose a group is. One that is not ours gets no demand, and nothing is written to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// Its tags name one cluster, and those of this cluster's nodes another.
    Foreign {
        theirs: String,
        ours: String,
    },
    /// Its tags name a cluster, and no node shows whether that is this one.
    Ambiguous {
        tagged: String,
    },
    /// It came with so many instances, and none is a node here.
    NotJoined {
        instances: usize,
    },
}

impl Ownership {
    pub fn is_ours(&self) -> bool {
        *self == Self::Ours
    }
}

impl fmt::Display for Ownership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ours => write!(f, "it belongs to this cluster"),
            Self::Foreign { theirs, ours } => write!(
                f,
                "it is tagged for the cluster {theirs}, and this cluster is {ours}; add this \
                 cluster's tag to --node-group-auto-discovery to leave it out"
            ),
            Self::Ambiguous { tagged } => write!(
                f,
                "it is tagged for the cluster {tagged}, and no node shows whether that is this \
                 one; add this cluster's tag to --node-group-auto-discovery, or name the group \
                 with --nodes"
            ),
            Self::NotJoined { instances } => write!(
                f,
                "none of its instances ({instances}) is a node of this cluster, so it may be \
                 another's; if it is this one's, find out why they do not join"
            ),
        }
    }
}

/// The clusters that a group's tags name.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClusterTags {
    /// Those of tags that mean nothing else, such as `eks:cluster-name`.
    certain: BTreeSet<String>,
    /// With those of `k8s.io/cluster-autoscaler/NAME`, where users put other words too.
    all: BTreeSet<String>,
}

/// What a group that is known to be ours says of another, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    /// Nothing speaks for it or against it.
    Possible,
    Doubtful,
    Different,
}

impl ClusterTags {
    fn of<'t>(tags: impl IntoIterator<Item = (&'t String, &'t String)>) -> Self {
        let mut names = Self::default();
        for (key, value) in tags {
            let Some(name) = cluster_named_by(key, value) else { continue };
            if !key.starts_with("k8s.io/cluster-autoscaler/") {
                names.certain.insert(name.to_owned());
            }
            names.all.insert(name.to_owned());
        }
        names
    }

    fn of_any(nodes: &[Node]) -> Option<Self> {
        let labels = nodes.iter().filter_map(|node| node.shape.labels.get_key_value(EKSCTL_LABEL));
        labels.min().map(|label| Self::of([label]))
    }

    fn both_certain(&self, other: &Self) -> bool {
        !self.certain.is_empty() && !other.certain.is_empty()
    }

    /// What these tags of a group of ours say of those of another.
    fn likeness(&self, other: &Self) -> Likeness {
        let both_certain = self.both_certain(other);
        let (ours, theirs) =
            if both_certain { (&self.certain, &other.certain) } else { (&self.all, &other.all) };
        let named = !self.certain.is_empty() && self.certain.is_subset(theirs);
        if ours.is_disjoint(theirs) {
            Likeness::Different
        } else if named || (!both_certain && theirs.is_subset(ours)) {
            Likeness::Same
        } else if ours.is_subset(theirs) {
            Likeness::Possible
        } else {
            Likeness::Doubtful
        }
    }

    fn conflicts(&self, other: &Self) -> bool {
        self.likeness(other).min(other.likeness(self)) != Likeness::Same
    }

    fn name(&self) -> String {
        let names = if self.certain.is_empty() { &self.all } else { &self.certain };
        names.iter().map(String::as_str).collect::<Vec<_>>().join(" or ")
    }
}

/// Whose each group is, and whether a node has shown it to be ours.
///
/// Each comes with its members, and its tags as of when one of them was last a node here.
pub(crate) fn judge<'g>(
    groups: impl Iterator<Item = (&'g Group, &'g [Member<'g>], &'g mut Option<ClusterTags>)>,
    snapshot: &Snapshot,
) -> Vec<(Ownership, bool)> {
    let mut groups: Vec<_> =
        groups.map(|it| (it.0, it.1, it.2, ClusterTags::of(&it.0.tags))).collect();
    let has_joined = |members: &[Member]| members.iter().any(|member| member.node.is_some());
    let joined = groups.iter().filter(|it| has_joined(it.1) && !it.3.all.is_empty());
    let mut ours: BTreeSet<_> = joined.map(|it| it.3.clone()).collect();
    if ours.is_empty() && groups.iter().any(|it| !it.3.all.is_empty()) {
        ours.extend(ClusterTags::of_any(&snapshot.cluster.nodes));
    }
    for (_, members, joined_as, tags) in &mut groups {
        // What is remembered may have come with a backup of another cluster.
        let disproved = || {
            let mut certain = ours.iter().filter(|ours| ours.both_certain(tags)).peekable();
            certain.peek().is_some() && certain.all(|it| it.likeness(tags) == Likeness::Different)
        };
        if has_joined(members) {
            **joined_as = Some(tags.clone());
        } else {
            joined_as.take_if(|earlier| earlier != tags || disproved());
        }
    }
    ours.extend(groups.iter().filter_map(|it| it.2.clone()).filter(|tags| !tags.all.is_empty()));

    let likeness = |tags: &ClusterTags| {
        let best = ours.iter().map(|ours| (!ours.both_certain(tags), ours.likeness(tags))).min();
        best.filter(|_| !tags.all.is_empty()).map_or(Likeness::Possible, |(_, likeness)| likeness)
    };
    let open = groups.iter().filter(|it| it.2.is_none()).map(|it| &it.3);
    let open: BTreeSet<_> =
        open.filter(|tags| !tags.all.is_empty() && likeness(tags) == Likeness::Possible).collect();

    let verdicts = groups.iter().map(|(group, members, joined_as, tags)| {
        let ambiguous = || Ownership::Ambiguous { tagged: tags.name() };
        let ownership = match if joined_as.is_some() { Likeness::Same } else { likeness(tags) } {
            Likeness::Same => return (Ownership::Ours, true),
            Likeness::Different => {
                let ours = ours.last().map(ClusterTags::name).unwrap_or_default();
                Ownership::Foreign { theirs: tags.name(), ours }
            }
            _ if group.chosen_by == ChosenBy::Name => unless_never_joined(members, false),
            Likeness::Doubtful => ambiguous(),
            Likeness::Possible => {
                let (tagged, live) = (!tags.all.is_empty(), !snapshot.settings.from_files);
                let anybodys = live && group.chosen_by == ChosenBy::SharedTag;
                if tagged && (anybodys || open.iter().any(|other| tags.conflicts(other))) {
                    ambiguous()
                } else {
                    let has_nodes = live && !snapshot.cluster.nodes.is_empty();
                    unless_never_joined(
                        members,
                        has_nodes && (tagged || anybodys || !ours.is_empty()),
                    )
                }
            }
        };
        (ownership, false)
    });
    verdicts.collect()
}

/// A group with no node here is taken to be ours, unless it came with instances that do not join.
/// Those of a `suspect` one are given no time for that.
fn unless_never_joined(members: &[Member], suspect: bool) -> Ownership {
    let mut found = members.iter().filter(|member| member.history.launch == Launch::Unseen);
    if found.any(|member| suspect || member.state == State::NeverJoined) {
        Ownership::NotJoined { instances: members.len() }
    } else {
        Ownership::Ours
    }
}
