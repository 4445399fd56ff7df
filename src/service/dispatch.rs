//! Hands each plan to the executor, one task a group, so that a slow group delays no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::GroupName;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Engine, PlanView};
use crate::executor::{CHECK_RECORDS_EVERY, Executor};

/// A worker never calls the executor again sooner than this with the same plan.
const SOONEST: Duration = Duration::from_millis(20);

pub(super) struct Dispatch {
    engine: Engine,
    workers: BTreeMap<GroupName, CancellationToken>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Dispatch {
    pub(super) fn new(engine: Engine) -> Self {
        let (executor, tasks) = (engine.executor.clone(), TaskTracker::new());
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        tasks.spawn(async move {
            while stopped.run_until_cancelled(sleep(CHECK_RECORDS_EVERY)).await.is_some() {
                executor.keep_records().await;
            }
        });
        Self { engine, workers: BTreeMap::new(), tasks, stop }
    }

    /// Publishes a view, and keeps a worker on each group that it concerns.
    pub(super) fn publish(&mut self, view: PlanView) {
        let names = self.engine.executor.concerns(&view);
        self.engine.plans.send_replace(Some(view.plan.clone()));
        self.engine.views.send_replace(Some(Arc::new(view)));
        for (_, stop) in self.workers.extract_if(.., |name, _| names.binary_search(name).is_err()) {
            stop.cancel();
        }
        for name in names {
            self.workers.entry(name).or_insert_with_key(|name| {
                let (executor, stop) = (self.engine.executor.clone(), self.stop.child_token());
                self.tasks.spawn(work(executor, name.clone(), self.engine.views(), stop.clone()));
                stop
            });
        }
    }

    /// Stops the workers, and waits for the changes that they have begun.
    pub(super) async fn finish(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

async fn work(
    executor: Arc<Executor>,
    name: GroupName,
    mut views: watch::Receiver<Option<Arc<PlanView>>>,
    stop: CancellationToken,
) {
    loop {
        let view = views.borrow_and_update().clone();
        let wake = match view {
            Some(view) => executor.reconcile(&name, &view).await,
            None => None,
        };
        tokio::select! {
            biased;
            () = stop.cancelled() => return,
            changed = views.changed() => if changed.is_err() { return },
            () = sleep(wake.unwrap_or_default().max(SOONEST)), if wake.is_some() => {}
        }
    }
}
