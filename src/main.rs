//! fleetnode sizes node groups from the replica decisions of fleets.

mod breakdown;
mod cli;
mod clock;
mod cloud;
mod executor;
mod failure;
mod fleets;
mod kubernetes;
mod output;
mod scaler;
mod serve;
mod service;
mod sim;
mod supervisor;

fn main() -> std::process::ExitCode {
    #[cfg(feature = "wasm")]
    if let Some(code) = scaler::serve_if_wasm_process() {
        return code;
    }
    cli::main()
}
