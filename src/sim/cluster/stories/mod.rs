//! The executor's guards, each told as a story on a fake clock.

mod alongside;
mod buying;
mod late_writes;
mod records;
mod removing;
mod retiring;

use std::ops::Deref;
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

use super::nodes::ReplicaState;
use super::{Fleetnode, STEP, SimCluster, Spec};
use crate::executor::{Mode, RecordStore, Refusal, Request, release_all};

const BOOT: u64 = 60;
const HOLD: u64 = 30;

/// One group, `games`, whose nodes hold three servers; one fleet; one fleetnode.
struct Story {
    cluster: Arc<SimCluster>,
    name: GroupName,
    mode: Mode,
    replicas: u32,
    /// Changes what the watches show.
    watch: Box<dyn Fn(&mut Cluster) + Sync>,
    term: Arc<Mutex<Option<Term>>>,
    fleetnode: Fleetnode,
}

impl Deref for Story {
    type Target = Fleetnode;

    fn deref(&self) -> &Fleetnode {
        &self.fleetnode
    }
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
        let spec = Spec { boot_time: Duration::from_secs(BOOT), ..Spec::default() };
        Self::start(Arc::new(SimCluster::new(spec, &group)), mode, false)
    }

    fn start(cluster: Arc<SimCluster>, mode: Mode, dry_run: bool) -> Self {
        let term = Arc::new(Mutex::new(Some(Term::new(1))));
        let current = term.clone();
        let gate = if dry_run { Gate::dry_run() } else { Gate::new(move || *current.lock()) };
        let settings = Settings {
            hold: Duration::from_secs(HOLD),
            boot_time: Some(Duration::from_secs(BOOT)),
            forecast: Level::Off,
            buy_for_unschedulable: mode == Mode::Standalone,
            ..Default::default()
        };
        let fleetnode = block_on(Fleetnode::start(&cluster, gate, mode, settings));
        let (name, watch) = ("games".into(), Box::new(|_: &mut Cluster| {}));
        Self { cluster, name, mode, replicas: 0, watch, term, fleetnode }
    }

    fn restart(&mut self) {
        *self =
            Self { replicas: self.replicas, ..Self::start(self.cluster.clone(), self.mode, false) };
    }

    /// Sets the fleet's replicas, and lets this many seconds pass.
    fn scale(&mut self, replicas: u32, seconds: u64) {
        self.replicas = replicas;
        self.wait(seconds);
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds / STEP.as_secs() {
            self.cluster.step(self.replicas);
            block_on(self.cluster.cloud.refresh()).unwrap();
            block_on(self.executor.keep_records());
            self.plan();
            self.carry_out();
        }
    }

    fn plan(&mut self) {
        let mut cluster = self.cluster.snapshot();
        // A session starts only where the story says so.
        cluster.nodes.iter_mut().for_each(|node| node.may_become_busy = false);
        (self.watch)(&mut cluster);
        self.fleetnode.plan(cluster, self.cluster.now());
    }

    fn carry_out(&self) {
        block_on(self.fleetnode.reconcile());
    }

    fn ask(&self, request: Request) -> Result<(), Refusal> {
        block_on(self.fleetnode.serve(&self.name, request))
    }

    fn delete(&self, instances: &[InstanceId]) -> Result<(), Refusal> {
        self.ask(Request::Delete { instances: instances.to_vec(), placeholders: false })
    }

    /// Runs `release`, and gives what it says of the first group.
    fn release(&self, with_cluster: bool, all: bool) -> Result<String, Refusal> {
        let permit = Gate::sole_writer().permit().unwrap();
        let store = with_cluster.then_some(&*self.cluster as &dyn RecordStore);
        block_on(release_all(&permit, &*self.cluster.cloud, store, all))?.remove(0).result
    }

    /// The stored records, or `Null`.
    fn stored(&self) -> serde_json::Value {
        let document = block_on(RecordStore::load(&*self.cluster)).unwrap();
        serde_json::from_slice(&document.unwrap_or_default()).unwrap_or_default()
    }

    /// Changes the stored records as someone else would.
    fn store(&self, document: Option<&str>) {
        *self.cluster.records() = document.map(|text| text.as_bytes().to_vec());
    }

    /// Makes the cloud's calls of this name fail, and do nothing; `None` mends them.
    fn fail(&self, operation: &'static str, error: Option<fn(String) -> CloudError>) {
        self.cluster.cloud.fail(operation, error.map(|error| error(format!("{operation} failed"))));
    }

    fn failures(&self) -> String {
        self.executor.failures(&self.name).join("; ")
    }

    fn group(&self) -> Group {
        self.cluster.cloud.truth(&self.name).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Group)) {
        self.cluster.cloud.edit(&self.name, change);
    }

    fn desired(&self) -> u32 {
        self.group().desired
    }

    fn min_size(&self) -> u32 {
        self.executor.min_size(self.view.as_deref(), &self.group())
    }

    fn live(&self) -> Vec<InstanceId> {
        self.group().live().map(|instance| instance.id.clone()).collect()
    }

    /// How many nodes have a taint.
    fn tainted(&self) -> usize {
        self.cluster.fleet().nodes.iter().filter(|(_, it)| !it.taints.is_empty()).count()
    }

    fn protected(&self) -> Vec<InstanceId> {
        self.group().live().filter(|it| it.protected).map(|it| it.id.clone()).collect()
    }

    /// Makes one server on the instance busy, or all of them idle.
    fn set_busy(&self, id: &InstanceId, busy: bool) {
        let node = self.group().instance(id).unwrap().provider_id.clone();
        let mut fleet = self.cluster.fleet();
        let sessions = fleet.nodes.named(&node).unwrap().in_state(ReplicaState::Allocated);
        for session in sessions.map(|replica| replica.id).collect::<Vec<_>>() {
            fleet.set_state(session, ReplicaState::Ready);
        }
        if busy {
            fleet.allocate_on(&node).unwrap();
        }
    }
}
