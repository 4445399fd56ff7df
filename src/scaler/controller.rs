//! Runs kube's controller over the FleetScalers, with one worker for each generation of each.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::gate::Permit;
use fleetnode_core::planner::Plan;
use futures::{StreamExt, stream};
use kube::api::DynamicObject;
use kube::runtime::Controller;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::cache::Cache;
use super::client::{Client, resource};
use super::costs::Costs;
use super::owned::{self, OWNER_LABEL};
use super::record::{self, Identity};
use super::worker::Worker;
use super::{costs, triggers};
use crate::fleets::Watches;
use crate::fleets::fleet_scaler::resource::CRD_NAME;
use crate::kubernetes::slim::Target;

/// What all workers share.
pub(super) struct Context {
    pub(super) client: Client,
    pub(super) watches: Watches,
    pub(super) plans: watch::Receiver<Option<Arc<Plan>>>,
    pub(super) costs: Costs,
    pub(super) scalers: Cache,
    /// The HPAs and PodDisruptionBudgets that FleetScalers own.
    pub(super) hpas: Cache,
    pub(super) budgets: Cache,
    /// All ValidatingAdmissionPolicies, and their bindings.
    pub(super) policies: Cache,
    pub(super) bindings: Cache,
    workers: Mutex<HashMap<Generation, Running>>,
}

type Generation = (Identity, Option<i64>);

/// A worker, and the token that ends its sync.
type Running = (Arc<tokio::sync::Mutex<Worker>>, CancellationToken);

/// Runs the controller for one term, whenever its CRD is installed, until this future is dropped.
pub(crate) async fn run(
    kube: kube::Client,
    permit: Permit,
    watches: Watches,
    plans: watch::Receiver<Option<Arc<Plan>>>,
) {
    // With no pods loaded, nothing would look allocated.
    while watches.loaded().await.is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let mut crds = watches.crds();
    while crds.wait_for(|crds| crds.has(CRD_NAME) != Some(false)).await.is_ok() {
        let removed = async { crds.wait_for(|it| it.has(CRD_NAME) == Some(false)).await.is_ok() };
        tokio::select! {
            () = control(&kube, permit.clone(), watches.clone(), plans.clone()) => {}
            _ = removed => {}
        }
    }
}

async fn control(
    kube: &kube::Client,
    permit: Permit,
    watches: Watches,
    plans: watch::Receiver<Option<Arc<Plan>>>,
) {
    let admission = |kind| Cache::new(kube, resource("admissionregistration.k8s.io/v1", kind), "");
    let (policies, policy_changes) = admission("ValidatingAdmissionPolicy");
    let (bindings, binding_changes) = admission("ValidatingAdmissionPolicyBinding");
    let (hpas, hpa_changes) = Cache::new(kube, owned::hpas(), OWNER_LABEL);
    let (budgets, budget_changes) = Cache::new(kube, owned::budgets(), OWNER_LABEL);
    let (scalers, scaler_changes) = Cache::new(kube, record::fleet_scalers(), "");
    let store = scalers.store.clone();
    let context = Arc::new(Context {
        client: Client::new(kube.clone(), permit),
        costs: Costs::default(),
        workers: Mutex::default(),
        watches,
        plans,
        scalers,
        hpas,
        budgets,
        policies,
        bindings,
    });

    let shared = Arc::clone(&context);
    let scaler_changes = scaler_changes.map(move |scaler| {
        shared.end_outdated_worker(&scaler);
        Ok(scaler)
    });
    let shared = Arc::clone(&context);
    let owners = stream::select(hpa_changes, budget_changes)
        .flat_map(move |owned| stream::iter(shared.owners(&owned)));
    let syncs = Controller::for_stream_with(scaler_changes, store, record::fleet_scalers())
        .reconcile_on(owners)
        .reconcile_on(triggers::changed_targets(Arc::clone(&context)))
        .reconcile_all_on(stream::select(policy_changes, binding_changes).map(drop))
        .run(reconcile, |_, never, _| match *never {}, Arc::clone(&context));
    // The only error left is a timer that fires for an object that is gone.
    tokio::join!(syncs.for_each(|_| ready(())), costs::follow(&context));
}

