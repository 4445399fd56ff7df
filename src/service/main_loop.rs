//! The loop of `run`: plan when something changes or a plan said to, and hand the plan on.

use std::time::Duration;

use fleetnode_core::gate::{Permit, Term};
use fleetnode_core::planner::{Reason, Settings, Unplaced};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::dispatch::Dispatch;
use super::freeze::Freeze;
use super::{Engine, PlanView, Planning, saved};
use crate::failure::Failure;
use crate::fleets::Watches;
use crate::kubernetes::leader::Leadership;
use crate::kubernetes::store::Store;
use crate::output::plain;

/// A cluster that never stops changing is planned with pauses of this many times the last plan's
/// cost, within these bounds. That keeps planning to a fifth of a core.
const REST_FACTOR: u32 = 4;
const REST: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));

/// What was learned is stored this often for each so many bytes of it, to spare etcd.
const SAVE_EVERY: Duration = Duration::from_secs(60);
const SAVE_BYTES: usize = 50_000;

pub(crate) struct Service {
    pub(crate) engine: Engine,
    pub(crate) watches: Watches,
    pub(crate) store: Store,
    pub(crate) settings: Settings,
    pub(crate) leadership: Leadership,
}

impl Service {
    /// Runs until `stop`, and returns once the changes that it began are done.
    pub(crate) async fn run(self, stop: CancellationToken) -> Result<(), Failure> {
        let mut planning = Planning::new(self.settings.clone());
        let (mut terms, mut term) = (self.leadership.terms(), self.leadership.term());
        let start = async {
            let restore = saved::restore(&self.store, &mut planning);
            tokio::join!(self.watches.loaded(), restore, self.engine.executor.keep_records())
        };
        let mut restored = match stop.run_until_cancelled(start).await {
            Some((loaded, restored, ())) if !stop.is_cancelled() => loaded.map(|()| restored)?,
            _ => return Ok(()),
        };

        let mut dispatch = Dispatch::new(self.engine.clone());
        let mut saving = Saving::new(self.store.clone());
        let mut freeze = Freeze::default();
        let mut changes = self.watches.changes();
        while !stop.is_cancelled() {
            // Another replica may have written since the last term, so each starts as a process does.
            terms.mark_unchanged();
            let current = self.leadership.term();
            if std::mem::replace(&mut term, current) != current {
                planning.unsettle();
                let adopt = saved::adopt_boot_times(&self.store, &mut planning);
                tokio::join!(self.engine.executor.keep_records(), adopt);
            }
            changes.mark_unchanged();
            let (cloud, started) = (self.engine.cloud().clone(), Instant::now());
            let seen = cloud.version();
            let view = tokio::task::block_in_place(|| self.plan(&mut planning, &mut freeze));
            let wake = view.plan.wake_in().and_then(|span| started.checked_add(span));
            if self.engine.view().is_some_and(|last| grew_to_a_limit(&last, &view)) {
                saving.due = started;
            }
            dispatch.publish(view);
            sleep((started.elapsed() * REST_FACTOR).clamp(REST.0, REST.1)).await;
            loop {
                tokio::select! {
                    () = stop.cancelled() => {}
                    Ok(()) = changes.changed() => {}
                    () = cloud.changed(seen) => {}
                    () = tokio::time::sleep_until(wake.unwrap_or(started)), if wake.is_some() => {}
                    Ok(()) = terms.changed() => {}
                    () = tokio::time::sleep_until(saving.due) => {
                        restored = restored || saved::restore(&self.store, &mut planning).await;
                        saving.start(&planning, self.permit(term).filter(|_| restored)).await;
                        // Storing is no reason to plan again.
                        continue;
                    }
                }
                break;
            }
        }
        saving.start(&planning, self.permit(term).filter(|_| restored)).await;
        tokio::join!(dispatch.finish(), saving.finish());
        Ok(())
    }

