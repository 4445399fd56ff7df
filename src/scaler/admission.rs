//! The admission webhook, for what the CRD's schema and CEL rules cannot do.

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fleetnode_core::policy::Invalid;
use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::check::{Mode, check, read};
use super::rivals::Claim;
use crate::fleets::Watches;

/// `POST /mutate` and `POST /validate`.
pub(crate) fn admission(watches: Watches) -> Router {
    Router::new()
        .route("/mutate", post(mutate))
        .route("/validate", post(validate))
        .with_state(watches)
}

type Reply = Result<Json<Value>, (StatusCode, &'static str)>;

fn reply(review: &Value, mut response: Value) -> Reply {
    let uid = review["request"]["uid"].as_str();
    response["uid"] =
        uid.ok_or((StatusCode::BAD_REQUEST, "this is not an AdmissionReview"))?.into();
    Ok(Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    ))
}

/// The spec, if this request writes one. A change of metadata alone, such as the removal of the
/// finalizer, passes untouched.
fn new_spec(request: &Value) -> Option<&Value> {
    Some(&request["object"]["spec"])
        .filter(|spec| !spec.is_null() && **spec != request["oldObject"]["spec"])
}

async fn mutate(Json(review): Json<Value>) -> Reply {
    let patch = new_spec(&review["request"]).map(defaults).unwrap_or_default();
    if patch.is_empty() {
        return reply(&review, json!({"allowed": true}));
    }
    let patch = STANDARD.encode(json!(patch).to_string());
    reply(&review, json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
}

/// The JSON Patch that fills in the defaults, and names each nameless chain entry after its place.
fn defaults(spec: &Value) -> Vec<Value> {
    let Ok(mut filled) = read(spec) else { return Vec::new() };
    let chain = filled.policy.iter_mut().flat_map(|policy| policy.chain.iter_mut().flatten());
    for (place, entry) in chain.enumerate() {
        entry.id.get_or_insert_with(|| place.to_string());
    }
    let (mut filled, mut patch) = (json!({"spec": filled}), Vec::new());
    drop_nulls(&mut filled);
    for operation in json_patch::diff(&json!({"spec": spec}), &filled).0 {
        patch.extend(
            matches!(operation, json_patch::PatchOperation::Add(_)).then(|| json!(operation)),
        );
    }
    patch
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

async fn validate(State(watches): State<Watches>, Json(review): Json<Value>) -> Reply {
    let request = &review["request"];
    let verdict = new_spec(request).map_or(Ok(()), |spec| judge(request, spec, &watches));
    let refusal = |invalid: Invalid| json!({"allowed": false, "status": {"code": 422, "message": invalid.to_string()}});
    reply(&review, verdict.map_or_else(refusal, |()| json!({"allowed": true})))
}

fn judge(request: &Value, spec: &Value, watches: &Watches) -> Result<(), Invalid> {
    let name = request["object"]["metadata"]["name"].as_str().unwrap_or_default();
    let (checked, old) = (check(name, spec)?, &request["oldObject"]["spec"]);
    if let Mode::Policy(rules) = &checked.mode
        && spec["policy"] != old["policy"]
    {
        rules.check_not_over(Timestamp::now()).map_err(|invalid| invalid.under("spec.policy"))?;
    }
    if spec["scaleTargetRef"] == old["scaleTargetRef"] {
        return Ok(());
    }
    let hpa = format!("fleetnode-{name}");
    let claim = Claim {
        namespace: request["namespace"].as_str().unwrap_or_default(),
        name,
        holds: false,
        created: Timestamp::MAX,
        target: &checked.target,
        hpa: matches!(checked.mode, Mode::Hpa(_)).then_some(&hpa),
    };
    claim
        .refusal(&watches.read())
        .map_or(Ok(()), |refusal| Err(Invalid::new("spec.scaleTargetRef", refusal)))
}
