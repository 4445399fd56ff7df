//! The `plan` command.

use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(_: Args) -> Result<(), Failure> {
    Err(Failure::Failed("plan is not built yet".to_owned()))
}
