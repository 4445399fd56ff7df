//! The `release` command: undoes what fleetnode left on the groups.

use crate::cloud::{self, GroupFlags};
use crate::cluster::{self, ClusterFlags};
use crate::executor::{Shelf, release_all};
use crate::failure::Failure;
use crate::output;
use crate::store::HomeFlags;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    groups: GroupFlags,
    /// Also release groups whose tags another installation of fleetnode wrote
    #[arg(long, env = "FLEETNODE_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    home: HomeFlags,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    args.groups.selection()?;
    let (cloud, client) =
        tokio::join!(cloud::connect(&args.groups), cluster::connect(&args.cluster));
    let cloud = cloud?;
    // The cluster may be gone for good, and the tags are enough to give MinSize back.
    let store = match client {
        Ok(client) => Some(args.home.open(&client)),
        Err(failure @ Failure::Input(_)) => return Err(failure),
        Err(failure) => {
            tracing::warn!("{failure}. Without its records, scale-in protection stays as it is");
            None
        }
    };
    let shelf = store.as_ref().map(|store| store as &dyn Shelf);
    let results = release_all(&*cloud, shelf, args.all).await;
    let results = results.map_err(|refusal| Failure::Failed(refusal.to_string()))?;

    let rows = results.iter().map(|(name, result)| match result {
        Ok(done) => vec![name.to_string(), done.clone()],
        Err(refusal) => vec![name.to_string(), format!("failed: {refusal}")],
    });
    output::print(&output::table(&["GROUP", "RESULT"], rows))?;
    match results.iter().find_map(|(name, result)| Some((name, result.as_ref().err()?))) {
        Some((name, refusal)) => Err(Failure::Failed(format!("cannot release {name}: {refusal}"))),
        None => Ok(()),
    }
}
