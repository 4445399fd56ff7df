//! One generation of a FleetScaler: its timer, its finalizer and its `Ready` condition.

mod deletion;
pub(super) mod primary;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::policy::Invalid;
use fleetnode_core::time::elapsed;
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::runtime::events::EventType;
use tokio::time::Instant;

use super::check::{self, Checked};
use super::controller::Context;
use super::costs::CostRule;
use super::owned::{Content, Owned};
use super::problem::{Problem, Reason};
use super::record::{Identity, Record};
use super::remote::Remotes;
use super::safety::Probe;
use super::triggers::DEBOUNCE;
use super::workload::Workload;
use crate::fleets::fleet_scaler::resource::{ACTIVE, READY, SCALE_DOWN_SAFE, Truth};
use crate::kubernetes::api::ApiError;

/// Agones' retries: five quick ones, then slow ones.
const QUICK_RETRIES: u32 = 5;
const QUICK_RETRY: Duration = Duration::from_millis(200);
const SLOW_RETRY: Duration = Duration::from_secs(3);

/// The timer of an object whose own `sync` cannot be used.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Worker {
    id: Identity,
    generation: Option<i64>,
    /// As last read or written.
    record: Option<Record>,
    checked: Option<Arc<Result<Checked, Invalid>>>,
    remotes: Remotes,
    probe: Probe,
    target: Kept,
    /// The same for the primary of the target's Canary.
    primary: Kept,
    /// When to sync ahead of the timer.
    early: Option<Instant>,
    failures: u32,
}

/// What a worker keeps up for one workload.
struct Kept {
    hpa: Owned,
    budget: Owned,
    costs: Option<Arc<CostRule>>,
}

impl Kept {
    fn new(id: &Identity, suffix: &str) -> Self {
        Self { hpa: Owned::new(id, suffix), budget: Owned::new(id, suffix), costs: None }
    }

    /// Sets the budget and the deletion costs, which from now on follow the pod watch.
    async fn protect(&mut self, workload: &Workload<'_>) -> Result<(), Problem> {
        let Context { client, budgets, costs, .. } = workload.context;
        let Some(spec) = workload.disruption_budget() else {
            return Ok(self.unprotect(workload.context).await?);
        };
        self.costs = workload.cost_rule().inspect(|rule| costs.insert(&workload.target, rule));
        workload.set_deletion_costs(&workload.members()).await?;
        let content = Content { spec, ..Content::default() };
        self.budget.keep(client, budgets, content, true).await.map(drop)
    }

    async fn unprotect(&mut self, context: &Context) -> Result<(), ApiError> {
        self.costs = None;
        self.budget.remove(&context.client, &context.budgets).await
    }

    async fn remove_hpa(&mut self, context: &Context) -> Result<(), ApiError> {
        self.hpa.remove(&context.client, &context.hpas).await
    }
}

impl Worker {
    pub(super) fn new(id: &Identity, generation: Option<i64>) -> Self {
        Self {
            id: id.clone(),
            generation,
            record: None,
            checked: None,
            remotes: Remotes::default(),
            probe: Probe::default(),
            target: Kept::new(id, ""),
            primary: Kept::new(id, "-primary"),
            early: None,
            failures: 0,
        }
    }

    /// Syncs the object as the watch has it, and gives the time until the next sync. No failure
    /// ends the timer: only the watch says that an object is gone.
    pub(super) async fn run(&mut self, context: &Context, watched: &DynamicObject) -> Duration {
        let started = Instant::now();
        self.early.take_if(|at| *at <= started);
        let failed = self.pass(context, watched).await.unwrap_or_else(|problem| {
            if self.failures == QUICK_RETRIES {
                tracing::warn!(scaler = %self.id, %problem, "FleetScaler");
            }
            true
        });
        self.failures = if failed { self.failures.saturating_add(1) } else { 0 };
        let checked = self.checked.as_deref().and_then(|checked| checked.as_ref().ok());
        let interval = checked.map_or(DEFAULT_INTERVAL, |checked| checked.interval);
        let early = self.early.map_or(interval, |at| at.saturating_duration_since(Instant::now()));
        match self.failures {
            0 => interval.saturating_sub(started.elapsed()).min(early),
            1..=QUICK_RETRIES => QUICK_RETRY,
            _ => SLOW_RETRY.min(interval),
        }
    }

