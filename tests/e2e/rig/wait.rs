//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Generous, because a loaded machine must not fail a test.
const PATIENCE: Duration = Duration::from_secs(180);

/// Asks until `probe` gives a value.
pub(crate) async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        pause(start).await;
    }
}

/// Asks until `probe` gives `want`; a failure shows what it last gave.
pub(crate) async fn eventually_eq<T: PartialEq<W> + Debug, W: Debug>(
    what: &str,
    want: W,
    mut probe: impl AsyncFnMut() -> T,
) {
    let start = Instant::now();
    loop {
        let got = probe().await;
        if got == want {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting: {what} is {got:?}, not {want:?}");
        pause(start).await;
    }
}

/// Checks that `probe` gives `want` all through `span`.
pub(crate) async fn stays<T: PartialEq<W> + Debug, W: Debug>(
    what: &str,
    want: W,
    span: Duration,
    mut probe: impl AsyncFnMut() -> T,
) {
    let start = Instant::now();
    loop {
        let last = start.elapsed() >= span;
        assert_eq!(probe().await, want, "{what}, after {:?}", start.elapsed());
        if last {
            return;
        }
        pause(start).await;
    }
}

/// Asks often at first, then seldom enough to leave the CPU to the servers.
async fn pause(start: Instant) {
    let span = (start.elapsed() / 5).clamp(Duration::from_millis(25), Duration::from_millis(500));
    tokio::time::sleep(span).await;
}
