//! Registers Auto Scaling groups by tag, and names the one that owns an instance.
//!
//! `cargo run --example find_owner -- asg:tag=team=games i-0abc`

use fleetnode_aws::Registry;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, tags, instance] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: find_owner asg:tag=KEY[=VALUE] INSTANCE-ID".into());
    };
    let registry = Registry::connect().await?;
    registry.discover(tags.parse()?);
    match registry.find_for_instance(instance).await? {
        Some(group) => println!("{instance} belongs to {group}"),
        None => println!("{instance} belongs to no registered group"),
    }
    Ok(())
}
