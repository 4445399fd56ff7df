//! The timer and the lifecycle of one generation of one FleetScaler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fleetnode_core::policy::Invalid;
use fleetnode_core::time::{after, elapsed};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::api::found;
use super::check::{self, Checked, Mode};
use super::owned::{Content, Kind, Owned};
use super::policy::Askers;
use super::problem::{Problem, Reason};
use super::record::{Identity, Record, Severity};
use super::resource::{ACTIVE, HpaSpec, READY, Truth};
use super::rivals::{self, Claim, is_fleet};
use super::roster::{Context, GLANCE};
use super::workload::Workload;
use super::{hpa, policy};
use crate::cluster::slim::{Canary, Target};

/// Agones' retries: five quick ones, then slow ones.
const QUICK_RETRIES: u32 = 5;
const QUICK_RETRY: Duration = Duration::from_millis(200);
const SLOW_RETRY: Duration = Duration::from_secs(3);

/// The timer of an object whose own `sync` cannot be used.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

/// What the watches tell a worker.
#[derive(Default)]
pub(super) struct Signals {
    /// Asks for a sync ahead of the timer.
    pub(super) wake: Notify,
    /// Set when an owned object has changed.
    pub(super) owned_changed: AtomicBool,
    /// The object's latest `resourceVersion`.
    pub(super) version: Mutex<Option<String>>,
}

pub(super) struct Worker {
    context: Arc<Context>,
    signals: Arc<Signals>,
    id: Identity,
    generation: Option<i64>,
    checked: Option<Arc<Result<Checked, Invalid>>>,
    askers: Askers,
    hpa: Owned,
    twin: Owned,
    budget: Owned,
    primary_budget: Owned,
    /// When a schedule changes, a cooldown ends, or a new reason is looked at again.
    appointment: Option<Timestamp>,
    failures: u32,
}

impl Worker {
    pub(super) fn new(
        context: Arc<Context>,
        signals: Arc<Signals>,
        id: Identity,
        generation: Option<i64>,
    ) -> Self {
        Self {
            hpa: Owned::new(Kind::HorizontalPodAutoscaler, &id, ""),
            twin: Owned::new(Kind::HorizontalPodAutoscaler, &id, "-primary"),
            budget: Owned::new(Kind::PodDisruptionBudget, &id, ""),
            primary_budget: Owned::new(Kind::PodDisruptionBudget, &id, "-primary"),
            context,
            signals,
            id,
            generation,
            checked: None,
            askers: Askers::default(),
            appointment: None,
            failures: 0,
        }
    }

    /// Syncs at once and then on the timer, until the object is gone or has a new generation.
    pub(super) async fn run(mut self) {
        let mut record = None;
        loop {
            let started = Instant::now();
            let failed = match self.pass(&mut record).await {
                Ok(None) => return,
                Ok(Some(failed)) => failed,
                Err(problem) => {
                    if self.failures == QUICK_RETRIES {
                        tracing::warn!(scaler = format!("{}/{}", self.id.namespace, self.id.name), %problem, "FleetScaler");
                    }
                    record = None;
                    true
                }
            };
            self.failures = if failed { self.failures.saturating_add(1) } else { 0 };
            let pause = self.pause(started.elapsed());
            let _timer_or_signal = tokio::time::timeout(pause, self.signals.wake.notified()).await;
        }
    }

    fn pause(&self, taken: Duration) -> Duration {
        let checked = self.checked.as_deref().and_then(|checked| checked.as_ref().ok());
        let interval = checked.map_or(DEFAULT_INTERVAL, |checked| checked.interval);
        let appointment = self.appointment.map(|at| elapsed(Timestamp::now(), at));
        match self.failures {
            0 => interval.saturating_sub(taken).min(appointment.unwrap_or(interval)),
            1..=QUICK_RETRIES => QUICK_RETRY,
            _ => SLOW_RETRY.min(interval),
        }
    }

