//! One process's hold on the world: its Lease, its clock, and whether it runs at all.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;
use std::time::Duration;

use fleetnode_core::cloud::GroupName;
use fleetnode_core::gate::{Gate, Term};
use fleetnode_core::time::Now;
use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::aws::Shown;
use super::world::{Sabotage, World, up_to};

/// A term ends this long after the last renewal, and another may begin after [`LEASE_DURATION`].
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const LEASE_DURATION: Duration = Duration::from_secs(15);
const LONGEST_SUSPENSION: Duration = Duration::from_secs(60);

pub(super) struct Link {
    pub(super) world: Arc<World>,
    pub(super) id: u32,
    pub(super) started: Instant,
    pub(super) killed: CancellationToken,
    pub(super) state: Mutex<LinkState>,
}

#[derive(Default)]
pub(super) struct LinkState {
    /// Its latest term.
    term: Option<Term>,
    /// Its last renewal of that term, if it has stopped renewing.
    renewed: Option<Instant>,
    suspended_until: Option<Instant>,
    pub(super) clock_error: SignedDuration,
    /// The latest term in which it read the records.
    pub(super) loaded: Option<Term>,
    pub(super) shown: BTreeMap<GroupName, Shown>,
}

impl Link {
    pub(super) fn new(world: Arc<World>, id: u32) -> Self {
        let clock_error = world.faults.lock().clock_error;
        let state = Mutex::new(LinkState { clock_error, ..Default::default() });
        Self { world, id, started: Instant::now(), killed: CancellationToken::new(), state }
    }

    /// What its clocks show.
    pub(super) fn now(&self) -> Now {
        Now::new(self.world.now() + self.state.lock().clock_error, self.started.elapsed())
    }

    /// The term in which it leads at this instant.
    pub(super) fn term(&self) -> Option<Term> {
        let state = self.state.lock();
        state.term.filter(|_| state.renewed.is_none_or(|at| at.elapsed() < RENEW_DEADLINE))
    }

    pub(super) fn gate(self: &Arc<Self>) -> Gate {
        let link = self.clone();
        Gate::new(move || match link.world.sabotage {
            Sabotage::EndlessTerms => link.state.lock().term,
            _ => link.term(),
        })
    }

    /// Whether nobody may take the Lease yet.
    pub(super) fn holds_lease(&self) -> bool {
        let state = self.state.lock();
        state.term.is_some() && state.renewed.is_none_or(|at| at.elapsed() < LEASE_DURATION)
    }

    /// Whether it leads, and goes on renewing.
    pub(super) fn renews(&self) -> bool {
        let state = self.state.lock();
        state.term.is_some() && state.renewed.is_none()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.killed.is_cancelled() && self.suspension().is_none()
    }

    pub(super) fn begin_term(&self, term: Term) {
        tracing::info!("process {} leads", self.id);
        let mut state = self.state.lock();
        (state.term, state.renewed) = (Some(term), None);
    }

    /// Ends the process. Its Lease runs out.
    pub(super) fn stop(&self) {
        self.killed.cancel();
        self.state.lock().renewed.get_or_insert_with(Instant::now);
    }

    /// Kills or suspends the process, or cuts it off from its Lease.
    pub(super) fn interrupt(&self) {
        // The leader then holds the only copy of the records, and nothing could outlive its loss.
        if self.world.faults.lock().records_deleted {
            return;
        }
        let (mut state, now) = (self.state.lock(), Instant::now());
        match fastrand::u32(0..4) {
            0 => {
                tracing::info!("process {} is killed", self.id);
                self.killed.cancel();
            }
            1 => tracing::info!("process {} cannot renew", self.id),
            _ => {
                let span = up_to(LONGEST_SUSPENSION);
                tracing::info!("process {} is suspended for {span:?}", self.id);
                state.suspended_until = Some(now + span);
                if span < RENEW_DEADLINE {
                    return;
                }
            }
        }
        state.renewed.get_or_insert(now);
    }

    /// Now and then, that happens in the middle of a call.
    pub(super) fn maybe_interrupt(&self) {
        if self.world.fault() && fastrand::u32(0..8) == 0 {
            self.interrupt();
        }
    }

    /// Runs a task of the process: not while that is suspended, and not after it is killed.
    pub(super) fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let link = self.clone();
        tokio::spawn(async move {
            let (mut task, mut waking) = (pin!(task), pin!(sleep_until(link.started)));
            let run = std::future::poll_fn(|context| {
                if let Some(until) = link.suspension() {
                    waking.as_mut().reset(until);
                    ready!(waking.as_mut().poll(context));
                }
                task.as_mut().poll(context)
            });
            link.killed.run_until_cancelled(run).await
        })
    }

    fn suspension(&self) -> Option<Instant> {
        self.state.lock().suspended_until.filter(|until| Instant::now() < *until)
    }
}
