//! The one way in which the controller changes a replica count.

use kube::runtime::events::EventType;
use serde_json::json;

use super::client::{RETRIES, lost_race};
use super::floor::Member;
use super::problem::Problem;
use super::record::Record;
use super::workload::{Workload, tally};
use crate::fleets::fleet_scaler::resource::this_second;

/// How often the pods are listed again while allocations keep changing their costs.
const LISTINGS: usize = 3;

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
        let (mut to, mut held) = self.safe_count(wanted, &self.members());
        if to == self.replicas {
            return Ok(held);
        }
        if to > self.replicas {
            self.context.watches.decide(self.namespace, &self.target, to, why.to_owned());
        }

        let mut retries = 0..RETRIES;
        loop {
            // A webhook may have taken a while, and only a fresh read makes a scale-down safe.
            let version = self.refresh().await?;
            if to < self.replicas {
                (to, held) = self.prepare_to_lower(wanted).await?;
            }
            if to == self.replicas {
                return Ok(held);
            }
            // With the version, a write that arrives late cannot undo a newer one.
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": to}});
            let result = self.api.patch_subresource("scale", &self.target.name, &patch).await;
            if !lost_race(&result) || retries.next().is_none() {
                result?;
                break;
            }
            (to, held) = self.safe_count(wanted, &self.members());
        }

        let from = std::mem::replace(&mut self.replicas, to);
        record.status.last_scale_time = Some(this_second());
        let but = held.map(|held| format!("; not to {wanted}, since {held}")).unwrap_or_default();
        let note = format!("Scaled {} from {from} to {to}: {why}{but}", self.title());
        record.publish(&self.context.client, EventType::Normal, "Scaled", &note).await;
        Ok(held)
    }

    async fn prepare_to_lower(&self, wanted: u32) -> Result<(u32, Held), Problem> {
        if self.context.watches.is_stale() {
            return Ok((self.replicas, Some("fleetnode's view of the cluster is out of date")));
        }
        let mut listings = 0..LISTINGS;
        loop {
            let members = self.fresh_members().await?;
            if !self.set_deletion_costs(&members).await? || listings.next().is_none() {
                return Ok(self.safe_count(wanted, &members));
            }
        }
    }

    fn safe_count(&self, wanted: u32, members: &[Member]) -> (u32, Held) {
        if wanted >= self.replicas.max(tally(members)) {
            return (wanted, None);
        }
        let floor = self.floor(members);
        (wanted.max(floor.replicas), (floor.replicas > wanted).then_some(floor.why))
    }
}
