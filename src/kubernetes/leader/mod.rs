//! Which replica may write, and in which term.

mod election;
mod elsewhere;
mod identity;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fleetnode_core::gate::Term;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use election::{Candidate, take};
pub(crate) use elsewhere::refuse_if_running_elsewhere;

/// A cheap handle on whether this replica leads. At first it does not.
#[derive(Clone, Default)]
pub(crate) struct Leadership(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    announced: watch::Sender<Option<Term>>,
    /// The gRPC address of the other replica that holds the Lease.
    other: watch::Sender<Option<SocketAddr>>,
}

#[derive(Default)]
struct State {
    terms: u64,
    /// When the latest term ends, unless the Lease is renewed first. `None` once it has ended.
    deadline: Option<Deadline>,
}

/// A moment on both clocks, reached when either says so: the monotonic one stands still while a
/// machine is suspended, and the wall clock can be set back.
#[derive(Clone, Copy)]
struct Deadline(Instant, SystemTime);

impl Deadline {
    fn after(span: Duration) -> Self {
        Self(Instant::now() + span, SystemTime::now() + span)
    }

    fn remaining(self) -> Option<Duration> {
        let monotonic = self.0.checked_duration_since(Instant::now())?;
        let wall = self.1.duration_since(SystemTime::now()).ok()?;
        Some(monotonic.min(wall)).filter(|left| !left.is_zero())
    }
}

impl State {
    /// A term that was once seen to be over stays over, whatever the wall clock does next.
    fn current(&mut self) -> Option<(Term, Duration)> {
        let left = self.deadline.and_then(Deadline::remaining);
        self.deadline = self.deadline.filter(|_| left.is_some());
        Some((Term::new(self.terms), left?))
    }
}

impl Leadership {
    /// One endless term, for a process that has no Lease to contend for.
    pub(crate) fn sole() -> Self {
        let leadership = Self::default();
        leadership.set_leading(true);
        leadership
    }

    /// Ends the term, and with `leading` starts an endless new one.
    pub(crate) fn set_leading(&self, leading: bool) {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        self.follow(None);
        if leading {
            self.lead(Deadline::after(CENTURY));
        }
    }

    /// The term at this instant. It rests on a deadline and not on news of a failure, so it is
    /// right even just after a suspension.
    pub(crate) fn term(&self) -> Option<Term> {
        self.0.state.lock().current().map(|(term, _)| term)
    }

    /// How long `term` is sure to last; `None` if it is over.
    fn remaining(&self, term: Term) -> Option<Duration> {
        self.0.state.lock().current().filter(|(now, _)| *now == term).map(|(_, left)| left)
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.term().is_some()
    }

    /// The start and end of each term. Before a write, ask [`term`](Self::term).
    pub(crate) fn terms(&self) -> watch::Receiver<Option<Term>> {
        self.0.announced.subscribe()
    }

    /// Where to forward gRPC calls, if another replica leads.
    pub(crate) fn other(&self) -> Option<SocketAddr> {
        let other = *self.0.other.borrow();
        other.filter(|_| !self.is_leader())
    }

    /// Waits, for at most `patience`, until some replica leads.
    pub(crate) async fn settled(&self, patience: Duration) {
        let (mut terms, mut other) = (self.terms(), self.0.other.subscribe());
        tokio::select! {
            _ = terms.wait_for(Option::is_some) => {}
            _ = other.wait_for(Option::is_some) => {}
            () = tokio::time::sleep(patience) => {}
        }
    }

    /// Extends the term, or starts the next if it has ended.
    fn lead(&self, until: Deadline) {
        {
            let mut state = self.0.state.lock();
            if state.current().is_none() {
                state.terms += 1;
            }
            state.deadline = Some(until);
        }
        self.0.other.send_replace(None);
        self.announce();
    }

    /// Ends the term.
    fn follow(&self, other: Option<SocketAddr>) {
        self.0.state.lock().deadline = None;
        self.0.other.send_replace(other);
        self.announce();
    }

    fn announce(&self) {
        self.0.announced.send_if_modified(|announced| {
            let term = self.term();
            std::mem::replace(announced, term) != term
        });
    }
}
