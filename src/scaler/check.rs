//! Checks a spec. The webhook and the controller share these rules; the CRD's are a part of them.

use std::time::Duration;

use fleetnode_core::policy::{Invalid, Remote, Rules};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::remote;
use crate::fleets::fleet_scaler::resource::{HpaSpec, LONGEST_NAME, ONE_MODE, Overflow, Spec};
use crate::kubernetes::Selector;
use crate::kubernetes::slim::Target;

/// A spec that the controller can act on.
pub(super) struct Checked {
    pub(super) spec: Spec,
    pub(super) target: Target,
    pub(super) mode: Mode,
    pub(super) interval: Duration,
    pub(super) allocated: Option<Allocated>,
}

pub(super) enum Mode {
    Policy(Rules),
    Hpa(HpaSpec),
    /// The count is left to the user's own autoscaler.
    KeepAllocated,
}

/// `allocatedSelector`, for the watched pods and for those read from the API server.
#[derive(Clone)]
pub(super) struct Allocated {
    pub(super) watched: Selector,
    pub(super) listed: kube::core::Selector,
}

pub(super) fn read(spec: &Value) -> Result<Spec, Invalid> {
    serde_path_to_error::deserialize(spec).map_err(|error| {
        let path = error.path().to_string();
        Invalid::new(path.trim_matches('.'), error.inner().to_string()).under("spec")
    })
}

/// Checks the spec of the object of this name. An error's field starts at the object's root.
pub(super) fn check(name: &str, spec: &Value) -> Result<Checked, Invalid> {
    if name.len() > LONGEST_NAME {
        return Err(Invalid::new(
            "metadata.name",
            format!("is longer than {LONGEST_NAME} characters"),
        ));
    }
    let spec = read(spec)?;
    let mode = match (&spec.policy, &spec.hpa) {
        (Some(policy), None) => {
            let rules = policy.compile().and_then(|rules| endpoints(&rules).map(|()| rules));
            Mode::Policy(rules.map_err(|invalid| invalid.under("spec.policy"))?)
        }
        (None, Some(hpa)) => bounds(&spec, hpa).map(|()| Mode::Hpa(hpa.clone()))?,
        (None, None) if spec.allocated_selector.is_some() => Mode::KeepAllocated,
        _ => return Err(Invalid::new("spec", ONE_MODE)),
    };
    if matches!(&*spec.scale_target_ref.name, "" | "." | "..") {
        return Err(Invalid::new("spec.scaleTargetRef.name", "is not a name"));
    }
    let allocated = allocated(&spec)?;
    if let Some(overflow) = &spec.allocation_overflow {
        marks(overflow, allocated.as_ref())
            .map_err(|invalid| invalid.under("spec.allocationOverflow"))?;
    }
    let interval = spec.sync.interval().map_err(|invalid| invalid.under("spec.sync"))?;
    Ok(Checked { target: spec.scale_target_ref.target(), spec, mode, interval, allocated })
}

fn endpoints(rules: &Rules) -> Result<(), Invalid> {
    rules.remotes().try_for_each(|(field, remote)| match remote {
        Remote::Webhook(at) => remote::check(at).map_err(|invalid| invalid.under(&field)),
        Remote::Wasm(wasm) => {
            remote::check(&wasm.from.url).map_err(|invalid| invalid.under("from.url").under(&field))
        }
    })
}

fn bounds(spec: &Spec, hpa: &HpaSpec) -> Result<(), Invalid> {
    let own = (hpa.min_replicas, hpa.max_replicas);
    for (block, (min, max)) in [("hpa", own), ("primaryReplicas", spec.primary_bounds(hpa))] {
        let cause = match min {
            0 => "must be at least 1; idleReplicas can go lower".to_owned(),
            _ if min > max => format!("{min} is above maxReplicas {max}"),
            _ => continue,
        };
        return Err(Invalid::new(format!("spec.{block}.minReplicas"), cause));
    }
    if hpa.idle_replicas.is_some_and(|idle| idle >= hpa.min_replicas) {
        return Err(Invalid::new("spec.hpa.idleReplicas", "must be below minReplicas"));
    }
    Ok(())
}

pub(super) fn allocated(spec: &Spec) -> Result<Option<Allocated>, Invalid> {
    let read = |written: &LabelSelector| {
        let listed =
            kube::core::Selector::try_from(written.clone()).map_err(|error| error.to_string())?;
        let watched: Selector =
            serde_json::from_value(json!(written)).map_err(|error| error.to_string())?;
        if watched.is_empty() {
            return Err("is empty, and would count every pod as allocated".to_owned());
        }
        for requirement in watched.requirements() {
            label_key(&requirement.key)?;
            requirement.values.iter().try_for_each(|value| label_value(value))?;
        }
        Ok(Allocated { watched, listed })
    };
    let allocated = spec.allocated_selector.as_ref().map(read).transpose();
    allocated.map_err(|cause| Invalid::new("spec.allocatedSelector", cause))
}

