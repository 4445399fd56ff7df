//! The steps of one sync of a valid FleetScaler.

use jiff::Timestamp;

use super::Worker;
use crate::fleets::agones::is_fleet;
use crate::fleets::flagger::Canary;
use crate::kubernetes::slim::Target;
use crate::scaler::activation::Activity;
use crate::scaler::check::{Checked, Mode};
use crate::scaler::conflicts::{self, Claim};
use crate::scaler::controller::Context;
use crate::scaler::problem::{Problem, Reason};
use crate::scaler::record::{Identity, Record};
use crate::scaler::safety::{Admission, SETTLE};
use crate::scaler::workload::Workload;
use crate::scaler::{hpa, policy};

impl Worker {
    pub(super) async fn sync(
        &mut self,
        context: &Context,
        checked: &Checked,
        record: &mut Record,
    ) -> Result<(), Problem> {
        let (namespace, target) = (self.id.namespace.clone(), &checked.target);
        let canary = conflicts::canary(&context.watches.read(), &namespace, target);
        let own_hpa = matches!(checked.mode, Mode::Hpa(_)).then_some(&*self.target.hpa.name);
        let refusal = conflict(context, record, target, own_hpa)
            .or_else(|| mismatch(checked, canary.as_deref()));
        let moved = record.stored.scale_target.as_ref().is_some_and(|it| *it != target.qualified());
        if refusal.is_some() || own_hpa.is_none() || moved {
            // An HPA that was left in place would go on fighting.
            self.remove_hpas(context).await?;
        }
        if let Some(refusal) = refusal {
            (self.target.costs, self.primary.costs) = (None, None);
            return Err(refusal);
        }

        let allocated = checked.allocated.as_ref();
        let mut workload = Workload::read(context, &namespace, target.clone(), allocated).await?;
        if matches!(checked.mode, Mode::Hpa(_)) && workload.selector.is_none() {
            return Err(workload.lacks_selector("hpa"));
        }
        if let Some(overflow) = &checked.spec.allocation_overflow
            && let Err(problem) = workload.mark_with(overflow)
        {
            return self.refuse(context, record, problem).await;
        }
        if record.stored.scale_target != Some(target.qualified()) {
            // The original count is stored before anything can change it.
            workload.refresh().await?;
            record.status.scale_target = Some(target.qualified());
            record.status.original_replicas = Some(workload.replicas);
            record.save(&context.client).await?;
        }
        record.status.current_replicas = Some(workload.current);
        record.status.allocated_replicas = Some(workload.allocated);
        if let Some(groups) = context.node_groups(&namespace, target) {
            record.status.node_groups = Some(groups).filter(|groups| !groups.is_empty());
        }

        self.target.protect(&workload).await?;
        let primary = self.protect_primary(&workload, canary.as_deref()).await?;
        record.status.primary = primary.as_ref().map(|it| it.target.name.to_string());
        let replaced = [&workload].into_iter().chain(&primary);
        let replaced = replaced.filter(|_| checked.spec.rollouts_may_end_allocated);
        let revisions: Vec<_> = replaced.flat_map(Workload::outdated_revisions).collect();
        record.status.outdated_revisions = Some(revisions).filter(|all| !all.is_empty());
        let admission = match workload.allocated_by {
            Some(_) => self.probe.check(context, &self.id).await?,
            None => Admission::NotInstalled,
        };
        if self.probe.is_unsettled() {
            self.sync_within(SETTLE);
        }
        workload.report_safety(&mut record.status, admission, None);

        let (wanted, held) = match &checked.mode {
            Mode::Policy(rules) => {
                self.sync_by(rules.next_change(Timestamp::now()));
                policy::apply(rules, &mut self.remotes, &mut workload, record).await?
            }
            Mode::Hpa(spec) => {
                let own = &mut self.target.hpa;
                let applied =
                    hpa::apply(spec, own, &mut workload, canary.is_some(), record).await?;
                self.sync_by(applied.idles_at);
                let floor = primary.map_or(0, |primary| primary.floor(&primary.members()).replicas);
                let source = (applied.hpa, floor);
                self.keep_primary_hpa((checked, spec), canary.as_deref(), source, context, record)
                    .await?;
                (spec.max_replicas, applied.held)
            }
            Mode::KeepAllocated => {
                Activity::of_allocations(&workload).report(&mut record.status);
                (record.status.last_applied_policy, record.status.scaling_limited) = (None, false);
                // The other autoscaler's count swings, and marks stay, so only outdated pods get them.
                (u32::MAX, None)
            }
        };
        workload.report_safety(&mut record.status, admission, held);
        record.status.desired_replicas = Some(workload.replicas);
        workload.mark_overflow(wanted, record).await
    }
}

/// Fails if another autoscaler owns the target.
pub(super) fn conflict(
    context: &Context,
    record: &Record,
    target: &Target,
    hpa: Option<&str>,
) -> Option<Problem> {
    let created = record.meta.creation_timestamp.as_ref().map(|time| time.0.as_second());
    let created = created.and_then(|at| Timestamp::from_second(at).ok()).unwrap_or_default();
    let holds = record.stored.scale_target == Some(target.qualified());
    let Identity { namespace, name, .. } = &record.id;
    let decides_count = !(record.spec["policy"].is_null() && record.spec["hpa"].is_null());
    let refusal = Claim { namespace, name, holds, created, target, hpa, decides_count }
        .refusal(&context.watches.read());
    refusal.map(|refusal| Reason::TargetAlreadyOwned.because(refusal))
}

/// What the spec asks of a target that cannot do it.
fn mismatch(checked: &Checked, canary: Option<&Canary>) -> Option<Problem> {
    let message = match (&checked.mode, canary) {
        (Mode::Policy(_), Some(canary)) => {
            format!(
                "Canary {} scales this target to zero, so it takes hpa and no policy",
                canary.meta.name
            )
        }
        (Mode::Policy(rules), None) if rules.reads_servers() && !is_fleet(&checked.target) => {
            "Counter and List policies need an Agones Fleet as the target".to_owned()
        }
        (Mode::Hpa(_), _) if is_fleet(&checked.target) => {
            "spec.hpa needs a selector in /scale, which an Agones Fleet lacks; use a policy"
                .to_owned()
        }
        _ => return None,
    };
    Some(Reason::TargetMismatch.because(message))
}
