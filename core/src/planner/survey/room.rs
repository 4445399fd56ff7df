//! The free room of one node, and how many pods of a shape it takes.

use crate::pod::{PodShape, RuleKind};
use crate::resources::Resources;

/// Every node has a disk, but a template seldom knows its size.
pub(crate) const DISK: &str = "ephemeral-storage";

/// What is left of a node. An amount is negative where the node is overcommitted.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Room<'a> {
    pub(crate) cpu: i64,
    pub(crate) memory: i64,
    pods: i64,
    /// `None` where its size is not known.
    disk: Option<i64>,
    /// Other resources, claims, and the sets of pods that are counted node by node.
    other: Vec<Supply<'a>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Supply<'a> {
    name: &'a str,
    /// What the node offers, less what has been taken.
    free: i64,
    /// The pods that share the whole of it.
    sharers: i32,
    /// Whether the node says how much it has.
    offered: bool,
}

/// How one resource or claim limits a pod.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub(crate) name: &'a str,
    pub(crate) takes: i64,
    pub(crate) free: i64,
}

impl Limit<'_> {
    fn pods(&self) -> u64 {
        u64::try_from(self.free / self.takes).unwrap_or(0)
    }
}

impl<'a> Room<'a> {
    /// The room of a node with no pod at all.
    pub(crate) fn new(offer: &'a Resources) -> Self {
        let Resources { cpu, memory, pods, .. } = *offer;
        let mut room = Self { cpu, memory, pods, disk: None, other: Vec::new() };
        room.expect(offer);
        room
    }

    /// Adds the resources of `expected` that the node has yet to report.
    pub(crate) fn expect(&mut self, expected: &'a Resources) {
        for (name, amount) in expected.others() {
            if name == DISK {
                self.disk.get_or_insert(amount);
            } else if self.get(name).is_none() {
                self.other.push(Supply { name, free: amount, sharers: 0, offered: true });
            }
        }
    }

    /// Leaves no more than `offer` has once `overhead` is taken from it.
    pub(crate) fn reserve(&mut self, offer: &Resources, overhead: &Resources) {
        self.cpu = self.cpu.min(offer.cpu.saturating_sub(overhead.cpu));
        self.memory = self.memory.min(offer.memory.saturating_sub(overhead.memory));
        self.pods = self.pods.min(offer.pods.saturating_sub(overhead.pods));
    }

    /// Leaves no more of anything than `other` has.
    pub(crate) fn lower_to(&mut self, other: &Self) {
        self.cpu = self.cpu.min(other.cpu);
        self.memory = self.memory.min(other.memory);
        self.pods = self.pods.min(other.pods);
        self.disk = self.disk.map(|own| other.disk.map_or(own, |other| own.min(other)));
        for theirs in &other.other {
            let own = self.supply(theirs.name);
            (own.free, own.sharers) = (own.free.min(theirs.free), own.sharers.max(theirs.sharers));
        }
    }

    /// Takes any pod's disk to fit.
    pub(crate) fn forget_disk(&mut self) {
        self.disk = None;
    }

    /// Whether so much CPU and memory is free: the quick test that most nodes fail.
    pub(crate) fn has(&self, cpu: i64, memory: i64) -> bool {
        (cpu <= self.cpu.max(0)) & (memory <= self.memory.max(0))
    }

    /// How many such pods fit.
    pub(crate) fn fit(&self, pod: &PodShape) -> u64 {
        self.fit_up_to(pod, u32::MAX.into())
    }

    /// How many of `count` such pods fit.
    pub(crate) fn fit_up_to(&self, pod: &PodShape, count: u64) -> u64 {
        let mut fit = count;
        self.limits(pod, |limit| {
            // A product is far cheaper than a quotient, and most limits do not bind.
            if i128::from(limit.takes) * i128::from(fit) > limit.free.into() {
                fit = limit.pods();
            }
        });
        fit
    }

    /// The resource or claim that runs out first.
    pub(crate) fn tightest<'p>(&self, pod: &'p PodShape) -> Option<Limit<'p>> {
        let mut tightest: Option<Limit> = None;
        self.limits(pod, |limit| {
            if tightest.is_none_or(|other| limit.pods() < other.pods()) {
                tightest = Some(limit);
            }
        });
        tightest
    }

    /// Takes the room of `count` such pods; a negative count gives it back.
    pub(crate) fn take(&mut self, pod: &'a PodShape, count: i64) {
        let less = |free: i64, takes: i64| free.saturating_sub(takes.saturating_mul(count));
        self.cpu = less(self.cpu, pod.requests.cpu);
        self.memory = less(self.memory, pod.requests.memory);
        self.pods = less(self.pods, pod.requests.pods);
        for (name, takes) in pod.requests.others() {
            match name {
                DISK => self.disk = self.disk.map(|free| less(free, takes)),
                _ => {
                    let supply = self.supply(name);
                    supply.free = less(supply.free, takes);
                }
            }
        }
        for claim in &pod.claims {
            let supply = self.supply(&claim.name);
            supply.free = less(supply.free, claim.takes.into());
            if claim.takes == 0 {
                supply.sharers = supply.sharers.saturating_add(count.clamp(-1, 1) as i32);
            }
        }
        for peers in pod.member_of.iter().filter(|peers| peers.is_per_node()) {
            let supply = self.supply(&peers.name);
            supply.free = less(supply.free, 1);
        }
    }

    fn get(&self, name: &str) -> Option<Supply<'a>> {
        self.other.iter().find(|supply| supply.name == name).copied()
    }

    fn supply(&mut self, name: &'a str) -> &mut Supply<'a> {
        let at = self.other.iter().position(|supply| supply.name == name).unwrap_or_else(|| {
            self.other.push(Supply { name, ..Supply::default() });
            self.other.len() - 1
        });
        &mut self.other[at]
    }

    fn limits<'p>(&self, pod: &'p PodShape, mut visit: impl FnMut(Limit<'p>)) {
        let mut limit = |name, takes, free| {
            if takes > 0 {
                visit(Limit { name, takes, free });
            }
        };
        let asks = &pod.requests;
        limit("cpu", asks.cpu, self.cpu);
        limit("memory", asks.memory, self.memory);
        limit("pods", asks.pods, self.pods);
        for (name, takes) in asks.others() {
            let free = match name {
                DISK => self.disk.unwrap_or(i64::MAX),
                _ => self.get(name).map_or(0, |supply| supply.free),
            };
            limit(name, takes, free);
        }
        for claim in &pod.claims {
            let Supply { free, sharers, offered, .. } = self.get(&claim.name).unwrap_or_default();
            match claim.takes.into() {
                0 if free < 0 => limit(&claim.name, 1, 0),
                takes if sharers > 0 => limit(&claim.name, takes, 0),
                takes if offered => limit(&claim.name, takes, free),
                takes => limit(&claim.name, takes, free.saturating_add(claim.per_node.into())),
            }
        }
        for rule in pod
            .rules
            .iter()
            .filter(|it| it.kind == RuleKind::AntiAffinity && it.peers.is_per_node())
        {
            if self.get(&rule.peers.name).is_some_and(|peers| peers.free < 0) {
                limit(&rule.peers.name, 1, 0);
            } else if pod.is_in(&rule.peers) {
                limit(&rule.peers.name, 1, 1);
            }
        }
    }
}
