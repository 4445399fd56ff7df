//! What each fleet will want within one lead time, and how long nodes and pods take to start.

mod boot;
mod daily;
mod fleet;
mod jump;
mod learned;
mod margin;
mod recurring;
mod rule;
mod rush;
mod scores;
mod startup;
mod stored;
mod timings;
mod trend;

pub use learned::Learned;
pub use stored::{MAX_ENCODED_BYTES, Unreadable};

/// The seconds between two samples of a fleet's replicas.
const TICK: i64 = 10;

/// How much spare capacity the forecast buys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Level {
    /// No forecast; schedules and rollouts still count.
    Off,
    Lean,
    #[default]
    Balanced,
    Eager,
}

impl std::str::FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "off" => Ok(Self::Off),
            "lean" => Ok(Self::Lean),
            "balanced" => Ok(Self::Balanced),
            "eager" => Ok(Self::Eager),
            _ => Err(format!("{text:?} is not one of off, lean, balanced and eager")),
        }
    }
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Lean => "lean",
            Self::Balanced => "balanced",
            Self::Eager => "eager",
        })
    }
}
