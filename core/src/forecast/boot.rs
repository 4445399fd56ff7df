//! Times a group's instances from launch to a Ready node.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::timings::{LONGEST, Timings};
use crate::cloud::{Group, InstanceId};
use crate::cluster::Node;
use crate::planner::DEFAULT_BOOT_TIME;
use crate::time::{Monotonic, Now};

/// The most instances of one listing that are timed. Else a large raise would leave only its slowest.
const TIMED: usize = 5;
/// The shortest boot, in seconds.
const SHORTEST: u32 = 10;

/// One group's boots.
#[derive(Debug, Clone, Default)]
pub(super) struct Boots {
    pub(super) timings: Timings,
    /// When the group was last registered, in seconds since the epoch.
    pub(super) seen: i64,
    last: Option<Arc<Group>>,
    /// When capacity that has no instance yet was asked for, and how much, oldest first.
    /// The cloud lists an instance some time after that, and pods wait for that time too.
    asked: VecDeque<(Monotonic, u32)>,
    /// When each instance that is not yet Ready was launched, by provider ID.
    booting: FxHashMap<Arc<str>, Monotonic>,
}

impl Boots {
    pub(super) fn estimate(&self) -> Duration {
        self.timings.estimate(DEFAULT_BOOT_TIME)
    }

    pub(super) fn record(&mut self, seconds: u32) {
        self.timings.record(seconds.max(SHORTEST));
    }

    /// Notes the launches since the group was last seen.
    pub(super) fn see_group(&mut self, group: &Arc<Group>, now: Now) {
        self.seen = now.wall.as_second();
        let now = now.monotonic;
        // What is under way at first sight began at a time that is not known.
        let Some(last) = self.last.replace(Arc::clone(group)) else { return };
        if Arc::ptr_eq(&last, group) {
            return;
        }
        let before: FxHashSet<&InstanceId> = last.live().map(|instance| &instance.id).collect();
        // An instance that nobody waited for may be a whole refresh interval old when it is listed.
        let awaited = (last.missing() > 0).then_some(now);
        let new = group.live().filter(|instance| !before.contains(&instance.id));
        for (place, instance) in new.enumerate() {
            if let Some(launched) = self.take_ask().or(awaited).filter(|_| place < TIMED) {
                self.booting.insert(Arc::clone(&instance.provider_id), launched);
            }
        }
        // Time spent waiting for capacity is no boot time.
        let held_up = group.launch_failure.is_some() || group.launch_suspended;
        self.match_asks(if held_up { 0 } else { group.missing() }, now);
        self.booting.retain(|_, launched| now.since(*launched).as_secs() <= u64::from(LONGEST));
    }

    fn take_ask(&mut self) -> Option<Monotonic> {
        let (at, count) = self.asked.pop_front()?;
        if count > 1 {
            self.asked.push_front((at, count - 1));
        }
        Some(at)
    }

    /// Makes the asks add up to `missing`, cancelling the newest first.
    fn match_asks(&mut self, missing: u32, now: Monotonic) {
        let mut left = missing;
        self.asked.retain_mut(|(_, count)| {
            *count = left.min(*count);
            left -= *count;
            *count > 0
        });
        if left > 0 {
            self.asked.push_back((now, left));
        }
    }

    pub(super) fn is_booting(&self) -> bool {
        !self.booting.is_empty()
    }

    /// Ends the boots whose nodes are among `ready`, by provider ID.
    pub(super) fn see_nodes(&mut self, ready: &FxHashMap<&str, &Node>, now: Now) {
        let mut ended: Vec<(Monotonic, Monotonic)> = (self.booting)
            .extract_if(|id, _| ready.contains_key(&**id))
            .filter_map(|(id, launched)| {
                // The node's clock is trusted only where it is plausible.
                let stamped = now.past(ready.get(&*id)?.ready_changed);
                let ready_at = if stamped >= launched { stamped } else { now.monotonic };
                // One that was Ready when it was first listed tells nothing.
                (launched < now.monotonic).then_some((ready_at, launched))
            })
            .collect();
        ended.sort_unstable();
        for (ready_at, launched) in ended {
            self.record(u32::try_from(ready_at.since(launched).as_secs()).unwrap_or(u32::MAX));
        }
    }
}
