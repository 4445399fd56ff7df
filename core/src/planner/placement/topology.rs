//! Where the pods are that affinity, anti-affinity and spread rules count: running and planned.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::cluster::{Cluster, Node, Role};
use crate::planner::survey::matching::{Traits, names_nodes};
use crate::pod::{PodShape, Rule, RuleKind};

/// The nodes among which a rule counts pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Domain<'a> {
    /// Those with this value of the topology key.
    Label(&'a str),
    /// Just the node of this name.
    Node(&'a str),
    /// Just a node to come: its pool, and its number there.
    Planned(usize, u64),
    /// Those that run a DaemonSet whose pods meet an affinity.
    WithDaemon,
}

/// A node, real or to come.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) traits: Traits<'a>,
    pub(crate) id: Domain<'a>,
}

impl<'a> Site<'a> {
    pub(crate) fn of(node: &'a Node) -> Self {
        Self { traits: Traits::of(node), id: Domain::Node(&node.name) }
    }

    /// Its domain under this rule of the pod's, if it has one.
    pub(crate) fn domain(&self, rule: &Rule, pod: &PodShape) -> Option<Domain<'a>> {
        if let RuleKind::Spread(spread) = rule.kind {
            let mut spreads = pod.rules.iter().filter(|it| matches!(it.kind, RuleKind::Spread(_)));
            if (spread.honors_affinity && self.traits.mismatch(pod).is_some())
                || (spread.honors_taints && self.traits.forbidding(pod).is_some())
                || spreads
                    .any(|it| it != rule && self.traits.label(&it.peers.topology_key).is_none())
            {
                return None;
            }
        }
        match rule.peers.is_per_node() {
            true => Some(self.id),
            false => self.traits.label(&rule.peers.topology_key).map(Domain::Label),
        }
    }
}

/// Whether a node's room does not already show what this rule allows.
pub(crate) fn needs_topology(rule: &Rule) -> bool {
    rule.kind != RuleKind::AntiAffinity || !rule.peers.is_per_node()
}

#[derive(Default)]
struct Residents<'a> {
    /// Each pod's node, and whether it is being deleted.
    running: Vec<(&'a Node, bool)>,
    planned: Vec<(Site<'a>, u64)>,
    /// The DaemonSets among them, whose pods come with a node.
    daemons: Vec<&'a PodShape>,
}

pub(crate) struct Topology<'a> {
    nodes: &'a [Node],
    /// By the name of their set.
    residents: FxHashMap<&'a str, Residents<'a>>,
    /// One node of each shape, and how many have it.
    kinds: Vec<(&'a Node, u64)>,
    /// The answers of [`domains`](Self::domains), by the address of the rule.
    domains: FxHashMap<*const Rule, (Vec<Domain<'a>>, u64)>,
}

impl<'a> Topology<'a> {
    /// Finds the pods that the rules of these pods count. With no such rule it costs nothing.
    pub(crate) fn new(cluster: &'a Cluster, pods: impl Iterator<Item = &'a PodShape>) -> Self {
        let rules = pods.flat_map(|pod| &pod.rules).filter(|rule| needs_topology(rule));
        let mut residents: FxHashMap<_, _> =
            rules.map(|rule| (&*rule.peers.name, Residents::default())).collect();
        for pod in &cluster.daemon_sets {
            for peers in &pod.member_of {
                if let Some(residents) = residents.get_mut(&*peers.name) {
                    residents.daemons.push(pod);
                }
            }
        }
        let mut kinds = FxHashMap::<_, (&Node, u64)>::default();
        let nodes = if residents.is_empty() { &[] } else { &cluster.nodes[..] };
        for node in nodes {
            kinds.entry(Arc::as_ptr(&node.shape)).or_insert((node, 0)).1 += 1;
            for pod in &node.pods {
                for peers in &pod.shape.member_of {
                    if let Some(residents) = residents.get_mut(&*peers.name) {
                        residents.running.push((node, pod.role == Role::Terminating));
                    }
                }
            }
        }
        Self {
            nodes,
            residents,
            kinds: kinds.into_values().collect(),
            domains: FxHashMap::default(),
        }
    }

    /// Whether some rule counts such a pod.
    pub(crate) fn counts(&self, pod: &PodShape) -> bool {
        pod.member_of.iter().any(|peers| self.residents.contains_key(&*peers.name))
    }

    /// The pods that this rule counts, node by node.
    pub(crate) fn residents(&self, rule: &Rule) -> impl Iterator<Item = (Site<'a>, u64)> {
        let all = self.residents.get(&*rule.peers.name).into_iter();
        let skips_deleted = matches!(rule.kind, RuleKind::Spread(_));
        all.flat_map(move |all| {
            let running =
                all.running.iter().filter(move |(_, deleted)| !(skips_deleted && *deleted));
            running.map(|(node, _)| (Site::of(node), 1)).chain(all.planned.iter().copied())
        })
    }

    /// The DaemonSets whose pods meet this rule, if it is an affinity.
    pub(crate) fn daemons(&self, rule: &Rule) -> Vec<&'a PodShape> {
        let all = self.residents.get(&*rule.peers.name).filter(|_| rule.kind == RuleKind::Affinity);
        all.map(|all| all.daemons.clone()).unwrap_or_default()
    }

    /// What the cluster's nodes give a spread: its domains by label, or else how many nodes it has.
    pub(crate) fn domains(&mut self, rule: &Rule, pod: &PodShape) -> &(Vec<Domain<'a>>, u64) {
        self.domains.entry(rule).or_insert_with(|| {
            let by_name = names_nodes(pod);
            let each = self.nodes.iter().take_while(|_| by_name).map(|node| (node, 1));
            let kinds = self.kinds.iter().copied().filter(|_| !by_name);
            let (mut labels, mut nodes) = (Vec::new(), 0);
            for (node, count) in each.chain(kinds) {
                match Site::of(node).domain(rule, pod) {
                    Some(label @ Domain::Label(_)) if !labels.contains(&label) => {
                        labels.push(label)
                    }
                    Some(Domain::Node(_)) => nodes += count,
                    _ => {}
                }
            }
            (labels, nodes)
        })
    }

    /// Notes pods that the plan puts on a node.
    pub(crate) fn plan(&mut self, pod: &PodShape, site: Site<'a>, count: u64) {
        for peers in &pod.member_of {
            if let Some(residents) = self.residents.get_mut(&*peers.name) {
                residents.planned.push((site, count));
            }
        }
    }

    /// Forgets the planned pods.
    pub(crate) fn clear(&mut self) {
        self.residents.values_mut().for_each(|residents| residents.planned.clear());
    }
}
