//! The admission webhook, for what the CRD's schema and CEL rules cannot do.

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use fleetnode_core::policy::Invalid;
use http::StatusCode;
use jiff::Timestamp;
use json_patch::{Patch, PatchOperation};
use kube::api::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};

use super::check::{Mode, check, read};
use super::conflicts::Claim;
use crate::fleets::Watches;

type Review = Json<AdmissionReview<DynamicObject>>;
type Request = AdmissionRequest<DynamicObject>;

/// `POST /mutate` and `POST /validate`.
pub(crate) fn admission(watches: Watches) -> Router {
    Router::new()
        .route("/mutate", post(mutate))
        .route("/validate", post(validate))
        .with_state(watches)
}

fn spec(object: &Option<DynamicObject>) -> &Value {
    object.as_ref().map_or(&Value::Null, |object| &object.data["spec"])
}

/// The spec, if this request writes one. A change of metadata alone, such as the removal of the
/// finalizer, passes untouched.
fn new_spec(request: &Request) -> Option<&Value> {
    Some(spec(&request.object)).filter(|new| !new.is_null() && *new != spec(&request.old_object))
}

async fn mutate(Json(review): Review) -> Result<Review, StatusCode> {
    let request: Request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut response = AdmissionResponse::from(&request);
    if let Some(patch) = new_spec(&request).map(defaults).filter(|patch| !patch.is_empty()) {
        response = response.with_patch(Patch(patch)).map_err(|_| StatusCode::BAD_REQUEST)?;
    }
    Ok(Json(response.into_review()))
}

/// The JSON Patch that fills in the defaults, and names each nameless chain entry after its place.
fn defaults(spec: &Value) -> Vec<PatchOperation> {
    let Ok(mut filled) = read(spec) else { return Vec::new() };
    let chain = filled.policy.iter_mut().flat_map(|policy| policy.chain.iter_mut().flatten());
    for (place, entry) in chain.enumerate() {
        entry.id.get_or_insert_with(|| place.to_string());
    }
    let mut filled = json!({"spec": filled});
    drop_nulls(&mut filled);
    let mut patch = json_patch::diff(&json!({"spec": spec}), &filled).0;
    patch.retain(|operation| matches!(operation, PatchOperation::Add(_)));
    patch
}

pub(super) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

async fn validate(
    State(watches): State<Watches>,
    Json(review): Review,
) -> Result<Review, StatusCode> {
    let request: Request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut response = AdmissionResponse::from(&request);
    if let Some(Err(invalid)) = new_spec(&request).map(|new| judge(&request, new, &watches)) {
        response = response.deny(invalid);
        response.result.code = StatusCode::UNPROCESSABLE_ENTITY.as_u16();
    }
    Ok(Json(response.into_review()))
}

fn judge(request: &Request, new: &Value, watches: &Watches) -> Result<(), Invalid> {
    let name =
        request.object.as_ref().and_then(|it| it.metadata.name.as_deref()).unwrap_or_default();
    let (checked, old) = (check(name, new)?, spec(&request.old_object));
    if let Mode::Policy(rules) = &checked.mode
        && new["policy"] != old["policy"]
    {
        rules.check_not_over(Timestamp::now()).map_err(|invalid| invalid.under("spec.policy"))?;
    }
    let decides_count = checked.spec.decides_count();
    let starts_to_decide = decides_count && old["policy"].is_null() && old["hpa"].is_null();
    if new["scaleTargetRef"] == old["scaleTargetRef"] && !starts_to_decide {
        return Ok(());
    }
    let hpa = format!("fleetnode-{name}");
    let claim = Claim {
        namespace: request.namespace.as_deref().unwrap_or_default(),
        name,
        holds: false,
        created: Timestamp::MAX,
        target: &checked.target,
        hpa: matches!(checked.mode, Mode::Hpa(_)).then_some(&hpa),
        decides_count,
    };
    claim
        .refusal(&watches.read())
        .map_or(Ok(()), |refusal| Err(Invalid::new("spec.scaleTargetRef", refusal)))
}
