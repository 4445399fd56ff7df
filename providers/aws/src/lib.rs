//! A registry of AWS Auto Scaling groups, and fleetnode's AWS provider.
//!
//! A [`Registry`] holds the groups that are chosen by name or by tag, and says from memory which
//! of them owns an instance. It is also the [`CloudProvider`] through which fleetnode sizes them.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use fleetnode_aws::{CloudProvider, Registry};
//!
//! let registry = Registry::connect().await?;
//! registry.discover("asg:tag=team=games".parse()?);
//! registry.refresh().await?;
//! let group = registry.find_for_instance("i-0abc").await?;
//! # Ok(())
//! # }
//! ```

#[doc(hidden)]
pub mod api;
#[cfg(test)]
mod fake;
mod notice;
mod outdated;
mod price;
mod registry;
mod sdk;
mod template;

pub use fleetnode_core::cloud::{CloudError, CloudProvider, NamedGroup, TagFilter};
pub use registry::Registry;
pub use sdk::Endpoint;
