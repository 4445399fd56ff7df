//! Which replica may write.

mod election;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use election::Candidacy;
pub(crate) use election::Election;

/// A cheap handle on this replica's standing.
#[derive(Clone)]
pub(crate) struct Leadership(Arc<Shared>);

struct Shared {
    elected: bool,
    /// When this replica must stop writing, unless its Lease has been renewed by then.
    until: Mutex<Option<Instant>>,
    leading: watch::Sender<bool>,
    /// The gRPC address of the other replica that holds the Lease.
    other: watch::Sender<Option<SocketAddr>>,
}

impl Leadership {
    /// Without an election, this replica always leads.
    pub(crate) fn new(elected: bool) -> Self {
        let (until, other) = Default::default();
        Self(Arc::new(Shared { elected, until, leading: watch::Sender::new(!elected), other }))
    }

    /// Whether this replica leads at this instant. It holds even if the process was suspended,
    /// since it rests on a deadline and not on news of a failure.
    pub(crate) fn is_leader(&self) -> bool {
        !self.0.elected || self.until().is_some_and(|until| Instant::now() < until)
    }

    /// Each gain and loss of leadership. Before a write, ask [`is_leader`](Self::is_leader).
    pub(crate) fn changes(&self) -> watch::Receiver<bool> {
        self.0.leading.subscribe()
    }

    /// Where to forward gRPC calls, if another replica leads.
    pub(crate) fn other(&self) -> Option<SocketAddr> {
        self.0.other.borrow().filter(|_| !self.is_leader())
    }

    /// Waits, for at most `patience`, until some replica leads.
    pub(crate) async fn settled(&self, patience: Duration) {
        let (mut leading, mut other) = (self.changes(), self.0.other.subscribe());
        tokio::select! {
            _ = leading.wait_for(|leading| *leading) => {}
            _ = other.wait_for(Option::is_some) => {}
            () = tokio::time::sleep(patience) => {}
        }
    }

    fn until(&self) -> Option<Instant> {
        *self.0.until.lock()
    }

    fn set(&self, until: Option<Instant>, other: Option<SocketAddr>) {
        // A lapse that nobody noticed is a change all the same.
        self.announce();
        *self.0.until.lock() = until;
        self.0.other.send_replace(other);
        self.announce();
    }

    fn announce(&self) {
        let leads = self.is_leader();
        if self.0.leading.send_if_modified(|led| std::mem::replace(led, leads) != leads) {
            tracing::info!("this replica {}", if leads { "now leads" } else { "no longer leads" });
        }
    }
}
