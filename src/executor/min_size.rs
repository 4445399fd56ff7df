//! `alongside` mode: writes the floor as the group's `MinSize`.
//!
//! The order is the copy in the cluster, then the tags, then `MinSize`. Wherever the process
//! dies, `MinSize` is one of the two floors in the tags, so it is never taken for the operator's.

use fleetnode_core::cloud::Group;
use fleetnode_core::min_size::Marks;
use fleetnode_core::planner::GroupPlan;

use super::Outlook;
use super::turn::{DOUBT, Turn};
use super::{ActionKind, Refusal};

impl Turn<'_> {
    pub(super) async fn write_floor(
        &mut self,
        outlook: &Outlook,
        plan: &GroupPlan,
    ) -> Result<(), Refusal> {
        let (ledger, gate) = (&self.executor.ledger, &self.executor.gate);
        if self.next_marks(outlook, plan, &*self.remembered()?).is_none() {
            return Ok(());
        }
        let group = self.read().await?;
        let Some(marks) = self.next_marks(outlook, plan, &group) else { return Ok(()) };
        // The last write may have been done although this read does not show it. New tags
        // would then name neither floor, so only that same write may be made.
        if let Some((last, at)) = ledger.record(self.name).min_size
            && last.new != group.cloud.min
            && last != marks
            && !self.waited(Some(at), DOUBT)
        {
            return Ok(());
        }
        let now = self.now();
        ledger.change(self.name, |record| record.min_size = Some((marks, now)));
        ledger.save(gate).await?;
        self.write()?.cloud.set_tags(self.name, &marks.tags()).await?;
        let (name, Marks { operator, new, .. }) = (self.name, marks);
        if new == group.cloud.min {
            let message =
                format!("wrote the tags of {name} again: the operator's min is {operator}");
            self.report(ActionKind::MinSizeSet, message, None);
            return Ok(());
        }
        self.write()?.cloud.set_min_size(name, new).await?;
        let message = format!(
            "set MinSize of {name} from {} to {new}, over the operator's {operator}: {}",
            group.cloud.min,
            plan.reasons.join("; ")
        );
        self.report(ActionKind::MinSizeSet, message, None);
        Ok(())
    }

    /// What to write, unless `MinSize`, the tags and the copy are all as they should be.
    fn next_marks(&self, outlook: &Outlook, plan: &GroupPlan, group: &Group) -> Option<Marks> {
        let (current, operator) = (group.cloud.min, group.operator_min());
        // A plan made while the tags were gone took MinSize itself for the operator's min.
        let same_min = plan.min == group.min();
        let floor = plan.floor.min(plan.target).max(operator).min(group.cloud.max);
        // A MinSize above desired capacity would buy nodes past the executor's own checks.
        let new = match floor.min(group.desired.max(operator)) {
            floor if same_min && (floor > current || outlook.may_lower()) => floor,
            _ => current,
        };
        let ledger = &self.executor.ledger;
        let copy = ledger.record(self.name).min_size.map(|(marks, _)| marks);
        let tags =
            self.executor.cloud().group(self.name).and_then(|group| Marks::read(&group.tags));
        let in_step = match tags {
            Some(tags) => copy == Some(tags) && tags.operator == operator && tags.new == current,
            None => copy.is_none() && operator == current,
        };
        // Tags that are only written again go on naming the last floor, which a read may hide.
        let last = copy.filter(|copy| new == current && copy.operator == operator);
        let old = last.map_or(current, |last| last.new);
        let install = ledger.read(|records| records.install);
        (new != current || !in_step).then_some(Marks { operator, old, new, install })
    }
}
