//! Flags that several commands share.

use std::time::Duration;

use fleetnode_core::forecast::Level;
use fleetnode_core::planner::Settings;
use fleetnode_core::retiring::{Causes, MaxRetiring};
use fleetnode_core::time::parse_duration;

use crate::executor::Mode;

/// How far ahead to look: for `run`, `plan` and `simulate`.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct AheadFlags {
    /// The time from launch to a Ready node [default: learned for each group, from 2m]
    #[arg(long, env = "FLEETNODE_BOOT_TIME", value_name = "DURATION", value_parser = up_to_a_day)]
    pub(super) boot_time: Option<Duration>,
    /// How much to buy for the forecast: off, lean, balanced or eager
    #[arg(long, env = "FLEETNODE_FORECAST", value_name = "LEVEL", default_value = "balanced")]
    pub(super) forecast: Level,
}

/// What shapes a plan: for `run` and `plan`.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct PlanFlags {
    /// How the floor is held, and who removes nodes
    #[arg(long, env = "FLEETNODE_MODE", value_enum, default_value_t = Mode::Plugin)]
    pub(super) mode: Mode,
    #[command(flatten)]
    ahead: AheadFlags,
    /// Buy no node that would take the cluster past this many; 0 is no limit
    #[arg(long, env = "FLEETNODE_MAX_NODES_TOTAL", value_name = "N", default_value_t = 0)]
    max_nodes_total: u32,
    /// The most nodes to add to a group in one boot time; 0 is no limit [default: its size, at least 100]
    #[arg(long, env = "FLEETNODE_MAX_GROWTH", value_name = "N")]
    max_growth: Option<u32>,
    /// Why nodes may be emptied without ending a session: surplus, cordoned, outdated, interrupted, all or none
    #[arg(long, env = "FLEETNODE_RETIRE", value_name = "CAUSE[,...]", default_value = "none")]
    retire: Causes,
    /// A group's cordoned and outdated nodes that are replaced at once; a share is at least 2
    #[arg(long, env = "FLEETNODE_MAX_RETIRING", value_name = "N|P%", default_value = "10%")]
    max_retiring: MaxRetiring,
    /// What decides among groups that your own order leaves equal
    #[arg(long, env = "FLEETNODE_PREFER", value_enum, default_value_t = Prefer::Waste)]
    prefer: Prefer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Prefer {
    /// The least CPU and memory left idle
    Waste,
    /// The cheapest replica
    Price,
}

impl PlanFlags {
    pub(super) fn settings(self) -> Settings {
        Settings {
            max_nodes_total: Some(self.max_nodes_total).filter(|cap| *cap > 0),
            buy_for_unschedulable: self.mode == Mode::Standalone,
            boot_time: self.ahead.boot_time,
            forecast: self.ahead.forecast,
            max_growth: self.max_growth,
            retire: self.retire,
            max_retiring: self.max_retiring,
            prefer_price: self.prefer == Prefer::Price,
            ..Settings::default()
        }
    }
}

/// Reads a duration flag.
pub(super) fn up_to_a_day(text: &str) -> Result<Duration, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if span > Duration::from_secs(24 * 3600) {
        return Err("the most allowed is 24h".to_owned());
    }
    Ok(span)
}
