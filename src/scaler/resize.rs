//! The one way in which the controller changes a replica count.

use serde_json::json;

use super::problem::Problem;
use super::protect::{Member, Removal};
use super::record::{Record, Severity};
use super::resource::{SCALE_DOWN_SAFE, Status, Truth, this_second};
use super::workload::{Workload, count, tally};

/// How often the pods are listed again while allocations keep changing their costs.
const LOOKS: usize = 3;

/// Why a target stays above the count that was asked for.
pub(super) type Held = Option<&'static str>;

impl Workload<'_> {
    /// Sets the count to `wanted`, or as near to it as spares the allocated pods.
    pub(super) async fn resize(
        &mut self,
        record: &mut Record,
        wanted: u32,
        why: &str,
    ) -> Result<Held, Problem> {
        let (mut to, mut held) = self.safe_count(wanted, &self.members()).await?;
        if to == self.replicas {
            return Ok(held);
        }
        if to > self.replicas {
            self.context.watches.decide(self.namespace, &self.target, to, why.to_owned());
        }

        // A webhook may have taken a while, and only a fresh look makes a scale-down safe.
        let scale = self.path.join("scale");
        if !self.object().await?["metadata"]["deletionTimestamp"].is_null() {
            return Err(self.being_deleted());
        }
        self.replicas = count(&self.context.api.get(&scale).await?["spec"]["replicas"]);
        if to < self.replicas {
            (to, held) = self.prepare_to_lower(wanted).await?;
        }
        if to == self.replicas {
            return Ok(held);
        }

        self.context.api.patch(&scale, &json!({"spec": {"replicas": to}})).await?;
        let from = std::mem::replace(&mut self.replicas, to);
        record.status.last_scale_time = Some(this_second());
        let but = held.map(|held| format!("; not to {wanted}, since {held}")).unwrap_or_default();
        let note = format!("Scaled {} from {from} to {to}: {why}{but}", self.title());
        record.tell(Severity::Normal, "Scaled", &note).await;
        Ok(held)
    }

    async fn prepare_to_lower(&self, wanted: u32) -> Result<(u32, Held), Problem> {
        if self.context.watches.is_stale() {
            return Ok((self.replicas, Some("fleetnode's view of the cluster is out of date")));
        }
        let mut members = self.fresh_members().await?;
        for _ in 0..LOOKS {
            if !self.set_deletion_costs(&members).await? {
                break;
            }
            members = self.fresh_members().await?;
        }
        self.set_deletion_costs(&members).await?;
        self.safe_count(wanted, &members).await
    }

    async fn safe_count(&self, wanted: u32, members: &[Member]) -> Result<(u32, Held), Problem> {
        if wanted >= self.replicas.max(tally(members)) {
            return Ok((wanted, None));
        }
        let floor = self.floor(members).await?;
        Ok((wanted.max(floor.replicas), (floor.replicas > wanted).then_some(floor.why)))
    }

    /// Says in a condition how allocated pods are spared, or that they may not be.
    pub(super) fn report_safety(&self, status: &mut Status, held: Held) {
        let (truth, reason, message) = match (self.removal(), held) {
            (Removal::Unknown, _) if self.allocated_by.is_some() => (
                Truth::False,
                "UnknownRemovalOrder",
                format!(
                    "the count never goes below the allocated pods, but a {} picks for itself which pods to remove",
                    self.target.kind
                ),
            ),
            (_, Some(held)) => {
                (Truth::True, "Held", format!("held at {} replicas, since {held}", self.replicas))
            }
            (Removal::Agones, _) => {
                (Truth::True, "Agones", "Agones spares Allocated servers".to_owned())
            }
            _ if self.allocated_by.is_none() => {
                return status.conditions.retain(|condition| condition.kind != SCALE_DOWN_SAFE);
            }
            (Removal::Ordinals, _) => (
                Truth::True,
                "Ordinals",
                "a scale-down stops above the highest allocated ordinal".to_owned(),
            ),
            _ => (
                Truth::True,
                "DeletionCost",
                "allocated pods get the highest pod-deletion-cost".to_owned(),
            ),
        };
        status.set(SCALE_DOWN_SAFE, truth, reason, &message);
    }
}
