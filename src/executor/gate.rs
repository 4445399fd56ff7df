//! The one place that knows of `--dry-run` and of leadership. Every write passes through it.

use std::sync::Arc;

use fleetnode_core::cloud::CloudProvider;

use super::Refusal;
use super::access::{NodeAccess, Shelf};

/// Whether this process leads at this very moment.
pub(crate) type Leads = Arc<dyn Fn() -> bool + Send + Sync>;

/// The outside world, and the right to change it.
#[derive(Clone)]
pub(crate) struct Gate {
    pub(crate) cloud: Arc<dyn CloudProvider>,
    pub(crate) nodes: Arc<dyn NodeAccess>,
    pub(crate) shelf: Arc<dyn Shelf>,
    pub(crate) dry_run: bool,
    pub(crate) leads: Leads,
}

impl Gate {
    /// The gate itself, if a write may be made now. Call it for each write, just before it:
    /// leadership can end between two.
    pub(super) fn open(&self) -> Result<&Self, Refusal> {
        if self.dry_run {
            return Err(Refusal::DryRun);
        }
        if !(self.leads)() {
            return Err(Refusal::NotLeader);
        }
        Ok(self)
    }
}
