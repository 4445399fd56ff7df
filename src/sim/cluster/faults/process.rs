//! One fleetnode process in a schedule: the tasks of `run`, over the AWS provider's own registry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_aws::Registry;
use fleetnode_core::cloud::{CloudProvider, GroupName, TagFilter};
use fleetnode_core::planner::Settings;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::world::{MAX, MIN, NAMED, SHARED_TAG};
use crate::executor::{Backends, CHECK_RECORDS_EVERY, Executor, Mode, PlanView, Request};
use crate::sim::cluster::{Fleetnode, STEP};

const REFRESH: Duration = Duration::from_secs(60);
const REGENERATE: Duration = Duration::from_secs(3600);
/// How long cluster-autoscaler waits for an answer.
const GRPC_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Process {
    pub(super) link: Arc<Link>,
    pub(super) fleetnode: Mutex<Fleetnode>,
    /// Told when the watches or the Lease change.
    pub(super) news: Notify,
    executor: Arc<Executor>,
    registry: Registry,
}

impl Process {
    pub(super) fn start(link: Link, settings: Settings) -> Arc<Self> {
        let (mode, link) = (link.world.mode, Arc::new(link));
        let registry = Registry::over(link.clone());
        let min = if mode == Mode::Alongside { 0 } else { MIN };
        registry.register(format!("{min}:{MAX}:{NAMED}").parse().unwrap());
        registry.discover(TagFilter::key(SHARED_TAG));

        let (cloud, nodes, records) = (Arc::new(registry.clone()), link.clone(), link.clone());
        let (wall, started) = (Link::now(&link).wall, link.started);
        let clock = Arc::new(move || wall + started.elapsed());
        let executor = Executor::new(link.gate(), Backends { cloud, nodes, records }, mode, clock);
        let fleetnode = Fleetnode::new(executor, settings);
        let (executor, news) = (fleetnode.executor.clone(), Notify::new());
        let process =
            Arc::new(Self { link, fleetnode: fleetnode.into(), news, executor, registry });
        process.spawn(process.clone().run());
        process
    }

    /// Sends one of cluster-autoscaler's requests, and returns whether it got an OK in time.
    pub(super) async fn ask(self: Arc<Self>, name: GroupName, request: Request) -> bool {
        tracing::info!(
            "cluster-autoscaler asks process {} for {request:?} in {name}",
            self.link.id
        );
        let answer = self.link.clone().spawn(async move {
            let answer = self.executor.serve(&name, request, &|| self.view()).await;
            tracing::info!("cluster-autoscaler is answered {answer:?}");
            answer.is_ok()
        });
        timeout(GRPC_TIMEOUT, answer).await.is_ok_and(|answer| answer.unwrap() == Some(true))
    }

    pub(super) fn view(&self) -> Option<Arc<PlanView>> {
        self.fleetnode.lock().view.clone()
    }

    /// Tokio would keep a task's panic to itself.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (world, task) = (self.link.world.clone(), self.link.spawn(task));
        tokio::spawn(async move {
            if task.await.is_err_and(|error| error.is_panic()) {
                world.report("a task panicked".to_owned());
            }
        });
    }

    async fn run(self: Arc<Self>) {
        while self.registry.refresh().await.is_err() {
            sleep(Duration::from_secs(2)).await;
        }
        let (registry, executor) = (self.registry.clone(), self.executor.clone());
        self.spawn(
            async move { registry.run(REFRESH, REGENERATE, CancellationToken::new()).await },
        );
        self.executor.keep_records().await;
        self.spawn(async move {
            loop {
                sleep(CHECK_RECORDS_EVERY).await;
                executor.keep_records().await;
            }
        });

        let (mut term, mut workers) = (None, BTreeMap::new());
        loop {
            if std::mem::replace(&mut term, self.link.term()) != term {
                self.fleetnode.lock().planning.unsettle();
                // A request or a timer may reach the executor before the news of the election does.
                if fastrand::bool() {
                    self.executor.keep_records().await;
                }
            }
            let (seen, now) = (self.registry.version(), Link::now(&self.link));
            let view = self.fleetnode.lock().plan(self.link.world.watched(), now);
            // A standby has nothing to carry out, unless it takes itself for the leader.
            let leads = self.executor.gate().permit().is_ok();
            for name in if leads { self.executor.concerns(&view) } else { Vec::new() } {
                let worker = workers.entry(name).or_insert_with_key(|name| {
                    let plans = Arc::new(Notify::new());
                    self.spawn(self.clone().work(name.clone(), plans.clone()));
                    plans
                });
                worker.notify_one();
            }
            tokio::select! {
                biased;
                () = self.news.notified() => {}
                () = self.registry.changed(seen), if term.is_some() => {}
            }
        }
    }

    /// Carries out each plan in one group.
    async fn work(self: Arc<Self>, name: GroupName, plans: Arc<Notify>) {
        plans.notified().await;
        while let Some(view) = self.view() {
            match self.executor.reconcile(&name, &view).await {
                Some(wait) => drop(timeout(wait.max(STEP / 500), plans.notified()).await),
                None => plans.notified().await,
            }
        }
    }
}
