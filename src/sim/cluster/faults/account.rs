//! The AWS account: every change to it, who made it, and the versions that a stale reply shows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_aws::api::Write;
use fleetnode_core::cloud::{CloudError, CloudProvider, Group, GroupName};
use fleetnode_core::gate::Gate;
use fleetnode_sim::SimCloud;
use futures::FutureExt;
use tokio::time::Instant;

use super::world::{DISCOVERED, FOREIGN, NAMED, World};

/// How old a listing may be, and for how long replies may go on being wrong.
pub(super) const STALENESS: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Process(u32),
    Autoscaler,
    Operator,
    Cloud,
}

/// Who sent a write, and what they knew.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sender {
    pub(super) writer: Writer,
    /// The newest version in which they were shown the group. `None` unless they have read it
    /// since they last sent a size.
    pub(super) read: Option<u64>,
}

impl From<Writer> for Sender {
    fn from(writer: Writer) -> Self {
        Self { writer, read: None }
    }
}

#[derive(Clone)]
pub(super) struct Version {
    pub(super) number: u64,
    since: Instant,
    pub(super) groups: [Arc<Group>; 3],
}

struct Raise {
    version: u64,
    group: GroupName,
    writer: Writer,
    to: u32,
}

pub(super) struct Account {
    /// Oldest first, and never empty.
    versions: VecDeque<Version>,
    raises: Vec<Raise>,
}

impl Account {
    pub(super) fn new(cloud: &SimCloud) -> Self {
        let groups =
            [NAMED, DISCOVERED, FOREIGN].map(|name| Arc::new(cloud.truth(&name.into()).unwrap()));
        let first = Version { number: 0, since: Instant::now(), groups };
        Self { versions: [first].into(), raises: Vec::new() }
    }

    pub(super) fn latest(&self) -> &Version {
        self.versions.back().unwrap()
    }

    /// The account as it was so long ago.
    pub(super) fn as_it_was(&self, age: Duration) -> &Version {
        let old_enough = self.versions.iter().rfind(|version| version.since.elapsed() >= age);
        old_enough.unwrap_or(&self.versions[0])
    }

    /// Whether a size undoes another writer's raise that no reply had shown to its sender.
    ///
    /// Auto Scaling has no compare-and-set, so no writer can avoid that. It is the only case in
    /// which the cloud may end a session of its own choosing.
    fn is_unavoidable(&self, sender: Sender, group: &GroupName, size: u32) -> bool {
        let Some(read) = sender.read else { return false };
        let mut unseen = self.raises.iter().rev().take_while(|raise| raise.version > read);
        unseen.any(|it| it.group == *group && it.writer != sender.writer && it.to > size)
    }

    fn record(&mut self, cloud: &SimCloud, writer: Writer) {
        let Version { number, mut groups, .. } = self.latest().clone();
        let (version, mut changed) = (number + 1, false);
        for group in &mut groups {
            let name = group.name.clone();
            let now = cloud.inspect(&name, |now| (*now != **group).then(|| now.clone()));
            let Some(now) = now.flatten() else { continue };
            if now.desired > group.desired {
                self.raises.push(Raise { version, group: name, writer, to: now.desired });
            }
            tracing::info!("    {writer:?} leaves {}", describe(&now));
            (*group, changed) = (Arc::new(now), true);
        }
        if changed {
            self.versions.push_back(Version { number: version, since: Instant::now(), groups });
        }
        while self.versions.get(1).is_some_and(|next| next.since.elapsed() > STALENESS) {
            self.versions.pop_front();
        }
    }
}

pub(super) fn describe(group: &Group) -> String {
    let instances = group.live().map(|instance| {
        let id = instance.id.as_str();
        format!("{}{}", &id[id.len() - 2..], if instance.protected { "*" } else { "" })
    });
    let (name, instances) = (&group.name, instances.collect::<Vec<_>>().join(" "));
    format!("{name}: min {}, desired {}, [{instances}]", group.cloud.min, group.desired)
}

impl World {
    pub(super) fn group(&self, name: &str) -> Arc<Group> {
        let account = self.account.lock();
        account.latest().groups.iter().find(|group| group.name.as_str() == name).unwrap().clone()
    }

    /// Moves the cluster and its cloud on by one step.
    pub(super) fn advance(&self) {
        self.follow_rolls();
        let gone = self.cluster.advance();
        self.account.lock().record(&self.cluster.cloud, Writer::Cloud);
        self.check_ended(&gone, false);
    }

    /// Carries out a write, at the instant at which it reaches Auto Scaling.
    pub(super) fn land(
        &self,
        sender: Sender,
        name: &GroupName,
        write: &Write,
    ) -> Result<(), CloudError> {
        let cloud = &*self.cluster.cloud;
        cloud.advance(self.now());
        let result = apply(cloud, name, write).now_or_never().unwrap();
        tracing::info!("  {:?}'s {write:?} lands on {name}: {result:?}", sender.writer);
        result?;
        let unavoidable = {
            let mut account = self.account.lock();
            let unavoidable =
                size_in(write).is_some_and(|size| account.is_unavoidable(sender, name, size));
            account.record(cloud, sender.writer);
            unavoidable
        };
        self.check_landed(name, write);
        let gone = self.cluster.follow_cloud();
        if !unavoidable {
            // No caller can know that the cloud will take an instance back while its call is on its way.
            let overtaken = matches!(write, Write::Terminate { instance, .. }
                if self.promises.lock().taken_back.contains(instance));
            // Nor can anything stop cluster-autoscaler's cached size just as the floor is taken off.
            let edited = self.promises.lock().edited_at.is_some_and(|at| at.elapsed() < STALENESS);
            let unguarded = edited && sender.writer == Writer::Autoscaler && name.as_str() == NAMED;
            self.check_ended(&gone, overtaken || unguarded);
        }
        Ok(())
    }
}

/// The desired capacity that a write sets.
pub(super) fn size_in(write: &Write) -> Option<u32> {
    match write {
        Write::Desired(desired) | Write::MinAndDesired { desired, .. } => Some(*desired),
        _ => None,
    }
}

/// The `MinSize` that a write sets.
pub(super) fn min_in(write: &Write) -> Option<u32> {
    match write {
        Write::MinSize(min) | Write::MinAndDesired { min, .. } => Some(*min),
        _ => None,
    }
}

async fn apply(cloud: &SimCloud, name: &GroupName, write: &Write) -> Result<(), CloudError> {
    let permit = &Gate::sole_writer().permit().unwrap();
    match write {
        Write::Desired(desired) => cloud.set_desired(permit, name, *desired).await,
        Write::MinSize(min) => cloud.set_min_size(permit, name, *min).await,
        Write::MinAndDesired { min, desired } => {
            cloud.set_min_and_desired(permit, name, *min, *desired).await
        }
        Write::Terminate { instance, decrement } => {
            cloud.terminate(permit, name, instance, *decrement).await
        }
        Write::Protect { instances, protected } => {
            cloud.set_protection(permit, name, instances, *protected).await
        }
        Write::SetTags(tags) => cloud.set_tags(permit, name, tags).await,
        Write::DeleteTags(keys) => {
            cloud
                .delete_tags(permit, name, &keys.iter().map(String::as_str).collect::<Vec<_>>())
                .await
        }
    }
}
