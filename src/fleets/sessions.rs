//! Which pods are sessions. Plans and the check before a removal share these rules.

use fleetnode_core::cluster::PodKind;

use super::kind::{Judge, OwnsPods, Session, Verdict, View};
use crate::kubernetes::Name;
use crate::kubernetes::slim::{Eviction, Pod};

/// The label by which a session learns that its node is retiring. Its value is the cause.
pub(super) const MARK: &str = "fleetnode.dev/retiring";

/// All kinds' knowledge of pods.
pub(super) struct Judges<'a> {
    judges: Vec<Judge<'a>>,
    /// The sessions that other objects than pods show, each with its node.
    pub(super) sessions: Vec<(&'a Name, Session<'a>)>,
}

impl<'a> Judges<'a> {
    pub(super) fn new(kinds: impl Iterator<Item = &'static dyn OwnsPods>, view: View<'a>) -> Self {
        let mut all = Self { judges: Vec::new(), sessions: Vec::new() };
        for kind in kinds {
            all.judges.extend(kind.judge(view));
            all.sessions.extend(kind.sessions(view.objects));
        }
        all
    }

    pub(super) fn verdict(&mut self, pod: &'a Pod) -> Verdict<'a> {
        let mut verdict = Verdict { ready: pod.ready, ..Verdict::default() };
        if !pod.daemon {
            self.judges.iter_mut().for_each(|judge| judge(pod, &mut verdict));
        }
        if pod.unreadable {
            verdict.session = Some(Session::on(pod, Session::UNREADABLE));
        } else if pod.eviction == Eviction::Safe && !verdict.always_a_session {
            (verdict.session, verdict.allocatable) = (None, false);
        } else if verdict.session.is_none() && !verdict.idle && !pod.daemon {
            verdict.session = unclaimed(pod, &verdict).map(|because| Session::on(pod, because));
        }
        verdict
    }
}

/// Why a pod that no kind calls busy or idle is a session, if it is one.
fn unclaimed(pod: &Pod, verdict: &Verdict<'_>) -> Option<&'static str> {
    match (pod.eviction, &pod.owner) {
        (Eviction::OnCompletion, _) => Some("which may be evicted only on completion"),
        // Someone has ended it already, and on a dead node it would stay for ever.
        (Eviction::Unstated | Eviction::LosesData, _) if pod.deleting => None,
        (_, Some(owner)) if &*owner.kind == "Job" => Some("a Job's pod"),
        _ if verdict.replaceable => None,
        (_, Some(_)) => Some("whose controller may not replace it"),
        (_, None) => Some("which no controller would replace"),
    }
}

pub(super) fn kind(pod: &Pod, verdict: &Verdict<'_>) -> PodKind {
    match pod.eviction {
        _ if verdict.session.is_some() => PodKind::Session,
        _ if verdict.idle || pod.daemon || pod.deleting => PodKind::Idle,
        Eviction::Refused | Eviction::LosesData => PodKind::Blocker,
        // A workload selects it, but only a FleetScaler's word makes it one of its replicas.
        Eviction::Unstated if pod.owner.is_none() && !verdict.allocatable => PodKind::Blocker,
        _ if !pod.shape.unmodelled.is_empty() => PodKind::Blocker,
        _ => PodKind::Idle,
    }
}

/// The cause with which it has been marked as a session on a retiring node.
pub(super) fn mark<'a>(pod: &'a Pod, verdict: &Verdict<'a>) -> Option<&'a str> {
    verdict.wrapper.map_or(&pod.labels, |wrapper| wrapper.labels).get(MARK)
}

/// Whether cluster-autoscaler would evict it.
pub(super) fn is_evictable(pod: &Pod) -> bool {
    match pod.eviction {
        Eviction::Safe => true,
        Eviction::Refused | Eviction::OnCompletion => false,
        Eviction::LosesData | Eviction::Unstated => pod.owner.is_some(),
    }
}

/// A session on the node, from a view whose objects hold its pods and no others.
pub(super) fn on_node<'a>(mut judges: Judges<'a>, view: View<'a>, node: &Name) -> Option<String> {
    let by_pod = view.objects.pods.sorted().into_iter().find_map(|pod| judges.verdict(pod).session);
    let others = judges.sessions.iter().filter(|(on, _)| *on == node).map(|(_, session)| *session);
    by_pod.or(others.min_by_key(|session| session.name)).map(|session| session.to_string())
}
