//! The `simulate` command.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fleetnode_core::planner::DEFAULT_BOOT_TIME;

use super::flags::{AheadFlags, up_to_a_day};
use super::run::HOLD;
use crate::failure::Failure;
use crate::output::{Format, OutputFlags, plain, print, print_json};
use crate::sim::cluster::Placement;
use crate::sim::sessions::{self, Buffer, Lengths, Scenario};
use crate::sim::{
    self, Comparison, MOST_REPLICAS, Model, Progress, Steps, Summary, Trace, input, report,
};

#[derive(Debug, clap::Args)]
#[command(mut_arg("boot_time", |flag| flag.help("The time from launch to a Ready node [default: 2m]")))]
pub(super) struct Args {
    /// A CSV of times and values, or the JSON of Prometheus' query_range or CloudWatch's get-metric-data; - is standard input
    #[arg(required_unless_present = "example")]
    trace: Option<PathBuf>,
    /// Replay a made-up day of a game instead of a trace
    #[arg(long, env = "FLEETNODE_EXAMPLE", conflicts_with = "trace")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    example: bool,
    /// Scale the largest value to this many replicas [default: values are replicas]
    #[arg(long, env = "FLEETNODE_PEAK", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_REPLICAS)))]
    peak: Option<u32>,
    /// How many replicas a node holds
    #[arg(long, env = "FLEETNODE_PODS_PER_NODE", value_name = "N")]
    #[arg(default_value_t = Model::default().pods_per_node)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pods_per_node: u32,
    #[command(flatten)]
    ahead: AheadFlags,
    /// How long cluster-autoscaler keeps a node that is not needed
    #[arg(long, env = "FLEETNODE_UNNEEDED_TIME", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = up_to_a_day)]
    unneeded_time: Duration,
    /// What one node costs an hour, to show money beside node-hours
    #[arg(long, env = "FLEETNODE_PRICE", value_name = "AMOUNT", value_parser = price)]
    price: Option<f64>,
    /// Write fleetnode's floor at each step to this CSV file
    #[arg(long, env = "FLEETNODE_TIMELINE", value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Write a page with charts to this HTML file
    #[arg(long, env = "FLEETNODE_REPORT", value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    sessions: SessionFlags,
    #[command(flatten)]
    choices: input::Choices,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sessions")]
struct SessionFlags {
    /// Replay the trace as sessions of this length, which must not be cut short, like 32m,48m [default P90: 1.5 times the median]
    #[arg(long, env = "FLEETNODE_SESSIONS", value_name = "MEDIAN[,P90]")]
    sessions: Option<Lengths>,
    /// Where pods and sessions go
    #[arg(long, env = "FLEETNODE_PLACEMENT", value_enum, requires = "sessions")]
    #[arg(default_value_t = Placement::Packed)]
    placement: Placement,
    /// The idle replicas that the fleet keeps, or a share of its sessions; at least a node's worth
    #[arg(long, env = "FLEETNODE_BUFFER", value_name = "N|P%", requires = "sessions")]
    #[arg(default_value = "5%", allow_hyphen_values = true)]
    buffer: Buffer,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    check_outputs(&args)?;
    let model = Model {
        pods_per_node: args.pods_per_node,
        boot_time: args.ahead.boot_time.unwrap_or(DEFAULT_BOOT_TIME),
        unneeded_time: args.unneeded_time,
        level: args.ahead.forecast,
    };
    let mut warnings = Vec::new();
    let steps = match &args.trace {
        Some(path) => read(path, &args, |trace| {
            warnings = sessions::trace_warnings(trace, args.peak.is_some(), model.boot_time);
        })?,
        None => sim::example(args.peak),
    };
    if args.price.is_some() && steps.is_under_a_day() {
        let cause =
            "the trace is shorter than a day, so its money a month is that of these hours repeated";
        tracing::warn!("{cause}");
    }
    let SessionFlags { sessions, placement, buffer } = args.sessions;
    match sessions {
        Some(lengths) => {
            let scenario = Scenario { model, hold: HOLD, lengths, placement, buffer };
            replay_sessions(&args, &steps, scenario, warnings)
        }
        None => replay_replicas(&args, &steps, model),
    }
}

fn replay_sessions(
    args: &Args,
    steps: &Steps,
    scenario: Scenario,
    mut warnings: Vec<String>,
) -> Result<(), Failure> {
    let checked = sessions::check_size(steps, &scenario);
    warnings.extend(checked.iter().flatten().cloned());
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    checked.map_err(Failure::Input)?;

    let comparison = sessions::Comparison::new(steps, scenario, &mut Progress::visible());
    let summary = sessions::Summary::new(&comparison, args.price, warnings);
    if let Some(path) = &args.timeline {
        write(path, |out| comparison.write_timeline(out))?;
    }
    if let Some(path) = &args.report {
        let page = report::sessions::page(&comparison, &summary)?;
        write(path, |out| out.write_all(page.as_bytes()))?;
    }
    match args.output.output {
        Format::Table => print(&summary.to_text()),
        Format::Json => print_json(&summary),
    }
}

fn replay_replicas(args: &Args, steps: &Steps, model: Model) -> Result<(), Failure> {
    let mut progress = Progress::visible();
    let comparison = Comparison::new(steps, model, &mut progress);
    let summary = Summary::new(&comparison, args.price);
    if let Some(path) = &args.timeline {
        write(path, |out| comparison.write_timeline(out))?;
    }
    if let Some(path) = &args.report {
        let page = report::replicas::page(&comparison, &summary, &mut progress)?;
        write(path, |out| out.write_all(page.as_bytes()))?;
    }
    drop(progress);
    match args.output.output {
        Format::Table => print(&summary.to_text()),
        Format::Json => print_json(&summary),
    }
}

/// `inspect` sees the rows before they become steps.
fn read(path: &Path, args: &Args, inspect: impl FnOnce(&Trace)) -> Result<Steps, Failure> {
    let piped = path == Path::new("-");
    let source = if piped { "standard input".into() } else { path.to_string_lossy() };
    let bad = |cause: &dyn std::fmt::Display| Failure::Input(format!("{source}: {cause}"));
    let read = if !piped {
        let file = File::open(path).map_err(|error| bad(&format!("{error}; check the path")))?;
        input::read(file, &args.choices)
    } else if std::io::stdin().is_terminal() {
        return Err(bad(&"it is a terminal; pipe a trace in, or name a file"));
    } else {
        input::read(std::io::stdin().lock(), &args.choices)
    };
    let (trace, notes) = read.map_err(|error| bad(&error))?;
    for note in notes {
        tracing::warn!("{}: {note}", plain(&source));
    }
    inspect(&trace);
    let name =
        path.file_name().filter(|_| !piped).map_or(source.clone(), |it| it.to_string_lossy());
    trace.steps(&name, args.peak).map_err(|error| bad(&error))
}

/// Refuses, before a long replay, a file that cannot be made or that would replace another in use.
fn check_outputs(args: &Args) -> Result<(), Failure> {
    let mut used = Vec::from_iter(args.trace.iter().filter_map(|path| path.canonicalize().ok()));
    for (flag, path) in [("--timeline", &args.timeline), ("--report", &args.report)] {
        let Some(path) = path else { continue };
        let refuse = |cause| Failure::Input(format!("{flag} {}: {cause}", path.display()));
        let to_be_made = || {
            let path = std::path::absolute(path).ok()?;
            Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
        };
        let real = path.canonicalize().ok().or_else(to_be_made);
        let real = real.ok_or_else(|| refuse("its folder does not exist; make it first"))?;
        if real.is_dir() {
            return Err(refuse("this is a folder; name a file in it"));
        } else if used.contains(&real) {
            return Err(refuse(
                "this would replace the trace or the other output; name another file",
            ));
        }
        used.push(real);
    }
    Ok(())
}

fn write(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> Result<(), Failure> {
    let written = File::create(path).map(BufWriter::new).and_then(|mut out| {
        fill(&mut out)?;
        out.flush()
    });
    written.map_err(|error| Failure::Failed(format!("cannot write {}: {error}", path.display())))
}

fn price(text: &str) -> Result<f64, String> {
    let amount = text.trim_matches(['$', '€', '£', ' ']).parse().ok();
    let amount = amount.filter(|amount| (0.0..=1e9).contains(amount));
    amount.ok_or_else(|| "write an amount of zero or more, like 0.17".to_owned())
}
