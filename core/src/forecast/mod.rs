//! What each fleet will want within one boot time, and how long a boot takes.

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
