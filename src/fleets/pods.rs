//! Puts each pod on its node and in its fleet.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cluster::{self as planned, Cluster, PodKind, Role};
use fleetnode_core::demand::FleetRef;
use fleetnode_core::pod::PodShape;
use fleetnode_core::time::elapsed;
use rustc_hash::FxHashMap;

use super::draft::{Draft, Fleets};
use super::exclusive::Holders;
use super::kind::{Member, Verdict};
use super::sessions::{self, Judges};
use crate::kubernetes::slim::{Node, Pod, Target};
use crate::kubernetes::{LabelSet, Name, Objects, Revisions, SelectorIndex, Shapes, Template};

/// Fills in the cluster's nodes, pending pods and DaemonSets, and what each fleet's pods show.
pub(super) fn place<'s, 'a: 's>(
    fleets: &mut Fleets<'a>,
    mut judges: Judges<'a>,
    shapes: &mut Shapes<'s>,
    cluster: &mut Cluster,
) {
    let objects = fleets.objects;
    let nodes = objects.nodes.sorted();
    cluster.nodes = nodes.iter().map(|node| empty(node, shapes)).collect();
    let places: FxHashMap<&Name, usize> = nodes.iter().map(|node| &node.name).zip(0..).collect();

    let (mut sorter, holders) = (Sorter::new(fleets), Holders::new(objects));
    for pod in objects.pods.iter().filter(|pod| !pod.finished) {
        let node = match &pod.node {
            None if pod.daemon || pod.deleting => continue,
            None => None,
            // The pods of a node that is gone are as good as deleted.
            Some(name) => match places.get(name).and_then(|at| cluster.nodes.get_mut(*at)) {
                None => continue,
                node => node,
            },
        };
        let verdict = judges.verdict(pod);
        let mut sorted = sorter.sort(pod, &verdict, shapes);
        match node {
            Some(node) => {
                node.busy |= verdict.session.is_some();
                if let Some(retiring) = node.retiring.filter(|_| verdict.session.is_some()) {
                    node.unmarked |= sessions::mark(pod, &verdict) != Some(retiring.cause.as_str());
                }
                if sorted.kind == PodKind::Idle && got_past_the_taint(pod, node) {
                    (sorted.kind, sorted.pinned) = (PodKind::Blocker, true);
                }
                node.may_become_busy |= verdict.allocatable && !pod.deleting;
                node.pods.push(sorted);
            }
            // The scheduler does not see it yet.
            None if pod.gated => {}
            None if holders.keep_out(pod) => {
                let place = sorted.fleet.filter(|_| sorted.role == Role::Replica);
                if let Some(draft) = place.and_then(|at| sorter.fleets.drafts.get_mut(at as usize))
                {
                    draft.seen.kept_out += 1;
                }
            }
            None => cluster.pending.push(sorted),
        }
    }
    for (node, _) in &judges.sessions {
        if let Some(node) = places.get(node).and_then(|at| cluster.nodes.get_mut(*at)) {
            node.busy = true;
        }
    }
    cluster.daemon_sets = sorter.daemon_sets(objects, shapes);
    cluster.owners = sorter.owner_names;
}

/// Whether it was put on a closed node, as by `nodeName`. Its successor would be too, without end.
fn got_past_the_taint(pod: &Pod, node: &planned::Node) -> bool {
    const SCHEDULER_LAG: Duration = Duration::from_secs(30);
    let closed = node.retiring.map(|it| it.since).filter(|since| !since.is_zero());
    !pod.daemon
        && !pod.deleting
        && closed.is_some_and(|at| elapsed(at, pod.created) > SCHEDULER_LAG)
}

/// Finds the fleet of each pod that it is shown, as [`place`] does.
pub(super) fn fleet_finder<'f, 'a>(
    fleets: &'f mut Fleets<'a>,
) -> impl FnMut(&'a Pod, &Verdict<'a>) -> Option<Arc<FleetRef>> + use<'f, 'a> {
    let mut sorter = Sorter::new(fleets);
    move |pod, verdict| {
        let (place, _) = sorter.member(pod, verdict)?;
        Some(Arc::clone(&sorter.fleets.drafts.get(place)?.demand.fleet))
    }
}

fn empty<'s>(node: &'s Node, shapes: &mut Shapes<'s>) -> planned::Node {
    planned::Node {
        name: node.name.shared(),
        provider_id: node.provider_id.shared(),
        hostname: node.hostname.as_ref().map(Name::shared),
        shape: shapes.of_node(node),
        created: node.created,
        ready: node.ready,
        ready_changed: node.ready_changed,
        cordoned: node.cordoned,
        cordoned_by_controller: node.cordoned_by_controller,
        deleting: node.deleting,
        scale_down_disabled: node.scale_down_disabled,
        retiring: node.retiring,
        ..planned::Node::default()
    }
}

