//! What a ResourceQuota reads from a pod besides its requests.

use super::shape::{PodSpec, Requirements};
use crate::kubernetes::intern::Name;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Charge {
    /// Its limits on each of [`Self::LIMITED`].
    pub(crate) limits: [i64; 3],
    pub(crate) priority_class: Option<Name>,
    /// Whether it has an `activeDeadlineSeconds`.
    pub(crate) has_deadline: bool,
}

impl Charge {
    pub(crate) const LIMITED: [&'static str; 3] = ["cpu", "memory", "ephemeral-storage"];

    pub(crate) fn of(spec: &PodSpec) -> Self {
        let class = spec.priority_class_name.as_str();
        Self {
            limits: Self::LIMITED.map(|resource| limit(spec, resource)),
            priority_class: (!class.is_empty()).then(|| Name::from(class)),
            has_deadline: spec.active_deadline_seconds.is_some(),
        }
    }
}

/// Limits add up as requests do.
fn limit(spec: &PodSpec, resource: &str) -> i64 {
    let of = |set: &Requirements| set.limits.get(resource).map(|amount| amount.of(resource));
    let (mut total, mut starting) = (0_i64, 0_i64);
    for container in &spec.init_containers {
        let together = total.saturating_add(of(&container.resources).unwrap_or(0));
        if container.is_sidecar() {
            total = together;
        } else {
            starting = starting.max(together);
        }
    }
    let others = spec.containers.iter().filter_map(|container| of(&container.resources));
    of(&spec.resources).unwrap_or_else(|| others.fold(total, i64::saturating_add).max(starting))
}
