//! One fault schedule: a storm, then calm, with the promises checked at every step.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudProvider, GroupName, InstanceId};
use fleetnode_core::cluster::Cluster;
use fleetnode_core::forecast::Level;
use fleetnode_core::gate::{Gate, Term};
use fleetnode_core::planner::Settings;
use fleetnode_core::time::elapsed;
use jiff::Timestamp;

use super::flaky::{Flaky, Shared};
use super::others::WARM_UP;
use crate::executor::Outlook;
use crate::executor::{Backends, Executor, Mode, Request, release_all};
use crate::service::{Planning, Tuning};
use crate::sim::cluster::{SERVERS_PER_NODE, Sandbox};

const BOOT_TIME: Duration = Duration::from_secs(40);
const STORM_STEPS: u32 = 80;
/// Longer than the longest back-off after failed launches, twice over.
const CALM_STEPS: u32 = 500;
/// A run has settled after this many steps in order and with no write.
const QUIET_STEPS: u32 = 10;
/// The operator's bounds. The cloud's own max is higher, so that it does not do the executor's job.
const MIN: u32 = 1;
pub(super) const MAX: u32 = 8;

/// A guard to take away, to show that the schedules notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sabotage {
    None,
    /// The API server says that every node is empty and idle.
    BlindChecks,
    /// The records do not survive a restart.
    LostRecords,
}

/// One fleetnode process.
struct Process {
    link: Arc<Flaky>,
    executor: Executor,
    planning: Planning,
    outlook: Option<Arc<Outlook>>,
}

pub(super) struct World {
    pub(super) shared: Arc<Shared>,
    pub(super) mode: Mode,
    pub(super) stormy: bool,
    /// Every minimum that the operator has given the first group.
    pub(super) operator_mins: Vec<u32>,
    /// A delete that failed, which cluster-autoscaler will send again.
    pub(super) unanswered: Option<(GroupName, Vec<InstanceId>)>,
    tuning: Tuning,
    processes: Vec<Process>,
    replicas: u32,
    /// What the watches last showed.
    watched: Cluster,
}

impl World {
    pub(super) fn new(seed: u64, mode: Mode, sabotage: Sabotage) -> Self {
        fastrand::seed(seed);
        let cloud = Bounds { min: if mode == Mode::Alongside { MIN } else { 0 }, max: 2 * MAX };
        let sandbox = Sandbox::new(Timestamp::UNIX_EPOCH, BOOT_TIME, &[("a", cloud), ("b", cloud)]);
        for name in &sandbox.groups {
            let given = Bounds { min: if mode == Mode::Alongside { 0 } else { MIN }, max: MAX };
            sandbox.cloud.edit(name, |group| (group.given, group.desired) = (Some(given), MIN));
        }
        let shared = Arc::new(Shared { sandbox, sabotage, tally: Default::default() });
        shared.tally.lock().fault_rate = fastrand::u32(2..20);
        let hold = Duration::from_secs(30);
        let tuning = Tuning {
            settings: Settings {
                hold,
                buy_for_unschedulable: mode == Mode::Standalone,
                ..Default::default()
            },
            boot_time: Some(BOOT_TIME),
            forecast: if Shared::chance(25) { Level::Balanced } else { Level::Off },
            max_growth: None,
        };
        let (unanswered, processes, replicas, watched) = Default::default();
        let operator_mins = vec![MIN];
        Self {
            shared,
            mode,
            stormy: true,
            operator_mins,
            unanswered,
            tuning,
            processes,
            replicas,
            watched,
        }
    }

