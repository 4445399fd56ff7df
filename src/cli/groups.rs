//! The `groups` command.

use std::collections::BTreeMap;

use fleetnode_core::cloud::{Group, GroupName};
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::{Labels, Taint};
use serde::Serialize;

use crate::cloud::{self, GroupFlags};
use crate::failure::Failure;
use crate::output::{self, Format, OutputFlags};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a GroupName,
    min: u32,
    max: u32,
    desired: u32,
    /// Those that count towards desired capacity.
    instances: usize,
    zones: &'a [String],
    template: Option<Template<'a>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Template<'a> {
    labels: &'a Labels,
    taints: &'a [Taint],
    /// Kubernetes quantities.
    allocatable: BTreeMap<&'a str, String>,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let groups = cloud::connect(&args.groups).await?.groups();
    let rows: Vec<_> = groups.iter().map(|group| Row::new(group)).collect();
    if args.output.output == Format::Json {
        return output::print_json(&rows);
    }
    let header = ["NAME", "MIN", "MAX", "DESIRED", "INSTANCES", "TYPE", "CPU", "MEMORY", "PODS"];
    output::print(&output::table(&header, rows.iter().map(Row::cells)))?;
    for row in &rows {
        for warning in &row.warnings {
            tracing::warn!("group {}: {}", row.name, output::plain(warning));
        }
    }
    Ok(())
}

impl<'a> Row<'a> {
    fn new(group: &'a Group) -> Self {
        let failure =
            group.launch_failure.iter().map(|it| format!("a launch failed: {}", it.message));
        Self {
            name: &group.name,
            min: group.min(),
            max: group.max(),
            desired: group.desired,
            instances: group.live().count(),
            zones: &group.zones,
            template: group.template.as_deref().ok().map(Template::new),
            warnings: group.faults().chain(failure).collect(),
        }
    }

    fn cells(&self) -> Vec<String> {
        let sizes = [self.min, self.max, self.desired].map(|size| size.to_string());
        let template = self.template.as_ref();
        let kind = template.and_then(|node| node.labels.get("node.kubernetes.io/instance-type"));
        let room = ["cpu", "memory", "pods"].map(|name| template?.allocatable.get(name));
        let node = [kind].into_iter().chain(room).map(|cell| cell.map_or("-", |it| it).to_owned());
        let counts = sizes.into_iter().chain([self.instances.to_string()]);
        [self.name.to_string()].into_iter().chain(counts).chain(node).collect()
    }
}

impl<'a> Template<'a> {
    fn new(node: &'a NodeShape) -> Self {
        let room = &node.allocatable;
        let mut allocatable = BTreeMap::from([
            ("cpu", format!("{}m", room.cpu)),
            ("memory", format!("{}Mi", room.memory >> 20)),
            ("pods", room.pods.to_string()),
        ]);
        allocatable.extend(room.others().map(|(name, amount)| (name, amount.to_string())));
        Self { labels: &node.labels, taints: &node.taints, allocatable }
    }
}
