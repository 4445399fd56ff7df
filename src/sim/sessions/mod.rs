//! `simulate --sessions`: a trace as sessions that must not be cut short, on the simulated cluster.

mod arrivals;
mod buffer;
mod checks;
mod comparison;
mod replay;
mod summary;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use arrivals::Lengths;
pub(crate) use buffer::Buffer;
pub(crate) use checks::{check_size, trace_warnings};
pub(crate) use comparison::Comparison;
pub(super) use replay::Sample;
pub(crate) use summary::Summary;

use super::Model;
use super::cluster::Placement;

/// The fleet, its sessions and its group.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scenario {
    pub(crate) model: Model,
    /// fleetnode's `--hold`.
    pub(crate) hold: Duration,
    pub(crate) lengths: Lengths,
    pub(crate) placement: Placement,
    pub(crate) buffer: Buffer,
}
