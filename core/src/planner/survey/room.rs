//! The free room of one node, and how many pods of a shape it takes.

use smallvec::SmallVec;

use crate::pod::PodShape;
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
    /// Other resources, and for each claim minus what has been taken. Most nodes have one at most.
    other: SmallVec<[(&'a str, i64); 1]>,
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
        let mut room = Self { cpu, memory, pods, disk: None, other: SmallVec::new() };
        room.expect(offer);
        room
    }

    /// Adds the resources of `expected` that the node has yet to report.
    pub(crate) fn expect(&mut self, expected: &'a Resources) {
        for (name, amount) in expected.others() {
            if name == DISK {
                self.disk.get_or_insert(amount);
            } else if self.get(name).is_none() {
                self.other.push((name, amount));
            }
        }
    }

    /// Leaves no more than `offer` has once `overhead` is taken from it.
    pub(crate) fn reserve(&mut self, offer: &Resources, overhead: &Resources) {
        self.cpu = self.cpu.min(offer.cpu.saturating_sub(overhead.cpu));
        self.memory = self.memory.min(offer.memory.saturating_sub(overhead.memory));
        self.pods = self.pods.min(offer.pods.saturating_sub(overhead.pods));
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
        let mut take = |name, takes| match self.other.iter_mut().find(|(key, _)| *key == name) {
            Some((_, free)) => *free = less(*free, takes),
            None if name == DISK => self.disk = self.disk.map(|free| less(free, takes)),
            None => self.other.push((name, less(0, takes))),
        };
        pod.requests.others().for_each(|(name, takes)| take(name, takes));
        pod.claims.iter().for_each(|claim| take(claim.name.as_str(), claim.takes.into()));
    }

    fn get(&self, name: &str) -> Option<i64> {
        self.other.iter().find(|(key, _)| *key == name).map(|(_, free)| *free)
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
                _ => self.get(name).unwrap_or(0),
            };
            limit(name, takes, free);
        }
        for claim in &pod.claims {
            let free = self.get(&claim.name).unwrap_or(0).saturating_add(claim.per_node.into());
            limit(&claim.name, claim.takes.into(), free);
        }
    }
}
