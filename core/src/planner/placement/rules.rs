//! How many more pods a node may take under their affinity, anti-affinity and spread rules.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pool::Pool;
use super::topology::{Domain, Site, Topology, needs_topology};
use crate::pod::{PodShape, Rule, RuleKind};

/// A node's domain under each rule.
pub(crate) type Domains<'a> = SmallVec<[Option<Domain<'a>>; 2]>;

/// One pod's rules, with the counts that kube-scheduler keeps for them.
pub(crate) struct Rules<'a> {
    pod: &'a PodShape,
    counters: Vec<Counter<'a>>,
}

struct Counter<'a> {
    rule: &'a Rule,
    /// Whether the pod itself is counted.
    counts_itself: bool,
    /// The pods of each domain. Of single nodes, only those that have any are listed.
    pods: FxHashMap<Domain<'a>, u64>,
    /// For a spread, how many domains have each count.
    levels: BTreeMap<u64, u64>,
    domains: u64,
    /// Domains that have no node yet, and whose groups are expected to deliver one.
    expected: Vec<Domain<'a>>,
    /// For an affinity, the DaemonSets that meet it wherever they run.
    daemons: Vec<&'a PodShape>,
}

impl<'a> Rules<'a> {
    pub(crate) fn new(
        pod: &'a PodShape,
        topology: &mut Topology<'a>,
        pools: &mut [Pool<'a>],
    ) -> Self {
        let rules = pod.rules.iter().filter(|rule| needs_topology(rule));
        Self { pod, counters: rules.map(|rule| Counter::new(rule, pod, topology, pools)).collect() }
    }

    pub(crate) fn domains(&self, site: &Site<'a>) -> Domains<'a> {
        let domain = |counter: &Counter<'a>| {
            let domain = site.domain(counter.rule, self.pod)?;
            let has_daemon = counter.daemons.iter().any(|daemon| site.traits.admits(daemon));
            Some(if has_daemon { Domain::WithDaemon } else { domain })
        };
        self.counters.iter().map(domain).collect()
    }

    /// How many pods may go to a node in these domains at once.
    pub(crate) fn allowance(&self, domains: &Domains<'a>) -> u64 {
        self.each(domains, false).map(|(_, pods)| pods).min().unwrap_or(u64::MAX)
    }

    /// Whether any node in the same zones and other shared domains may take a pod.
    pub(crate) fn allows_around(&self, domains: &Domains<'a>) -> bool {
        self.each(domains, false).all(|(rule, pods)| pods > 0 || rule.peers.is_per_node())
    }

    /// The rule that would keep the pod off a node to come in these domains.
    pub(crate) fn against_new(&self, domains: &Domains<'a>) -> Option<&'a Rule> {
        self.each(domains, true).find(|(_, pods)| *pods == 0).map(|(rule, _)| rule)
    }

    /// A figure that rises when a node that was too far ahead of the others may no longer be.
    pub(crate) fn level(&self) -> u64 {
        self.counters.iter().filter(|it| it.rule.peers.is_per_node()).map(Counter::least).sum()
    }

    pub(crate) fn add_pods(&mut self, domains: &Domains<'a>, count: u64) {
        for (counter, domain) in self.counters.iter_mut().zip(domains) {
            if let Some(domain) = domain.filter(|_| counter.counts_itself) {
                counter.add_pods(domain, count);
            }
        }
    }

    /// Takes in a node to come.
    pub(crate) fn add_node(&mut self, domains: &Domains<'a>) {
        for (counter, domain) in self.counters.iter_mut().zip(domains) {
            counter.expected.retain(|expected| Some(*expected) != *domain);
            domain.inspect(|domain| _ = counter.add_domain(*domain, 1));
        }
    }

    /// Keeps these domains' share of a spread for them, although they have no node yet.
    pub(crate) fn expect(&mut self, domains: &Domains<'a>) {
        for (counter, domain) in self.counters.iter_mut().zip(domains) {
            if let Some(domain @ Domain::Label(_)) = *domain
                && counter.add_domain(domain, 1)
            {
                counter.expected.push(domain);
            }
        }
    }

    /// Gives up on the expected domains, which the scheduler will never know. Says if there were any.
    pub(crate) fn expect_no_more(&mut self) -> bool {
        let mut any = false;
        for counter in &mut self.counters {
            while let Some(domain) = counter.expected.pop() {
                counter.pods.remove(&domain);
                counter.leave_level(0);
                counter.domains -= 1;
                any = true;
            }
        }
        any
    }

    fn each(&self, domains: &Domains<'a>, new: bool) -> impl Iterator<Item = (&'a Rule, u64)> {
        let counters = self.counters.iter().zip(domains);
        counters.map(move |(counter, domain)| (counter.rule, counter.allowance(*domain, new)))
    }
}

impl<'a> Counter<'a> {
    fn new(
        rule: &'a Rule,
        pod: &PodShape,
        topology: &mut Topology<'a>,
        pools: &mut [Pool<'a>],
    ) -> Self {
        let (pods, levels, expected) = Default::default();
        let counts_itself = pod.is_in(&rule.peers);
        let daemons = topology.daemons(rule);
        let mut counter = Self { rule, counts_itself, pods, levels, domains: 0, expected, daemons };
        if counter.is_spread() {
            let (labels, nodes) = topology.domains(rule, pod);
            labels.iter().for_each(|label| _ = counter.add_domain(*label, 1));
            counter.add_domain(Domain::Node(""), *nodes);
            for (site, nodes) in pools.iter_mut().flat_map(Pool::planned_nodes) {
                site.domain(rule, pod).inspect(|domain| _ = counter.add_domain(*domain, nodes));
            }
        }
        for (site, count) in topology.residents(rule) {
            site.domain(rule, pod).inspect(|domain| counter.add_pods(*domain, count));
        }
        counter
    }

    fn is_spread(&self) -> bool {
        matches!(self.rule.kind, RuleKind::Spread(_))
    }

    /// Adds so many empty nodes like the one in this domain. Says if a spread gained a domain.
    fn add_domain(&mut self, domain: Domain<'a>, nodes: u64) -> bool {
        let more = match domain {
            _ if !self.is_spread() || nodes == 0 => return false,
            Domain::Label(_) if self.pods.contains_key(&domain) => return false,
            Domain::Label(_) => {
                self.pods.insert(domain, 0);
                1
            }
            _ => nodes,
        };
        self.domains += more;
        *self.levels.entry(0).or_default() += more;
        true
    }

    fn add_pods(&mut self, domain: Domain<'a>, count: u64) {
        if matches!(domain, Domain::Label(_)) {
            self.add_domain(domain, 1);
        }
        let pods = self.pods.entry(domain).or_default();
        let before = std::mem::replace(pods, *pods + count);
        if self.is_spread() {
            self.leave_level(before);
            *self.levels.entry(before + count).or_default() += 1;
        }
    }

    fn leave_level(&mut self, level: u64) {
        match self.levels.get_mut(&level) {
            Some(domains) if *domains > 1 => *domains -= 1,
            _ => _ = self.levels.remove(&level),
        }
    }

    /// The count that a spread measures the skew from.
    fn least(&self) -> u64 {
        match self.rule.kind {
            RuleKind::Spread(spread) if self.domains >= spread.min_domains.into() => {
                self.levels.keys().next().copied().unwrap_or(0)
            }
            _ => 0,
        }
    }

    fn allowance(&self, domain: Option<Domain<'a>>, new_node: bool) -> u64 {
        let pods = domain.map(|domain| self.pods.get(&domain).copied().unwrap_or(0));
        let unless_counted = |count| if self.counts_itself { count } else { u64::MAX };
        match (self.rule.kind, pods) {
            _ if domain == Some(Domain::WithDaemon) => u64::MAX,
            (RuleKind::AntiAffinity, None) | (RuleKind::Affinity, Some(1..)) => u64::MAX,
            (RuleKind::AntiAffinity, Some(0)) => unless_counted(1),
            (RuleKind::Affinity, Some(0)) => u64::from(self.counts_itself && self.pods.is_empty()),
            (RuleKind::Spread(_), Some(0)) if new_node => 1,
            (RuleKind::Spread(spread), Some(pods)) => {
                let most = self.least() + u64::from(spread.max_skew);
                if pods > most { 0 } else { unless_counted(most - pods) }
            }
            _ => 0,
        }
    }
}
