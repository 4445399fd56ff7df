//! Template nodes: what a new node of a group would offer.

mod cache;
mod catalog;
mod labels;
mod os;
mod size;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetnode_core::cloud::{AutoscalingOptions, Group};
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::Labels;

use crate::api::{Image, Machine, NodeGroup, Settings};
pub(crate) use catalog::Catalog;
use os::Os;
use size::{STORAGE, Size};
use tags::Tagged;
pub(crate) use tags::{effect, node_group_id};

/// What the calls besides the listing say of a group's nodes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hardware {
    /// What it may launch, or why nothing is known.
    pub(crate) launches: Result<Vec<Launch>, String>,
    pub(crate) managed: Option<NodeGroup>,
    pub(crate) zone_ids: BTreeMap<String, String>,
    pub(crate) warnings: Vec<String>,
}

impl Default for Hardware {
    fn default() -> Self {
        let launches = Err("its template has not been read yet".to_owned());
        Self { launches, managed: None, zone_ids: BTreeMap::new(), warnings: Vec::new() }
    }
}

/// One instance type of a group, and what it is launched with.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Launch {
    pub(crate) machine: Machine,
    pub(crate) settings: Settings,
    pub(crate) image: Option<Image>,
}

impl Launch {
    /// Whether its image is one that AWS charges for Windows on.
    pub(crate) fn is_windows(&self) -> bool {
        Os::of(self.image.as_ref(), None, None).is_windows()
    }
}

/// The parts of a [`Group`] that follow from its tags, zones and hardware.
pub(crate) struct Template {
    node: Result<Arc<NodeShape>, String>,
    types: Vec<Arc<NodeShape>>,
    zone_labels: BTreeMap<String, Labels>,
    disk_guessed: bool,
    options: AutoscalingOptions,
    warnings: Vec<String>,
}

impl Template {
    pub(crate) fn of(group: &Group, hardware: &Hardware, region: &str) -> Self {
        let mut tagged = Tagged::read(&group.tags);
        if let Some(managed) = &hardware.managed {
            tagged.add_managed(managed);
        }
        let labels_of =
            |zone| labels::of_zone(zone, hardware.zone_ids.get(zone).map(String::as_str));
        let zones = group.zones.iter().map(|zone| (zone.clone(), labels_of(zone.as_str())));
        let zone_labels: BTreeMap<_, _> = zones.collect();
        let zone = tagged.labels.get(labels::ZONE).or(group.zones.first());
        let zone = zone.map(|zone| labels_of(zone.as_str())).unwrap_or_default();

        let mut launches: Vec<_> = hardware.launches.iter().flatten().collect();
        launches.sort_by_key(|launch| (launch.machine.vcpus, launch.machine.memory_mib));
        let (mut types, guessed): (Vec<_>, Vec<_>) = launches
            .iter()
            .map(|launch| node(launch, hardware.managed.as_ref(), &tagged, region, &zone))
            .unzip();
        let node = hardware.launches.as_ref().map_err(Clone::clone).and_then(|_| {
            smallest(&types)
                .ok_or_else(|| "no instance type meets its requirements; widen them".to_owned())
        });
        if types.len() == 1 {
            types.clear();
        }
        let disk_guessed = guessed.contains(&true) && !tagged.resources.contains_key(STORAGE);
        let warnings = [tagged.warnings, hardware.warnings.clone()].concat();
        Self { node, types, zone_labels, disk_guessed, options: tagged.options, warnings }
    }

    /// Completes a listed group, unless it has brought a template of its own.
    pub(crate) fn complete(&self, mut group: Group) -> Group {
        if group.template.is_err() {
            group.template.clone_from(&self.node);
            group.types.clone_from(&self.types);
            group.zone_labels.clone_from(&self.zone_labels);
            group.options.clone_from(&self.options);
            group.warnings.extend_from_slice(&self.warnings);
            (group.mixed, group.disk_guessed) = (!self.types.is_empty(), self.disk_guessed);
        }
        group
    }
}

/// A node of one type, and whether the size of its disk is a guess.
fn node(
    launch: &Launch,
    managed: Option<&NodeGroup>,
    tagged: &Tagged,
    region: &str,
    zone: &Labels,
) -> (Arc<NodeShape>, bool) {
    let ami_type = managed.and_then(|managed| managed.ami_type.as_deref());
    let os =
        Os::of(launch.image.as_ref(), ami_type, tagged.labels.get(labels::OS).map(String::as_str));
    let disk = os.disk(&launch.settings.volumes, managed.and_then(|managed| managed.disk_gib));
    // EKS writes the user data of a managed group, unless the image is the user's own.
    let set_up_by_eks = managed.is_some() && ami_type != Some("CUSTOM");
    let Size { capacity, allocatable } =
        Size::of(launch, os, disk.gib, set_up_by_eks, &tagged.resources);

    let mut labels = labels::of_machine(&launch.machine, os, region);
    labels.extend(zone.clone());
    labels.extend(tagged.labels.clone());
    labels::add_old_names(&mut labels);
    labels.remove("kubernetes.io/hostname");
    let node = NodeShape { labels, taints: tagged.taints.clone(), capacity, allocatable };
    // User data may put pods' files on the instance's own disks.
    (Arc::new(node), disk.guessed || launch.machine.local_disks)
}

/// The first type's labels, with the least of each resource among all.
fn smallest(types: &[Arc<NodeShape>]) -> Option<Arc<NodeShape>> {
    let mut node = NodeShape::clone(types.first()?);
    for other in types {
        node.capacity = size::least(&node.capacity, &other.capacity);
        node.allocatable = size::least(&node.allocatable, &other.allocatable);
    }
    Some(Arc::new(node))
}
