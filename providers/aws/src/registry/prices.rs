//! Reads the prices that the groups need, apart from refreshes, so that none waits for a price.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, CloudProvider};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::Registry;
use crate::api::Offer;
use crate::price;

const ON_DEMAND_LIFE: Duration = Duration::from_secs(12 * 3600);
const SPOT_LIFE: Duration = Duration::from_secs(3600);
/// How long a market is left alone after a passing failure, and after a denial.
const AFTER_FAILURE: Duration = Duration::from_secs(300);
const AFTER_DENIAL: Duration = Duration::from_secs(3600);
/// The least and the most time between two looks at what is due.
const LOOK: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
const AT_ONCE: usize = 4;

/// When to ask again in one market.
#[derive(Default)]
struct Schedule {
    due: BTreeMap<Offer, Instant>,
    paused_until: Option<Instant>,
}

impl Registry {
    /// Reads the groups' prices once. Each shows as it comes, so the caller may stop waiting.
    pub async fn read_prices(&self) {
        let [mut on_demand, mut spot] = <[Schedule; 2]>::default();
        tokio::join!(self.read_market(false, &mut on_demand), self.read_market(true, &mut spot));
    }

    /// Keeps the groups' prices up to date for as long as it is polled. A price that cannot be
    /// read stays as it was, or unknown.
    pub async fn follow_prices(&self) {
        let follow = |spot| async move {
            let mut schedule = Schedule::default();
            loop {
                let seen = self.version();
                self.read_market(spot, &mut schedule).await;
                sleep(LOOK.0).await;
                let _ = timeout(LOOK.1, self.changed(seen)).await;
            }
        };
        tokio::join!(follow(false), follow(true));
    }

    async fn read_market(&self, spot: bool, schedule: &mut Schedule) {
        let now = Instant::now();
        if schedule.paused_until.is_some_and(|until| now < until) {
            return;
        }
        let mut offers = self.needed_prices();
        offers.retain(|it| it.spot == spot && schedule.due.get(it).is_none_or(|due| *due <= now));
        let read = |offer| async move { (self.0.api.rates(&offer).await, offer) };
        let reads: Vec<_> = offers.into_iter().map(read).collect();
        let mut answers = stream::iter(reads).buffer_unordered(AT_ONCE);
        while let Some((answer, offer)) = answers.next().await {
            let life = if spot { SPOT_LIFE } else { ON_DEMAND_LIFE };
            match answer {
                Ok(rates) => {
                    schedule.due.insert(offer.clone(), now + life);
                    self.update(|state| {
                        state.prices.0.insert(offer, rates);
                        for name in Vec::from_iter(state.groups.keys().cloned()) {
                            state.edit(&name, |_| ());
                        }
                    });
                }
                Err(error) => {
                    tracing::debug!("no price for {}: {error}", offer.instance_type);
                    let pause = match error {
                        // These are about this one type, and the rest would fail for all.
                        CloudError::Refused(_) | CloudError::NotFound(_) => {
                            schedule.due.insert(offer, now + life);
                            continue;
                        }
                        CloudError::Denied(_) => AFTER_DENIAL,
                        _ => AFTER_FAILURE,
                    };
                    schedule.paused_until = Some(now + pause);
                    return;
                }
            }
        }
    }

    fn needed_prices(&self) -> BTreeSet<Offer> {
        let state = self.0.state.lock();
        let untagged =
            state.groups.values().filter(|it| !matches!(price::tagged(&it.view), Ok(Some(_))));
        untagged.flat_map(|entry| price::needed(&entry.asg, &entry.hardware)).collect()
    }
}
