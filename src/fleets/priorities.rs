//! The order of groups in cluster-autoscaler's priority expander.

use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;

use crate::kubernetes::Objects;
use crate::kubernetes::slim::{PRIORITY_EXPANDER, Priorities};

/// The ConfigMap lives beside cluster-autoscaler, which is usually in `kube-system`.
pub(super) fn rank(objects: &Objects, groups: &[Arc<Group>], cluster: &mut Cluster) {
    let all = objects.all::<Priorities>().sorted();
    let usual = all.iter().find(|found| &*found.namespace == "kube-system");
    let priorities = match (usual, &*all) {
        (Some(one), _) | (None, [one]) => one,
        (None, []) => return,
        (None, _) => {
            let problem = "is in several namespaces and not in kube-system, so none is used";
            return cluster.problems.push(format!("ConfigMap {PRIORITY_EXPANDER} {problem}"));
        }
    };
    let ranked =
        |group: &Arc<Group>| Some((group.name.clone(), priorities.of(group.name.as_str())?));
    cluster.priorities = groups.iter().filter_map(ranked).collect();
}
