//! One schedule: a storm of faults, then calm until all has settled, then a release.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use fleetnode_core::forecast::Level;
use fleetnode_core::gate::{Gate, Term};
use fleetnode_core::planner::Settings;
use fleetnode_core::retiring::Causes;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{sleep, sleep_until};

use super::link::Link;
use super::others::{OwnProvider, Plugin, UNNEEDED_TIME, any_group};
use super::process::Process;
use super::world::{BOOT_TIME, DISCOVERED, MAX, MIN, NAMED, Sabotage, World, chance, up_to};
use crate::executor::{Mode, release_all};
use crate::sim::cluster::autoscaler::Autoscaler;
use crate::sim::cluster::{Placement, STEP, Spec};

const HOLD: Duration = Duration::from_secs(30);
const STORM_STEPS: u32 = 80;
/// Longer than the longest back-off after failed launches, twice over.
const CALM_STEPS: u32 = 500;
/// A run has settled after this many steps in order and with no write.
const QUIET_STEPS: u32 = 10;

pub(super) struct Schedule {
    world: Arc<World>,
    settings: Settings,
    /// Two replicas, and any that were killed while they held the Lease.
    processes: Vec<Arc<Process>>,
    /// The latest leader, whom cluster-autoscaler's calls reach.
    leader: Arc<parking_lot::Mutex<Option<Arc<Process>>>>,
    stormy: Arc<AtomicBool>,
    /// Counts processes and terms.
    serial: u32,
    step: u32,
    replicas: u32,
    /// The named group's min in Terraform's configuration.
    terraform_min: u32,
    /// From which step a change of leader is a rollback from a later release.
    rollback: Option<u32>,
    /// Whether nodes get cordoned, outdated and interrupted.
    rolls: bool,
}

impl Schedule {
    pub(super) fn new(mode: Mode, sabotage: Sabotage, retiring: bool) -> Self {
        let spread = chance(if retiring { 75 } else { 25 });
        let spec = Spec {
            start: Timestamp::constant(1_800_000_000, 0),
            boot_time: BOOT_TIME,
            placement: if spread { Placement::Spread } else { Placement::Packed },
            ..Spec::default()
        };
        let world = Arc::new(World::new(mode, sabotage, spec));
        world.faults.lock().rate = fastrand::u32(2..20);
        let settings = Settings {
            hold: HOLD,
            buy_for_unschedulable: mode == Mode::Standalone,
            boot_time: Some(BOOT_TIME),
            forecast: if chance(25) { Level::Balanced } else { Level::Off },
            retire: if retiring { Causes::ALL } else { Causes::default() },
            ..Settings::default()
        };
        Self {
            world,
            settings,
            processes: Vec::new(),
            leader: Arc::default(),
            stormy: Arc::new(true.into()),
            serial: 0,
            step: 0,
            replicas: 0,
            terraform_min: MIN,
            rolls: retiring && sabotage == Sabotage::None && chance(70),
            rollback: chance(10).then(|| fastrand::u32(0..STORM_STEPS)),
        }
    }

    /// Returns the number of writes, or the first promise that was broken.
    pub(super) async fn run(mut self) -> Result<u32, String> {
        tracing::info!("{:?}, {}% faults", self.world.cluster.spec, self.world.faults.lock().rate);
        self.start_autoscaler();
        for _ in 0..STORM_STEPS {
            self.step().await?;
            self.storm().await;
        }
        self.calm_down();
        self.await_halts().await?;
        let (mut quiet, mut writes, mut unrest) = (0, 0, String::new());
        for _ in 0..CALM_STEPS {
            self.step().await?;
            let wrote = std::mem::replace(&mut writes, self.world.promises.lock().writes) < writes;
            match self
                .world
                .unrest(!self.settings.retire.is_empty())
                .or(wrote.then(|| "it still writes".to_owned()))
            {
                Some(cause) => (quiet, unrest) = (0, cause),
                None if quiet == QUIET_STEPS => return self.release().await.map(|()| writes),
                None => quiet += 1,
            }
        }
        let view = self.leader.lock().as_ref().and_then(|leader| leader.view());
        for group in view.iter().flat_map(|view| &view.plan.groups) {
            tracing::info!("{} ends with: {}", group.name, group.reasons);
        }
        Err(format!("it never settled: {unrest}"))
    }

