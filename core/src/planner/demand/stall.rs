//! Replicas that have had room for a long time and still do not run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::pod_set::{Owner, PodSet, Progress};
use crate::planner::clock::Clock;
use crate::pod::PodShape;
use crate::time::Monotonic;

/// How long replicas may have room without running before they stop counting.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// The most arrivals of room that are timed apart.
const STEPS: usize = 32;

/// A timer for each pod set that has room and does not use it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stalls(FxHashMap<Owner, Stall>);

impl Stalls {
    /// How many of the set's decided replicas no longer count.
    pub(crate) fn stuck(&mut self, set: &PodSet, clock: &mut Clock) -> u64 {
        let stall = if self.0.is_empty() { None } else { self.0.get_mut(&set.owner()) };
        stall.map_or(0, |stall| stall.stuck(set.shape, set.progress(), clock))
    }

    /// Takes in how the sets were placed.
    pub(crate) fn watch(&mut self, sets: &[PodSet], clock: &mut Clock) {
        let mut old = std::mem::take(&mut self.0);
        for set in sets.iter().filter(|set| set.placed.with_room > 0 || set.stuck > 0) {
            let owner = set.owner();
            let mut stall = old.remove(&owner).unwrap_or_else(|| Stall::new(set.shape));
            stall.watch(set.progress(), set.placed.with_room, clock);
            self.0.insert(owner, stall);
        }
    }
}

/// What is known of one fleet's replicas that do not start.
#[derive(Debug, Clone)]
struct Stall {
    shape: Arc<PodShape>,
    /// Nodes arrive one by one: each entry reaches higher than the one before, and is younger.
    watched: VecDeque<(Gap, Monotonic)>,
    given_up: Option<Gap>,
    created: u64,
}

/// Numbering a fleet's replicas from 1, those above `running` up to `top`.
///
/// Counting by number tells a fleet that is stuck from one that always has a few pods to come,
/// because it grows or replaces them.
#[derive(Debug, Clone, Copy)]
struct Gap {
    top: u64,
    /// The most pods that ran at once.
    running: u64,
    /// The most pods that existed at once.
    created: u64,
}

impl Stall {
    fn new(shape: &Arc<PodShape>) -> Self {
        Self { shape: Arc::clone(shape), watched: VecDeque::new(), given_up: None, created: 0 }
    }

    /// How many decided replicas no longer count.
    fn stuck(&mut self, shape: &Arc<PodShape>, at: Progress, clock: &mut Clock) -> u64 {
        // Pods of no fleet never count as running; their progress is that fewer are waiting.
        if self.shape != *shape || (at.running == 0 && at.created < self.created) {
            *self = Self::new(shape);
        }
        self.watched.retain(|(gap, _)| at.running < gap.top);
        while let Some((gap, _)) =
            self.watched.pop_front_if(|(_, since)| clock.witnessed(since.after(PATIENCE)))
        {
            self.given_up = Some(gap);
        }
        // One more pod than ever before shows that whatever held the fleet back has given way.
        self.given_up.take_if(|gap| {
            gap.top = gap.top.min(at.decided);
            at.running > gap.running || at.created > gap.created || gap.top <= gap.running
        });
        self.count()
    }

    /// Notes how many of the replicas that still count have room on a ready node.
    fn watch(&mut self, at: Progress, with_room: u64, clock: &mut Clock) {
        let stuck = self.count();
        let Progress { running, created, .. } = at;
        let top = running + stuck + with_room;
        let mut below = 0;
        self.watched.retain_mut(|(gap, _)| {
            gap.top = gap.top.min(top);
            gap.running = gap.running.max(running);
            gap.created = gap.created.max(created);
            let adds = gap.top > below.max(gap.running + stuck);
            below = if adds { gap.top } else { below };
            adds
        });
        if with_room > 0 && top > below {
            self.watched.truncate(STEPS - 1);
            self.watched.push_back((Gap { top, running, created }, clock.now.monotonic));
        }
        if let Some((_, since)) = self.watched.front() {
            clock.reached(since.after(PATIENCE));
        }
        self.created = created;
    }

    fn count(&self) -> u64 {
        self.given_up.map_or(0, |gap| gap.top - gap.running)
    }
}
