//! Sessions that wait for a replica, run for their length, and end.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;

use super::fleet::Fleet;
use super::nodes::ReplicaId;

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    /// When each arrived, and how long it will run.
    waiting: VecDeque<(Timestamp, Duration)>,
    ends: BinaryHeap<Reverse<(Timestamp, ReplicaId)>>,
    pub(crate) started: u64,
    /// The sum of the waits of those that started.
    pub(crate) waited: Duration,
    /// Those whose node was taken away under them.
    pub(crate) cut_short: u64,
}

impl Sessions {
    pub(crate) fn waiting(&self) -> u32 {
        self.waiting.len() as u32
    }

    /// A session takes a Ready replica, or waits for one behind those that came before it.
    pub(super) fn arrive(&mut self, fleet: &mut Fleet, length: Duration) {
        self.waiting.push_back((fleet.now, length));
        self.serve(fleet);
    }

    /// Ends those whose time is up, each with its replica, and serves those that wait.
    pub(super) fn advance(&mut self, fleet: &mut Fleet) {
        while let Some(&Reverse((end, replica))) = self.ends.peek()
            && end <= fleet.now
        {
            self.ends.pop();
            fleet.delete(replica);
        }
        self.serve(fleet);
    }

    /// Starts a session on this very node, if it has room for one.
    #[cfg(test)]
    pub(super) fn start_on(&mut self, fleet: &mut Fleet, node: &str, length: Duration) {
        if let Some(replica) = fleet.allocate_on(node) {
            self.start(fleet.now, replica, length);
        }
    }

    fn serve(&mut self, fleet: &mut Fleet) {
        while let Some(&(arrived, length)) = self.waiting.front()
            && let Some(replica) = fleet.allocate()
        {
            self.waiting.pop_front();
            self.waited += elapsed(arrived, fleet.now);
            self.start(fleet.now, replica, length);
        }
    }

    fn start(&mut self, now: Timestamp, replica: ReplicaId, length: Duration) {
        self.started += 1;
        self.ends.push(Reverse((after(now, length), replica)));
    }
}