    fn sync_within(&mut self, span: Duration) {
        self.early = self.early.into_iter().chain(Instant::now().checked_add(span)).min();
    }

    fn sync_by(&mut self, time: Option<Timestamp>) {
        time.into_iter().for_each(|time| self.sync_within(elapsed(Timestamp::now(), time)));
    }

    /// Says whether the sync failed in a way that is worth a retry.
    async fn pass(&mut self, context: &Context, watched: &DynamicObject) -> Result<bool, Problem> {
        let version = &watched.metadata.resource_version;
        let mut record = match self.record.take().filter(|it| it.meta.resource_version == *version)
        {
            Some(record) => record,
            // The watch may not show the status that was last written.
            None => {
                let api = context.client.api(&context.scalers.resource, &self.id.namespace);
                Record::new(api.get(&self.id.name).await?)
            }
        };
        if record.id != self.id || record.meta.generation != self.generation {
            return Ok(false);
        }
        if record.meta.deletion_timestamp.is_some() {
            return self.finalize(context, &mut record).await.map(|()| false);
        }
        record.set_finalizer(&context.client, true).await?;

        let checked = self
            .checked
            .get_or_insert_with(|| Arc::new(check::check(&record.id.name, &record.spec)));
        let result = match &*Arc::clone(checked) {
            Ok(checked) => self.sync(context, checked, &mut record).await,
            Err(invalid) => {
                self.refuse(context, &record, Reason::InvalidSpec.because(invalid)).await
            }
        };
        self.report(context, &mut record, result.as_ref().err()).await?;
        self.record = Some(record);
        Ok(result.is_err_and(|problem| problem.reason.may_pass()))
    }

    async fn remove_hpas(&mut self, context: &Context) -> Result<(), ApiError> {
        self.target.remove_hpa(context).await?;
        self.primary.remove_hpa(context).await
    }

    /// Fails with this problem. An HPA that nobody looks after would remove allocated pods.
    async fn refuse(
        &mut self,
        context: &Context,
        record: &Record,
        why: Problem,
    ) -> Result<(), Problem> {
        if !record.spec["allocatedSelector"].is_null() {
            self.remove_hpas(context).await?;
        }
        Err(why)
    }

    /// Sets `Ready`, writes the status if it changed, and publishes a new reason.
    async fn report(
        &mut self,
        context: &Context,
        record: &mut Record,
        problem: Option<&Problem>,
    ) -> Result<(), Problem> {
        let (truth, kind, reason, message) = match problem {
            None => {
                (Truth::True, EventType::Normal, "FleetScalerReady", "the target is looked after")
            }
            Some(it) => (Truth::False, EventType::Warning, it.reason.name(), &*it.message),
        };
        let is_new = record.stored.condition(READY).is_none_or(|ready| ready.reason != reason);
        let status = &mut record.status;
        status.set(READY, truth, reason, message);
        (status.observed_generation, status.able_to_scale) = (self.generation, problem.is_none());
        if let Some(problem) = problem {
            (status.desired_replicas, status.last_applied_policy) = (None, None);
            status.scaling_limited = false;
            // Any other failure may have come before this was judged.
            if problem.reason != Reason::PolicyFailed {
                status.remove(SCALE_DOWN_SAFE);
            }
            // A passing failure must not restart a cooldown.
            if !problem.reason.may_pass() || status.condition(ACTIVE).is_none() {
                status.set(ACTIVE, Truth::Unknown, "UnknownState", "the FleetScaler is not ready");
            }
        }
        record.save(&context.client).await?;
        if is_new {
            record.publish(&context.client, kind, reason, message).await;
            // Its cause may come and go within one debounce, and so trigger nothing.
            self.sync_within(2 * DEBOUNCE);
        }
        Ok(())
    }
}
