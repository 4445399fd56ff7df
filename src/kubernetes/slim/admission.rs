//! The objects from which admission completes a pod: LimitRanges and RuntimeClasses. And Namespaces.

use fleetnode_core::pod::PodShape;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::{Raw, RawMeta};
use super::placement::{RawToleration, tolerate};
use super::requests::{Stated, stated};
use super::shape::{Amounts, resources};
use crate::kubernetes::intern::Name;
use crate::kubernetes::json::{TextMap, parse};
use crate::kubernetes::labels::LabelSet;
use crate::kubernetes::table::Slim;

#[derive(Debug, PartialEq)]
pub(crate) struct LimitRange {
    pub(crate) name: Name,
    /// What a container requests if it names neither a request nor a limit.
    pub(crate) requests: Stated,
    /// A container's limits if it names none.
    pub(crate) limits: Stated,
    /// The bounds on each container, and on a whole pod.
    pub(crate) min: Stated,
    pub(crate) max: Stated,
    pub(crate) pod_min: Stated,
    pub(crate) pod_max: Stated,
    /// How many thousandths of its request a container's limit may be.
    pub(crate) ratio: Stated,
    /// Whether it sets a `maxLimitRequestRatio`, for containers or for pods.
    pub(crate) has_ratio: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    limits: Vec<Limit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    default_request: Amounts,
    default: Amounts,
    max: Amounts,
    min: Amounts,
    max_limit_request_ratio: Amounts,
}

impl Slim for LimitRange {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Limits, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        let amounts = |kind: &str, fields: fn(&Limit) -> Vec<&Amounts>| {
            let limits = spec.limits.iter().filter(|limit| limit.r#type == kind);
            limits.flat_map(fields).flat_map(stated).collect()
        };
        let ratios = spec.limits.iter().filter(|limit| limit.r#type == "Container");
        let ratios = ratios.flat_map(|limit| limit.max_limit_request_ratio.iter());
        Ok(Self {
            name: metadata.name,
            // Each of these is the default of the next.
            requests: amounts("Container", |it| {
                vec![&it.min, &it.max, &it.default, &it.default_request]
            }),
            limits: amounts("Container", |it| vec![&it.max, &it.default]),
            min: amounts("Container", |it| vec![&it.min]),
            max: amounts("Container", |it| vec![&it.max]),
            pod_min: amounts("Pod", |it| vec![&it.min]),
            ratio: ratios.map(|(name, ratio)| (name.clone(), ratio.of("cpu"))).collect(),
            pod_max: amounts("Pod", |it| vec![&it.max]),
            has_ratio: spec.limits.iter().any(|it| !it.max_limit_request_ratio.is_empty()),
        })
    }
}

/// What it adds to a pod: overhead as `requests`, a node selector, and tolerations.
#[derive(Debug, PartialEq)]
pub(crate) struct RuntimeClass(pub(crate) PodShape);

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawRuntimeClass {
    overhead: Overhead,
    scheduling: Scheduling,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scheduling {
    node_selector: TextMap,
    tolerations: Vec<RawToleration>,
}

impl Slim for RuntimeClass {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let RawRuntimeClass { overhead, scheduling } = parse(json)?;
        let selector = scheduling.node_selector.into_iter();
        let mut added = PodShape {
            requests: resources(&overhead.pod_fixed),
            node_selector: selector.map(|(key, value)| (key, value.0)).collect(),
            ..PodShape::default()
        };
        tolerate(&scheduling.tolerations, &mut added);
        Ok(Self(added))
    }
}

/// A namespace's labels, by which pod affinity may select it.
#[derive(Debug, PartialEq)]
pub(crate) struct Namespace(pub(crate) LabelSet);

impl Slim for Namespace {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Raw {
            metadata: RawMeta,
        }
        Ok(Self(LabelSet::new(&parse::<Raw>(json)?.metadata.labels)))
    }
}
