//! The port ranges and the sidecar's size that Agones' controller was started with.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::pod::PodShape;
use fleetnode_core::resources::{parse_millis, parse_units};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::template::range_claim;
use crate::kubernetes::json::parse;
use crate::kubernetes::slim::meta::Raw;
use crate::kubernetes::slim::{Meta, Programs, Stated};
use crate::kubernetes::{Objects, Slim, pod_shape};

/// The Deployment's name, which Agones' chart does not let one change.
pub(super) const NAME: &str = "agones-controller";

#[derive(Debug, PartialEq)]
pub(super) struct Controller {
    meta: Meta,
    /// The ports in each range, by the name of its claim.
    ranges: BTreeMap<String, u32>,
    /// What the sidecar of each game server requests.
    pub(super) sidecar: Option<Stated>,
}

impl Controller {
    /// Anyone can give a Deployment that name, so Agones' usual namespace comes first.
    pub(super) fn of(objects: &Objects) -> Option<&Self> {
        let all = objects.all::<Self>().sorted().into_iter();
        all.min_by_key(|it| (&*it.meta.namespace != "agones-system", it.meta.created))
    }
}

/// The shape with the true size of each range that it draws on.
pub(super) fn with_ranges(controller: Option<&Controller>, shape: &Arc<PodShape>) -> Arc<PodShape> {
    let Some(Controller { ranges, .. }) = controller else { return Arc::clone(shape) };
    let mut shape = PodShape::clone(shape);
    for claim in &mut shape.claims {
        claim.per_node = ranges.get(&claim.name).copied().unwrap_or(claim.per_node);
    }
    pod_shape(&shape)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: Programs,
}

impl Slim for Controller {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        let Raw::<Spec, IgnoredAny> { metadata, spec, .. } = parse(json)?;
        // A flag wins over the variable of the same name.
        let setting = |flag: &str| {
            let variable = flag.to_uppercase().replace('-', "_");
            let mut programs = spec.template.spec.containers.iter();
            programs.find_map(|it| it.flag(flag).pop().or_else(|| it.variable(&variable)))
        };
        let port = |flag| setting(flag)?.parse().ok();
        let named = setting("additional-port-ranges").and_then(|it| serde_json::from_str(it).ok());
        let mut ranges: BTreeMap<String, (u16, u16)> = named.unwrap_or_default();
        ranges.extend(port("min-port").zip(port("max-port")).map(|it| ("default".to_owned(), it)));
        let ports = |(name, (first, last)): (String, (u16, u16))| {
            Some((range_claim(&name), u32::from(last.checked_sub(first)?) + 1))
        };
        // Agones leaves out an amount of 0, and a limit without a request becomes the request.
        let request = |resource: &str| {
            let parse = if resource == "cpu" { parse_millis } else { parse_units };
            let amount = |field| parse(setting(&format!("sidecar-{resource}-{field}"))?).ok();
            let stated = ["request", "limit"].into_iter().filter_map(amount).find(|it| *it > 0);
            Some((resource.to_owned(), stated?))
        };
        let sidecar = setting("sidecar-cpu-request")
            .map(|_| ["cpu", "memory"].into_iter().filter_map(request).collect());
        let ranges = ranges.into_iter().filter_map(ports).collect();
        Ok(Self { meta: metadata.slim(), ranges, sidecar })
    }
}