    pub(super) async fn run(mut self) -> Result<(), String> {
        for _ in 0..STORM_STEPS {
            if Shared::chance(12) {
                self.replicas = fastrand::u32(0..=(2 * MAX + 2) * SERVERS_PER_NODE);
            }
            if Shared::chance(5) {
                self.shared.tally.lock().api_down = Shared::chance(40);
            }
            self.stock();
            self.terraform();
            self.step().await?;
        }
        self.calm_down();
        let (mut quiet, mut unrest) = (0, String::new());
        for _ in 0..CALM_STEPS {
            self.step().await?;
            match self.unrest() {
                Some(cause) => (quiet, unrest) = (0, cause),
                None if quiet == QUIET_STEPS => return self.release().await,
                None => quiet += 1,
            }
        }
        Err(format!("it never settled: {unrest}"))
    }

    fn calm_down(&mut self) {
        let sandbox = &self.shared.sandbox;
        sandbox.groups.iter().for_each(|name| sandbox.cloud.limit_capacity(name, None));
        let mut tally = self.shared.tally.lock();
        (tally.fault_rate, tally.api_down, self.stormy) = (0, false, false);
        self.replicas = fastrand::u32(0..=MAX * SERVERS_PER_NODE);
    }

    async fn step(&mut self) -> Result<(), String> {
        let shared = self.shared.clone();
        let (sandbox, groups) = (&shared.sandbox, &shared.sandbox.groups);
        let truth = || groups.iter().map(|name| (name.clone(), sandbox.cloud.truth(name).unwrap()));
        let (step, before) = (shared.tally.lock().step, truth().collect());
        sandbox.step(self.replicas);
        let sizes = || truth().map(|(_, it)| (it.desired, it.live().count())).collect::<Vec<_>>();
        tracing::info!("step {step}: {} replicas; desired and live {:?}", self.replicas, sizes());
        if shared.tally.lock().api_down {
            self.watched.stale = true;
        } else if self.watched.stale || !shared.fault() {
            self.watched = sandbox.cluster();
        }
        self.players();
        self.restart_and_elect().await;
        for process in &mut self.processes {
            process.plan_and_act(&self.watched, sandbox.now()).await;
        }
        self.autoscaler().await;
        self.check();
        let mut tally = shared.tally.lock();
        (tally.lagging, tally.step) = ((step, before), step + 1);
        tally.broken.take().map_or(Ok(()), |promise| Err(format!("step {step}: {promise}")))
    }

    async fn restart_and_elect(&mut self) {
        self.processes.retain(|process| !process.link.dead.load(Relaxed));
        while self.processes.len() < 2 {
            self.processes.push(Process::start(&self.shared, self.mode, &self.tuning));
        }
        if self.leader().is_some() {
            return;
        }
        // Auto Scaling has no compare-and-set, so nothing can guard a raise against a read that
        // hides another writer's raise. The schedules leave that one case out.
        for (name, old) in &mut self.shared.tally.lock().lagging.1 {
            old.desired = old.desired.max(self.shared.sandbox.cloud.truth(name).unwrap().desired);
        }
        let process = &mut self.processes[fastrand::usize(0..2)];
        process.link.term.fetch_add(1, Relaxed);
        process.link.leads.store(true, Relaxed);
        process.planning.unsettle();
        // A request or a timer may reach the executor before the news of the election does.
        if fastrand::bool() {
            process.executor.keep_records().await;
        }
    }

    fn leader(&self) -> Option<&Process> {
        self.processes.iter().find(|process| process.link.leads.load(Relaxed))
    }

    /// Sends a request to the leader, and returns whether it was answered with OK.
    pub(super) async fn ask(&self, name: &GroupName, request: Request) -> bool {
        let Some(Process { executor, outlook, .. }) = self.leader() else { return false };
        executor.serve(name, request, &|| outlook.clone()).await.is_ok()
    }

    pub(super) fn min_size(&self, name: &GroupName) -> Option<u32> {
        let Process { executor, outlook, link, .. } = self.leader()?;
        Some(executor.min_size(outlook.as_deref(), &*link.group(name)?))
    }