    async fn step(&mut self) -> Result<(), String> {
        let world = self.world.clone();
        self.step += 1;
        sleep_until(world.began + STEP * self.step).await;
        if world.fault() || world.faults.lock().api_down {
            let (mut watched, mut faults) = (world.watched(), world.faults.lock());
            watched.stale = faults.api_down;
            let lagged = faults.watched.is_some() && !faults.api_down;
            faults.watched = (!lagged).then_some(watched);
        } else {
            world.faults.lock().watched = None;
        }
        world.advance();
        world.cluster.fleet().scale(self.replicas);
        world.check_marks();
        self.restart_and_elect();
        // To save time, a standby hears of only every third step.
        let told =
            self.processes.iter().filter(|it| it.link.holds_lease() || self.step.is_multiple_of(3));
        told.for_each(|process| process.news.notify_one());
        self.verdict()
    }

    /// What happens at some moment of a stormy step.
    async fn storm(&mut self) {
        let world = self.world.clone();
        sleep(up_to(STEP - Duration::from_secs(1))).await;
        // A node is closed only once it has been surplus for a while.
        if chance(if self.settings.retire.is_empty() { 12 } else { 7 }) {
            self.replicas = fastrand::u32(0..=(2 * MAX + 2) * world.cluster.spec.pods_per_node);
            tracing::info!("{} replicas", self.replicas);
        }
        let was_down = world.faults.lock().api_down;
        if chance(if was_down { 20 } else { 3 }) {
            tracing::info!("the API server is down: {}", !was_down);
            world.faults.lock().api_down = !was_down;
        }
        world.players();
        world.stock();
        if self.rolls {
            world.unsettle_nodes();
        }
        if world.mode != Mode::Alongside {
            if chance(10) {
                world.operator_raises(&any_group());
            }
        } else if chance(8) {
            // With the tags gone too, nothing that fleetnode can read would hold the operator's min.
            world.terraform(&mut self.terraform_min, self.rollback.is_none());
        }
        let link = &fastrand::choice(&self.processes).unwrap().link;
        if chance(3) {
            link.interrupt();
        }
        if chance(3) {
            let error = SignedDuration::from_hours(fastrand::i64(-1..=1));
            tracing::info!("the clock of process {} is off by {error:#}", link.id);
            (link.state.lock().clock_error, world.faults.lock().clock_error) = (error, error);
        }
        let (term, loaded) = (link.term(), link.state.lock().loaded);
        if chance(3) && link.renews() && loaded == term && self.rollback.is_none() {
            tracing::info!("the records are deleted");
            let deleted = world.cluster.records().take().is_some();
            world.faults.lock().records_deleted |= deleted;
        }
    }

    fn calm_down(&mut self) {
        let cluster = &self.world.cluster;
        cluster.groups.iter().for_each(|name| cluster.cloud.limit_capacity(name, None));
        self.replicas = fastrand::u32(0..=MAX * cluster.spec.pods_per_node);
        tracing::info!("calm, with {} replicas", self.replicas);
        self.stormy.store(false, Relaxed);
        let mut faults = self.world.faults.lock();
        (faults.rate, faults.api_down) = (0, false);
        if faults.rolled_back {
            self.world.uncordon_all();
        }
        if !self.settings.retire.is_empty() && !faults.records_deleted && chance(25) {
            tracing::info!("retiring is turned off");
            self.settings.retire = Causes::default();
            self.processes.iter().for_each(|process| process.link.stop());
            self.world.uncordon_all();
        }
        // No `MinSize` is written without a record, and fleetnode asks the operator to do this.
        if faults.records_are_later && self.world.mode == Mode::Alongside {
            *cluster.records() = None;
            (faults.records_are_later, faults.records_deleted) = (false, true);
        }
    }

