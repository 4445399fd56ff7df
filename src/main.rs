//! fleetnode sizes node groups from the replica decisions of fleets.

mod cli;
mod cloud;
mod cluster;
mod engine;
mod executor;
mod failure;
mod manifests;
mod output;
mod sandbox;
mod scaler;
mod serve;
mod simulate;
mod sources;
mod store;

fn main() -> std::process::ExitCode {
    cli::main()
}
