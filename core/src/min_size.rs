//! The tags that keep the operator's minimum safe while a floor is written as a group's own.

use std::collections::BTreeMap;

/// The tag that holds the operator's minimum.
pub const OPERATOR_TAG: &str = "fleetnode.dev/min-size";
/// The tag that holds the old and the new floor, as `OLD:NEW`.
pub const FLOOR_TAG: &str = "fleetnode.dev/floor";

/// What the two tags say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Marks {
    /// The operator's minimum.
    pub operator: u32,
    /// The group's minimum before fleetnode's latest write.
    pub old: u32,
    /// The minimum that fleetnode wrote, or was about to.
    pub new: u32,
}

impl Marks {
    /// Reads the tags, if both are there and well formed.
    pub fn read(tags: &BTreeMap<String, String>) -> Option<Self> {
        let (old, new) = tags.get(FLOOR_TAG)?.split_once(':')?;
        Some(Self {
            operator: tags.get(OPERATOR_TAG)?.trim().parse().ok()?,
            old: old.parse().ok()?,
            new: new.parse().ok()?,
        })
    }

    /// The two tags.
    pub fn tags(self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (OPERATOR_TAG.to_owned(), self.operator.to_string()),
            (FLOOR_TAG.to_owned(), format!("{}:{}", self.old, self.new)),
        ])
    }

    /// The operator's minimum, given the group's: a value that fleetnode did not write is theirs.
    pub fn operator_min(self, cloud_min: u32) -> u32 {
        if cloud_min == self.old || cloud_min == self.new { self.operator } else { cloud_min }
    }
}
