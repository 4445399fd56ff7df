//! What a group does with a floor: when its nodes come and go, who waits, and what it costs.

use std::collections::VecDeque;
use std::time::Duration;

use fleetnode_core::forecast::Level;
use fleetnode_core::planner::DEFAULT_BOOT_TIME;

use super::trace::STEP;

/// The simulated group, and fleetnode's setting.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Model {
    pub(crate) pods_per_node: u32,
    pub(crate) boot_time: Duration,
    pub(crate) unneeded_time: Duration,
    pub(crate) level: Level,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            pods_per_node: 16,
            boot_time: DEFAULT_BOOT_TIME,
            unneeded_time: Duration::from_secs(600),
            level: Level::default(),
        }
    }
}

/// What came of one strategy.
#[derive(Debug, Clone)]
pub(super) struct Outcome {
    /// The pods that ready nodes hold, at each step.
    pub(super) capacity: Vec<u32>,
    pub(super) wait_pod_hours: f64,
    pub(super) node_hours: f64,
}

impl Outcome {
    /// The replicas without a ready node, at each step.
    pub(super) fn waiting(&self, replicas: &[u32]) -> Vec<u32> {
        replicas.iter().zip(&self.capacity).map(|(want, room)| want.saturating_sub(*room)).collect()
    }
}

impl Model {
    pub(super) fn nodes_for(self, replicas: u32) -> u32 {
        replicas.div_ceil(self.pods_per_node)
    }

    pub(super) fn boot_steps(self) -> usize {
        steps(self.boot_time)
    }

    pub(super) fn replay(self, replicas: &[u32], floors: impl IntoIterator<Item = u32>) -> Outcome {
        let mut size = Window::new(steps(self.unneeded_time).max(1), |new, old| new >= old);
        // The newest go first, so the ready nodes are those that have stayed for a whole boot.
        let mut ready = Window::new(self.boot_steps() + 1, |new, old| new <= old);
        let mut capacity = Vec::with_capacity(replicas.len());
        let (mut waiting, mut nodes) = (0, 0);
        for (&replicas, floor) in replicas.iter().zip(floors) {
            let size = size.push(floor.max(self.nodes_for(replicas)));
            let room = ready.push(size).saturating_mul(self.pods_per_node);
            nodes += u64::from(size);
            waiting += u64::from(replicas.saturating_sub(room));
            capacity.push(room);
        }
        let hours = |steps: u64| steps as f64 * STEP as f64 / 3600.0;
        Outcome { capacity, wait_pod_hours: hours(waiting), node_hours: hours(nodes) }
    }
}

fn steps(span: Duration) -> usize {
    (span.as_secs_f64() / STEP as f64).ceil() as usize
}

/// The best of the last few values.
pub(super) struct Window {
    length: usize,
    beats: fn(u32, u32) -> bool,
    /// The values that no later one beats, each with its number.
    contenders: VecDeque<(usize, u32)>,
    count: usize,
}

impl Window {
    pub(super) fn new(length: usize, beats: fn(u32, u32) -> bool) -> Self {
        Self { length, beats, contenders: VecDeque::new(), count: 0 }
    }

    pub(super) fn push(&mut self, value: u32) -> u32 {
        self.count += 1;
        while self.contenders.pop_back_if(|(_, old)| (self.beats)(value, *old)).is_some() {}
        self.contenders.pop_front_if(|(number, _)| *number + self.length <= self.count);
        self.contenders.push_back((self.count, value));
        self.contenders.front().map_or(value, |(_, best)| *best)
    }
}
