//! First-fit packing by counts: equal nodes are one run, so the work does not grow with replicas.

use std::cmp::Reverse;

use crate::planner::survey::hosts::Host;
use crate::planner::survey::matching::Traits;
use crate::planner::survey::room::Room;
use crate::pod::PodShape;

/// Nodes with the same room left.
#[derive(Debug, Clone)]
pub(crate) struct Run<'a> {
    pub(crate) room: Room<'a>,
    pub(crate) nodes: u64,
    /// The number of the first, among the nodes in the order in which they came into use.
    pub(crate) first: u64,
    /// A real node's own labels and taints, where they are to be checked.
    pub(crate) traits: Option<Traits<'a>>,
    /// Whether pods could start on them now.
    pub(crate) ready: bool,
    /// Whether they hold a pod.
    pub(crate) used: bool,
}

impl<'a> Run<'a> {
    /// An occupied node as it stands.
    pub(crate) fn of(host: &Host<'a>) -> Self {
        let (room, traits) = (host.free.clone(), host.own_traits());
        Self { room, nodes: 1, first: 0, traits, ready: host.ready, used: true }
    }

    /// Empty nodes.
    pub(crate) fn empty(room: &Room<'a>, nodes: u64, ready: bool) -> Self {
        Self { room: room.clone(), nodes, first: 0, traits: None, ready, used: false }
    }

    /// How many of `count` such pods each node takes.
    fn fit(&self, pod: &PodShape, count: u64) -> u64 {
        match self.room.fit_up_to(pod, count) {
            fit if fit > 0 && self.traits.is_none_or(|traits| traits.admits(pod)) => fit,
            _ => 0,
        }
    }
}

/// How many pods found a node.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Filled {
    pub(crate) pods: u64,
    /// Those among them whose node is ready.
    pub(crate) ready: u64,
}

/// Nodes in the order in which they are filled.
#[derive(Debug, Clone, Default)]
pub(crate) struct Bins<'a> {
    runs: Vec<Run<'a>>,
    used: u64,
    /// No run has more CPU or more memory left than this.
    widest: (i64, i64),
}

impl<'a> Bins<'a> {
    /// These nodes, with space for as many runs again.
    pub(crate) fn of(runs: impl ExactSizeIterator<Item = Run<'a>>) -> Self {
        let mut bins = Self { runs: Vec::with_capacity(2 * runs.len()), ..Self::default() };
        runs.for_each(|run| bins.push(run));
        bins
    }

    /// The nodes that hold a pod.
    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    /// Adds nodes at the end.
    pub(crate) fn push(&mut self, mut run: Run<'a>) {
        run.first = self.used;
        self.used += if run.used { run.nodes } else { 0 };
        self.widest = widen(self.widest, &run.room);
        self.runs.push(run);
    }

    pub(crate) fn runs(&self) -> &[Run<'a>] {
        &self.runs
    }

    /// Makes one node of a run a run of its own. Answers its place; the others keep theirs.
    pub(crate) fn single_out(&mut self, at: usize) -> usize {
        let run = &mut self.runs[at];
        if run.nodes == 1 {
            return at;
        }
        let single = Run { nodes: 1, ..run.clone() };
        (run.first, run.nodes) = (run.first + 1, run.nodes - 1);
        self.runs.push(single);
        self.runs.len() - 1
    }

    /// Puts so many such pods on each node of a run.
    pub(crate) fn put(&mut self, at: usize, pod: &'a PodShape, count: u64) {
        self.runs[at].room.take(pod, count as i64);
    }

    /// Puts up to `count` such pods on the nodes that are there.
    pub(crate) fn fill(&mut self, pod: &'a PodShape, count: u64) -> Filled {
        let (mut filled, mut at) = (Filled::default(), 0);
        let (cpu, memory) = (pod.requests.cpu, pod.requests.memory);
        if cpu > self.widest.0 || memory > self.widest.1 {
            return filled;
        }
        while filled.pods < count {
            let Some(skipped) = self.runs[at..].iter().position(|run| run.room.has(cpu, memory))
            else {
                self.widest = self.runs.iter().fold((0, 0), |widest, run| widen(widest, &run.room));
                break;
            };
            self.fill_run(at + skipped, pod, count, &mut filled);
            at += skipped + 1;
        }
        filled
    }

    /// Adds as many of these empty nodes as `count` such pods need, and puts the pods on them.
    pub(crate) fn open(&mut self, mut run: Run<'a>, pod: &'a PodShape, count: u64) -> Filled {
        let mut filled = Filled::default();
        run.nodes = match run.fit(pod, count) {
            0 => 0,
            fit => count.div_ceil(fit).min(run.nodes),
        };
        if run.nodes > 0 {
            let first = self.runs.len();
            run.first = self.used;
            self.runs.push(run);
            let mut at = first;
            while filled.pods < count && at < self.runs.len() {
                self.fill_run(at, pod, count, &mut filled);
                self.widest = widen(self.widest, &self.runs[at].room);
                at += 1;
            }
        }
        filled
    }

    /// Packs pods largest first, adding nodes like `new_node`. Answers the nodes used, if all fit.
    pub(crate) fn pack(
        &mut self,
        pods: &mut [(&'a PodShape, u64)],
        new_node: &Room<'a>,
    ) -> Option<u64> {
        largest_first(pods, new_node);
        for &(pod, count) in pods.iter() {
            let left = count - self.fill(pod, count).pods;
            if left > 0 && self.open(Run::empty(new_node, left, false), pod, left).pods < left {
                return None;
            }
        }
        Some(self.used)
    }

    /// Fills as many nodes of one run as take the same number of pods; the rest become the next run.
    fn fill_run(&mut self, at: usize, pod: &'a PodShape, count: u64, filled: &mut Filled) {
        let left = count - filled.pods;
        let run = &mut self.runs[at];
        let each = run.fit(pod, left);
        if each == 0 {
            return;
        }
        let nodes = run.nodes.min(left / each);
        let rest = (nodes < run.nodes).then(|| Run {
            nodes: run.nodes - nodes,
            first: run.first + nodes,
            ..run.clone()
        });
        run.nodes = nodes;
        run.room.take(pod, each as i64);
        self.used += if run.used { 0 } else { nodes };
        run.used = true;
        filled.pods += nodes * each;
        filled.ready += if run.ready { nodes * each } else { 0 };
        if let Some(rest) = rest {
            self.runs.insert(at + 1, rest);
        }
    }
}

fn widen((cpu, memory): (i64, i64), room: &Room) -> (i64, i64) {
    (cpu.max(room.cpu), memory.max(room.memory))
}

/// Orders pods by how few fit a node, and then by nothing but their values.
fn largest_first(pods: &mut [(&PodShape, u64)], node: &Room) {
    if pods.len() > 1 {
        pods.sort_by_cached_key(|&(pod, _)| (node.fit(pod), Reverse(&pod.requests), pod));
    }
}
