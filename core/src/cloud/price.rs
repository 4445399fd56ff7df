//! What a node costs.

use std::fmt;

use serde::{Serialize, Serializer};

/// The group tag that says what one node costs for an hour, in place of the cloud's price.
pub const PRICE_TAG: &str = "fleetnode.dev/price";

/// What one node costs for an hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Price {
    pub hourly: Money,
    pub source: PriceSource,
}

/// Where a price comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PriceSource {
    /// The group's tag `fleetnode.dev/price`.
    Tag,
    OnDemand,
    Spot,
    /// On-demand and Spot prices, in the shares that the group buys.
    Blended,
}

/// An amount in millionths of the account's currency. In JSON, a number of whole units.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub u64);

impl Money {
    const UNIT: f64 = 1e6;

    /// So many whole units, unless that is negative, over a billion or not a number.
    pub fn from_units(units: f64) -> Option<Self> {
        (0.0..=1e9).contains(&units).then(|| Self((units * Self::UNIT).round() as u64))
    }

    pub fn units(self) -> f64 {
        self.0 as f64 / Self::UNIT
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl fmt::Display for Money {
    /// Small amounts keep four decimals, as price lists give them.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.0 > 0 && self.units() < 1.0 { 4 } else { 2 };
        f.pad(&format!("{:.decimals$}", self.units()))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.units())
    }
}
