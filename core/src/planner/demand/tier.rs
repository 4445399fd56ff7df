//! The kinds of demand, and a count for each.

use std::ops::{Index, IndexMut};

/// The kinds of demand, the surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Tier {
    Decided,
    Known,
    Forecast,
}

impl Tier {
    pub(crate) const ALL: [Self; 3] = [Self::Decided, Self::Known, Self::Forecast];
}

/// Replicas of each tier, each on top of the one before.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counts([u64; 3]);

impl Counts {
    /// This tier and the surer ones together.
    pub(crate) fn up_to(&self, tier: Tier) -> u64 {
        self.0[..=tier as usize].iter().sum()
    }
}

impl Index<Tier> for Counts {
    type Output = u64;

    fn index(&self, tier: Tier) -> &u64 {
        &self.0[tier as usize]
    }
}

impl IndexMut<Tier> for Counts {
    fn index_mut(&mut self, tier: Tier) -> &mut u64 {
        &mut self.0[tier as usize]
    }
}
