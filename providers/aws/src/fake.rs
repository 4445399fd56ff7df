//! An AWS in memory whose replies can be slow, stale or failed, for tests on paused time.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use fleetnode_core::cloud::{
    Bounds, CloudError, Group, GroupName, Instance, InstanceId, InstanceState, Money, TagFilter,
};
use fleetnode_core::time::after;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::api::{
    Api, Asg, Attempt, Calls, Choice, Kind, Machine, Message, NodeGroup, NodeGroupId, Offer, Rate,
    Report, Settings, Source, TypeQuery, Write,
};

/// An account, and when its clock started.
pub(crate) struct Fake(Mutex<Account>, Instant);

impl Default for Fake {
    fn default() -> Self {
        Self(Mutex::default(), Instant::now())
    }
}

#[derive(Default)]
pub(crate) struct Account {
    pub(crate) groups: BTreeMap<GroupName, Asg>,
    /// What listings show in place of the truth.
    pub(crate) stale: Option<BTreeMap<GroupName, Asg>>,
    pub(crate) attempts: Vec<Attempt>,
    /// The instances whose termination the activities show.
    pub(crate) terminated: Vec<InstanceId>,
    /// Instance types by launch template.
    pub(crate) types: HashMap<String, String>,
    /// The number of every template's `$Latest`, and what its image's parameter holds.
    pub(crate) latest: Option<i64>,
    pub(crate) parameter: Option<String>,
    pub(crate) instance_images: Vec<(InstanceId, String)>,
    pub(crate) refreshing: bool,
    pub(crate) eks_updating: bool,
    /// An m5.xlarge's Spot price by zone. It costs 0.20 on demand, and an m5.2xlarge 0.40.
    pub(crate) spot_prices: Vec<(&'static str, u64)>,
    pub(crate) spot_warnings: Vec<Report>,
    pub(crate) scheduled_events: Vec<Report>,
    /// The queue's messages, each with the time until which it is hidden.
    pub(crate) queue: Vec<(Message, Instant)>,
    /// Errors by kind of call.
    pub(crate) failing: HashMap<&'static str, CloudError>,
    /// How long a reply takes after its call was carried out.
    pub(crate) delay: Duration,
    calls: Calls,
}

pub(crate) fn instance(id: &str) -> Instance {
    Instance::new(id.into(), &format!("aws:///us-east-1a/{id}"), InstanceState::Running)
}

pub(crate) fn machine(name: &str, vcpus: i64, gib: i64) -> Machine {
    let (name, memory_mib) = (name.to_owned(), gib * 1024);
    Machine {
        name,
        vcpus,
        memory_mib,
        network_pods: Some(58),
        interface_pods: Some(14),
        ..Machine::default()
    }
}

fn template(name: &str) -> Source {
    Source::TemplateName { name: name.to_owned(), version: "$Latest".to_owned() }
}

/// A group of 0 to 100 with the tag `ours`, and a launch template of its own name.
pub(crate) fn asg(name: &str, instances: &[&str]) -> Asg {
    let mut group = Group::new(name.into(), Bounds { min: 0, max: 100 });
    group.instances = instances.iter().map(|id| instance(id)).collect();
    group.desired = instances.len() as u32;
    group.zones.push("us-east-1a".to_owned());
    group.tags.insert("ours".to_owned(), String::new());
    let choices = vec![Choice { source: template(name), kind: None, image: None }];
    Asg { choices, ..group.into() }
}

impl Account {
    pub(crate) fn add(&mut self, name: &str, instances: &[&str]) {
        self.groups.insert(name.into(), asg(name, instances));
        self.types.insert(name.to_owned(), "m5.xlarge".to_owned());
    }

    pub(crate) fn group(&mut self, name: &str) -> &mut Group {
        &mut self.groups.get_mut(name).unwrap().group
    }

    /// Adds a running instance, and raises desired capacity with it.
    pub(crate) fn launch(&mut self, name: &str, id: &str) {
        self.group(name).instances.push(instance(id));
        self.group(name).desired += 1;
    }

    fn list(&self, wanted: impl Fn(&Group) -> bool) -> Vec<Asg> {
        let groups = self.stale.as_ref().unwrap_or(&self.groups).values();
        groups.filter(|asg| wanted(&asg.group)).cloned().collect()
    }

    fn settings(&self, name: &str) -> Result<Settings, CloudError> {
        let kind = self.types.get(name).ok_or(CloudError::NotFound("no such template".into()))?;
        Ok(Settings {
            kind: Some(Kind::Type(kind.clone())),
            version: self.latest,
            image: self.parameter.clone(),
            image_resolved: self.parameter.is_some(),
            ..Settings::default()
        })
    }
}

impl Fake {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Account> {
        self.0.lock()
    }

    pub(crate) fn count(&self, call: &'static str) -> u64 {
        self.lock().calls.get(&(call, "")).copied().unwrap_or(0)
    }

    async fn call<T>(
        &self,
        call: &'static str,
        act: impl FnOnce(&mut Account) -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let (result, delay) = {
            let mut account = self.lock();
            *account.calls.entry((call, "")).or_default() += 1;
            let failure = account.failing.get(call).cloned();
            (failure.map_or_else(|| act(&mut account), Err), account.delay)
        };
        tokio::time::sleep(delay).await;
        result
    }
}

#[async_trait]
impl Api for Fake {
    fn region(&self) -> &str {
        "us-east-1"
    }

    fn now(&self) -> Timestamp {
        after(Timestamp::constant(1_700_000_000, 0), self.1.elapsed())
    }