async fn reconcile(
    scaler: Arc<DynamicObject>,
    context: Arc<Context>,
) -> Result<Action, Infallible> {
    let (id, generation) = (Identity::of(&scaler.metadata), scaler.metadata.generation);
    let (worker, outdated) = {
        let mut workers = context.workers.lock();
        if !context.is_current(&id, generation) {
            return Ok(Action::await_change());
        }
        let new = || (Arc::new(Worker::new(&id, generation).into()), CancellationToken::new());
        workers.entry((id.clone(), generation)).or_insert_with(new).clone()
    };
    let mut worker = worker.lock().await;
    let pause = outdated.run_until_cancelled(Box::pin(worker.run(&context, &scaler))).await;
    Ok(pause.map_or_else(Action::await_change, Action::requeue))
}

impl Context {
    fn is_current(&self, id: &Identity, generation: Option<i64>) -> bool {
        let meta = self.scalers.get(&id.namespace, &id.name).map(|it| it.metadata.clone());
        meta.is_some_and(|it| it.uid.as_ref() == Some(&id.uid) && it.generation == generation)
    }

    /// An edit or a deletion does not wait for a sync that a slow webhook holds up.
    fn end_outdated_worker(&self, changed: &DynamicObject) {
        let Identity { namespace, name, .. } = Identity::of(&changed.metadata);
        self.workers.lock().retain(|(id, generation), (_, outdated)| {
            if id.name == name && id.namespace == namespace && !self.is_current(id, *generation) {
                outdated.cancel();
            }
            !outdated.is_cancelled()
        });
    }

    /// By name, since the change may be that it lost its owner reference.
    fn owners(&self, owned: &DynamicObject) -> Vec<ObjectRef<DynamicObject>> {
        let Identity { namespace, name, .. } = Identity::of(&owned.metadata);
        let name = name.strip_prefix("fleetnode-");
        let names = name.into_iter().chain(name.and_then(|name| name.strip_suffix("-primary")));
        names.map(|name| self.scalers.reference(&namespace, name)).collect()
    }

    /// The groups on which the latest plan puts a target or its primary; none before the first plan.
    pub(super) fn node_groups(&self, namespace: &str, target: &Target) -> Option<Vec<String>> {
        let plan = self.plans.borrow().clone()?;
        let names = [target.name.to_string(), format!("{}-primary", target.name)];
        let groups = plan.groups.iter().filter(|group| {
            let mut fleets = group.fleets.iter().map(|share| &share.fleet);
            fleets.any(|it| {
                names.contains(&it.name) && it.namespace == namespace && it.kind == *target.kind
            })
        });
        Some(groups.map(|group| group.name.to_string()).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::SeqCst;

    use axum::Json;
    use axum::http::{Method, StatusCode, Uri};
    use fleetnode_core::gate::Gate;
    use serde_json::json;

    use super::*;

    /// An API server that is starting answers 404 for a custom resource that exists.
    #[tokio::test(flavor = "multi_thread")]
    async fn a_fleet_scaler_that_one_read_did_not_find_is_still_synced() {
        let (missed, patched) = (Arc::new(AtomicBool::new(false)), CancellationToken::new());
        let (first, synced) = (Arc::clone(&missed), patched.clone());
        let server = async move |method: Method, uri: Uri| {
            let meta =
                json!({"namespace": "shop", "name": "web", "uid": "1", "resourceVersion": "1"});
            let scaler = json!({"metadata": meta, "spec": {}});
            if uri.query().is_some_and(|query| query.contains("watch=")) {
                std::future::pending::<()>().await;
            } else if method == Method::PATCH {
                synced.cancel();
            } else if uri.path().ends_with("/web") && !first.swap(true, SeqCst) {
                return (StatusCode::NOT_FOUND, Json(json!({"status": "Failure", "code": 404})));
            }
            let items = Vec::from_iter(uri.path().ends_with("/fleetscalers").then_some(&scaler));
            let list = json!({"metadata": {"resourceVersion": "1"}, "items": items});
            (StatusCode::OK, Json(if uri.path().ends_with("/web") { scaler } else { list }))
        };
        let kube = kube::Client::new(axum::Router::new().fallback(server), "default");
        let (permit, (_planner, plans)) =
            (Gate::sole_writer().permit().unwrap(), watch::channel(None));
        let watches = Watches::start(kube.clone(), patched.clone());
        let controller = patched.run_until_cancelled(control(&kube, permit, watches, plans));
        tokio::time::timeout(Duration::from_secs(120), controller).await.unwrap();
        assert!(missed.load(SeqCst));
    }
}
