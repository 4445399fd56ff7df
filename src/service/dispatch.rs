//! Hands each plan to the executor, one task a group, so that a slow group delays no other.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::cloud::GroupName;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::service::sleep_until;
use super::{Engine, Outlook};
use crate::executor::Executor;

pub(super) struct Dispatch {
    engine: Engine,
    workers: BTreeMap<GroupName, CancellationToken>,
    tasks: TaskTracker,
}

impl Dispatch {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, workers: BTreeMap::new(), tasks: TaskTracker::new() }
    }

    /// Publishes an outlook, and keeps a worker on each group that it concerns.
    pub(super) fn publish(&mut self, outlook: Outlook) {
        let names = self.engine.executor.concerns(&outlook);
        self.engine.plans.send_replace(Some(outlook.plan.clone()));
        self.engine.outlooks.send_replace(Some(Arc::new(outlook)));
        for (_, stop) in self.workers.extract_if(.., |name, _| names.binary_search(name).is_err()) {
            stop.cancel();
        }
        for name in names {
            self.workers.entry(name).or_insert_with_key(|name| {
                let (executor, stop) = (self.engine.executor.clone(), CancellationToken::new());
                self.tasks.spawn(work(
                    executor,
                    name.clone(),
                    self.engine.outlooks(),
                    stop.clone(),
                ));
                stop
            });
        }
    }

    /// Stops the workers, and waits for the changes that they have begun.
    pub(super) async fn finish(self) {
        self.workers.values().for_each(CancellationToken::cancel);
        self.tasks.close();
        self.tasks.wait().await;
    }
}

async fn work(
    executor: Arc<Executor>,
    name: GroupName,
    mut outlooks: watch::Receiver<Option<Arc<Outlook>>>,
    stop: CancellationToken,
) {
    loop {
        let outlook = outlooks.borrow_and_update().clone();
        let wake: Option<Timestamp> = match outlook {
            Some(outlook) => executor.reconcile(&name, &outlook).await,
            None => None,
        };
        tokio::select! {
            biased;
            () = stop.cancelled() => return,
            changed = outlooks.changed() => if changed.is_err() { return },
            () = sleep_until(wake) => {}
        }
    }
}