    fn calls(&self) -> Calls {
        self.lock().calls.clone()
    }

    async fn groups_tagged(&self, filter: &TagFilter) -> Result<Vec<Asg>, CloudError> {
        if filter.is_empty() {
            return Ok(Vec::new());
        }
        self.call("list", |account| Ok(account.list(|group| filter.matches(&group.tags)))).await
    }

    async fn groups_named(&self, names: &[GroupName]) -> Result<Vec<Asg>, CloudError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        self.call("list", |account| Ok(account.list(|group| names.contains(&group.name)))).await
    }

    async fn launches(&self, _: &GroupName) -> Result<Vec<Attempt>, CloudError> {
        self.call("launches", |account| Ok(account.attempts.clone())).await
    }

    async fn terminated(&self, _: &GroupName) -> Result<Vec<InstanceId>, CloudError> {
        self.call("terminated", |account| Ok(account.terminated.clone())).await
    }

    async fn write(&self, name: &GroupName, write: &Write) -> Result<(), CloudError> {
        self.call("write", |account| {
            let group = account.group(name.as_str());
            match write {
                Write::Desired(desired) => group.desired = *desired,
                Write::MinSize(min) => {
                    (group.cloud.min, group.desired) = (*min, group.desired.max(*min))
                }
                Write::MinAndDesired { min, desired } => {
                    (group.cloud.min, group.desired) = (*min, *desired);
                }
                Write::Terminate { instance, decrement } => {
                    group.instances.retain(|listed| listed.id != *instance);
                    group.desired -= u32::from(*decrement);
                }
                Write::Protect { instances, protected } => {
                    let named = group.instances.iter_mut().filter(|it| instances.contains(&it.id));
                    named.for_each(|instance| instance.protected = *protected);
                }
                Write::SetTags(tags) => group.tags.extend(tags.clone()),
                Write::DeleteTags(keys) => group.tags.retain(|key, _| !keys.contains(key)),
            }
            Ok(())
        })
        .await
    }

    async fn settings(&self, source: &Source) -> Result<Settings, CloudError> {
        let Source::TemplateName { name, .. } = source else { panic!("{source:?}") };
        self.call("settings", |account| account.settings(name)).await
    }

    async fn current_settings(&self) -> Result<Vec<(Source, Settings)>, CloudError> {
        self.call("settings", |account| {
            account.types.keys().map(|name| Ok((template(name), account.settings(name)?))).collect()
        })
        .await
    }

    async fn machines(&self, names: &[String]) -> Result<Vec<Machine>, CloudError> {
        let all = [machine("m5.xlarge", 4, 16), machine("m5.2xlarge", 8, 32)];
        let found = all.into_iter().filter(|machine| names.contains(&machine.name)).collect();
        self.call("machines", |_| Ok(found)).await
    }

    async fn matching(&self, _: &TypeQuery) -> Result<Vec<String>, CloudError> {
        self.call("matching", |_| Ok(Vec::new())).await
    }

    async fn node_group(&self, id: &NodeGroupId) -> Result<NodeGroup, CloudError> {
        self.call("node_group", |account| match &*id.cluster {
            "foreign" => Err(CloudError::Denied("denied".to_owned())),
            _ => Ok(NodeGroup { updating: account.eks_updating, ..NodeGroup::default() }),
        })
        .await
    }

    async fn instance_images(
        &self,
        _: &[InstanceId],
    ) -> Result<Vec<(InstanceId, String)>, CloudError> {
        self.call("instance_images", |account| Ok(account.instance_images.clone())).await
    }

    async fn is_refreshing(&self, _: &GroupName) -> Result<bool, CloudError> {
        self.call("refreshes", |account| Ok(account.refreshing)).await
    }

    async fn rates(&self, offer: &Offer) -> Result<Vec<Rate>, CloudError> {
        let rate = |zone: Option<&str>, hourly| Rate {
            zone: zone.map(str::to_owned),
            hourly: Money(hourly),
        };
        self.call("rates", |account| {
            Ok(match (offer.spot, &*offer.instance_type) {
                (true, _) => account.spot_prices.iter().map(|it| rate(Some(it.0), it.1)).collect(),
                (false, "m5.xlarge") => vec![rate(None, 200_000)],
                (false, _) => vec![rate(None, 400_000)],
            })
        })
        .await
    }

    async fn spot_warnings(&self) -> Result<Vec<Report>, CloudError> {
        self.call("spot_warnings", |account| Ok(account.spot_warnings.clone())).await
    }

    async fn scheduled_events(&self) -> Result<Vec<Report>, CloudError> {
        let dated = |report: &Report| Report { at: self.now(), ..report.clone() };
        self.call("events", |account| Ok(account.scheduled_events.iter().map(dated).collect()))
            .await
    }

    async fn receive(&self, _: &str, hidden: Duration) -> Result<Vec<Message>, CloudError> {
        self.call("receive", |_| Ok(())).await?;
        let end = Instant::now() + Duration::from_secs(20);
        loop {
            let now = Instant::now();
            let hide = |(message, until): &mut (Message, Instant)| {
                (*until <= now).then(|| {
                    *until = now + hidden;
                    message.clone()
                })
            };
            let messages: Vec<_> = self.lock().queue.iter_mut().filter_map(hide).take(10).collect();
            if !messages.is_empty() || now >= end {
                return Ok(messages);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn delete(&self, _: &str, receipts: &[String]) -> Result<(), CloudError> {
        self.call("delete", |account| {
            account.queue.retain(|(message, _)| !receipts.contains(&message.receipt));
            Ok(())
        })
        .await
    }
}
