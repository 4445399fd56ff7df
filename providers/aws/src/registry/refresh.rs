//! Refreshes and regenerations, and when each is due.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use fleetnode_core::cloud::{CloudError, CloudProvider, Group, InstanceState};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Registry;
use super::launches::Launches;
use super::state::{Moment, State};
use crate::api::Asg;

/// For this long after a write or a miss, and while a loss awaits confirmation, refreshes come
/// every [`FAST_INTERVAL`].
const FAST_PERIOD: Duration = Duration::from_secs(15);
const FAST_INTERVAL: Duration = Duration::from_secs(5);
/// The time between refreshes while instances boot or are missing.
const BOOT_INTERVAL: Duration = Duration::from_secs(10);
/// Each wait is up to twice as long with its jitter.
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LAST_BACKOFF: Duration = Duration::from_secs(60);
/// After this many intervals, `$Latest`, `$Default` and images' parameters are read again.
const ALIAS_INTERVALS: u32 = 3;
/// Keeps sums of times from overflowing.
const LONGEST_INTERVAL: Duration = Duration::from_secs(365 * 24 * 3600);

/// What decides when the next refresh is due.
#[derive(Default)]
pub(super) struct Pace {
    /// The usual time between refreshes, once they run in the background.
    pub(super) interval: Option<Duration>,
    last: Option<Instant>,
    hurry_until: Option<Instant>,
    failures: usize,
    retry_at: Option<Instant>,
}

impl Pace {
    pub(super) fn hurry(&mut self) {
        self.hurry_until = Some(Instant::now() + FAST_PERIOD);
    }

    pub(super) fn is_backing_off(&self) -> bool {
        self.retry_at.is_some_and(|at| Instant::now() < at)
    }

    /// `seed` is for the jitter.
    fn note(&mut self, succeeded: bool, seed: u64) {
        self.last = Some(Instant::now());
        self.failures = if succeeded { 0 } else { self.failures + 1 };
        self.retry_at = (!succeeded).then(|| Instant::now() + backoff(self.failures, seed));
    }
}

fn backoff(failures: usize, seed: u64) -> Duration {
    let waits = ExponentialBuilder::new()
        .with_min_delay(FIRST_BACKOFF)
        .with_max_delay(LAST_BACKOFF)
        .with_max_times(failures.min(16))
        .with_jitter()
        .with_jitter_seed(seed);
    waits.build().last().unwrap_or(LAST_BACKOFF)
}

impl State {
    fn refresh_due(&self, interval: Duration) -> Instant {
        let Some(last) = self.pace.last else { return Instant::now() };
        let changing = |group: &Group| {
            Launches::are_awaited(group)
                || group.instances.iter().any(|it| it.state == InstanceState::Pending)
        };
        let mut entries = self.groups.values();
        let gap = if self.pace.hurry_until.is_some_and(|until| last < until)
            || entries.clone().any(|entry| entry.losses.any())
        {
            FAST_INTERVAL
        } else if entries.any(|entry| entry.writes.await_listing() || changing(&entry.view)) {
            BOOT_INTERVAL
        } else {
            interval
        };
        last + gap.min(interval)
    }
}

impl Registry {
    /// Rebuilds everything, templates and the negative cache included, and swaps it in whole.
    ///
    /// If the groups cannot all be listed, none is added or dropped.
    pub async fn regenerate(&self) -> Result<(), CloudError> {
        self.rebuild().await.map(drop)
    }

    /// Refreshes and regenerates at these intervals until `shutdown`.
    ///
    /// A refresh comes sooner after a write or a miss and while instances boot, and later while
    /// AWS fails. Failures, and each new warning, are logged.
    pub async fn run(&self, refresh: Duration, regenerate: Duration, shutdown: CancellationToken) {
        let [refresh, regenerate] = [refresh, regenerate].map(|it| it.min(LONGEST_INTERVAL));
        self.0.state.lock().pace.interval = Some(refresh);
        shutdown.run_until_cancelled(self.keep_fresh(refresh, regenerate)).await;
    }

    async fn keep_fresh(&self, refresh: Duration, regenerate: Duration) {
        let mut regeneration = Instant::now() + regenerate;
        let mut told = BTreeSet::new();
        // Failures of the calls for details hold back only those calls, never the listing.
        let mut details = Pace::default();
        loop {
            self.log_new_warnings(&mut told);
            self.until_due(refresh, regeneration).await;
            let result = if Instant::now() >= regeneration {
                self.rebuild().await.inspect(|_| regeneration = Instant::now() + regenerate)
            } else if details.is_backing_off() {
                self.refresh_listing().await.map(|()| None)
            } else {
                self.refresh_all().await.inspect(|gap| details.note(gap.is_none(), self.seed()))
            };
            match result {
                Ok(None) => {}
                Ok(Some(error)) => tracing::warn!("some groups' details are out of date: {error}"),
                Err(error) => tracing::warn!("serving the groups as last read: {error}"),
            }
        }
    }

    /// Differs between processes, and yet repeats on a simulated clock.
    fn seed(&self) -> u64 {
        self.0.api.now().as_microsecond().unsigned_abs()
    }

