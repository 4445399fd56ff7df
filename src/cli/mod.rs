//! The command line: one module for each command.

mod assumed;
mod certificates;
mod demo;
mod doctor;
mod flags;
mod groups;
mod logging;
mod owner;
mod plan;
mod release;
mod run;
mod scalers;
mod simulate;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;
use crate::output::{self, plain};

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
    /// Run the service
    Run(Box<run::Args>),
    /// List the registered groups
    Groups(groups::Args),
    /// Name the group that owns each node, provider ID or instance ID
    Owner(owner::Args),
    /// Show what `run` would do now, and why
    Plan(plan::Args),
    /// Ask the running service what keeps a node, sizes a group, or makes a fleet wait
    Why(why::Args),
    /// Forward the running service's page to this machine
    Page(why::PageArgs),
    /// Undo what fleetnode left: MinSize, its tags, its scale-in protection, its taints and marks, and pulling pods
    Release(release::Args),
    /// Replay a demand trace and compare strategies
    Simulate(simulate::Args),
    /// Check permissions, tags, CRDs and group settings
    Doctor(doctor::Args),
    /// Take a fleet through a rise and a fall on a simulated cloud
    Demo,
    /// Make the chart's TLS Secrets, unless they exist
    Certificates(certificates::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Run(args) => run::run(*args).await,
            Self::Groups(args) => groups::run(args).await,
            Self::Owner(args) => owner::run(args).await,
            Self::Plan(args) => plan::run(args).await,
            Self::Why(args) => why::run(args).await,
            Self::Page(args) => why::page(args).await,
            Self::Release(args) => release::run(args).await,
            Self::Simulate(args) => simulate::run(args),
            Self::Doctor(args) => doctor::run(args).await,
            Self::Certificates(args) => certificates::run(args).await,
            Self::Demo => demo::run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "fleetnode", &mut script);
                output::print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.start(matches!(cli.command, Command::Run(_)));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_can_be_set_as_a_variable() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            for flag in command.get_arguments() {
                let Some(long) = flag.get_long() else { continue };
                let variable = format!("FLEETNODE_{}", long.to_uppercase().replace('-', "_"));
                assert_eq!(
                    flag.get_env(),
                    Some(variable.as_ref()),
                    "{} --{long}",
                    command.get_name()
                );
            }
        }
    }
}
