//! The free room of one node, and how many pods of a shape it takes.

use crate::pod::PodShape;
use crate::resources::Resources;

/// Every node has a disk, but a template seldom knows its size.
pub(super) const DISK: &str = "ephemeral-storage";

/// What is left of a node. An amount is negative where the node is overcommitted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Room<'a> {
    pub(super) cpu: i64,
    pub(super) memory: i64,
    pods: i64,
    /// Other resources, and for each claim minus what has been taken.
    other: Vec<(&'a str, i64)>,
}

/// How one resource or claim limits a pod.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limit<'a> {
    pub(super) name: &'a str,
    pub(super) takes: i64,
    pub(super) free: i64,
}

impl Limit<'_> {
    fn pods(&self) -> u64 {
        u64::try_from(self.free / self.takes).unwrap_or(0)
    }
}

impl<'a> Room<'a> {
    /// The room of a node with no pod at all.
    pub(super) fn new(offer: &'a Resources) -> Self {
        let other = offer.others().collect();
        Self { cpu: offer.cpu, memory: offer.memory, pods: offer.pods, other }
    }

    /// Adds the resources of `expected` that the node has yet to report.
    pub(super) fn expect(&mut self, expected: &'a Resources) {
        for (name, amount) in expected.others() {
            if self.get(name).is_none() {
                self.other.push((name, amount));
            }
        }
    }

    /// Leaves no more than `offer` has once `overhead` is taken from it.
    pub(super) fn reserve(&mut self, offer: &Resources, overhead: &Resources) {
        self.cpu = self.cpu.min(offer.cpu.saturating_sub(overhead.cpu));
        self.memory = self.memory.min(offer.memory.saturating_sub(overhead.memory));
        self.pods = self.pods.min(offer.pods.saturating_sub(overhead.pods));
    }

    /// How many such pods fit.
    pub(super) fn fit(&self, pod: &PodShape) -> u64 {
        let asks = &pod.requests;
        let lacks = |free: i64, takes: i64| takes > free && takes > 0;
        // Most answers are "none", and this finds them without a division.
        if lacks(self.cpu, asks.cpu) || lacks(self.memory, asks.memory) {
            return 0;
        }
        self.limits(pod).map(|limit| limit.pods()).fold(u32::MAX.into(), u64::min)
    }

    /// The resource or claim that runs out first.
    pub(super) fn tightest<'p>(&self, pod: &'p PodShape) -> Option<Limit<'p>> {
        self.limits(pod).min_by_key(Limit::pods)
    }

    /// Takes the room of `count` such pods; a negative count gives it back.
    pub(super) fn take(&mut self, pod: &'a PodShape, count: i64) {
        let less = |free: i64, takes: i64| free.saturating_sub(takes.saturating_mul(count));
        self.cpu = less(self.cpu, pod.requests.cpu);
        self.memory = less(self.memory, pod.requests.memory);
        self.pods = less(self.pods, pod.requests.pods);
        let claims = pod.claims.iter().map(|claim| (claim.name.as_str(), claim.takes.into()));
        for (name, takes) in pod.requests.others().chain(claims) {
            match self.other.iter_mut().find(|(key, _)| *key == name) {
                Some((_, free)) => *free = less(*free, takes),
                None if name == DISK => {}
                None => self.other.push((name, less(0, takes))),
            }
        }
    }

    fn get(&self, name: &str) -> Option<i64> {
        self.other.iter().find(|(key, _)| *key == name).map(|(_, free)| *free)
    }

    fn limits<'p>(&self, pod: &'p PodShape) -> impl Iterator<Item = Limit<'p>> {
        let asks = &pod.requests;
        let basic = [
            Limit { name: "cpu", takes: asks.cpu, free: self.cpu },
            Limit { name: "memory", takes: asks.memory, free: self.memory },
            Limit { name: "pods", takes: asks.pods, free: self.pods },
        ];
        let others = asks.others().map(|(name, takes)| {
            let unlisted = if name == DISK { i64::MAX } else { 0 };
            Limit { name, takes, free: self.get(name).unwrap_or(unlisted) }
        });
        let claims = pod.claims.iter().map(|claim| Limit {
            name: &claim.name,
            takes: claim.takes.into(),
            free: self.get(&claim.name).unwrap_or(0).saturating_add(claim.per_node.into()),
        });
        basic.into_iter().chain(others).chain(claims).filter(|limit| limit.takes > 0)
    }
}