    async fn until_due(&self, refresh: Duration, regeneration: Instant) {
        loop {
            let due = {
                let state = self.0.state.lock();
                state.pace.retry_at.unwrap_or_else(|| state.refresh_due(refresh).min(regeneration))
            };
            if due <= Instant::now() {
                return tokio::task::yield_now().await;
            }
            tokio::select! {
                biased;
                () = sleep_until(due) => {}
                () = self.0.wake.notified() => {}
            }
        }
    }

    fn log_new_warnings(&self, told: &mut BTreeSet<String>) {
        let mut current: BTreeSet<_> = self.warnings().into_iter().collect();
        for group in self.groups() {
            current.extend(group.faults().map(|fault| format!("group {}: {fault}", group.name)));
        }
        for warning in current.difference(told) {
            tracing::warn!("{}", warning.replace(char::is_control, " "));
        }
        *told = current;
    }

    /// Reruns discovery, and reads sizes and instances.
    pub(super) async fn refresh_listing(&self) -> Result<(), CloudError> {
        let (listing, began) = self.list().await?;
        self.update(|state| state.take_listing(listing, began));
        Ok(())
    }

    /// The listing and then the details. Returns the passing error, if any, that left some unread.
    pub(super) async fn refresh_all(&self) -> Result<Option<CloudError>, CloudError> {
        self.refresh_listing().await?;
        let (activities, templates) = tokio::join!(self.read_activities(), self.read_templates());
        self.read_rollouts().await;
        Ok(activities.and(templates).err())
    }

    async fn rebuild(&self) -> Result<Option<CloudError>, CloudError> {
        let (listing, began) = self.list().await?;
        let mut catalog = self.0.catalog.lock().await;
        catalog.expire();
        let templates = catalog.fill(&*self.0.api, &listing).await;
        self.update(|state| {
            state.misses.forget();
            state.take_listing(listing, began);
            state.take_hardware(&catalog);
        });
        drop(catalog);
        self.read_rollouts().await;
        Ok(self.read_activities().await.and(templates).err())
    }

    async fn list(&self) -> Result<(Vec<Asg>, Moment), CloudError> {
        let (began, filter, mut names) = {
            let mut state = self.0.state.lock();
            (state.now(), state.filter.clone(), state.named.keys().cloned().collect::<Vec<_>>())
        };
        let listing: Result<_, CloudError> = async {
            let mut listing = self.0.api.groups_tagged(&filter).await?;
            names.retain(|name| listing.iter().all(|asg| asg.group.name != *name));
            match self.0.api.groups_named(&names).await {
                Ok(named) => listing.extend(named),
                Err(error) => {
                    self.keep_partial(listing, began);
                    return Err(error);
                }
            }
            Ok(listing)
        }
        .await;
        self.update(|state| state.pace.note(listing.is_ok(), self.seed()));
        Ok((listing?, began))
    }

    /// Keeps what half a listing showed of known groups. Were a rise forgotten, a stale reply
    /// after it would pass for the truth, and a raise from that could lower the group.
    fn keep_partial(&self, listing: Vec<Asg>, began: Moment) {
        self.update(|state| {
            for asg in listing {
                let name = asg.group.name.clone();
                if state.groups.contains_key(&name) {
                    state.take_group(&name, Some(asg), began);
                }
            }
        });
    }

    async fn read_templates(&self) -> Result<(), CloudError> {
        let mut catalog = self.0.catalog.lock().await;
        let groups: Vec<_> = self.0.state.lock().groups.values().map(|it| it.asg.clone()).collect();
        if let Some(interval) = self.0.state.lock().pace.interval {
            catalog.expire_aliases(interval * ALIAS_INTERVALS, |_| true);
        }
        let filled = catalog.fill(&*self.0.api, &groups).await;
        self.update(|state| {
            state.take_hardware(&catalog);
            // A group at zero cannot grow until its template is read.
            if filled.is_err() {
                state.pace.hurry();
            }
        });
        filled
    }

    /// Reads the activities of the groups that lack instances, and of no others.
    async fn read_activities(&self) -> Result<(), CloudError> {
        let reads: Vec<_> =
            self.groups().into_iter().map(|it| self.read_activities_of(it)).collect();
        let mut results = stream::iter(reads).buffer_unordered(4);
        while let Some(result) = results.next().await {
            result?;
        }
        Ok(())
    }

    async fn read_activities_of(&self, group: Arc<Group>) -> Result<(), CloudError> {
        let (api, name) = (&self.0.api, &group.name);
        // A listing looks the same whether an instance was terminated, detached or left out.
        if group.instances.iter().any(|instance| instance.unconfirmed)
            && let Ok(ids) = lasting(api.terminated(name).await)?
        {
            self.update(|state| {
                let now = state.now().tick;
                state.edit(name, |entry| entry.terminated(ids, now));
            });
        }
        if Launches::are_awaited(&group) {
            let attempts = lasting(api.launches(name).await)?;
            self.update(|state| {
                state.edit(name, |entry| match attempts {
                    Ok(attempts) => entry.launches.observe(&attempts, &group.zones, api.now()),
                    Err(error) => {
                        let warning = format!("failed launches go unseen: {error}");
                        entry.launches.unreadable = Some(warning);
                    }
                });
            });
        }
        Ok(())
    }
}

/// Sets a passing error apart from an answer that asking again would not change.
fn lasting<T>(answer: Result<T, CloudError>) -> Result<Result<T, CloudError>, CloudError> {
    match answer {
        Err(error) if error.is_transient() => Err(error),
        answer => Ok(answer),
    }
}
