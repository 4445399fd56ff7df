//! Replica policies, with the arithmetic of Agones' FleetAutoscaler.
//!
//! A [`Policy`] is the block as users write it. [`Policy::compile`] checks it and gives [`Rules`],
//! which decide a replica count from a [`FleetState`] and a time.

mod buffer;
mod capacity;
mod compile;
mod cron;
mod order;
mod rules;
mod schedule;
mod spec;
mod state;
#[cfg(test)]
mod tests;
mod trigger;

pub use compile::Invalid;
pub use cron::Cron;
pub use order::{DeletionOrder, Direction, Priority, Scheduling};
pub use rules::{Answer, Bound, Decision, Entry, Outcome, PolicyError, Remote, Rules};
pub use spec::{
    ActivePeriod, Between, BufferPolicy, BufferSize, CapacityPolicy, Endpoint, FixedInterval,
    Policy, PolicyType, SchedulePolicy, Service, SyncSpec, SyncType, WasmPolicy, WasmSource,
};
pub use state::{FleetState, Server, Tallies, Tally, TallyKind};
pub use trigger::CronTrigger;

/// The most windows that one schedule or trigger reports ahead.
const WINDOWS: usize = 4;

/// The most changes that are looked at to find them: four hours of a line that fires every minute.
const LOOKAHEAD_STEPS: usize = 256;

/// A count that fits Kubernetes' `int32` replicas.
fn to_replicas(count: i128) -> u32 {
    u32::try_from(count.clamp(0, i32::MAX.into())).unwrap_or_default()
}

/// `dividend / divisor` rounded up, for a divisor above zero.
fn div_ceil(dividend: i128, divisor: i128) -> i128 {
    (dividend + divisor - 1).div_euclid(divisor)
}