    /// Says whether the sync failed in a way that is worth a retry; none when the work is over.
    async fn pass(&mut self, slot: &mut Option<Record>) -> Result<Option<bool>, Problem> {
        let latest = self.signals.version.lock().clone();
        if slot.as_ref().is_none_or(|record| record.meta.resource_version != latest) {
            let object = found(self.context.api.get(&self.id.path()).await)?;
            *slot = object.map(|object| Record::new(Arc::clone(&self.context.api), &object));
        }
        let is_current = |record: &&mut Record| {
            record.id == self.id && record.meta.generation == self.generation
        };
        let Some(record) = slot.as_mut().filter(is_current) else { return Ok(None) };
        if record.meta.deletion_timestamp.is_some() {
            return self.finalize(record).await.map(|()| None);
        }
        record.hold(true).await?;
        if self.signals.owned_changed.swap(false, Ordering::Relaxed) {
            self.owned().into_iter().for_each(Owned::doubt);
        }

        self.appointment = None;
        let checked = self
            .checked
            .get_or_insert_with(|| Arc::new(check::check(&record.id.name, &record.spec)));
        let result = match &*Arc::clone(checked) {
            Ok(checked) => self.sync(checked, record).await,
            Err(invalid) => Err(Reason::InvalidSpec.because(invalid)),
        };
        self.conclude(record, result.as_ref().err()).await?;
        Ok(Some(result.is_err_and(|problem| problem.reason.may_pass())))
    }

    fn owned(&mut self) -> [&mut Owned; 4] {
        [&mut self.hpa, &mut self.twin, &mut self.budget, &mut self.primary_budget]
    }

    async fn sync(&mut self, checked: &Checked, record: &mut Record) -> Result<(), Problem> {
        let (context, id) = (Arc::clone(&self.context), self.id.clone());
        let (api, target) = (&*context.api, &checked.target);
        let canary = rivals::canary(&context.watches.read(), &id.namespace, target);
        let own_hpa = matches!(checked.mode, Mode::Hpa(_)).then_some(&*self.hpa.name);
        let refusal =
            self.rival(record, target, own_hpa).or_else(|| mismatch(checked, canary.as_deref()));
        if refusal.is_some() || own_hpa.is_none() {
            // An HPA that was left in place would go on fighting.
            self.hpa.remove(api).await?;
            self.twin.remove(api).await?;
        }
        refusal.map_or(Ok(()), Err)?;

        let allocated = checked.allocated.as_ref();
        let mut workload =
            Workload::read(&context, &id.namespace, target.clone(), allocated).await?;
        if matches!(checked.mode, Mode::Hpa(_)) && workload.selector.is_none() {
            return Err(workload.lacks_selector("hpa"));
        }
        record.status.current_replicas = Some(workload.current);
        record.status.allocated_replicas = Some(workload.allocated);
        if let Some(groups) = context.node_groups(&id.namespace, target) {
            record.status.node_groups = Some(groups).filter(|groups| !groups.is_empty());
        }
        remember_original(record, &workload).await?;
        keep_budget(&mut self.budget, &workload).await?;

        let wanted = match &checked.mode {
            Mode::Policy(rules) => {
                self.primary_budget.remove(api).await?;
                self.appointment = rules.next_change(Timestamp::now());
                policy::apply(rules, &mut self.askers, &mut workload, record).await?
            }
            Mode::Hpa(spec) => {
                let applied =
                    hpa::apply(spec, &mut self.hpa, &mut workload, canary.is_some(), record);
                let (source, cooled) = applied.await?;
                self.appointment = cooled;
                self.sync_primary((checked, spec), canary.as_deref(), source, &workload, record)
                    .await?;
                spec.max_replicas
            }
        };
        record.status.desired_replicas = Some(workload.replicas);
        match &checked.spec.allocation_overflow {
            Some(overflow) => workload.mark_overflow(overflow, wanted, record).await,
            None => Ok(()),
        }
    }

    async fn sync_primary(
        &mut self,
        spec: (&Checked, &HpaSpec),
        canary: Option<&Canary>,
        source: Content,
        workload: &Workload<'_>,
        record: &mut Record,
    ) -> Result<(), Problem> {
        let (context, api) = (workload.context, &*workload.context.api);
        let primary = workload.target.named(&format!("{}-primary", workload.target.name));
        let twinned = canary.filter(|canary| canary.autoscaler.is_none());
        let rival = twinned.and_then(|_| self.rival(record, &primary, Some(&self.twin.name)));
        match twinned.filter(|_| rival.is_none()) {
            Some(canary) => {
                hpa::keep_twin(spec, canary, source, &mut self.twin, workload, record).await?
            }
            None => self.twin.remove(api).await?,
        }
        rival.map_or(Ok(()), Err)?;

        // The primary serves, so its allocated pods need the same care as the target's.
        if canary.is_none() || workload.allocated_by.is_none() {
            return Ok(self.primary_budget.remove(api).await?);
        }
        match Workload::read(context, workload.namespace, primary, workload.allocated_by).await {
            Ok(primary) => {
                keep_budget(&mut self.primary_budget, &primary).await?;
                hpa::shield(&primary).await.map(drop)
            }
            Err(problem) if problem.reason.may_pass() => Err(problem),
            Err(_not_yet_or_no_longer_there) => Ok(()),
        }
    }

