//! What the finalizer does.

use kube::runtime::events::EventType;

use super::sync::conflict;
use super::{QUICK_RETRIES, Worker};
use crate::scaler::check;
use crate::scaler::controller::Context;
use crate::scaler::problem::{Problem, Reason};
use crate::scaler::record::Record;
use crate::scaler::resize::Held;
use crate::scaler::workload::Workload;

impl Worker {
    /// Lets the object go. Whatever else fails, after the quick retries the finalizer is dropped.
    pub(super) async fn finalize(
        &mut self,
        context: &Context,
        record: &mut Record,
    ) -> Result<(), Problem> {
        if !record.has_own_finalizer() {
            return Ok(());
        }
        let (kind, note) = match self.give_back(context, record).await {
            Ok(None) => (EventType::Normal, "The target is no longer looked after".to_owned()),
            Ok(Some(why)) => (
                EventType::Warning,
                format!("The target stays above its original count, since {why}"),
            ),
            Err(problem) if problem.reason.may_pass() && self.failures < QUICK_RETRIES => {
                return Err(problem);
            }
            Err(problem) => (EventType::Warning, format!("The target is left as it is: {problem}")),
        };
        // Once the object is gone, this worker is ended at any point.
        record.publish(&context.client, kind, "FleetScalerDeleted", &note).await;
        Ok(record.set_finalizer(&context.client, false).await?)
    }

    async fn give_back(&mut self, context: &Context, record: &mut Record) -> Result<Held, Problem> {
        // The garbage collector would come too late to keep the HPA off the restored count.
        if !record.has_finalizer("orphan") {
            self.remove_hpas(context).await?;
            self.target.unprotect(context).await?;
            self.primary.unprotect(context).await?;
        }
        // A fault elsewhere in the spec is no reason not to restore.
        let invalid = |invalid| Reason::InvalidSpec.because(invalid);
        let spec = check::read(&record.spec).map_err(invalid)?;
        let target = spec.scale_target_ref.target();
        let recorded = record.status.scale_target == Some(target.qualified());
        let original = record
            .status
            .original_replicas
            .filter(|_| recorded && spec.restore_original_replicas && spec.decides_count());
        let Some(original) = original else { return Ok(None) };
        conflict(context, record, &target, None).map_or(Ok(()), Err)?;
        let allocated = check::allocated(&spec).map_err(invalid)?;
        let mut workload =
            Workload::read(context, &self.id.namespace, target, allocated.as_ref()).await?;
        workload.refresh().await?;
        workload.resize(record, original, "restoreOriginalReplicas").await
    }
}
