//! cluster-autoscaler's `node-template` tags.

use std::collections::BTreeMap;

use fleetnode_core::cloud::AutoscalingOptions;
use fleetnode_core::pod::{Effect, Labels, Taint};
use fleetnode_core::resources::Resources;
use fleetnode_core::time::parse_duration;

use crate::api::{NodeGroup, NodeGroupId};

/// As in cluster-autoscaler, it may stand anywhere in a key.
const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";

/// What a group's tags say of its nodes.
#[derive(Debug, Default)]
pub(super) struct Tagged {
    pub(super) labels: Labels,
    pub(super) taints: Vec<Taint>,
    /// Millicores for `cpu`, else whole units. A zero takes a resource away.
    pub(super) resources: BTreeMap<String, i64>,
    pub(super) options: AutoscalingOptions,
    pub(super) warnings: Vec<String>,
}

impl Tagged {
    pub(super) fn read(tags: &BTreeMap<String, String>) -> Self {
        let mut tagged = Self::default();
        let eks = tags.iter().filter(|(key, _)| !key.contains(PREFIX));
        tagged.labels = eks
            .filter_map(|(key, value)| Some((key.split_once("eks:")?.1.to_owned(), value.clone())))
            .filter(|(name, _)| !name.is_empty())
            .collect();
        let node_group = node_group_id(tags).map(|id| id.name);
        tagged
            .labels
            .extend(node_group.map(|name| ("eks.amazonaws.com/nodegroup".to_owned(), name)));
        tags.iter().for_each(|(key, value)| tagged.add(key, value));
        tagged
    }

    /// What the managed node group says beats the tags of its Auto Scaling group.
    pub(super) fn add_managed(&mut self, managed: &NodeGroup) {
        self.labels.extend(managed.labels.clone());
        managed.taints.iter().for_each(|taint| self.add_taint(taint.clone()));
        let resources = format!("{PREFIX}resources/");
        let tags = managed.tags.iter().filter(|(key, _)| key.contains(&resources));
        tags.for_each(|(key, value)| self.add(key, value));
    }

    fn add(&mut self, key: &str, value: &str) {
        let Some((_, rest)) = key.split_once(PREFIX) else { return };
        let result = match rest.split_once('/').filter(|(_, name)| !name.is_empty()) {
            Some(("label", name)) => {
                self.labels.insert(name.to_owned(), value.to_owned());
                Ok(())
            }
            Some(("taint", name)) => taint(name, value).map(|taint| self.add_taint(taint)),
            Some(("resources", name)) => self.add_resource(name, value),
            Some(("autoscaling-options", name)) => self.set_option(name, value.trim()),
            _ => Err("end its key in label/NAME, taint/KEY, resources/NAME or \
                      autoscaling-options/NAME"
                .to_owned()),
        };
        self.warnings.extend(result.err().map(|cause| format!("tag {key} is skipped: {cause}")));
    }

    fn add_taint(&mut self, taint: Taint) {
        self.taints.retain(|old| (&old.key, old.effect) != (&taint.key, taint.effect));
        self.taints.push(taint);
    }

    fn add_resource(&mut self, name: &str, quantity: &str) -> Result<(), String> {
        let mut read = Resources::default();
        read.set_quantity(name, quantity).map_err(|error| error.to_string())?;
        self.resources.insert(name.to_owned(), read.get(name));
        Ok(())
    }

    fn set_option(&mut self, name: &str, value: &str) -> Result<(), String> {
        let span = || parse_duration(value).map(Some).map_err(|error| error.to_string());
        let share = || match value.parse() {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(Some(share)),
            _ => Err(format!("{value:?} is not a number from 0 to 1")),
        };
        let flag = || match value {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Some(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Some(false)),
            _ => Err(format!("{value:?} is neither true nor false")),
        };
        let options = &mut self.options;
        match name {
            "scaledownutilizationthreshold" => options.scale_down_utilization_threshold = share()?,
            "scaledowngpuutilizationthreshold" => {
                options.scale_down_gpu_utilization_threshold = share()?;
            }
            "scaledownunneededtime" => options.scale_down_unneeded_time = span()?,
            "scaledownunreadytime" => options.scale_down_unready_time = span()?,
            "ignoredaemonsetsutilization" => options.ignore_daemon_sets_utilization = flag()?,
            _ => return Err("cluster-autoscaler reads no such option; remove it".to_owned()),
        }
        Ok(())
    }
}

fn taint(key: &str, text: &str) -> Result<Taint, String> {
    let read = text.split_once(':').and_then(|(value, name)| {
        Some(Taint { key: key.to_owned(), value: value.to_owned(), effect: effect(name.trim())? })
    });
    read.ok_or_else(|| {
        format!("{text:?} is not VALUE:EFFECT; write it like true:NoSchedule or :NoExecute")
    })
}

/// A taint's effect, as Kubernetes or EKS spells it.
pub(crate) fn effect(name: &str) -> Option<Effect> {
    match name {
        "NoSchedule" | "NO_SCHEDULE" => Some(Effect::NoSchedule),
        "PreferNoSchedule" | "PREFER_NO_SCHEDULE" => Some(Effect::PreferNoSchedule),
        "NoExecute" | "NO_EXECUTE" => Some(Effect::NoExecute),
        _ => None,
    }
}

/// The managed node group that made the group with these tags.
pub(crate) fn node_group_id(tags: &BTreeMap<String, String>) -> Option<NodeGroupId> {
    let value = |name| tags.iter().find(|(key, _)| key.ends_with(name)).map(|(_, it)| it.clone());
    Some(NodeGroupId { cluster: value("eks:cluster-name")?, name: value("eks:nodegroup-name")? })
}
