//! Scale-in protection, so that the cloud's own scale-in passes over every node with a session.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, Group, Instance, InstanceId, InstanceState};
use fleetnode_core::time::elapsed;
use futures::{StreamExt, TryStreamExt};

use super::min_size::CACHED_SIZE;
use super::records::LATE_WRITES;
use super::terminate::AT_ONCE;
use super::writer::GroupWriter;
use super::{ActionKind, PlanView, Refusal};

/// Sessions start and end all the time, so changes are gathered for this long.
const PROTECT_EVERY: Duration = Duration::from_secs(2);
const LIFT_EVERY: Duration = Duration::from_secs(10);

/// How often a group is read while a write may still land in it.
const WATCH_EVERY: Duration = Duration::from_secs(5);

/// How long a group or an instance must have been absent before its record is dropped.
pub(super) const FORGET_AFTER: Duration = Duration::from_secs(600);

/// Whether the instance has a session, or may get one sooner than it could be protected.
fn needs_protection(view: &PlanView, instance: &Instance) -> bool {
    view.nodes(instance).any(|node| node.busy || node.may_become_busy)
}

impl GroupWriter<'_> {
    /// Protects the instances that need it, and lifts fleetnode's protection from the others.
    pub(super) async fn update_protection(&mut self, view: &PlanView) -> Result<(), Refusal> {
        let record = self.record();
        let why_all = match record.unanswered_desired.is_empty() {
            true => (!self.waited(self.state.raised_bare_at, CACHED_SIZE)).then_some(NO_MIN_SIZE),
            false => Some(NO_REPLY),
        };
        let all = why_all.is_some();
        if (all || record.floor_may_land()) && self.waited(self.state.read_at, WATCH_EVERY) {
            self.read().await?;
            self.waited(self.state.read_at, WATCH_EVERY);
        }
        let wanted = |instance: &Instance| all || needs_protection(view, instance);
        if !unprotected(&*self.cached()?, wanted).is_empty()
            && (all || self.waited(self.state.protected_at, PROTECT_EVERY))
        {
            // Read again, or protection that someone else has just set would pass for ours.
            let ids = unprotected(&*self.read_unless_recent().await?, wanted);
            self.state.protected_at = Some(self.now());
            self.protect(&ids, why_all.unwrap_or("they have a session, or may get one")).await?;
        }

        let group = self.cached()?;
        self.forget_departed(&group);
        let unneeded = |group: &Group| {
            let ours = running(group).filter(|it| record.protected.contains(&it.id));
            ours.filter(|it| !wanted(it)).map(|it| it.id.clone()).collect::<Vec<_>>()
        };
        if !unneeded(&group).is_empty()
            && self.may_lower
            // The cloud is given this long to act on a lower desired capacity.
            && self.waited(record.lowering.map(|(_, at)| at), LATE_WRITES)
            && self.waited(self.state.protect_unanswered_at, LATE_WRITES)
            && self.waited(self.state.lifted_at, LIFT_EVERY)
        {
            self.state.lifted_at = Some(self.now());
            let ids = unneeded(&*self.read_unless_recent().await?);
            self.lift(&ids, "they have no session").await?;
        }
        Ok(())
    }

    /// Makes sure that a lower desired capacity can end no session, and gives the group after that.
    ///
    /// An instance may launch between a read and a write, and the cloud then chooses one to end.
    /// With all the others protected, it can only choose a new one.
    pub(super) async fn protect_all(
        &mut self,
        group: Arc<Group>,
        view: &PlanView,
        why: &str,
    ) -> Result<Arc<Group>, Refusal> {
        self.executor.records.load(&self.permit).await?;
        // Ours are protected again: the read may not yet show a lifting whose reply was lost.
        let ours = self.record().protected;
        let open = running(&group).filter(|it| !it.protected || ours.contains(&it.id));
        let ids: Vec<_> = open.map(|instance| instance.id.clone()).collect();
        let denied = match self.protect(&ids, why).await {
            // cluster-autoscaler's IAM policy lacks the permission, and failover must still work.
            Err(Refusal::Cloud(denied @ CloudError::Denied(_))) => Some(denied),
            result => result.map(|()| None)?,
        };
        let group = if ids.is_empty() { group } else { self.read().await? };
        let exposed: Vec<_> = group.live().filter(|instance| !instance.protected).collect();
        if let Some(instance) = exposed.iter().find(|it| needs_protection(view, it)) {
            let cause =
                denied.map_or_else(|| "it is not in service".to_owned(), |it| it.to_string());
            return Err(Refusal::Unsafe(format!(
                "{} is busy or may become so, and cannot be protected from scale-in: {cause}",
                instance.id
            )));
        }
        let checks: Vec<_> = exposed.iter().map(|it| self.check_not_busy(it, view)).collect();
        futures::stream::iter(checks).buffered(AT_ONCE).try_collect::<()>().await?;
        if let Some(denied) = denied {
            tracing::warn!("{denied}; going on, since no unprotected instance is busy");
        }
        Ok(group)
    }

    async fn protect(&mut self, ids: &[InstanceId], why: &str) -> Result<(), Refusal> {
        if ids.is_empty() {
            return Ok(());
        }
        let before = self.record().protected;
        self.save_record(|record| record.protected.extend(ids.iter().cloned())).await?;
        let result =
            self.send(self.cloud().set_protection(&self.permit, self.name, ids, true)).await;
        match &result {
            Ok(()) => {
                let message = format!("protected {} from scale-in: {why}", listed(ids));
                self.report(ActionKind::Protected, message, None);
            }
            Err(Refusal::Cloud(CloudError::Denied(_))) => {
                self.change_record(|record| record.protected = before);
            }
            Err(refusal) if refusal.is_unanswered() => {
                self.state.protect_unanswered_at = Some(self.now());
            }
            Err(_) => {}
        }
        result
    }

    /// Lifts protection that fleetnode set, whatever a read says: that may not yet show it.
    pub(super) async fn lift(&mut self, ids: &[InstanceId], why: &str) -> Result<(), Refusal> {
        if ids.is_empty() {
            return Ok(());
        }
        self.send(self.cloud().set_protection(&self.permit, self.name, ids, false)).await?;
        let message = format!("lifted the scale-in protection of {}: {why}", listed(ids));
        self.report(ActionKind::Unprotected, message, None);
        self.save_record(|record| record.protected.retain(|id| !ids.contains(id))).await
    }

    /// Drops the records of instances that are terminating, or have long been absent. One that
    /// is on standby or missing from a reply may come back with its protection.
    pub(super) fn forget_departed(&mut self, group: &Group) {
        let (mut missing, now) = (self.record().protected, self.now());
        let mut departed = BTreeSet::new();
        self.state.maybe_ended.retain(|_, sent| elapsed(*sent, now) < FORGET_AFTER);
        for instance in &group.instances {
            let ended = instance.state == InstanceState::Terminating
                && !self.state.maybe_ended.contains_key(&instance.id);
            if missing.remove(&instance.id) && ended {
                departed.insert(instance.id.clone());
            }
        }
        self.state.absent.retain(|id, _| missing.contains(id));
        for id in missing {
            let since = *self.state.absent.entry(id.clone()).or_insert(now);
            if self.waited(Some(since), FORGET_AFTER) {
                departed.insert(id);
            }
        }
        if !departed.is_empty() {
            self.change_record(|record| record.protected.retain(|id| !departed.contains(id)));
        }
    }
}

pub(super) const NO_MIN_SIZE: &str = "MinSize cannot rise with the group";
pub(super) const NO_REPLY: &str = "a change of size has had no reply, and may yet take effect";

/// The cloud refuses a whole batch for one instance that is not in service.
fn running(group: &Group) -> impl Iterator<Item = &Instance> {
    group.instances.iter().filter(|it| it.state == InstanceState::Running && !it.unconfirmed)
}

fn unprotected(group: &Group, wanted: impl Fn(&Instance) -> bool) -> Vec<InstanceId> {
    running(group).filter(|it| !it.protected && wanted(it)).map(|it| it.id.clone()).collect()
}

pub(super) fn running_among(group: &Group, ids: &BTreeSet<InstanceId>) -> Vec<InstanceId> {
    running(group).map(|instance| &instance.id).filter(|id| ids.contains(*id)).cloned().collect()
}

fn listed(ids: &[InstanceId]) -> String {
    const SHOWN: usize = 5;
    let shown = ids.iter().take(SHOWN).map(InstanceId::as_str).collect::<Vec<_>>().join(", ");
    match ids.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
