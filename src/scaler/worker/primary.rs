//! The part of a sync that concerns a Canary's primary.

use super::{Worker, keep_budget};
use crate::fleets::flagger::Canary;
use crate::kubernetes::slim::Target;
use crate::scaler::check::Checked;
use crate::scaler::owned::Content;
use crate::scaler::problem::Problem;
use crate::scaler::record::Record;
use crate::scaler::resource::HpaSpec;
use crate::scaler::workload::Workload;
use crate::scaler::{hpa, twin};

impl Worker {
    pub(super) async fn sync_primary(
        &mut self,
        spec: (&Checked, &HpaSpec),
        canary: Option<&Canary>,
        source: Content,
        workload: &Workload<'_>,
        record: &mut Record,
    ) -> Result<(), Problem> {
        let api = &*workload.context.api;
        let primary = workload.target.named(&format!("{}-primary", workload.target.name));
        let twinned = canary.filter(|canary| canary.autoscaler.is_none());
        let rival = twinned.and_then(|_| self.rival(record, &primary, Some(&self.twin.name)));
        let floor = match canary.and(workload.allocated_by) {
            Some(_) => self.shield_primary(workload, primary).await?,
            None => self.primary_budget.remove(api).await.map(|()| 0)?,
        };
        match twinned.filter(|_| rival.is_none()) {
            Some(canary) => {
                twin::keep(spec, canary, (source, floor), &mut self.twin, workload, record).await?
            }
            None => self.twin.remove(api).await?,
        }
        rival.map_or(Ok(()), Err)
    }

    /// The primary serves, so its allocated pods need the same care as the target's. Gives its floor.
    async fn shield_primary(&mut self, of: &Workload<'_>, primary: Target) -> Result<u32, Problem> {
        match Workload::read(of.context, of.namespace, primary, of.allocated_by).await {
            Ok(primary) => {
                keep_budget(&mut self.primary_budget, &primary).await?;
                Ok(hpa::shield(&primary).await?.replicas)
            }
            Err(problem) if problem.reason.may_pass() => Err(problem),
            Err(_not_yet_or_no_longer_there) => Ok(0),
        }
    }
}
