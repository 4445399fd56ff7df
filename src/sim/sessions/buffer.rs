//! The idle replicas that a fleet keeps beside its sessions.

use std::fmt;
use std::str::FromStr;

use crate::sim::summary::figure;

const MOST_REPLICAS: u32 = 1_000_000;
/// 1000%.
const MOST_SHARE: u32 = 10 * WHOLE;
/// A share is counted in hundredths of a percent.
const WHOLE: u32 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Buffer {
    Replicas(u32),
    /// Of the sessions, in hundredths of a percent.
    Share(u32),
}

impl FromStr for Buffer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let buffer = match text.trim().strip_suffix('%') {
            Some(percent) => (percent.trim().parse::<f64>().ok())
                .filter(|percent| *percent >= 0.0)
                .map(|percent| Self::Share((percent * 100.0).round() as u32)),
            None => text.trim().parse().ok().map(Self::Replicas),
        };
        buffer.filter(|buffer| buffer.size() <= buffer.largest_size()).ok_or_else(|| {
            format!("write up to {MOST_REPLICAS} replicas, like 20, or up to 1000%, like 5%")
        })
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Replicas(count) => write!(f, "{count}"),
            Self::Share(share) => write!(f, "{}%", f64::from(share) / 100.0),
        }
    }
}

impl Buffer {
    /// The idle replicas beside this many sessions: a node's worth at least.
    pub(super) fn replicas(self, sessions: u32, pods_per_node: u32) -> u32 {
        let asked = match self {
            Self::Replicas(count) => count,
            Self::Share(share) => {
                (u64::from(sessions) * u64::from(share)).div_ceil(WHOLE.into()) as u32
            }
        };
        asked.max(pods_per_node)
    }

    /// In words, for a fleet that has at most `peak` sessions.
    pub(super) fn describe(self, peak: u32, pods_per_node: u32) -> String {
        match self {
            _ if self.size() < self.size_of_one_node(peak, pods_per_node) => {
                format!("a buffer of {} (a node's worth)", figure(pods_per_node.into(), 0))
            }
            Self::Replicas(count) => format!("a buffer of {}", figure(count.into(), 0)),
            Self::Share(_) => format!("a buffer of {self}"),
        }
    }

    /// The number, in its own unit.
    pub(super) fn size(self) -> u32 {
        let (Self::Replicas(size) | Self::Share(size)) = self;
        size
    }

    pub(super) fn with_size(self, size: u32) -> Self {
        match self {
            Self::Replicas(_) => Self::Replicas(size),
            Self::Share(_) => Self::Share(size),
        }
    }

    pub(super) fn largest_size(self) -> u32 {
        match self {
            Self::Replicas(_) => MOST_REPLICAS,
            Self::Share(_) => MOST_SHARE,
        }
    }

    /// The size below which all buffers are alike: a node's worth, even at the peak.
    pub(super) fn size_of_one_node(self, peak: u32, pods_per_node: u32) -> u32 {
        match self {
            Self::Replicas(_) => pods_per_node,
            Self::Share(_) => (pods_per_node * WHOLE / peak.max(1)).min(MOST_SHARE),
        }
    }
}
