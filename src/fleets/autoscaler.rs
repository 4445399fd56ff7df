//! The limits and the passing taints that cluster-autoscaler was started with.

use fleetnode_core::cluster::Cluster;

use crate::kubernetes::Objects;

/// Anyone can name a pod after cluster-autoscaler, so one in `kube-system` comes first, and then
/// the namespace that has had one the longest. There, the newest pod has the newest flags.
pub(super) fn read_flags(objects: &Objects, cluster: &mut Cluster) {
    let all = objects.pods.iter().filter(|pod| pod.autoscaler.is_some() && !pod.finished);
    let all: Vec<_> = all.collect();
    let first =
        all.iter().min_by_key(|pod| (&*pod.namespace != "kube-system", pod.created, &pod.name));
    let beside = all.iter().filter(|pod| first.is_some_and(|it| it.namespace == pod.namespace));
    let Some(pod) = beside.max_by_key(|pod| (!pod.deleting, pod.created, &pod.name)) else {
        return;
    };
    for (flag, value) in pod.autoscaler.iter().flat_map(|flags| &flags.0) {
        if apply(flag, value, cluster).is_none() {
            let (namespace, name) = (&pod.namespace, &pod.name);
            cluster.problems.push(format!(
                "Pod {namespace}/{name}: cluster-autoscaler's --{flag}={value} cannot be read, \
                 so fleetnode does not keep to it"
            ));
        }
    }
}

fn apply(flag: &str, value: &str, cluster: &mut Cluster) -> Option<()> {
    // Ranges are `MIN:MAX`, after the type of a GPU.
    let most = || value.rsplit_once(':')?.1.parse::<u64>().ok();
    let limits = &mut cluster.limits;
    match flag {
        "max-nodes-total" => limits.nodes = Some(value.parse().ok()?).filter(|nodes| *nodes > 0),
        "cores-total" => limits.cores = Some(most()?),
        "memory-total" => limits.memory = Some(most()?.saturating_mul(1 << 30)),
        "gpu-total" => limits.gpus.push((value.split(':').next()?.to_owned(), most()?)),
        "status-taint" => cluster.status_taints.push(value.to_owned()),
        _ => cluster.startup_taints.push(value.to_owned()),
    }
    Some(())
}
