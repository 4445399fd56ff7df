//! The command line: one module for each command.

mod doctor;
mod flags;
mod groups;
mod logging;
mod owner;
mod plan;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::failure::Failure;
use crate::output::plain;

/// Sizes AWS Auto Scaling groups from the replica decisions of Kubernetes fleets, one boot time ahead
#[derive(Debug, Parser)]
#[command(name = "fleetnode", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::LogFlags,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the registered groups
    Groups(groups::Args),
    /// Name the group that owns each node, provider ID or instance ID
    Owner(owner::Args),
    /// Show what `run` would do now, and why
    Plan(plan::Args),
    /// Replay a demand trace and compare strategies
    Simulate(simulate::Args),
    /// Check permissions, tags, CRDs and group settings
    Doctor(doctor::Args),
}

impl Command {
    async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Groups(args) => groups::run(args).await,
            Self::Owner(args) => owner::run(args).await,
            Self::Plan(args) => plan::run(args).await,
            Self::Simulate(args) => simulate::run(args),
            Self::Doctor(args) => doctor::run(args).await,
        }
    }
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.start(false);
    match block_on(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("error: {}", plain(&failure.to_string()));
            failure.exit_code()
        }
    }
}

fn block_on(command: Command) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Failure::Failed(format!("cannot start threads: {error}")))?;
    let result = runtime.block_on(command.run());
    // A hung name lookup or Wasm module must not keep the process alive.
    runtime.shutdown_background();
    result
}
