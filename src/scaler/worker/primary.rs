//! The part of a sync that concerns the primary of a Flagger Canary.

use serde_json::json;

use super::Worker;
use super::sync::conflict;
use crate::fleets::flagger::{self, Canary, Phase};
use crate::fleets::fleet_scaler::resource::HpaSpec;
use crate::scaler::check::Checked;
use crate::scaler::controller::Context;
use crate::scaler::hpa::{inherited, set_target};
use crate::scaler::owned::Content;
use crate::scaler::problem::Problem;
use crate::scaler::record::Record;
use crate::scaler::workload::{Workload, count};

/// On an HPA whose bounds are raised for allocated pods: the bounds to go back to, as `MIN,MAX`.
const OWN_BOUNDS: &str = "fleetnode.dev/own-bounds";

impl Worker {
    /// The primary serves, so its allocated pods need the same care as the target's.
    pub(super) async fn protect_primary<'a>(
        &mut self,
        of: &Workload<'a>,
        canary: Option<&Canary>,
    ) -> Result<Option<Workload<'a>>, Problem> {
        if canary.and(of.allocated_by).is_none() {
            return Ok(self.primary.unprotect(of.context).await.map(|()| None)?);
        }
        match Workload::read(
            of.context,
            of.namespace,
            flagger::primary(&of.target),
            of.allocated_by,
        )
        .await
        {
            Ok(primary) => self.primary.protect(&primary).await.map(|()| Some(primary)),
            Err(problem) if problem.reason.may_pass() => Err(problem),
            Err(_not_yet_or_no_longer_there) => Ok(None),
        }
    }

    /// Creates the primary's HPA from the target's if it is missing, and brings it up to date at
    /// a promotion. At all times its bounds are at least `floor`.
    pub(super) async fn keep_primary_hpa(
        &mut self,
        (checked, hpa): (&Checked, &HpaSpec),
        canary: Option<&Canary>,
        (source, floor): (Content, u32),
        context: &Context,
        record: &mut Record,
    ) -> Result<(), Problem> {
        let primary = flagger::primary(&checked.target);
        let Some(canary) = canary.filter(|canary| canary.autoscaler.is_none()) else {
            return Ok(self.primary.remove_hpa(context).await?);
        };
        if let Some(conflict) = conflict(context, record, &primary, Some(&self.primary.hpa.name)) {
            self.primary.remove_hpa(context).await?;
            return Err(conflict);
        }
        // A promotion that came and went while fleetnode was not looking shows in this field.
        let (known, promoted) = (&record.status.last_promoted_spec, &canary.last_promoted_spec);
        let update = matches!(canary.phase, Phase::Promoting | Phase::Finalising)
            || (known.is_some() && known != promoted);

        let prefixes = &checked.spec.primary_metadata_prefixes;
        let wanted = |key: &str| prefixes.iter().any(|it| it == "*" || key.starts_with(it));
        let mut content = Content {
            labels: inherited(Some(&source.labels), wanted),
            annotations: inherited(Some(&source.annotations), wanted),
            spec: source.spec,
        };
        set_target(&mut content.spec, &primary, checked.spec.primary_bounds(hpa));
        let (own, Context { client, hpas, .. }) = (&mut self.primary.hpa, context);
        let stored = own.keep(client, hpas, raised_to(floor, content), update).await?;
        own.keep(client, hpas, raised_to(floor, stored), true).await?;
        record.status.last_promoted_spec.clone_from(promoted);
        Ok(())
    }
}

/// The primary's HPA with its own bounds, or with `floor` where that is higher.
pub(in crate::scaler) fn raised_to(floor: u32, mut hpa: Content) -> Content {
    let noted = hpa.annotations.remove(OWN_BOUNDS).and_then(|text| {
        let (min, max) = text.split_once(',')?;
        min.parse().ok().zip(max.parse().ok())
    });
    let (min, max) =
        noted.unwrap_or((count(&hpa.spec["minReplicas"]), count(&hpa.spec["maxReplicas"])));
    if floor > min {
        hpa.annotations.insert(OWN_BOUNDS.to_owned(), format!("{min},{max}"));
    }
    let bounds = json!({"minReplicas": min.max(floor), "maxReplicas": max.max(floor)});
    json_patch::merge(&mut hpa.spec, &bounds);
    hpa
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_that_the_first_release_noted_come_back() {
        let hpa = |annotations, min: u32, max: u32| Content {
            annotations: serde_json::from_value(annotations).unwrap(),
            spec: json!({"minReplicas": min, "maxReplicas": max}),
            ..Content::default()
        };
        let stored = hpa(json!({"fleetnode.dev/own-bounds": "2,5"}), 7, 7);
        assert_eq!(raised_to(7, stored.clone()), stored);
        assert_eq!(raised_to(0, stored.clone()), hpa(json!({}), 2, 5));
        assert_eq!(raised_to(7, hpa(json!({}), 2, 5)), stored);
    }
}
