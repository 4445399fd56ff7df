//! Replicas that have had room for a long time and still do not run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::clock::Clock;
use crate::pod::PodShape;
use crate::time::after;

/// How long replicas may have room without running before they stop counting.
pub(super) const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// Where a fleet stands at one plan.
#[derive(Debug, Clone, Copy)]
pub(super) struct Progress {
    pub(super) decided: u64,
    /// Pods that have a node.
    pub(super) running: u64,
    /// Pods that exist, with a node or not.
    pub(super) created: u64,
}

/// What is known of one fleet's replicas that do not start.
#[derive(Debug, Clone)]
pub(super) struct Stall {
    shape: Arc<PodShape>,
    watched: Option<(Gap, Timestamp)>,
    given_up: Option<Gap>,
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
    pub(super) fn new(shape: &Arc<PodShape>) -> Self {
        Self { shape: Arc::clone(shape), watched: None, given_up: None }
    }

    /// How many decided replicas no longer count.
    pub(super) fn stuck(&mut self, shape: &Arc<PodShape>, at: Progress, clock: &mut Clock) -> u64 {
        if self.shape != *shape {
            *self = Self::new(shape);
        }
        self.watched.take_if(|(gap, _)| at.running >= gap.top);
        if let Some((gap, _)) =
            self.watched.take_if(|(_, since)| clock.witnessed(after(*since, PATIENCE)))
        {
            self.given_up = Some(gap);
        }
        // One more pod than ever before shows that whatever held the fleet back has given way.
        self.given_up.take_if(|gap| {
            gap.top = gap.top.min(at.decided);
            at.running > gap.running || at.created > gap.created || gap.top <= gap.running
        });
        self.given_up.map_or(0, |gap| gap.top - gap.running)
    }

    /// Notes how many of the replicas that still count have room on a ready node.
    pub(super) fn watch(&mut self, at: Progress, with_room: u64, clock: &mut Clock) {
        let stuck = self.given_up.map_or(0, |gap| gap.top - gap.running);
        let now =
            Gap { top: at.running + stuck + with_room, running: at.running, created: at.created };
        let lasting = self.watched.map(|(gap, since)| {
            let (running, created) = (gap.running.max(now.running), gap.created.max(now.created));
            (Gap { top: gap.top.min(now.top), running, created }, since)
        });
        self.watched = lasting
            .filter(|(gap, _)| gap.top > gap.running + stuck)
            .or((with_room > 0).then_some((now, clock.now)));
        if let Some((_, since)) = self.watched {
            clock.reached(after(since, PATIENCE));
        }
    }
}
