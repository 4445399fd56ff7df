//! Auto Scaling as one process meets it: throttled, stale, partial, late, or with no reply.

use std::time::Duration;

use async_trait::async_trait;
use fleetnode_aws::api::{Api, Asg, Attempt, Write};
use fleetnode_core::cloud::{CloudError, Group, GroupName, TagFilter};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::account::{STALENESS, Sender, Writer, min_in, size_in};
use super::link::Link;
use super::world::{Sabotage, chance, up_to};
use crate::executor::Mode;

pub(super) const LATENCY: Duration = Duration::from_millis(200);
const SLOW_REPLY: Duration = Duration::from_secs(3);
/// The client gives up on a reply after this long, and the write may land after [`LATENESS`].
const TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const LATENESS: Duration = Duration::from_secs(30);

/// What the replies to one process have shown of one group.
#[derive(Default)]
pub(super) struct Shown {
    /// The newest version.
    version: u64,
    /// Whether it has been shown since the process last sent a size.
    since_write: bool,
    /// When the first of the latest run of wrong replies was made.
    wrong_since: Option<Instant>,
}

fn no_reply() -> CloudError {
    CloudError::Unavailable("no reply".to_owned())
}

impl Link {
    fn throttle(&self) -> Result<(), CloudError> {
        if self.world.fault() {
            return Err(CloudError::Throttled("Rate exceeded".to_owned()));
        }
        Ok(())
    }

    async fn reply<T>(&self, answer: T) -> Result<T, CloudError> {
        self.maybe_interrupt();
        sleep(up_to(if self.world.fault() { SLOW_REPLY } else { LATENCY })).await;
        if self.world.fault() { Err(no_reply()) } else { Ok(answer) }
    }

    async fn list(&self, wanted: impl Fn(&Group) -> bool) -> Result<Vec<Asg>, CloudError> {
        self.throttle()?;
        let (world, made) = (&self.world, Instant::now());
        let mut asked = world.account.lock().latest().groups.to_vec();
        asked.retain(|group| wanted(group));
        // No reader can tell an error that lasts from the truth, so one does not last.
        let may_be_wrong = asked.iter().all(|group| {
            let since = self.state.lock().shown.get(&group.name).and_then(|it| it.wrong_since);
            since.is_none_or(|since| since.elapsed() < STALENESS)
        });
        let stale = may_be_wrong && (world.fault() || world.fault());
        let partial = may_be_wrong && world.fault();
        let age = if stale { up_to(STALENESS) } else { Duration::ZERO };
        let version = world.account.lock().as_it_was(age).clone();
        let listed = version.groups.iter().filter(|group| wanted(group));
        let mut groups: Vec<_> = listed.map(|group| Group::clone(group)).collect();
        if partial {
            match fastrand::u32(0..3) {
                0 => groups.clear(),
                1 => groups.retain(|_| fastrand::bool()),
                _ => groups.iter_mut().for_each(|it| it.instances.retain(|_| fastrand::bool())),
            }
        }

        let mut groups = self.reply(groups).await?;
        let mut state = self.state.lock();
        for truth in asked {
            let listed = groups.iter().find(|group| group.name == truth.name);
            let shown = state.shown.entry(truth.name.clone()).or_default();
            if listed.is_some() {
                (shown.version, shown.since_write) = (shown.version.max(version.number), true);
            }
            if (stale || partial) && listed != Some(&truth) {
                shown.wrong_since.get_or_insert(made);
                let listed = listed.map(super::account::describe);
                tracing::info!("  process {} is told of {}: {listed:?}", self.id, truth.name);
            } else {
                shown.wrong_since = None;
            }
        }
        // A listing says nothing of failed launches.
        groups.iter_mut().for_each(|group| group.launch_failure = None);
        Ok(groups.into_iter().map(Asg::from).collect())
    }

    /// A write that is `repeated` rests on no read, whatever has been listed in between.
    async fn send(
        &self,
        name: &GroupName,
        write: &Write,
        repeated: bool,
    ) -> Result<(), CloudError> {
        let (world, term) = (self.world.clone(), self.term());
        let (version, fresh) = {
            let mut state = self.state.lock();
            let shown = state.shown.entry(name.clone()).or_default();
            let fresh = shown.since_write && !repeated;
            shown.since_write &= size_in(write).is_none();
            (shown.version, fresh)
        };
        if world.fault() {
            // The client waits for credentials or a connection.
            self.maybe_interrupt();
            sleep(up_to(Duration::from_secs(2))).await;
        }
        tracing::info!("  process {} sends {write:?} to {name}", self.id);
        world.check_sent(name, write, term.is_some() && term == self.term());
        world.note_floor_chosen(name, write, version);
        self.throttle()?;
        if world.fault() {
            sleep(up_to(TIMEOUT)).await;
            return Err(no_reply());
        }

        let sender = Sender { writer: Writer::Process(self.id), read: fresh.then_some(version) };
        let mut delay = up_to(if world.fault() { LATENESS } else { LATENCY });
        let terminates = matches!(write, Write::Terminate { .. });
        if world.sabotage == Sabotage::LostRecords && terminates && world.fault() {
            delay = LATENESS;
        }
        let (name, write) = (name.clone(), write.clone());
        let landing = tokio::spawn(async move {
            sleep(delay).await;
            let result = world.land(sender, &name, &write);
            if result.is_ok() && min_in(&write).is_some() {
                world.note_min_written(&name, version);
            }
            result
        });
        self.maybe_interrupt();
        // Lost records matter only when the leader changes with a write still on its way.
        if self.world.sabotage == Sabotage::LostRecords && delay > TIMEOUT {
            self.interrupt();
        }
        let landed = timeout(TIMEOUT, landing).await.map_err(|_| no_reply())?;
        if self.world.fault() {
            sleep(up_to(TIMEOUT)).await;
            return Err(no_reply());
        }
        landed.unwrap()
    }
}

#[async_trait]
impl Api for Link {
    fn region(&self) -> &str {
        "us-east-1"
    }

    fn now(&self) -> Timestamp {
        self.world.now()
    }

    async fn groups_tagged(&self, filter: &TagFilter) -> Result<Vec<Asg>, CloudError> {
        self.list(|group| filter.matches(&group.tags)).await
    }

    async fn groups_named(&self, names: &[GroupName]) -> Result<Vec<Asg>, CloudError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        self.list(|group| names.contains(&group.name)).await
    }

    async fn launches(&self, name: &GroupName) -> Result<Vec<Attempt>, CloudError> {
        self.throttle()?;
        // Auto Scaling keeps trying, so its latest failure is always a recent one.
        let attempt = self.world.group(name.as_str()).launch_failure.clone().map(|it| Attempt {
            began: self.world.now(),
            failure: Some(it.message),
            details: String::new(),
        });
        self.reply(Vec::from_iter(attempt)).await
    }

    async fn write(&self, name: &GroupName, write: &Write) -> Result<(), CloudError> {
        let mut result = self.send(name, write, false).await;
        // The worst moment for another writer's raise, which chance alone would seldom find.
        let lost = size_in(write).is_some() && matches!(result, Err(CloudError::Unavailable(_)));
        if lost && self.world.mode != Mode::Alongside && chance(30) {
            self.world.operator_raises(name);
        }
        if self.world.sabotage == Sabotage::Retries && size_in(write).is_some() {
            for backoff in [1, 2].map(Duration::from_secs) {
                if matches!(result, Err(CloudError::Unavailable(_))) {
                    sleep(up_to(backoff)).await;
                    result = self.send(name, write, true).await;
                }
            }
        }
        result
    }
}
