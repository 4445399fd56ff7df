//! The right to write. Every change to the cloud or the cluster needs a [`Permit`], and only the
//! [`Gate`] makes one.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

/// One unbroken stretch of leadership. After any lapse, however short, the next term is another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u64);

impl Term {
    /// The term with this number.
    pub fn new(number: u64) -> Self {
        Self(number)
    }
}

/// Why nothing may be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum GateClosed {
    #[error("fleetnode runs with --dry-run and changes nothing")]
    DryRun,
    #[error("this replica of fleetnode is not the leader")]
    NotLeader,
}

type CurrentTerm = Arc<dyn Fn() -> Option<Term> + Send + Sync>;

/// The one place that knows of `--dry-run` and of leadership.
#[derive(Clone)]
pub struct Gate(Option<CurrentTerm>);

impl Gate {
    /// A gate that is open while `current_term` gives one. That must rest on a deadline and not
    /// on news of a failure, or a process that was suspended would wake up as the leader.
    pub fn new(current_term: impl Fn() -> Option<Term> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(current_term)))
    }

    /// A gate that is always open, where there can be no other writer.
    pub fn sole_writer() -> Self {
        Self::new(|| Some(Term(0)))
    }

    /// A gate that never opens.
    pub fn dry_run() -> Self {
        Self(None)
    }

    /// The right to write until the present term ends. Take it before the reads that the writes
    /// rest on, so that nothing is decided in one term and written in the next.
    pub fn permit(&self) -> Result<Permit, GateClosed> {
        let current_term = self.0.clone().ok_or(GateClosed::DryRun)?;
        Ok(Permit { term: current_term().ok_or(GateClosed::NotLeader)?, current_term })
    }
}

/// The right to write during one term.
#[derive(Clone)]
pub struct Permit {
    term: Term,
    current_term: CurrentTerm,
}

impl Permit {
    /// The term in which it was given.
    pub fn term(&self) -> Term {
        self.term
    }

    /// Fails once that term is over.
    pub fn check(&self) -> Result<(), GateClosed> {
        if (self.current_term)() == Some(self.term) { Ok(()) } else { Err(GateClosed::NotLeader) }
    }

    /// Drives a write for as long as the term lasts, and then drops it.
    ///
    /// A client may wait for credentials, a connection or its next batch before it sends, so the
    /// term is checked each time that the write could make progress. One that was already sent
    /// may still take effect.
    pub async fn send<T>(&self, write: impl Future<Output = T>) -> Result<T, GateClosed> {
        let mut write = pin!(write);
        std::future::poll_fn(|context| match self.check() {
            Ok(()) => write.as_mut().poll(context).map(Ok),
            Err(closed) => Poll::Ready(Err(closed)),
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    use std::task::{Context, Waker};

    use super::*;

    /// A gate whose term is the number; at 0 it does not lead.
    fn gate() -> (Gate, Arc<AtomicU64>) {
        let number = Arc::new(AtomicU64::new(1));
        let read = number.clone();
        (Gate::new(move || Some(read.load(SeqCst)).filter(|n| *n > 0).map(Term::new)), number)
    }

    #[test]
    fn a_permit_ends_with_its_term_although_the_lease_is_won_again() {
        let (gate, term) = gate();
        let permit = gate.permit().unwrap();
        assert_eq!(permit.check(), Ok(()));
        term.store(0, SeqCst);
        assert_eq!(gate.permit().err(), Some(GateClosed::NotLeader));
        term.store(2, SeqCst);
        assert_eq!(permit.check(), Err(GateClosed::NotLeader));
        assert_eq!(gate.permit().unwrap().check(), Ok(()));
        assert_eq!(Gate::dry_run().permit().err(), Some(GateClosed::DryRun));
    }

    #[test]
    fn a_write_that_was_waiting_when_the_term_ended_is_never_sent() {
        for (next_term, outcome) in [(1, Ok(())), (2, Err(GateClosed::NotLeader))] {
            let (gate, term) = gate();
            let (connected, sent) = (Cell::new(false), Cell::new(false));
            let write = std::future::poll_fn(|_| {
                sent.set(connected.get());
                if sent.get() { Poll::Ready(()) } else { Poll::Pending }
            });
            let permit = gate.permit().unwrap();
            let (mut sending, mut context) =
                (pin!(permit.send(write)), Context::from_waker(Waker::noop()));
            assert!(sending.as_mut().poll(&mut context).is_pending());
            term.store(next_term, SeqCst);
            connected.set(true);
            assert_eq!(sending.poll(&mut context), Poll::Ready(outcome));
            assert_eq!(sent.get(), outcome.is_ok());
        }
    }
}
