//! Logs on standard error, as text or JSON.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub(super) struct LogFlags {
    /// The least level to log: error, warn, info, debug or trace [default: info for run, else warn]
    #[arg(long, env = "FLEETNODE_LOG_LEVEL", global = true, value_name = "LEVEL")]
    log_level: Option<Level>,
    /// How to write logs
    #[arg(long, env = "FLEETNODE_LOG_FORMAT", global = true, value_enum)]
    #[arg(default_value_t = LogFormat::Text, value_name = "FORMAT")]
    log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    pub(super) fn start(&self, service: bool) {
        let level = self.log_level.unwrap_or(if service { Level::INFO } else { Level::WARN });
        // Libraries log the errors that they also return, and fleetnode reports those itself.
        let mut targets = Targets::new().with_target("fleetnode", level);
        if level == Level::TRACE {
            targets = targets.with_default(Level::INFO);
        }
        let layer =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let layer = match self.log_format {
            LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => layer.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(targets).init();
    }
}
