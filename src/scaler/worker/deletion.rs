//! What the finalizer does.

use std::sync::Arc;

use super::{QUICK_RETRIES, Worker};
use crate::scaler::check;
use crate::scaler::problem::{Problem, Reason};
use crate::scaler::record::{Record, Severity};
use crate::scaler::resize::Held;
use crate::scaler::workload::Workload;

impl Worker {
    /// Lets the object go. Whatever else fails, after the quick retries the finalizer is dropped.
    pub(super) async fn finalize(&mut self, record: &mut Record) -> Result<(), Problem> {
        if !record.is_held() {
            return Ok(());
        }
        let (severity, note) = match self.give_back(record).await {
            Ok(None) => (Severity::Normal, "The target is no longer scaled".to_owned()),
            Ok(Some(why)) => (
                Severity::Warning,
                format!("The target stays above its original count, since {why}"),
            ),
            Err(problem) if problem.reason.may_pass() && self.failures < QUICK_RETRIES => {
                return Err(problem);
            }
            Err(problem) => (Severity::Warning, format!("The target is left as it is: {problem}")),
        };
        // Once the object is gone, this worker is ended at any point.
        record.tell(severity, "FleetScalerDeleted", &note).await;
        Ok(record.hold(false).await?)
    }

    async fn give_back(&mut self, record: &mut Record) -> Result<Held, Problem> {
        let (context, id) = (Arc::clone(&self.context), self.id.clone());
        // The garbage collector would come too late to keep the HPA off the restored count.
        if !record.has_finalizer("orphan") {
            for owned in self.owned() {
                owned.remove(&context.api).await?;
            }
        }
        // A fault elsewhere in the spec is no reason not to restore.
        let invalid = |invalid| Reason::InvalidSpec.because(invalid);
        let spec = check::read(&record.spec).map_err(invalid)?;
        let target = spec.scale_target_ref.target();
        let recorded = record.status.scale_target == Some(target.qualified());
        let original =
            record.status.original_replicas.filter(|_| recorded && spec.restore_original_replicas);
        let Some(original) = original else { return Ok(None) };
        self.rival(record, &target, None).map_or(Ok(()), Err)?;
        let allocated = check::allocated(&spec).map_err(invalid)?;
        let mut workload =
            Workload::read(&context, &id.namespace, target, allocated.as_ref()).await?;
        workload.resize(record, original, "restoreOriginalReplicas").await
    }
}
