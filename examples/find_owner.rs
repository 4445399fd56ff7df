//! Registers Auto Scaling groups by tag, and names the one that owns an instance.
//!
//! `cargo run --example find_owner -- asg:tag=team=games i-0abc`

use std::error::Error;

use fleetnode_aws::{CloudProvider, Registry};

pub(crate) async fn print_owner(tags: &str, instance: &str) -> Result<(), Box<dyn Error>> {
    let registry = Registry::connect().await?;
    registry.discover(tags.parse()?);
    registry.refresh().await?;
    match registry.find_for_instance(instance).await? {
        Some(group) => println!("{instance} belongs to {group}"),
        None => println!("{instance} belongs to no registered group"),
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, tags, instance] => print_owner(tags, instance).await,
        _ => Err("usage: find_owner asg:tag=KEY[=VALUE] INSTANCE-ID".into()),
    }
}
