//! The `groups` command.

use std::collections::BTreeMap;

use fleetnode_core::cloud::{Group, GroupName, InstanceId, Money, Price};
use fleetnode_core::cluster::NodeShape;
use fleetnode_core::pod::{Labels, Taint};
use fleetnode_core::retiring::Causes;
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
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    name: &'a GroupName,
    min: u32,
    max: u32,
    desired: u32,
    /// Those that count towards desired capacity.
    instances: usize,
    /// How many of those differ from what the group launches now, and how each does.
    outdated: usize,
    outdated_instances: BTreeMap<&'a InstanceId, &'a str>,
    revision: Option<&'a str>,
    /// Of one node, and of all its instances.
    price: Option<Price>,
    hourly_cost: Option<Money>,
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

type Cell = fn(&Row<'_>) -> Option<String>;

/// The columns that are shown only if some group has a value for them.
const OPTIONAL_COLUMNS: [(&str, Cell); 3] = [
    ("PRICE/H", |row| Some(row.price?.hourly.to_string())),
    ("COST/H", |row| Some(row.hourly_cost?.to_string())),
    ("OUTDATED", |row| (row.outdated > 0).then(|| row.outdated.to_string())),
];

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    let groups = cloud::connect_with_prices(&args.groups, Causes::default()).await?.groups();
    let rows: Vec<_> = groups.iter().map(|group| Row::new(group)).collect();
    if args.output.output == Format::Json {
        return output::print_json(&rows);
    }
    let mut header =
        vec!["NAME", "MIN", "MAX", "DESIRED", "INSTANCES", "TYPE", "CPU", "MEMORY", "PODS"];
    let mut cells: Vec<_> = rows.iter().map(Row::cells).collect();
    for (title, cell) in OPTIONAL_COLUMNS {
        if rows.iter().any(|row| cell(row).is_some()) {
            header.push(title);
            for (cells, row) in cells.iter_mut().zip(&rows) {
                cells.push(cell(row).unwrap_or_else(|| "-".to_owned()));
            }
        }
    }
    output::print(&output::table(&header, cells))?;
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
        let outdated = group.live().filter_map(|it| Some((&it.id, it.outdated.as_deref()?)));
        let (outdated, instances): (BTreeMap<_, _>, _) = (outdated.collect(), group.live().count());
        Self {
            name: &group.name,
            min: group.min(),
            max: group.max(),
            desired: group.desired,
            instances,
            outdated: outdated.len(),
            outdated_instances: outdated,
            revision: group.revision.as_deref(),
            price: group.price,
            hourly_cost: group.price.map(|price| price.hourly.times(instances as u64)),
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
