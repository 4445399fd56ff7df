//! The `simulate` command.

use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_: Args) -> Result<(), Failure> {
    Err(Failure::Failed("simulate is not built yet".to_owned()))
}
