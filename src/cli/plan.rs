//! The `plan` command: what `run` would do, from a cluster or from manifests.

use std::path::PathBuf;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::planner::{GroupPlan, Plan, Settings};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::assumed;
use super::flags::PlanFlags;
use crate::cloud::{self, GroupFlags};
use crate::failure::Failure;
use crate::fleets::{Manifests, Watches};
use crate::kubernetes::store::HomeFlags;
use crate::kubernetes::{self, ClusterFlags};
use crate::output::{self, Format, OutputFlags, section};
use crate::service::plan_once;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Read these manifests instead of a cluster: a file, a folder, or - for standard input (repeatable)
    #[arg(short = 'f', long = "filename", env = "FLEETNODE_FILENAME", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// With -f, a made-up group in place of AWS's, with this much allocatable; it also takes pods, other resources, min, max, price and label.KEY (repeatable)
    #[arg(long, env = "FLEETNODE_ASSUME_GROUP", value_name = "NAME:cpu=Q,memory=Q[,...]")]
    #[arg(value_parser = assumed::group, requires = "files")]
    assume_group: Vec<Arc<Group>>,
    /// Plan for this time, such as 2031-03-08T18:00:00+01:00 [default: now]
    #[arg(long, env = "FLEETNODE_AT", value_name = "RFC3339", value_parser = instant)]
    at: Option<Timestamp>,
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
    #[command(flatten)]
    output: OutputFlags,
}

fn instant(text: &str) -> Result<Timestamp, &'static str> {
    let remedy = "write a date, a time and an offset, like 2031-03-08T17:00:00Z or 2031-03-08T18:00:00+01:00";
    text.trim().parse().map_err(|_| remedy)
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    if args.assume_group.is_empty() {
        args.groups.selection().map_err(|failure| match args.files.is_empty() {
            true => failure,
            false => Failure::Input(format!("{failure}; or, with no AWS account, --assume-group")),
        })?;
    }
    let plan = if args.files.is_empty() { live(&args).await? } else { from_files(&args).await? };
    match args.output.output {
        Format::Json => output::print_json(&plan),
        Format::Table => output::print(&describe(&plan)),
    }
}

async fn from_files(args: &Args) -> Result<Plan, Failure> {
    let manifests = Manifests::read(&args.files)?;
    let groups = match &args.assume_group[..] {
        [] => cloud::connect_with_prices(&args.groups, args.plan.settings().retire).await?.groups(),
        groups => assumed::sorted(groups)?,
    };
    let at = args.at.unwrap_or_else(Timestamp::now);
    let settings = Settings { from_files: true, ..args.plan.settings() };
    Ok(plan_once(manifests.cluster(&groups, at), groups, settings, None, at).await)
}

async fn live(args: &Args) -> Result<Plan, Failure> {
    let client = kubernetes::connect(&args.cluster).await?;
    let stop = CancellationToken::new();
    let _stop_watching = stop.drop_guard_ref();
    let watches = Watches::start(client.clone(), stop.clone());
    let cloud = cloud::connect_with_prices(&args.groups, args.plan.settings().retire);
    let (cloud, ()) = tokio::try_join!(cloud, watches.loaded_at_once())?;
    let (groups, store) = (cloud.groups(), args.home.open(&client));
    let at = args.at.unwrap_or_else(Timestamp::now);
    Ok(plan_once(watches.cluster(&groups, at), groups, args.plan.settings(), Some(&store), at)
        .await)
}

/// The table of groups, and below it the reasons and whatever else there is to say.
fn describe(plan: &Plan) -> String {
    let header = ["GROUP", "MIN", "MAX", "DESIRED", "FLOOR", "FLEETS"];
    let mut sections = vec![output::table(&header, plan.groups.iter().flat_map(rows))];
    for group in &plan.groups {
        let warnings = group.warnings.iter().map(|warning| format!("warning: {warning}"));
        let table = crate::breakdown::lines(&group.breakdown);
        let reasons = group.reasons.iter().map(ToString::to_string);
        sections
            .extend(section(group.name.as_str(), table.into_iter().chain(reasons).chain(warnings)));
    }
    let unplaced = plan.unplaced.iter();
    let unplaced = unplaced.map(|it| format!("{} of {}: {}", it.replicas, it.fleet, it.reason));
    sections.extend(section("Unplaced", unplaced));
    sections.extend(section("Warnings", plan.warnings.iter().cloned()));
    let next = plan.next_change.as_ref().map_or_else(
        || "none".to_owned(),
        |next| format!("{:.0} {}: {}", next.at, next.fleet, next.reason),
    );
    sections.extend(section("Next known change", [next]));
    sections.join("\n\n")
}

/// A group's row, and one more for each fleet after its first.
fn rows(group: &GroupPlan) -> Vec<Vec<String>> {
    let mut fleets =
        group.fleets.iter().map(|share| format!("{} ({})", share.fleet, share.replicas));
    let mut first = vec![group.name.to_string()];
    first.extend([group.min, group.max, group.desired, group.floor].map(|count| count.to_string()));
    let blanks = vec![String::new(); first.len()];
    first.push(fleets.next().unwrap_or_else(|| "-".to_owned()));
    [first].into_iter().chain(fleets.map(|fleet| [&blanks[..], &[fleet]].concat())).collect()
}