/// Finds each pod's fleet, role and shape, and remembers the answers that pods share.
struct Sorter<'f, 'a> {
    fleets: &'f mut Fleets<'a>,
    revisions: Revisions<'a>,
    selectors: SelectorIndex<'a, usize>,
    by_owner: FxHashMap<(&'a Name, &'a Target), Lineage>,
    by_labels: FxHashMap<(&'a Name, &'a LabelSet, bool), Option<usize>>,
    newest_daemons: FxHashMap<(&'a Name, &'a Name), &'a Pod>,
    /// The owners of pods of no fleet, and each one's place among those names.
    owner_names: Vec<Arc<str>>,
    owners: FxHashMap<(&'a Name, Option<&'a Target>), u32>,
}

/// Where a pod's chain of owners leads.
#[derive(Clone, Copy)]
enum Lineage {
    Fleet(usize),
    Elsewhere,
    /// To nothing that is known, so that only its labels can tell.
    Nowhere,
}

impl<'f, 'a> Sorter<'f, 'a> {
    fn new(fleets: &'f mut Fleets<'a>) -> Self {
        let revisions = Revisions::with(fleets.objects, fleets.context.from_files);
        let mut selectors = SelectorIndex::new();
        for (place, draft) in fleets.drafts.iter().enumerate() {
            if let Some(selector) = draft.selector {
                selectors.insert(draft.namespace, selector, place);
            }
        }
        Self {
            fleets,
            revisions,
            selectors,
            by_owner: FxHashMap::default(),
            by_labels: FxHashMap::default(),
            newest_daemons: FxHashMap::default(),
            owner_names: Vec::new(),
            owners: FxHashMap::default(),
        }
    }

    fn sort(&mut self, pod: &'a Pod, verdict: &Verdict<'a>, shapes: &mut Shapes) -> planned::Pod {
        let member = self.member(pod, verdict);
        let draft = member.and_then(|(place, _)| self.fleets.drafts.get_mut(place));
        let outdated = member.is_some_and(|(_, outdated)| outdated);
        let role = match &draft {
            _ if pod.daemon => Role::Daemon,
            _ if pod.deleting || verdict.ending => Role::Terminating,
            Some(draft) if outdated && !verdict.spared && !draft.keeps_outdated => Role::Outgoing,
            Some(_) => Role::Replica,
            None => Role::Other,
        };
        let shape = shapes.of_pod(pod, verdict.shape.as_ref().unwrap_or(&pod.shape));
        if let Some(draft) = draft {
            draft.seen.any = true;
            draft.seen.staying += u32::from(role != Role::Terminating);
            draft.seen.outgoing += u32::from(role == Role::Outgoing);
            draft.seen.gated += u32::from(role == Role::Replica && pod.gated);
            if role == Role::Replica && !outdated && !pod.unreadable {
                offer(draft, pod, &shape);
            }
        }
        planned::Pod {
            shape,
            fleet: member.and_then(|(place, _)| u32::try_from(place).ok()),
            owner: if member.is_none() && !pod.daemon { self.owner(pod) } else { 0 },
            role,
            kind: sessions::kind(pod, verdict),
            pinned: verdict.session.is_some()
                || verdict.pinned
                || !(sessions::is_evictable(pod) || pod.daemon),
            started: pod.started,
            unschedulable: pod.unschedulable && pod.node.is_none(),
            ready: verdict.ready && role != Role::Terminating && verdict.session.is_none(),
        }
    }

    fn owner(&mut self, pod: &'a Pod) -> u32 {
        let (namespace, objects) = (&pod.namespace, self.fleets.objects);
        *self.owners.entry((namespace, pod.owner.as_ref())).or_insert_with(|| {
            // People know a ReplicaSet by its Deployment.
            let above = |owner| objects.workload(namespace, owner)?.meta.owner.as_ref();
            self.owner_names.push(match pod.owner.as_ref().map(|it| above(it).unwrap_or(it)) {
                Some(Target { kind, name, .. }) => format!("{kind} {namespace}/{name}").into(),
                None => format!("no controller, in {namespace}").into(),
            });
            self.owner_names.len() as u32 - 1
        })
    }

