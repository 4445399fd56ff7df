//! `alongside` mode: writes the floor as the group's `MinSize`, and gives the operator's back.
//!
//! The order is the copy in the cluster, the tags with both floors, `MinSize`, and the tags with
//! the new floor alone. Wherever the process dies, the tags name `MinSize`, so it is never taken
//! for the operator's. Once it is done, any other value is theirs, the old floor too.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::cloud::Group;
use fleetnode_core::min_size::{FLOOR_TAG, FloorTags, OPERATOR_TAG};
use fleetnode_core::planner::GroupPlan;

use super::records::{LATE_WRITES, Record, STALE_READS};
use super::writer::GroupWriter;
use super::{ActionKind, Refusal};

pub(super) const TAGS: [&str; 2] = [OPERATOR_TAG, FLOOR_TAG];

/// cluster-autoscaler adds to a size that it has cached for up to a minute.
pub(super) const CACHED_SIZE: Duration = Duration::from_secs(70);

pub(super) fn is_tagged(group: &Group) -> bool {
    TAGS.iter().any(|key| group.tags.contains_key(*key))
}

impl GroupWriter<'_> {
    pub(super) async fn write_floor(&mut self, plan: &GroupPlan) -> Result<(), Refusal> {
        let group = self.cached()?;
        if self.next_tags(plan, &group, group.desired)?.is_none() {
            return Ok(());
        }
        let mut group = self.read().await?;
        // The second round leaves the old floor out of the tags.
        for _ in 0..2 {
            let Some(floors) = self.next_tags(plan, &group, group.desired)? else { break };
            self.write_tags(&group, floors).await?;
            if floors.new != group.cloud.min {
                self.set_min_size(plan, floors, None).await?;
            }
            group = self.cached()?;
        }
        Ok(())
    }

    /// Raises `MinSize` and desired capacity in one call, so that the cloud refuses a lower size
    /// that cluster-autoscaler works out from its cache. False if `MinSize` cannot rise now.
    pub(super) async fn raise_with_min_size(
        &mut self,
        plan: &GroupPlan,
        group: &Group,
        size: u32,
    ) -> Result<bool, Refusal> {
        self.executor.records.load(&self.permit).await?;
        let floors = self.next_tags(plan, group, size)?;
        let Some(floors) = floors.filter(|floors| floors.new > group.cloud.min) else {
            return Ok(false);
        };
        self.write_tags(group, floors).await?;
        if size > plan.floor {
            self.state.raised_past_floor = Some((size, self.now()));
        }
        self.set_min_size(plan, floors, Some(size)).await.map(|()| true)
    }

    /// What to write, unless `MinSize`, the tags and the copy are as they should be, or must wait.
    fn next_tags(
        &mut self,
        plan: &GroupPlan,
        group: &Group,
        desired: u32,
    ) -> Result<Option<FloorTags>, Refusal> {
        if self.has_foreign_tags(group) {
            return Err(Refusal::Unsafe(
                "another installation of fleetnode wrote its tags; if that one is gone, stop this \
                 one and run `fleetnode release --all`"
                    .to_owned(),
            ));
        }
        let (current, operator) = (group.cloud.min, group.operator_min());
        // A plan made while the tags were gone took MinSize itself for the operator's min.
        let same_min = plan.min == group.min();
        // MinSize covers all of a raise for as long as cluster-autoscaler may not have seen it.
        let last_raise = self.state.raised_past_floor;
        let raised = match last_raise {
            _ if desired > group.desired => desired,
            Some((size, at)) if !self.waited(Some(at), CACHED_SIZE) => size.min(current),
            _ => 0,
        };
        let floor = plan.floor.min(plan.target).max(raised).max(operator).min(group.cloud.max);
        // A MinSize above desired capacity would buy nodes past the executor's own checks.
        let new = match floor.min(desired.max(operator)) {
            floor if same_min && (floor > current || self.may_lower) => floor,
            _ => current,
        };
        let install = self.executor.records.read(|records| records.install);
        let (floors, record) = (FloorTags { operator, old: current, new, install }, self.record());
        let copy = record.copy_for(group);
        let in_step = match FloorTags::read(&self.listed()?.tags) {
            Some(tags) => tags == floors && copy == Some(floors) && record.group_id == group.id,
            None => copy.is_none() && operator == current,
        };
        // An unconfirmed group may hide an edit of the operator's.
        if new == current && in_step || group.unconfirmed {
            return Ok(None);
        }
        // The last write may have been done although this read does not show it, or the other way
        // round. New tags might then not name MinSize, so only that same write may be made.
        let done = |last: FloorTags| last.old == last.new || self.state.min_size_set == Some(last);
        let hidden = copy.is_some_and(|it| it != floors && (it.new != current || !done(it)));
        let written_at = record.min_size.filter(|_| hidden).map(|(_, at)| at);
        // Tags that had no reply may yet land, and would not name any other floor.
        let sent_at = record.unanswered_tags.values().max().filter(|_| copy != Some(floors));
        let settled =
            self.waited(written_at, STALE_READS) & self.waited(sent_at.copied(), LATE_WRITES);
        Ok(settled.then_some(floors))
    }

    async fn write_tags(&mut self, group: &Group, floors: FloorTags) -> Result<(), Refusal> {
        let (before, now) = (self.record(), self.now());
        self.state.min_size_set = None;
        let (last, deleted) = (before.copy_for(group), !is_tagged(&*self.listed()?));
        self.change_record(|record| {
            (record.min_size, record.group_id) = (Some((floors, now)), group.id.clone());
            record.unanswered_tags.insert(floors.operator, now);
        });
        let result = match self.executor.records.save(&self.permit).await {
            Ok(()) => {
                self.send(self.cloud().set_tags(&self.permit, self.name, &floors.tags())).await
            }
            failed => failed,
        };
        self.change_record(|record| match &result {
            Ok(()) => record.unanswered_tags = before.unanswered_tags,
            Err(refusal) if refusal.is_unanswered() => {}
            // A floor that was never sent must not count as fleetnode's.
            Err(_) => *record = before,
        });
        result?;
        let FloorTags { operator, old, new, .. } = floors;
        if old == new && (deleted || last.is_none_or(|last| last.operator != operator)) {
            let message =
                format!("wrote the tags of {} again: the operator's min is {operator}", self.name);
            self.report(ActionKind::MinSizeSet, message, None);
        }
        Ok(())
    }

    async fn set_min_size(
        &mut self,
        plan: &GroupPlan,
        floors @ FloorTags { operator, old, .. }: FloorTags,
        desired: Option<u32>,
    ) -> Result<(), Refusal> {
        // The tags took time, in which a reply may have shown someone else's change.
        let (group, new) = (self.read_unless_recent().await?, floors.new);
        if !floors.names(group.cloud.min) {
            return Err(self.unsettled());
        }
        let desired = desired.filter(|size| *size > group.desired);
        let (earlier, now) = (self.record().unanswered_min_size.contains_key(&new), self.now());
        // The copy names this floor already, so the next leader needs no second record of it yet.
        self.change_record(|record| record.unanswered_min_size.extend([(new, now)]));
        let result = match desired {
            Some(size) => self.set_desired(size, Some(new)).await,
            None => self.send(self.cloud().set_min_size(&self.permit, self.name, new)).await,
        };
        if !earlier && !result.as_ref().is_err_and(Refusal::is_unanswered) {
            self.change_record(|record| record.unanswered_min_size.retain(|sent, _| *sent != new));
        }
        result?;
        self.state.min_size_set = Some(floors);
        let message = format!(
            "set MinSize of {} from {old} to {new}, over the operator's {operator}: {}",
            self.name, plan.reasons
        );
        self.report(ActionKind::MinSizeSet, message, None);
        Ok(())
    }

    /// Takes down a floor that was written while the mode was `alongside`.
    pub(super) async fn remove_floor(&mut self) -> Result<(), Refusal> {
        if self.may_lower && self.min_to_restore(&self.listed()?).is_some() {
            self.read().await?;
            self.restore_min_size(&self.listed()?).await?;
        }
        Ok(())
    }

    /// Gives the operator's min back to a group as the cloud lists it.
    pub(super) async fn restore_min_size(&mut self, listed: &Arc<Group>) -> Result<(), Refusal> {
        let Some(min) = self.min_to_restore(listed) else { return Ok(()) };
        // The tags go last: until MinSize is back, they are what tells it from the operator's.
        self.send(self.cloud().set_min_size(&self.permit, self.name, min)).await?;
        self.send(self.cloud().delete_tags(&self.permit, self.name, &TAGS)).await?;
        let may_land = self.record().floor_may_land();
        self.save_record(|record| match &mut record.min_size {
            // A floor that lands late must not pass for the operator's min.
            Some((copy, _)) if may_land => {
                *copy = FloorTags { operator: min, old: min, new: min, ..*copy };
            }
            _ => record.forget_min_size(),
        })
        .await?;
        let message = format!("gave {} its own MinSize of {min} back", self.name);
        self.report(ActionKind::Released, message, None);
        Ok(())
    }

    /// The operator's min, if fleetnode's floor or tags are on the group and may come off now.
    /// Where neither is, the copy is dropped.
    fn min_to_restore(&mut self, listed: &Arc<Group>) -> Option<u32> {
        let record = self.record();
        if listed.unconfirmed || !self.waited(record.min_size.map(|(_, at)| at), STALE_READS) {
            return None;
        }
        let min = self.executor.records.read(|it| it.restore_tags(listed.clone())).operator_min();
        if (is_tagged(listed) || min != listed.cloud.min) && !self.has_foreign_tags(listed) {
            return Some(min);
        }
        if record.min_size.is_some() && !record.floor_may_land() {
            self.change_record(Record::forget_min_size);
        }
        None
    }

    fn has_foreign_tags(&self, group: &Group) -> bool {
        self.executor.records.read(|records| records.is_foreign(group))
    }
}