    /// A roll with a bad image must end or halt with its reason. Then the operator mends the image.
    async fn await_halts(&mut self) -> Result<(), String> {
        for _ in 0..CALM_STEPS {
            let view = self.leader.lock().as_ref().and_then(|leader| leader.view());
            // Protection with no record passes for the operator's, and keeps a roll waiting.
            if self.settings.retire.is_empty()
                || self.world.faults.lock().rolled_back
                || view.is_some_and(|it| self.world.rolls_are_accounted_for(&it.plan))
            {
                self.world.mend_images();
                return Ok(());
            }
            self.step().await?;
        }
        Err("a roll neither ended nor halted".to_owned())
    }

    fn restart_and_elect(&mut self) {
        let vacant = !self.processes.iter().any(|process| process.link.holds_lease());
        if vacant && self.world.sabotage == Sabotage::LostRecords {
            // A standby's copy would stand in for the stored one.
            self.processes.iter().for_each(|process| process.link.killed.cancel());
            *self.world.cluster.records() = None;
        }
        let alive = |process: &Arc<Process>| !process.link.killed.is_cancelled();
        self.processes.retain(|process| alive(process) || process.link.holds_lease());
        while self.processes.iter().filter(|process| alive(process)).count() < 2 {
            self.serial += 1;
            let link = Link::new(self.world.clone(), self.serial);
            self.processes.push(Process::start(link, self.settings.clone()));
        }
        let candidates = self.processes.iter().filter(|process| process.link.is_running());
        if vacant
            && !self.world.faults.lock().api_down
            && let Some(winner) = fastrand::choice(candidates.collect::<Vec<_>>())
        {
            if self.rollback.is_some_and(|from| (from..STORM_STEPS).contains(&self.step)) {
                tracing::info!("the records are of a later version");
                *self.world.cluster.records() = Some(br#"{"version":2,"groups":[]}"#.to_vec());
                let mut faults = self.world.faults.lock();
                (faults.records_are_later, faults.rolled_back) = (true, true);
            }
            self.serial += 1;
            winner.link.begin_term(Term::new(self.serial.into()));
            *self.leader.lock() = Some(winner.clone());
        }
    }

    /// Runs cluster-autoscaler's loop, out of step with all else.
    fn start_autoscaler(&self) {
        let (world, leader, stormy) =
            (self.world.clone(), self.leader.clone(), self.stormy.clone());
        let own = OwnProvider { world: world.clone(), cached: Default::default() };
        tokio::spawn(async move {
            let (mut autoscaler, mut undeleted) = (Autoscaler::new(UNNEEDED_TIME), None);
            for round in (0..).take_while(|_| world.mode != Mode::Standalone) {
                // Its cache is younger than a hold, as a minute is than the default one.
                if round % 2 == 0 {
                    own.refresh();
                }
                sleep(STEP / 2 + up_to(STEP / 2)).await;
                let plugin = leader.lock().clone().map(Plugin);
                if world.faults.lock().api_down {
                    continue;
                }
                if world.mode == Mode::Alongside {
                    autoscaler.run_once(&world.cluster, &own).await;
                } else if let Some(plugin) = plugin {
                    autoscaler.run_once(&world.cluster, &plugin).await;
                    if stormy.load(Relaxed) {
                        plugin.misjudge(&mut undeleted).await;
                    }
                }
            }
        });
    }

    async fn release(&self) -> Result<(), String> {
        let (world, cluster) = (&self.world, &self.world.cluster);
        self.processes.iter().for_each(|process| process.link.killed.cancel());
        let groups = || [NAMED, DISCOVERED].map(|name| cluster.cloud.truth(&name.into()).unwrap());
        groups().iter().for_each(|group| world.check_operator_min(group, group.operator_min()));
        let (permit, stored) = (Gate::sole_writer().permit().unwrap(), cluster.records().clone());
        let released = release_all(&permit, &*cluster.cloud, Some(cluster), false).await;
        if !world.faults.lock().records_are_later {
            released.unwrap();
            groups().iter().for_each(|group| world.check_released(group));
        } else if *cluster.records() != stored {
            world.report("release overwrote records of a later version".to_owned());
        }
        self.verdict()
    }

    fn verdict(&self) -> Result<(), String> {
        self.world.promises.lock().broken.take().map_or(Ok(()), Err)
    }
}