    /// The pod's fleet, and whether it is of an older template.
    fn member(&mut self, pod: &'a Pod, verdict: &Verdict<'a>) -> Option<(usize, bool)> {
        match verdict.member {
            _ if pod.daemon => self.note_daemon(pod),
            Member::AsOwned => self.fleet_of(pod),
            Member::Of { fleet, outdated } => match self.lineage(&pod.namespace, fleet) {
                Lineage::Fleet(place) => Some((place, outdated)),
                Lineage::Elsewhere | Lineage::Nowhere => None,
            },
            Member::OfNone => None,
        }
    }

    fn lineage(&mut self, namespace: &'a Name, owner: &'a Target) -> Lineage {
        let trace = || trace(self.fleets, namespace, owner);
        *self.by_owner.entry((namespace, owner)).or_insert_with(trace)
    }

    /// The same by its owners, or else by its labels.
    fn fleet_of(&mut self, pod: &'a Pod) -> Option<(usize, bool)> {
        match pod.owner.as_ref().map_or(Lineage::Nowhere, |it| self.lineage(&pod.namespace, it)) {
            Lineage::Fleet(place) => Some((place, self.revisions.is_outdated(pod))),
            Lineage::Nowhere => {
                let place = self.fleet_by_labels(pod)?;
                let template = self.fleets.drafts.get(place)?.template.as_ref();
                let is_smaller = template.is_some_and(|template| asks_less(&pod.shape, template));
                Some((place, is_smaller && !pod.resized))
            }
            Lineage::Elsewhere => None,
        }
    }

    fn fleet_by_labels(&mut self, pod: &'a Pod) -> Option<usize> {
        if !self.selectors.covers(&pod.namespace) {
            return None;
        }
        // A chart's Jobs often carry the labels of its Deployment.
        let of_job = pod.owner.as_ref().is_some_and(|owner| &*owner.kind == "Job");
        *self.by_labels.entry((&pod.namespace, &pod.labels, of_job)).or_insert_with(|| {
            let may_own = |place: &usize| {
                let draft = self.fleets.drafts.get(*place);
                !of_job || draft.is_some_and(|draft| draft.runs_jobs)
            };
            self.selectors.matching(&pod.namespace, &pod.labels).into_iter().filter(may_own).min()
        })
    }

    fn note_daemon(&mut self, pod: &'a Pod) -> Option<(usize, bool)> {
        let key = (&pod.namespace, &pod.owner.as_ref()?.name);
        let newest = self.newest_daemons.entry(key).or_insert(pod);
        if is_newer(pod, newest) {
            *newest = pod;
        }
        None
    }

    /// Each DaemonSet's pod, with whatever admission added to its newest one.
    fn daemon_sets(&self, objects: &Objects, shapes: &mut Shapes) -> Vec<Arc<PodShape>> {
        let sets = objects.daemon_sets.sorted().into_iter().filter(|set| !set.meta.deleting);
        sets.map(|set| {
            let (namespace, shape, details) = (&set.meta.namespace, &set.template, &set.details);
            let sample = self.newest_daemons.get(&(namespace, &set.meta.name)).copied();
            shapes.next_pod(Template { namespace, shape, details, sample, sidecar: None })
        })
        .collect()
    }
}

/// Follows owners upwards to the first that is a fleet.
fn trace(fleets: &Fleets<'_>, namespace: &Name, owner: &Target) -> Lineage {
    const LONGEST_CHAIN: usize = 4;
    let above = |owner: &&Target| fleets.objects.workload(namespace, owner)?.meta.owner.as_ref();
    let mut chain = std::iter::successors(Some(owner), above).take(LONGEST_CHAIN);
    match chain.find_map(|owner| fleets.place(namespace, owner)) {
        Some(place) => Lineage::Fleet(place),
        None if fleets.objects.workload(namespace, owner).is_some() => Lineage::Elsewhere,
        None => Lineage::Nowhere,
    }
}

/// Makes the pod its fleet's model if it is the newest so far.
fn offer<'a>(draft: &mut Draft<'a>, pod: &'a Pod, shape: &Arc<PodShape>) {
    if draft.seen.newest.as_ref().is_none_or(|(newest, _)| is_newer(pod, newest)) {
        draft.seen.newest = Some((pod, Arc::clone(shape)));
    }
}

fn is_newer(pod: &Pod, than: &Pod) -> bool {
    (!pod.resized, pod.created, &pod.name) > (!than.resized, than.created, &than.name)
}

/// Whether it asks for less of any resource than `other` does.
fn asks_less(shape: &PodShape, other: &PodShape) -> bool {
    let mut larger = shape.requests.clone();
    larger.raise_to(&other.requests);
    larger != shape.requests
}
