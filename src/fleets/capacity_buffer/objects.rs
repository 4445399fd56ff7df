//! CapacityBuffers and PodTemplates.

use fleetnode_core::resources::Resources;
use serde::Deserialize;

use crate::kubernetes::json::{Count, parse};
use crate::kubernetes::slim::meta::{Condition, Raw, RawMeta};
use crate::kubernetes::slim::shape::{self, Amounts};
use crate::kubernetes::slim::{Meta, Settings, SlimTemplate, Target};
use crate::kubernetes::{Name, Slim};

const ACTIVE: &str = "buffer.x-k8s.io/active-capacity";

#[derive(Debug, PartialEq)]
pub(super) struct Buffer {
    pub(super) meta: Meta,
    pub(super) settings: Settings,
    /// The names of PodTemplates: the one that cluster-autoscaler has made for it, and its own.
    pub(super) templates: Vec<Name>,
    pub(super) workload: Option<Target>,
    /// Why it provides nothing.
    pub(super) inactive: Option<String>,
    /// The count that cluster-autoscaler has worked out from its present spec.
    resolved: Option<u32>,
    replicas: Option<u32>,
    percentage: Option<u32>,
    limits: Vec<(String, i64)>,
}

impl Buffer {
    /// What its pods may request together, unless cluster-autoscaler has counted them.
    pub(super) fn limits(&self) -> &[(String, i64)] {
        if self.resolved.is_some() { &[] } else { &self.limits }
    }

    /// How many pods it keeps room for: the least that any of its fields allows, rounded down.
    /// That is what cluster-autoscaler does, whatever the API's comments say.
    pub(super) fn count(&self, pod: Option<&Resources>, of: Option<u32>) -> Result<u32, String> {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let share = self.percentage.zip(of).map(|(it, of)| u64::from(it) * u64::from(of) / 100);
        let fits = self.limits.iter().filter_map(|(resource, limit)| {
            u64::try_from(limit.checked_div(pod?.get(resource))?).ok()
        });
        match (self.resolved, fits.min()) {
            (Some(count), _) => Ok(count),
            (_, None) if !self.limits.is_empty() => {
                Err("spec.limits: its pods request none of these resources".to_owned())
            }
            (_, fits) => (share.into_iter().chain(fits).map(narrow).chain(self.replicas).min())
                .ok_or_else(|| "spec: it needs replicas, percentage or limits".to_owned()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_template_ref: Option<Reference>,
    scalable_ref: Option<Reference>,
    provisioning_strategy: Option<String>,
    replicas: Option<Count>,
    percentage: Option<Count>,
    limits: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    pod_template_ref: Option<Reference>,
    replicas: Option<Count>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_group: String,
    kind: String,
    name: Name,
}

impl Slim for Buffer {
    fn read(json: &str, faults: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, Status> { metadata, spec, mut status } = parse(json)?;
        let mut seen = status.conditions.iter().filter_map(|it| it.observed_generation);
        if seen.clone().next().is_some() && seen.all(|seen| seen < metadata.generation) {
            status = Status::default();
        }
        let unready = Condition::find(&status.conditions, "ReadyForProvisioning");
        let unready = unready.filter(|it| it.is(false)).map(|it| {
            format!("cluster-autoscaler says that it is not ReadyForProvisioning ({})", it.reason)
        });
        let strategy = spec.provisioning_strategy.filter(|strategy| strategy != ACTIVE);
        let templates = status.pod_template_ref.into_iter().chain(spec.pod_template_ref);
        Ok(Self {
            meta: metadata.slim(),
            settings: metadata.settings(faults),
            templates: templates.map(|reference| reference.name).collect(),
            // Only the group of a target counts, so any version will do.
            workload: (spec.scalable_ref)
                .map(|it| Target::new(&format!("{}/v1", it.api_group), &it.kind, &it.name)),
            inactive: strategy.map(|it| format!("its strategy is {it}, not {ACTIVE}")).or(unready),
            resolved: status.replicas.map(|count| count.0),
            replicas: spec.replicas.map(|count| count.0),
            percentage: spec.percentage.map(|count| count.0),
            limits: spec.limits.iter().map(|(name, it)| (name.clone(), it.of(name))).collect(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct PodTemplate(pub(super) SlimTemplate);

impl Slim for PodTemplate {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Written {
            metadata: RawMeta,
            #[serde(default)]
            template: shape::PodTemplate,
        }
        parse(json).map(|it: Written| Self(it.template.slim(&it.metadata.namespace)))
    }
}
