//! Template nodes: what a new node of a group would offer.

mod catalog;
mod size;
mod tags;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::Labels;

use crate::api::{Asg, Machine, NodeGroup};
pub(crate) use catalog::Catalog;
use size::Size;
use tags::Tagged;
pub(crate) use tags::{effect, node_group_id};

/// What the calls besides the listing say of a group's nodes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hardware {
    /// The types that it may launch, each with the size of its disk in GiB, or why none is known.
    pub(crate) machines: Result<Vec<(Machine, Option<i64>)>, String>,
    pub(crate) managed: Option<NodeGroup>,
    pub(crate) warnings: Vec<String>,
}

impl Default for Hardware {
    fn default() -> Self {
        let machines = Err("its template has not been read yet".to_owned());
        Self { machines, managed: None, warnings: Vec::new() }
    }
}

/// The listed group with its template and options, and a warning for each tag that is skipped.
pub(crate) fn complete(asg: &Asg, hardware: &Hardware, region: &str) -> Group {
    let mut group = asg.group.clone();
    if group.template.is_ok() {
        return group;
    }
    let mut tagged = Tagged::read(&group.tags);
    if let Some(managed) = &hardware.managed {
        tagged.add_managed(managed);
    }
    group.mixed = hardware.machines.as_ref().is_ok_and(|machines| machines.len() > 1);
    group.template = hardware.machines.as_deref().map_err(Clone::clone).and_then(|machines| {
        let zone = group.zones.first().map(String::as_str);
        shape(machines, hardware.managed.as_ref(), &tagged, region, zone)
            .map(Arc::new)
            .ok_or_else(|| "no instance type meets its requirements; widen them".to_owned())
    });
    group.options = tagged.options;
    group.warnings.extend(tagged.warnings);
    group.warnings.extend_from_slice(&hardware.warnings);
    group
}

fn shape(
    machines: &[(Machine, Option<i64>)],
    managed: Option<&NodeGroup>,
    tagged: &Tagged,
    region: &str,
    zone: Option<&str>,
) -> Option<NodeShape> {
    let pods = tagged.resources.get("pods").copied();
    let sizes = machines.iter().map(|(machine, disk)| {
        let disk = disk.or(managed.and_then(|managed| managed.disk_gib));
        Size::of(machine, disk, pods, managed.is_some())
    });
    let Size { mut capacity, mut allocatable } = sizes.reduce(Size::smaller)?;
    for (name, amount) in &tagged.resources {
        capacity.set(name, *amount);
        allocatable.set(name, *amount);
    }
    let (smallest, _) = machines.iter().min_by_key(|(it, _)| (it.vcpus, it.memory_mib))?;
    let mut labels = well_known_labels(smallest, region, zone);
    labels.extend(tagged.labels.clone());
    labels.remove("kubernetes.io/hostname");
    Some(NodeShape { labels, taints: tagged.taints.clone(), capacity, allocatable })
}

fn well_known_labels(machine: &Machine, region: &str, zone: Option<&str>) -> Labels {
    [
        ("kubernetes.io/arch", Some(if machine.arm { "arm64" } else { "amd64" })),
        ("kubernetes.io/os", Some("linux")),
        ("node.kubernetes.io/instance-type", Some(machine.name.as_str())),
        ("topology.kubernetes.io/region", Some(region)),
        ("topology.kubernetes.io/zone", zone),
        ("topology.ebs.csi.aws.com/zone", zone),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
    .collect()
}
