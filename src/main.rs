//! fleetnode sizes node groups from the replica decisions of fleets.

mod cli;
mod cloud;
mod cluster;
mod failure;
mod manifests;
mod output;
mod scaler;
mod serve;
mod simulate;
mod sources;

fn main() -> std::process::ExitCode {
    cli::main()
}
