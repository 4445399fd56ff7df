//! The real time, on both clocks.

use std::sync::LazyLock;

use fleetnode_core::time::Now;
use jiff::Timestamp;
use tokio::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn now() -> Now {
    Now::new(Timestamp::now(), START.elapsed())
}
