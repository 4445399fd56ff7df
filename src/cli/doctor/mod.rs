//! The `doctor` command: checks an installation, says how to mend it, and changes nothing.

mod daemon_sets;
mod groups;
mod iam;
mod nodes;
mod rbac;
mod surplus;

use clap::builder::BoolishValueParser;
use fleetnode_core::retiring::Causes;
use serde::Serialize;

use crate::cloud::{Account, GroupFlags, queue_name_or_url};
use crate::executor::Mode;
use crate::failure::Failure;
use crate::kubernetes::store::HomeFlags;
use crate::kubernetes::{self, ClusterFlags};
use crate::output::{self, Format, OutputFlags};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    setup: Setup,
    /// The SQS queue to check; without it, `interrupted` is checked for polling
    #[arg(long, env = "FLEETNODE_INTERRUPTION_QUEUE", value_name = "NAME_OR_URL")]
    #[arg(value_parser = queue_name_or_url)]
    interruption_queue: Option<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
    #[command(flatten)]
    output: OutputFlags,
}

/// The flags of `run` that decide what it needs.
#[derive(Debug, Clone, Copy, clap::Args)]
struct Setup {
    /// The mode to check for
    #[arg(long, env = "FLEETNODE_MODE", value_enum, default_value_t = Mode::Plugin)]
    mode: Mode,
    /// Check only what a dry run needs, and send no write call at all
    #[arg(long, env = "FLEETNODE_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// Accepted as `run` accepts it; the Lease is always checked
    #[arg(long, env = "FLEETNODE_LEADER_ELECT", value_parser = BoolishValueParser::new())]
    leader_elect: bool,
    /// Whether to check what the FleetScaler controller needs, where its CRD is installed
    #[arg(long, env = "FLEETNODE_FLEET_SCALERS", value_parser = BoolishValueParser::new())]
    #[arg(action = clap::ArgAction::Set, default_value_t = true, value_name = "BOOL")]
    fleet_scalers: bool,
    /// The causes of retiring to check for: surplus, cordoned, outdated, interrupted, all or none
    #[arg(long, env = "FLEETNODE_RETIRE", value_name = "CAUSE[,...]", default_value = "none")]
    retire: Causes,
    /// Also check what pulling images ahead needs
    #[arg(long, env = "FLEETNODE_PREPULL", value_parser = BoolishValueParser::new())]
    prepull: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// fleetnode works, at some risk or without some feature.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
struct Finding {
    status: Status,
    /// What was checked: `aws`, `iam`, `queue`, `group NAME`, `cluster`, `crds` or `rbac`.
    check: String,
    /// What was found and, unless all is well, the remedy.
    message: String,
}

impl Status {
    fn of(self, check: &str, message: impl ToString) -> Finding {
        Finding { status: self, check: check.to_owned(), message: message.to_string() }
    }
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    args.groups.selection()?;
    let (account, client) = tokio::join!(
        Account::open(&args.groups, Causes::default()),
        kubernetes::connect(&args.cluster)
    );
    let mut findings = Vec::new();
    let mut registered = Vec::new();
    match account {
        Ok(account) => {
            registered = account.provider().groups();
            findings
                .extend(iam::check(&account, args.setup, args.interruption_queue.as_deref()).await);
            findings.extend(groups::check(&registered, account.warnings(), args.setup.mode));
        }
        Err(failure) => findings.push(Status::Fail.of("aws", failure)),
    }
    match client {
        Ok(client) => {
            findings.extend(nodes::check(&client, &registered).await);
            findings.extend(daemon_sets::check(&client, args.setup.retire).await);
            findings.extend(rbac::check(&client, &args.home.open(&client), args.setup).await);
            if findings.iter().all(|finding| finding.status != Status::Fail) {
                findings.extend(surplus::check(&client, registered, args.setup).await);
            }
        }
        Err(failure @ Failure::Input(_)) => return Err(failure),
        Err(failure) => findings.push(Status::Fail.of("cluster", failure)),
    }
    report(&findings, args.output.output)
}

fn report(findings: &[Finding], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        output::print_json(&findings)?;
    } else {
        let row = |it: &Finding| {
            vec![format!("{:?}", it.status).to_lowercase(), it.check.clone(), it.message.clone()]
        };
        output::print(&output::table(&["STATUS", "CHECK", "FINDING"], findings.iter().map(row)))?;
    }
    match findings.iter().filter(|finding| finding.status == Status::Fail).count() {
        0 => Ok(()),
        1 => Err(Failure::Failed("1 check failed".to_owned())),
        failed => Err(Failure::Failed(format!("{failed} checks failed"))),
    }
}
