//! The tags that keep the operator's minimum safe while a floor is written as a group's own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The tag that holds the operator's minimum.
pub const OPERATOR_TAG: &str = "fleetnode.dev/min-size";
/// The tag that holds the old and the new floor and who wrote them, as `OLD:NEW:INSTALL`.
pub const FLOOR_TAG: &str = "fleetnode.dev/floor";

/// What the two tags say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FloorTags {
    /// The operator's minimum.
    pub operator: u32,
    /// The group's minimum before a write that is under way; otherwise the same as `new`.
    pub old: u32,
    /// The minimum that fleetnode wrote, or was about to.
    pub new: u32,
    /// Tells apart the installations of fleetnode that share a cloud account.
    pub install: u32,
}

impl FloorTags {
    /// Reads the tags, if both are there and well formed.
    pub fn read(tags: &BTreeMap<String, String>) -> Option<Self> {
        let mut parts = tags.get(FLOOR_TAG)?.split(':').map(|part| part.parse().ok());
        Some(Self {
            operator: tagged_min(tags)?,
            old: parts.next()??,
            new: parts.next()??,
            install: parts.next()??,
        })
    }

    /// The two tags.
    pub fn tags(self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (OPERATOR_TAG.to_owned(), self.operator.to_string()),
            (FLOOR_TAG.to_owned(), format!("{}:{}:{}", self.old, self.new, self.install)),
        ])
    }

    /// Whether this minimum is one of the two floors. Any other value is the operator's.
    pub fn names(self, min: u32) -> bool {
        min == self.old || min == self.new
    }
}

/// The operator's minimum, given a group's tags and its own minimum.
///
/// Where the floor's tag is gone, an outside edit cannot be told from a floor. The operator's
/// tag then wins, so that a peak does not become permanent.
pub(crate) fn operator_min(tags: &BTreeMap<String, String>, cloud_min: u32) -> u32 {
    match FloorTags::read(tags) {
        Some(floors) if floors.names(cloud_min) => floors.operator,
        Some(_) => cloud_min,
        None => tagged_min(tags).unwrap_or(cloud_min),
    }
}

/// What the operator's tag says, if it is there and well formed.
pub fn tagged_min(tags: &BTreeMap<String, String>) -> Option<u32> {
    tags.get(OPERATOR_TAG)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tags as they are stored on users' groups. This must stay readable.
    fn stored() -> BTreeMap<String, String> {
        [("fleetnode.dev/min-size", "2"), ("fleetnode.dev/floor", "6:9:77")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into()
    }

    #[test]
    fn the_stored_form_is_fixed() {
        let floors = FloorTags { operator: 2, old: 6, new: 9, install: 77 };
        assert_eq!(FloorTags::read(&stored()), Some(floors));
        assert_eq!(floors.tags(), stored());
    }

    #[test]
    fn only_a_value_that_is_neither_floor_is_an_outside_edit() {
        assert_eq!([6, 9, 4].map(|min| operator_min(&stored(), min)), [2, 2, 4]);
        assert_eq!(operator_min(&BTreeMap::new(), 9), 9);
    }

    #[test]
    fn a_spoiled_floor_tag_does_not_make_the_peak_permanent() {
        let mut tags = stored();
        tags.insert(FLOOR_TAG.to_owned(), "nine".to_owned());
        assert_eq!(operator_min(&tags, 9), 2);
    }
}