    fn check(&self) {
        let (shared, sandbox) = (&self.shared, &self.shared.sandbox);
        let machines = sandbox.state.lock().machines.clone();
        for group in sandbox.groups.iter().filter_map(|name| sandbox.cloud.truth(name)) {
            let least = self.operator_mins.iter().min().copied().unwrap_or(MIN);
            if !(least..=MAX).contains(&group.desired) {
                shared.report(format!("{} left its bounds, at {}", group.name, group.desired));
            }
            for instance in group.instances.iter().filter(|instance| !instance.is_live()) {
                let Some(machine) = machines.get(&instance.provider_id) else { continue };
                let named = shared.tally.lock().named.contains(&instance.id);
                if machine.busy > 0 {
                    shared.report(format!("the busy node {} was terminated", instance.id));
                } else if !named && elapsed(machine.joined, sandbox.now()) >= WARM_UP {
                    shared.report(format!("the cloud chose {} as a victim", instance.id));
                }
            }
        }
    }

    /// What is not yet as it should be under steady demand.
    fn unrest(&self) -> Option<String> {
        let sandbox = &self.shared.sandbox;
        if std::mem::take(&mut self.shared.tally.lock().writes) > 0 {
            return Some("it still writes".to_owned());
        }
        if sandbox.waiting() > 0 {
            return Some(format!("{} replicas wait", sandbox.waiting()));
        }
        let machines = sandbox.state.lock().machines.clone();
        if machines.values().any(|machine| machine.taint.is_some() || machine.busy > 0) {
            return Some("a node is tainted or busy".to_owned());
        }
        sandbox.groups.iter().filter_map(|name| sandbox.cloud.truth(name)).find_map(|group| {
            let in_use = |id| machines.get(id).is_some_and(|machine| machine.servers() > 0);
            let used = group.live().filter(|instance| in_use(&instance.provider_id)).count() as u32;
            if group.desired > used.max(group.min()) {
                return Some(format!("{} has {} nodes and uses {used}", group.name, group.desired));
            }
            let left = group.live().any(|instance| instance.protected);
            let recorded = self.shared.sabotage != Sabotage::LostRecords;
            (left && recorded).then(|| format!("{} has an idle instance protected", group.name))
        })
    }

    async fn release(&self) -> Result<(), String> {
        let sandbox = &self.shared.sandbox;
        release_all(&Gate::sole_writer().permit().unwrap(), &*sandbox.cloud, Some(sandbox), true)
            .await
            .unwrap();
        for (name, given) in sandbox.groups.iter().zip([&self.operator_mins[..], &[MIN]]) {
            let group = sandbox.cloud.truth(name).unwrap();
            if self.mode == Mode::Alongside && !given.contains(&group.cloud.min) {
                return Err(format!(
                    "a floor of {} became {name}'s permanent minimum",
                    group.cloud.min
                ));
            }
            if !group.tags.is_empty() {
                return Err(format!("release left {:?} on {name}", group.tags));
            }
        }
        Ok(())
    }
}

impl Process {
    fn start(shared: &Arc<Shared>, mode: Mode, tuning: &Tuning) -> Self {
        let link = Arc::new(Flaky::new(shared.clone()));
        let (lease, clock) = (link.clone(), shared.clone());
        let gate = Gate::new(move || {
            lease.leads.load(Relaxed).then(|| Term::new(lease.term.load(Relaxed)))
        });
        let backends = Backends { cloud: link.clone(), nodes: link.clone(), records: link.clone() };
        let executor = Executor::new(gate, backends, mode, Arc::new(move || clock.sandbox.now()));
        Self { link, executor, planning: Planning::new(tuning.clone()), outlook: None }
    }

    async fn plan_and_act(&mut self, cluster: &Cluster, now: Timestamp) {
        // After a failed refresh the last good state serves; a start needs a first one.
        if self.link.refresh().await.is_err() && self.outlook.is_none() {
            return;
        }
        let outlook = Arc::new(self.planning.plan(cluster.clone(), self.executor.groups(), now));
        for name in self.executor.concerns(&outlook) {
            self.executor.reconcile(&name, &outlook).await;
        }
        self.outlook = Some(outlook);
    }
}
