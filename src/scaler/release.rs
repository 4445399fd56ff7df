//! Takes off all that the controller put on others' objects.

use fleetnode_core::gate::Permit;
use kube::ResourceExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta};
use serde_json::json;

use super::check;
use super::client::{Api, Client, resource};
use super::costs::{cost_change, has_own_cost_noted};
use super::hpa::set_target;
use super::marks;
use super::overflow::game_servers;
use super::owned::{Content, OWNER_LABEL, budgets, hpas};
use super::problem::Problem;
use super::record::{Identity, Record, fleet_scalers};
use super::worker::primary::raised_to;
use super::workload::scale_selector;
use crate::fleets::agones::is_fleet;
use crate::fleets::flagger;
use crate::fleets::fleet_scaler::resource::{Overflow, READY, SCALE_DOWN_SAFE, Spec, Truth};
use crate::kubernetes::api::{ApiError, found};
use crate::kubernetes::slim::Target;

/// Removes finalizers, budgets, deletion costs and overflow marks, and gives HPAs their own bounds
/// back. Gives each object's name with what was done to it; one that fails stops no other.
pub(crate) async fn release(
    kube: kube::Client,
    permit: &Permit,
) -> Vec<(String, Result<String, String>)> {
    let client = Client::new(kube, permit.clone());
    let scalers = match found(client.api(&fleet_scalers(), "").list("", Some).await) {
        Ok(scalers) => scalers.unwrap_or_default(),
        Err(error) => return vec![("FleetScalers".to_owned(), Err(error.message))],
    };
    let mut results = Vec::new();
    for mut record in scalers.into_iter().map(Record::new) {
        let result = release_one(&client, &mut record).await;
        results.push((format!("FleetScaler {}", record.id), result.map_err(|it| it.message)));
    }
    for (name, kind) in
        [("Other pods", resource("v1", "Pod")), ("Other game servers", game_servers())]
    {
        match leftovers(&client, &kind).await {
            Ok(0) => {}
            result => {
                let done = |count| format!("took costs and marks off {count}");
                results.push((name.to_owned(), result.map(done).map_err(|it| it.message)));
            }
        }
    }
    results
}

async fn release_one(client: &Client, record: &mut Record) -> Result<String, Problem> {
    let (id, mut done) = (record.id.clone(), Vec::new());
    let (spec, owned) = (check::read(&record.spec).ok(), format!("{OWNER_LABEL}={}", id.uid));

    let api = client.api(&hpas(), &id.namespace);
    for mut hpa in api.list(&owned, Some).await? {
        let mut own = raised_to(0, Content::of(&hpa));
        if let Some(Spec { hpa: Some(bounds), scale_target_ref, .. }) = &spec
            && hpa.name_any() == id.owned_name("")
        {
            let bounds = (bounds.min_replicas, bounds.max_replicas);
            set_target(&mut own.spec, &scale_target_ref.target(), bounds);
        }
        if own != Content::of(&hpa) {
            own.put_in(&mut hpa);
            api.put(&hpa).await?;
            done.push(format!("gave HPA {} its own bounds", hpa.name_any()));
        }
    }
    if let Some(spec) = spec.filter(|_| record.status.scale_target.is_some()) {
        let target = spec.scale_target_ref.target();
        let mut count = clean_replicas(client, &id, &target, &spec).await?;
        let had_primary =
            record.status.primary.is_some() || record.status.last_promoted_spec.is_some();
        if had_primary {
            count += clean_replicas(client, &id, &flagger::primary(&target), &spec).await?;
        }
        done.extend((count > 0).then(|| format!("took costs and marks off {count} replicas")));
    }
    let api = client.api(&budgets(), &id.namespace);
    for name in api.list(&owned, |budget| budget.metadata.name).await? {
        found(api.delete(&name, &DeleteParams::default()).await)?;
        done.push(format!("deleted PodDisruptionBudget {name}"));
    }
    if record.has_own_finalizer() {
        record.status.remove(SCALE_DOWN_SAFE);
        record.status.set(READY, Truth::False, "Released", "`fleetnode release` was run");
        record.status.able_to_scale = false;
        record.save(client).await?;
        record.set_finalizer(client, false).await?;
        done.push("removed the finalizer".to_owned());
    }
    Ok(if done.is_empty() { "nothing to undo".to_owned() } else { done.join("; ") })
}

/// Cleans a target's pods or game servers, and gives the number that needed it.
async fn clean_replicas(
    client: &Client,
    id: &Identity,
    target: &Target,
    spec: &Spec,
) -> Result<usize, Problem> {
    let (api, selector) = if is_fleet(target) {
        (client.api(&game_servers(), &id.namespace), format!("agones.dev/fleet={}", target.name))
    } else {
        let resource = match client.discover(target).await {
            Err(problem) if !problem.reason.may_pass() => return Ok(0),
            discovered => discovered?.0,
        };
        let scale = found(client.api(&resource, &id.namespace).get_scale(&target.name).await)?;
        let Some(selector) = scale.and_then(|it| scale_selector(&it.data["status"])) else {
            return Ok(0);
        };
        (client.pods(&id.namespace), selector.to_string())
    };
    let replicas = found(api.list(&selector, |it: DynamicObject| Some(it.metadata)).await)?;
    let mut count = 0;
    for replica in replicas.unwrap_or_default() {
        let marks = spec.allocation_overflow.as_ref();
        let cost = spec.allocated_selector.is_some() && !is_fleet(target);
        count += usize::from(clean(&api, &replica, cost, marks).await?);
    }
    Ok(count)
}

async fn clean(
    api: &Api<'_>,
    replica: &ObjectMeta,
    cost: bool,
    marks: Option<&Overflow>,
) -> Result<bool, ApiError> {
    let mut meta = marks::take_off(replica, marks);
    if let Some(annotations) = cost_change(replica, None).filter(|_| cost) {
        let changes = annotations.as_object().into_iter().flatten();
        changes.for_each(|(key, value)| meta["annotations"][key] = value.clone());
    }
    let (name, needed) = (replica.name.as_deref().unwrap_or_default(), meta != json!({}));
    Ok(needed && found(api.patch(name, &json!({"metadata": meta})).await)?.is_some())
}

/// Cleans the replicas of FleetScalers that were deleted, or now have another target.
async fn leftovers(client: &Client, kind: &ApiResource) -> Result<usize, ApiError> {
    let noted = |it: DynamicObject| {
        Some(it.metadata).filter(|meta| has_own_cost_noted(meta) || marks::are_noted(meta))
    };
    let replicas = found(client.api(kind, "").list("", noted).await)?.unwrap_or_default();
    for replica in &replicas {
        let api = client.api(kind, &Identity::of(replica).namespace);
        clean(&api, replica, has_own_cost_noted(replica), None).await?;
    }
    Ok(replicas.len())
}
