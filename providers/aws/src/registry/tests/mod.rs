//! The registry over a fake AWS, on paused time.

mod launches;
mod lookups;
mod losses;
mod notices;
mod outdated;
mod prices;
mod races;
mod upkeep;
mod writes;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, CloudProvider, Group, GroupName, TagFilter};
use fleetnode_core::gate::{Gate, Permit};
use tokio_util::sync::CancellationToken;

use super::Registry;
use super::confirm::CONFIRM_TIME;
use crate::fake::Fake;

/// The right to write, for as long as the test runs.
static PERMIT: LazyLock<Permit> = LazyLock::new(|| Gate::sole_writer().permit().unwrap());

struct World {
    aws: Arc<Fake>,
    registry: Registry,
}

impl World {
    /// `games` with i-1 and i-2 and `batch` with i-3, discovered and read.
    async fn new() -> Self {
        let aws = Arc::new(Fake::default());
        aws.lock().add("games", &["i-1", "i-2"]);
        aws.lock().add("batch", &["i-3"]);
        let registry = Registry::over(aws.clone());
        registry.discover(TagFilter::key("ours"));
        registry.refresh().await.unwrap();
        Self { aws, registry }
    }

    /// Starts the background task with the default intervals.
    fn run(&self) -> CancellationToken {
        let (registry, stop) = (self.registry.clone(), CancellationToken::new());
        let shutdown = stop.clone();
        tokio::spawn(async move { registry.run(seconds(60), seconds(3600), shutdown).await });
        stop
    }

    async fn owner(&self, id: &str) -> Option<String> {
        self.registry.find_for_instance(id).await.unwrap().map(|name| name.to_string())
    }

    fn games(&self) -> Arc<Group> {
        self.registry.group(&games()).unwrap()
    }

    async fn refresh(&self) {
        self.registry.refresh().await.unwrap();
    }

    /// Refreshes until what the listings lack is believed gone.
    async fn confirm(&self) {
        self.refresh().await;
        self.refresh().await;
        pass(CONFIRM_TIME.as_secs()).await;
        self.refresh().await;
    }

    /// From now on, listings show the groups as they are now.
    fn freeze(&self) {
        let mut account = self.aws.lock();
        account.stale = Some(account.groups.clone());
    }

    /// Starts a refresh whose listing is made now and lands after this many seconds.
    async fn slow_refresh(&self, delay: u64) {
        self.aws.lock().delay = seconds(delay);
        let registry = self.registry.clone();
        tokio::spawn(async move { registry.refresh().await });
        tokio::task::yield_now().await;
        self.aws.lock().delay = Duration::ZERO;
    }

    fn throttle(&self, call: &'static str) {
        self.aws.lock().failing.insert(call, CloudError::Throttled("Rate exceeded".to_owned()));
    }

    fn heal(&self) {
        self.aws.lock().failing.clear();
    }

    fn listings(&self) -> u64 {
        self.aws.count("list")
    }
}

fn games() -> GroupName {
    "games".into()
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

async fn pass(count: u64) {
    tokio::time::sleep(seconds(count)).await;
}