fn marks(overflow: &Overflow, allocated: Option<&Allocated>) -> Result<(), Invalid> {
    let selecting = allocated.map(|allocated| allocated.watched.requirements()).unwrap_or_default();
    for (key, value) in overflow.labels.iter().flatten() {
        let invalid = |cause: String| Invalid::new(format!("labels[{key}]"), cause);
        label_key(key).and_then(|()| label_value(value)).map_err(invalid)?;
        if selecting.iter().any(|requirement| requirement.key == *key) {
            return Err(invalid(
                "allocatedSelector reads this label, so a marked pod would lose its protection"
                    .to_owned(),
            ));
        }
    }
    overflow.annotations.iter().flatten().try_for_each(|(key, _)| {
        label_key(&key.to_lowercase())
            .map_err(|cause| Invalid::new(format!("annotations[{key}]"), cause))
    })
}

fn is_word(text: &str, longest: usize, inner: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

fn label_key(key: &str) -> Result<(), String> {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let is_domain = |prefix: &str| is_word(prefix, 253, "-.") && prefix == prefix.to_lowercase();
    let valid = is_word(name, 63, "-_.") && prefix.is_none_or(is_domain);
    valid.then_some(()).ok_or_else(|| format!("{key:?} is not a key such as example.com/draining"))
}

fn label_value(value: &str) -> Result<(), String> {
    let valid = value.is_empty() || is_word(value, 63, "-_.");
    valid.then_some(()).ok_or_else(|| format!("{value:?} is not a label's value"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleets::fleet_scaler::resource::Status;
    use crate::scaler::admission::drop_nulls;

    #[test]
    fn what_the_first_release_stored_opens_whole() {
        let samples: Vec<Value> =
            serde_saphyr::from_multiple(include_str!("released.yaml")).unwrap();
        assert_eq!(samples.len(), 2);
        for stored in samples {
            let status: Status = serde_json::from_value(stored["status"].clone()).unwrap();
            let mut read =
                json!({"spec": check("shop", &stored["spec"]).unwrap().spec, "status": status});
            drop_nulls(&mut read);
            assert_eq!(read, stored);
        }
    }

    #[test]
    fn a_bad_spec_names_its_field() {
        let hpa =
            json!({"scaleTargetRef": {"name": "web"}, "hpa": {"minReplicas": 2, "maxReplicas": 9}});
        assert!(check("web", &hpa).is_ok());
        let webhook = |at| json!({"hpa": null, "policy": {"type": "Webhook", "webhook": at}});
        let busy = json!({"matchLabels": {"busy": "true"}});
        for (patch, field) in [
            (json!({"hpa": null}), "spec"),
            (json!({"policy": {"type": "Buffer"}}), "spec"),
            (json!({"hpa": {"maxReplicas": 1}}), "spec.hpa.minReplicas"),
            (json!({"hpa": {"maxReplicas": "many"}}), "spec.hpa.maxReplicas"),
            (json!({"hpa": {"minReplicas": 0}}), "spec.hpa.minReplicas"),
            (json!({"hpa": {"idleReplicas": 2}}), "spec.hpa.idleReplicas"),
            (json!({"primaryReplicas": {"minReplicas": 10}}), "spec.primaryReplicas.minReplicas"),
            (json!({"scaleTargetRef": {"name": ".."}}), "spec.scaleTargetRef.name"),
            (json!({"sync": {"fixedInterval": {"seconds": 0}}}), "spec.sync.fixedInterval.seconds"),
            (json!({"allocatedSelector": {}}), "spec.allocatedSelector"),
            (json!({"allocatedSelector": {"matchLabels": {"a b": "c"}}}), "spec.allocatedSelector"),
            (
                json!({"allocationOverflow": {"labels": {"a": "b c"}}}),
                "spec.allocationOverflow.labels[a]",
            ),
            (
                json!({"allocationOverflow": {"annotations": {"/": ""}}}),
                "spec.allocationOverflow.annotations[/]",
            ),
            (
                json!({"allocatedSelector": busy, "allocationOverflow": {"labels": {"busy": "no"}}}),
                "spec.allocationOverflow.labels[busy]",
            ),
            (webhook(json!({"url": "http://["})), "spec.policy.webhook.url"),
            (
                webhook(json!({"url": "https://a", "caBundle": "eA=="})),
                "spec.policy.webhook.caBundle",
            ),
        ] {
            let mut spec = hpa.clone();
            json_patch::merge(&mut spec, &patch);
            assert_eq!(
                check("web", &spec).err().map(|invalid| invalid.field).as_deref(),
                Some(field),
                "{patch}"
            );
        }
    }
}