    fn rival(&self, record: &Record, target: &Target, hpa: Option<&str>) -> Option<Problem> {
        let created = record.meta.creation_timestamp.as_ref().map(|time| time.0.as_second());
        let created = created.and_then(|at| Timestamp::from_second(at).ok()).unwrap_or_default();
        let claim =
            Claim { namespace: &self.id.namespace, name: &self.id.name, created, target, hpa };
        claim
            .refusal(&self.context.watches.read())
            .map(|refusal| Reason::TargetAlreadyOwned.because(refusal))
    }

    /// Sets `Ready`, writes the status if it changed, and tells of a new reason.
    async fn conclude(
        &mut self,
        record: &mut Record,
        problem: Option<&Problem>,
    ) -> Result<(), Problem> {
        let status = &mut record.status;
        let before = record.stored.condition(READY).map(|ready| ready.reason.clone());
        let (truth, severity, reason, message) = match problem {
            None => (
                Truth::True,
                Severity::Normal,
                "FleetScalerReady".to_owned(),
                "the target is being scaled",
            ),
            Some(it) => (Truth::False, Severity::Warning, format!("{:?}", it.reason), &*it.message),
        };
        status.set(READY, truth, &reason, message);
        (status.observed_generation, status.able_to_scale) = (self.generation, problem.is_none());
        if let Some(problem) = problem {
            (status.desired_replicas, status.last_applied_policy) = (None, None);
            status.scaling_limited = false;
            // A passing failure must not restart a cooldown.
            if !problem.reason.may_pass() || status.condition(ACTIVE).is_none() {
                status.set(ACTIVE, Truth::Unknown, "UnknownState", "the FleetScaler is not ready");
            }
        }
        record.save().await?;
        if before.as_ref() != Some(&reason) {
            record.tell(severity, &reason, message).await;
            // Its cause may come and go between two of the roster's glances, and so wake nobody.
            let again = after(Timestamp::now(), 2 * GLANCE);
            self.appointment = Some(self.appointment.map_or(again, |at| at.min(again)));
        }
        Ok(())
    }

    /// Lets the object go. Whatever else fails, after the quick retries the finalizer is dropped.
    async fn finalize(&mut self, record: &mut Record) -> Result<(), Problem> {
        if !record.is_held() {
            return Ok(());
        }
        let (severity, note) = match self.give_back(record).await {
            Ok(()) => (Severity::Normal, "The target is no longer scaled".to_owned()),
            Err(problem) if problem.reason.may_pass() && self.failures < QUICK_RETRIES => {
                return Err(problem);
            }
            Err(problem) => (Severity::Warning, format!("The target is left as it is: {problem}")),
        };
        record.hold(false).await?;
        record.tell(severity, "FleetScalerDeleted", &note).await;
        Ok(())
    }

    async fn give_back(&mut self, record: &mut Record) -> Result<(), Problem> {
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
        let recorded = record.status.scale_target == Some(recorded_as(&target));
        let original =
            record.status.original_replicas.filter(|_| recorded && spec.restore_original_replicas);
        let Some(original) = original else { return Ok(()) };
        self.rival(record, &target, None).map_or(Ok(()), Err)?;
        let allocated = check::allocated(&spec).map_err(invalid)?;
        let mut workload =
            Workload::read(&context, &id.namespace, target, allocated.as_ref()).await?;
        workload.resize(record, original, "restoreOriginalReplicas").await.map(drop)
    }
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

fn recorded_as(target: &Target) -> String {
    let dot = if target.group.is_empty() { "" } else { "." };
    format!("{}{dot}{}/{}", target.kind, target.group, target.name)
}

/// Stores the target's count before anything can change it.
async fn remember_original(record: &mut Record, workload: &Workload<'_>) -> Result<(), Problem> {
    let target = Some(recorded_as(&workload.target));
    if record.stored.scale_target != target {
        (record.status.scale_target, record.status.original_replicas) =
            (target, Some(workload.replicas));
        record.save().await?;
    }
    Ok(())
}

async fn keep_budget(budget: &mut Owned, workload: &Workload<'_>) -> Result<(), Problem> {
    let api = &workload.context.api;
    match workload.disruption_budget() {
        Some(spec) => {
            budget.keep(api, Content { spec, ..Content::default() }, true).await.map(drop)
        }
        None => Ok(budget.remove(api).await?),
    }
}