    /// A permit, unless a term has begun that the loop has not caught up with.
    fn permit(&self, term: Option<Term>) -> Option<Permit> {
        self.engine.gate().permit().ok().filter(|permit| Some(permit.term()) == term)
    }

    fn plan(&self, planning: &mut Planning, freeze: &mut Freeze) -> PlanView {
        let (now, groups) = (crate::clock::now(), self.engine.executor.groups());
        let (last, fresh) = (self.engine.view(), self.watches.cluster(&groups, now.wall));
        let before = last.as_ref().map(|last| &last.cluster);
        let cluster = freeze.view(fresh, self.watches.pods_are_live(), before, now);
        let view = planning.plan(cluster, groups, now);
        log_news(last.as_deref(), &view);
        view
    }
}

/// Whether a group has just used up its limit on growth, which a crash must not give back.
fn grew_to_a_limit(last: &PlanView, next: &PlanView) -> bool {
    next.plan.groups.iter().any(|plan| {
        matches!(plan.reasons.last(), Some(Reason::Growth { .. }))
            && last.group_plan(&plan.name).is_some_and(|before| before.desired < plan.desired)
    })
}

/// Logs the floors that moved, and warnings when they first appear.
fn log_news(last: Option<&PlanView>, next: &PlanView) {
    if last.is_none() {
        let (groups, fleets) = (next.groups.len(), next.cluster.fleets.len());
        tracing::info!(groups, fleets, "ready");
    }
    match (last.is_some_and(|last| last.cluster.stale), next.cluster.stale) {
        (false, true) => tracing::warn!("lost the API server; no floor falls until it is back"),
        (true, false) => tracing::info!("the API server is back"),
        _ => {}
    }
    let known: rustc_hash::FxHashSet<_> =
        last.iter().flat_map(|last| &last.plan.warnings).collect();
    for warning in next.plan.warnings.iter().filter(|warning| !known.contains(warning)) {
        tracing::warn!("{}", plain(warning));
    }
    for Unplaced { fleet, replicas, reason, .. } in
        next.plan.newly_unplaced(last.map(|it| &*it.plan))
    {
        let line = plain(&format!("no node is bought for {replicas} of {fleet}: {reason}"));
        tracing::warn!(fleet, "{line}");
    }
    for plan in &next.plan.groups {
        let (group, before) =
            (plan.name.as_str(), last.and_then(|last| last.group_plan(&plan.name)));
        if before.is_none_or(|before| before.floor != plan.floor) {
            let why = plain(&plan.reasons.to_string());
            tracing::info!(
                group,
                floor = plan.floor,
                "the floor of {group} is {}: {why}",
                plan.floor
            );
        }
        let fresh =
            |warning: &&String| before.is_none_or(|before| !before.warnings.contains(warning));
        for warning in plan.warnings.iter().filter(fresh) {
            tracing::warn!(group, "{}", plain(warning));
        }
    }
}

/// Stores what was learned in the background, and only when it changed.
struct Saving {
    store: Store,
    due: Instant,
    /// The latest write, which yields what the cluster then holds.
    task: Option<JoinHandle<Option<Vec<u8>>>>,
}

impl Saving {
    fn new(store: Store) -> Self {
        Self { store, due: Instant::now() + SAVE_EVERY, task: None }
    }

    async fn start(&mut self, planning: &Planning, permit: Option<Permit>) {
        self.due = Instant::now() + SAVE_EVERY;
        let stored = self.finish().await;
        let Some((permit, Ok(packed))) = permit.map(|it| (it, saved::encode(planning))) else {
            return;
        };
        self.due += SAVE_EVERY * (packed.len() / SAVE_BYTES) as u32;
        let store = self.store.clone();
        self.task = Some(tokio::spawn(async move {
            if stored.as_ref() == Some(&packed) {
                stored
            } else {
                saved::save(&permit, store, packed).await
            }
        }));
    }

    async fn finish(&mut self) -> Option<Vec<u8>> {
        self.task.take()?.await.ok()?
    }
}
