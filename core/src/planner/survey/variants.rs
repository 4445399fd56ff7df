//! The labels in which a group's next node depends on the zone and the type that the cloud picks.

use super::matching::{Varying, ZONES};
use crate::cloud::Group;
use crate::pod::Labels;

#[derive(Debug, Default)]
pub(crate) struct Variants<'a> {
    /// For a node that may be in any zone.
    pub(crate) any: Vec<Varying<'a>>,
    /// For a node in each zone; empty unless the group spans zones.
    pub(crate) by_zone: Vec<Vec<Varying<'a>>>,
}

impl<'a> Variants<'a> {
    /// `known` are the labels of the group's model.
    pub(crate) fn new(group: &'a Group, known: &Labels) -> Self {
        let keys = group.types.iter().flat_map(|shape| shape.labels.keys());
        let mut keys: Vec<_> = keys.map(String::as_str).collect();
        keys.sort_unstable();
        keys.dedup();
        let of_types = keys.into_iter().map(|key| {
            across(key, group.types.iter().map(|shape| shape.labels.get(key).map(String::as_str)))
        });
        let of_types: Vec<_> = of_types.filter(|(_, values)| values.len() > 1).collect();

        let own_keys = group.zone_labels.values().take(1).flat_map(|labels| labels.keys());
        let keys =
            ZONES.into_iter().chain(own_keys.map(String::as_str).filter(|it| !ZONES.contains(it)));
        let spans = group.zones.len() > 1;
        let keys =
            keys.filter(|key| spans || (!group.zones.is_empty() && !known.contains_key(*key)));
        let in_zones = |zones: &'a [String]| -> Vec<Varying<'a>> {
            let label = |key: &str, zone: &'a String| match ZONES.contains(&key) {
                true => Some(zone.as_str()),
                false => group.zone_labels.get(zone)?.get(key).map(String::as_str),
            };
            let of_zones =
                keys.clone().map(|key| across(key, zones.iter().map(|it| label(key, it))));
            of_zones.chain(of_types.iter().cloned()).collect()
        };
        let each = group.zones.chunks(1).filter(|_| spans);
        Self { by_zone: each.map(in_zones).collect(), any: in_zones(&group.zones) }
    }

    /// For a node in each zone that the group has.
    pub(crate) fn zones(&self) -> &[Vec<Varying<'a>>] {
        if self.by_zone.is_empty() { std::slice::from_ref(&self.any) } else { &self.by_zone }
    }
}

/// The same labels for a node of just this type.
pub(crate) fn of_type<'a>(in_zone: &[Varying<'a>], labels: &'a Labels) -> Vec<Varying<'a>> {
    let settle = |(key, values): &Varying<'a>| match values.len() {
        1 => (*key, values.clone()),
        _ => (*key, vec![labels.get(*key).map(String::as_str)]),
    };
    in_zone.iter().map(settle).collect()
}

fn across<'a>(key: &'a str, values: impl Iterator<Item = Option<&'a str>>) -> Varying<'a> {
    let mut varying: Varying = (key, values.collect());
    varying.1.sort_unstable();
    varying.1.dedup();
    varying
}
