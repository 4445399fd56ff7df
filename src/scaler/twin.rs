//! The twin of a FleetScaler's HPA, which scales a Canary's primary.

use serde_json::json;

use super::api::Path;
use super::check::Checked;
use super::hpa::{aim, inherited};
use super::owned::{Content, Owned};
use super::problem::Problem;
use super::record::Record;
use super::resource::HpaSpec;
use super::workload::{Workload, count};
use crate::fleets::flagger::{Canary, Phase};

/// On a twin whose bounds are raised for allocated pods: the bounds to go back to, as `MIN,MAX`.
const OWN_BOUNDS: &str = "fleetnode.dev/own-bounds";

/// Creates the twin of `source` if it is missing, and brings it up to date at a promotion.
/// At all times its bounds are at least `floor`.
pub(super) async fn keep(
    (checked, hpa): (&Checked, &HpaSpec),
    canary: &Canary,
    (source, floor): (Content, u32),
    twin: &mut Owned,
    workload: &Workload<'_>,
    record: &mut Record,
) -> Result<(), Problem> {
    let api = &workload.context.api;
    // A promotion that came and went while fleetnode was not looking shows in this field.
    let path =
        Path::new("flagger.app/v1beta1", workload.namespace, "canaries").join(&canary.meta.name);
    let promoted = api.get(&path).await?["status"]["lastPromotedSpec"].as_str().map(str::to_owned);
    let missed =
        record.status.last_promoted_spec.is_some() && record.status.last_promoted_spec != promoted;
    let promoting = matches!(canary.phase, Phase::Promoting | Phase::Finalising);

    let prefixes = &checked.spec.primary_metadata_prefixes;
    let wanted = |key: &str| prefixes.iter().any(|prefix| prefix == "*" || key.starts_with(prefix));
    let mut content = Content {
        labels: inherited(Some(&source.labels), wanted),
        annotations: inherited(Some(&source.annotations), wanted),
        spec: source.spec,
    };
    aim(&mut content.spec, workload, checked.spec.primary_bounds(hpa));
    content.spec["scaleTargetRef"]["name"] = json!(format!("{}-primary", workload.target.name));
    let stored = twin.keep(api, raised_to(floor, content), promoting || missed).await?;
    twin.keep(api, raised_to(floor, stored), true).await?;
    record.status.last_promoted_spec = promoted;
    Ok(())
}

/// The twin with its own bounds, or with `floor` where that is higher.
fn raised_to(floor: u32, mut twin: Content) -> Content {
    let noted = twin.annotations.remove(OWN_BOUNDS).and_then(|text| {
        let (min, max) = text.split_once(',')?;
        min.parse().ok().zip(max.parse().ok())
    });
    let (min, max) =
        noted.unwrap_or((count(&twin.spec["minReplicas"]), count(&twin.spec["maxReplicas"])));
    if floor > min {
        twin.annotations.insert(OWN_BOUNDS.to_owned(), format!("{min},{max}"));
    }
    let bounds = json!({"minReplicas": min.max(floor), "maxReplicas": max.max(floor)});
    json_patch::merge(&mut twin.spec, &bounds);
    twin
}
