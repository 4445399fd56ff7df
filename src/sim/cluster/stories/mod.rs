//! The executor's guards, each told as a story on a fake clock.

mod alongside;
mod buying;
mod late_writes;
mod records;
mod removing;

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{Bounds, CloudError, CloudProvider, Group, GroupName, InstanceId};
use fleetnode_core::cluster::Cluster;
use fleetnode_core::forecast::Level;
use fleetnode_core::gate::{Gate, Term};
use fleetnode_core::planner::Settings;
use futures::executor::block_on;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{STEP, Sandbox};
use crate::executor::Outlook;
use crate::executor::{Backends, Executor, Mode, RecordStore, Refusal, Request, release_all};
use crate::service::Planning;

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
    term: Arc<Mutex<Option<Term>>>,
    executor: Executor,
    planning: Planning,
    outlook: Option<Arc<Outlook>>,
}

/// Four running nodes, of which the fleet fills two; the start's hold has passed.
fn running(mode: Mode, min: u32) -> (Story, Vec<InstanceId>) {
    let mut story = Story::new(mode, min, 50);
    story.scale(12, BOOT + 20);
    story.scale(6, 10);
    let live = story.live();
    (story, live)
}

impl Story {
    fn new(mode: Mode, min: u32, max: u32) -> Self {
        let group = [("games", Bounds { min, max })];
        let sandbox = Sandbox::new(Timestamp::UNIX_EPOCH, Duration::from_secs(BOOT), &group);
        Self::start(Arc::new(sandbox), mode, false)
    }

    fn start(sandbox: Arc<Sandbox>, mode: Mode, dry_run: bool) -> Self {
        let (cloud, nodes, records) = (sandbox.cloud.clone(), sandbox.clone(), sandbox.clone());
        let (term, clock) = (Arc::new(Mutex::new(Some(Term::new(1)))), sandbox.clone());
        let current = term.clone();
        let gate = if dry_run { Gate::dry_run() } else { Gate::new(move || *current.lock()) };
        let backends = Backends { cloud, nodes, records };
        let executor = Executor::new(gate, backends, mode, Arc::new(move || clock.now()));
        block_on(executor.keep_records());
        let planning = Planning::new(Settings {
            hold: Duration::from_secs(HOLD),
            boot_time: Some(Duration::from_secs(BOOT)),
            forecast: Level::Off,
            ..Default::default()
        });
        let (name, watch) = ("games".into(), Box::new(|_: &mut Cluster| {}));
        Self { sandbox, name, mode, replicas: 0, watch, term, executor, planning, outlook: None }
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
            block_on(self.executor.keep_records());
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

    /// Runs `release`, and gives what it says of the first group.
    fn release(&self, with_cluster: bool, all: bool) -> Result<String, Refusal> {
        let permit = Gate::sole_writer().permit().unwrap();
        let store = with_cluster.then_some(&*self.sandbox as &dyn RecordStore);
        block_on(release_all(&permit, &*self.sandbox.cloud, store, all))?.remove(0).result
    }

    /// The stored records, or `Null`.
    fn stored(&self) -> serde_json::Value {
        let document = block_on(RecordStore::load(&*self.sandbox)).unwrap();
        serde_json::from_slice(&document.unwrap_or_default()).unwrap_or_default()
    }

    /// Changes the stored records as someone else would.
    fn store(&self, document: Option<&str>) {
        self.sandbox.state.lock().document = document.map(|text| text.as_bytes().to_vec());
    }

    /// Makes the cloud's calls of this name fail, and do nothing; `None` mends them.
    fn fail(&self, operation: &'static str, error: Option<fn(String) -> CloudError>) {
        self.sandbox.cloud.fail(operation, error.map(|error| error(format!("{operation} failed"))));
    }

    fn failures(&self) -> String {
        self.executor.failures(&self.name).join("; ")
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
