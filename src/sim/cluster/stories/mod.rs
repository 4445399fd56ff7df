//! The executor's guards, each told as a story on a fake clock.

mod alongside;
mod buying;
mod removing;

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudProvider, Group, GroupName, InstanceId};
use fleetnode_core::cluster::Cluster;
use fleetnode_core::forecast::Level;
use fleetnode_core::planner::Settings;
use futures::executor::block_on;
use jiff::Timestamp;

use super::{STEP, Sandbox};
use crate::executor::Outlook;
use crate::executor::{Executor, Gate, Mode, Refusal, Request};
use crate::service::{Planning, Tuning};

const BOOT: u64 = 60;
const HOLD: u64 = 30;

/// One group, `games`, whose nodes hold three servers; one fleet; one fleetnode.
struct Story {
    sandbox: Arc<Sandbox>,
    name: GroupName,
    mode: Mode,
    replicas: u32,
    /// Changes what the watches show.
    watch: Box<dyn Fn(&mut Cluster) + Sync>,
    executor: Executor,
    planning: Planning,
    outlook: Option<Arc<Outlook>>,
}

impl Story {
    fn new(mode: Mode, min: u32, max: u32) -> Self {
        let group = [("games", Bounds { min, max })];
        let sandbox = Sandbox::new(Timestamp::UNIX_EPOCH, Duration::from_secs(BOOT), &group);
        Self::start(Arc::new(sandbox), mode, false)
    }

    fn start(sandbox: Arc<Sandbox>, mode: Mode, dry_run: bool) -> Self {
        let (cloud, nodes, shelf) = (sandbox.cloud.clone(), sandbox.clone(), sandbox.clone());
        let (gate, clock) =
            (Gate { cloud, nodes, shelf, dry_run, leads: Arc::new(|| true) }, sandbox.clone());
        let executor = Executor::new(gate, mode, Arc::new(move || clock.now()));
        block_on(executor.take_over());
        let planning = Planning::new(Tuning {
            settings: Settings { hold: Duration::from_secs(HOLD), ..Default::default() },
            boot_time: Some(Duration::from_secs(BOOT)),
            forecast: Level::Off,
            max_growth: None,
        });
        let (name, watch) = ("games".into(), Box::new(|_: &mut Cluster| {}));
        Self { sandbox, name, mode, replicas: 0, watch, executor, planning, outlook: None }
    }

    fn restart(&mut self) {
        *self =
            Self { replicas: self.replicas, ..Self::start(self.sandbox.clone(), self.mode, false) };
    }

    /// Sets the fleet's replicas, and lets this many seconds pass.
    fn scale(&mut self, replicas: u32, seconds: u64) {
        self.replicas = replicas;
        self.wait(seconds);
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds / STEP.as_secs() {
            self.sandbox.step(self.replicas);
            block_on(self.sandbox.cloud.refresh()).unwrap();
            self.plan();
            self.carry_out();
        }
    }

    fn plan(&mut self) {
        let mut cluster = self.sandbox.cluster();
        (self.watch)(&mut cluster);
        let outlook = self.planning.plan(cluster, self.executor.groups(), self.sandbox.now());
        self.outlook = Some(Arc::new(outlook));
    }

    fn carry_out(&self) {
        let outlook = self.outlook.as_ref().unwrap();
        for name in self.executor.concerns(outlook) {
            block_on(self.executor.reconcile(&name, outlook));
        }
    }

    fn ask(&self, request: Request) -> Result<(), Refusal> {
        block_on(self.executor.serve(&self.name, request, &|| self.outlook.clone()))
    }

    fn delete(&self, instances: &[InstanceId]) -> Result<(), Refusal> {
        self.ask(Request::Delete { instances: instances.to_vec(), placeholders: false })
    }

    fn group(&self) -> Group {
        self.sandbox.cloud.truth(&self.name).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Group)) {
        self.sandbox.cloud.edit(&self.name, change);
    }

    fn desired(&self) -> u32 {
        self.group().desired
    }

    fn min_size(&self) -> u32 {
        self.executor.min_size(self.outlook.as_deref(), &self.group())
    }

    fn live(&self) -> Vec<InstanceId> {
        self.group().live().map(|instance| instance.id.clone()).collect()
    }

    fn protected(&self) -> Vec<InstanceId> {
        self.group().live().filter(|it| it.protected).map(|it| it.id.clone()).collect()
    }

    /// Makes one server on the instance busy, or all of them idle.
    fn set_busy(&self, id: &InstanceId, busy: bool) {
        let node = self.group().instance(id).unwrap().provider_id.clone();
        let mut state = self.sandbox.state.lock();
        let machine = state.machines.get_mut(&node).unwrap();
        let (servers, busy) = (machine.servers(), u32::from(busy));
        (machine.idle, machine.busy) = (servers.saturating_sub(busy), busy);
    }
}
