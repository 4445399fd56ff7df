//! The timer and the lifecycle of one generation of one FleetScaler.

mod deletion;
mod primary;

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
use super::resource::{ACTIVE, READY, SCALE_DOWN_SAFE, Truth};
use super::rivals::{self, Claim, is_fleet};
use super::roster::{Context, GLANCE};
use super::workload::Workload;
use super::{hpa, policy};
use crate::fleets::flagger::Canary;
use crate::kubernetes::slim::Target;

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
    /// When a schedule changes or a cooldown ends.
    appointment: Option<Timestamp>,
    /// When a new reason of `Ready` is checked again. Its cause may come and go between two of
    /// the roster's glances, and so wake nobody.
    second_look: Option<Timestamp>,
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
            second_look: None,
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
        let appointment = self.appointment.into_iter().chain(self.second_look).min();
        let appointment = appointment.map(|at| elapsed(Timestamp::now(), at));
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
        self.second_look.take_if(|at| *at <= Timestamp::now());
        let checked = self
            .checked
            .get_or_insert_with(|| Arc::new(check::check(&record.id.name, &record.spec)));
        let result = match &*Arc::clone(checked) {
            Ok(checked) => self.sync(checked, record).await,
            Err(invalid) => self.stand_down(record, Reason::InvalidSpec.because(invalid)).await,
        };
        self.conclude(record, result.as_ref().err()).await?;
        Ok(Some(result.is_err_and(|problem| problem.reason.may_pass())))
    }

    fn owned(&mut self) -> [&mut Owned; 4] {
        [&mut self.hpa, &mut self.twin, &mut self.budget, &mut self.primary_budget]
    }

    /// Fails with this problem. An HPA that nobody looks after would remove allocated pods.
    async fn stand_down(&mut self, record: &Record, problem: Problem) -> Result<(), Problem> {
        if !record.spec["allocatedSelector"].is_null() {
            self.hpa.remove(&self.context.api).await?;
            self.twin.remove(&self.context.api).await?;
        }
        Err(problem)
    }

    async fn sync(&mut self, checked: &Checked, record: &mut Record) -> Result<(), Problem> {
        let (context, id) = (Arc::clone(&self.context), self.id.clone());
        let (api, target) = (&*context.api, &checked.target);
        let canary = rivals::canary(&context.watches.read(), &id.namespace, target);
        let own_hpa = matches!(checked.mode, Mode::Hpa(_)).then_some(&*self.hpa.name);
        let refusal =
            self.rival(record, target, own_hpa).or_else(|| mismatch(checked, canary.as_deref()));
        let moved = record.stored.scale_target.as_ref().is_some_and(|it| *it != target.qualified());
        if refusal.is_some() || own_hpa.is_none() || moved {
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
        if let Some(overflow) = &checked.spec.allocation_overflow
            && let Err(problem) = workload.mark_with(overflow)
        {
            return self.stand_down(record, problem).await;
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
        workload.mark_overflow(wanted, record).await
    }

    fn rival(&self, record: &Record, target: &Target, hpa: Option<&str>) -> Option<Problem> {
        let created = record.meta.creation_timestamp.as_ref().map(|time| time.0.as_second());
        let created = created.and_then(|at| Timestamp::from_second(at).ok()).unwrap_or_default();
        let holds = record.stored.scale_target == Some(target.qualified());
        let Identity { namespace, name, .. } = &self.id;
        let claim = Claim { namespace, name, holds, created, target, hpa };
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
            status.conditions.retain(|it| it.kind != SCALE_DOWN_SAFE || problem.reason.may_pass());
            // A passing failure must not restart a cooldown.
            if !problem.reason.may_pass() || status.condition(ACTIVE).is_none() {
                status.set(ACTIVE, Truth::Unknown, "UnknownState", "the FleetScaler is not ready");
            }
        }
        record.save().await?;
        if before.as_ref() != Some(&reason) {
            record.tell(severity, &reason, message).await;
            self.second_look = Some(after(Timestamp::now(), 2 * GLANCE));
        }
        Ok(())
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

/// Stores the target's count before anything can change it.
async fn remember_original(record: &mut Record, workload: &Workload<'_>) -> Result<(), Problem> {
    let target = Some(workload.target.qualified());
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
