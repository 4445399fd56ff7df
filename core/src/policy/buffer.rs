//! The Buffer policy: spare replicas beside the allocated ones.

use std::fmt;

use super::rules::{Bound, Decision};
use super::{div_ceil, to_replicas};

/// A checked `bufferSize`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Size {
    Count(i128),
    /// From 1 to 99.
    Percent(i128),
}

impl Size {
    /// The spare amount beside `used`. A percentage is of the total, not of what is used.
    pub(super) fn beside(self, used: i128) -> i128 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => div_ceil(100 * used, 100 - percent) - used,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// A buffer and its bounds, in replicas or in capacity.
#[derive(Debug, Clone, Copy)]
pub(super) struct Buffer {
    pub(super) size: Size,
    pub(super) min: i128,
    pub(super) max: i128,
}

impl Buffer {
    pub(super) fn decide(self, allocated: u32) -> Decision {
        let wanted = i128::from(allocated) + self.size.beside(allocated.into());
        let sum = format!("{allocated} allocated + buffer {}", self.size);
        let (replicas, limited, reason) = if wanted > self.max {
            (self.max, Some(Bound::Max), format!("{sum}, limited to maxReplicas {}", self.max))
        } else if wanted < self.min {
            (self.min, Some(Bound::Min), format!("{sum}, raised to minReplicas {}", self.min))
        } else {
            (wanted, None, sum)
        };
        Decision { replicas: to_replicas(replicas), limited, reason }
    }
}
