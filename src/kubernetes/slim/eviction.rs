//! What a pod's annotations and volumes tell cluster-autoscaler about evicting it.

use super::shape::{PodSpec, Volume};
use crate::kubernetes::json::TextMap;

const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Eviction {
    /// `safe-to-evict: "true"`.
    Safe,
    /// `safe-to-evict: "false"`.
    Refused,
    /// `safe-to-evict: on-completion`.
    OnCompletion,
    /// It has data on the node's disk.
    LosesData,
    /// Its controller decides.
    #[default]
    Unstated,
}

impl Eviction {
    pub(crate) fn of(annotations: &TextMap, spec: &PodSpec) -> Self {
        let annotation = |key: &str| annotations.get(key).map_or("", |value| value.0.trim());
        let holds_data = |volume: &Volume| {
            let on_disk = |dir: &TextMap| dir.get("medium").is_none_or(|it| it.0 != "Memory");
            (volume.host_path.is_some() || volume.empty_dir.as_ref().is_some_and(on_disk))
                && annotation(SAFE_VOLUMES).split(',').all(|safe| safe != volume.name)
        };
        match annotation(SAFE) {
            "true" => Self::Safe,
            "false" => Self::Refused,
            "on-completion" => Self::OnCompletion,
            _ if spec.volumes.iter().any(holds_data) => Self::LosesData,
            _ => Self::Unstated,
        }
    }
}
