//! A sample pod for each fleet that has none: the last that it had, or that of a dry run.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::demand::FleetRef;
use futures::StreamExt;
use kube::Client;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::dry_run::dry_run;
use crate::kubernetes::slim::Pod;

/// How long the answer to a dry run stands, since webhooks change without a word.
const LIFE: Duration = Duration::from_secs(10 * 60);
/// The wait after a failure that may pass, and between looks for answers that have lapsed.
const RETRY: Duration = Duration::from_secs(60);
const AT_ONCE: usize = 4;

/// Reading it never waits for the API server: [`refresh`](Self::refresh) does the asking.
#[derive(Default)]
pub(crate) struct Samples {
    fleets: Mutex<FxHashMap<Arc<FleetRef>, Sample>>,
    wanted: Notify,
    refreshing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Sample {
    /// A hash of the template that it was made from.
    template: u64,
    pod: Option<Arc<Pod>>,
    /// When to make a dry run; never while the fleet has a pod.
    due: Option<Instant>,
}

impl Samples {
    /// Notes the fleet's newest pod, or gives a stand-in if it has none.
    pub(super) fn stand_in(
        &self,
        fleet: &Arc<FleetRef>,
        template: u64,
        newest: Option<&Pod>,
    ) -> Option<Arc<Pod>> {
        let mut fleets = self.fleets.lock();
        let sample = fleets.entry(Arc::clone(fleet)).or_default();
        if sample.template != template {
            *sample = Sample { template, ..Sample::default() };
        }
        let Some(newest) = newest else {
            if sample.due.is_none() {
                sample.due = Some(Instant::now());
                self.wanted.notify_one();
            }
            return sample.pod.clone();
        };
        if sample.due.take().is_some()
            || sample.pod.as_ref().is_none_or(|it| it.name != newest.name)
        {
            sample.pod = Some(Arc::new(Pod { node: None, owner: None, ..newest.clone() }));
        }
        None
    }

    /// Forgets all fleets but these.
    pub(crate) fn keep<'a>(&self, followed: impl ExactSizeIterator<Item = &'a Arc<FleetRef>>) {
        let mut fleets = self.fleets.lock();
        if fleets.len() > followed.len() {
            *fleets = followed.filter_map(|fleet| fleets.remove_entry(fleet)).collect();
        }
    }

    /// Keeps the samples fresh for ever, and calls `changed` whenever one changes.
    pub(crate) async fn run(&self, client: &Client, changed: impl Fn() + Sync) {
        loop {
            self.refresh(client, &changed).await;
            let _ = tokio::time::timeout(RETRY, self.wanted.notified()).await;
        }
    }

    /// Makes the dry runs that are due.
    pub(crate) async fn refresh(&self, client: &Client, changed: &(impl Fn() + Sync)) {
        let _alone = self.refreshing.lock().await;
        let now = Instant::now();
        let due: Vec<_> = (self.fleets.lock().iter())
            .filter(|(_, sample)| sample.due.is_some_and(|due| due <= now))
            .map(|(fleet, sample)| (Arc::clone(fleet), sample.template))
            .collect();
        let ask = |(fleet, template): (Arc<FleetRef>, u64)| async move {
            let answer = dry_run(client, &fleet).await;
            let mut fleets = self.fleets.lock();
            let current = |it: &&mut Sample| it.template == template && it.due.is_some();
            let Some(sample) = fleets.get_mut(&fleet).filter(current) else { return };
            let passing = answer.as_ref().is_err_and(|error| error.is_transient());
            sample.due = Some(Instant::now() + if passing { RETRY } else { LIFE });
            match answer {
                Ok(Some(pod)) => {
                    sample.pod = Some(Arc::new(pod));
                    changed();
                }
                Ok(None) => {}
                Err(error) => {
                    tracing::info!(%fleet, %error, "no dry run, so injected containers may be missed")
                }
            }
        };
        futures::stream::iter(due).for_each_concurrent(AT_ONCE, ask).await;
    }
}
