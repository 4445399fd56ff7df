//! Sharing pods out over zones, as a required topology spread has the scheduler do.

/// One zone, for one fleet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Zone {
    pub(crate) pods: u64,
    /// How many more pods its groups can be made to hold.
    pub(crate) room: u64,
    pub(crate) has_nodes: bool,
}

/// How many of `count` more pods each zone gets: the emptiest first, as far as `skew` allows.
pub(crate) fn spread(zones: &[Zone], count: u64, skew: u64) -> Vec<u64> {
    // A full zone holds the others back, but the scheduler knows of no zone without a node.
    let known = zones.iter().filter(|zone| zone.has_nodes || zone.room > 0);
    let lowest = known.map(|zone| zone.pods + zone.room.min(count)).min().unwrap_or(0);
    let ceiling = lowest + skew;
    let up_to =
        |zone: &Zone, level: u64| level.min(ceiling).saturating_sub(zone.pods).min(zone.room);
    let total = |level: u64| zones.iter().map(|zone| up_to(zone, level)).sum::<u64>();

    let level = most(ceiling, |level| total(level) <= count);
    let mut odd = count - total(level);
    let shares = zones.iter().map(|zone| {
        let one_more = (up_to(zone, level + 1) - up_to(zone, level)).min(odd);
        odd -= one_more;
        up_to(zone, level) + one_more
    });
    shares.collect()
}

/// The highest number up to `top` that passes a test which all lower ones pass too; else 0.
pub(crate) fn most(mut top: u64, passes: impl Fn(u64) -> bool) -> u64 {
    let mut passed = 0;
    while passed < top {
        let middle = top - (top - passed) / 2;
        if passes(middle) {
            passed = middle;
        } else {
            top = middle - 1;
        }
    }
    passed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zones(each: &[(u64, u64)]) -> Vec<Zone> {
        each.iter().map(|&(pods, room)| Zone { pods, room, has_nodes: pods > 0 }).collect()
    }

    #[test]
    fn fills_the_emptiest_zones_first() {
        assert_eq!(spread(&zones(&[(0, 99), (0, 99), (0, 99)]), 10, 1), [4, 3, 3]);
        assert_eq!(spread(&zones(&[(9, 99), (2, 99), (0, 99)]), 10, 1), [0, 4, 6]);
    }

    #[test]
    fn a_full_zone_holds_the_others_to_the_skew() {
        assert_eq!(spread(&zones(&[(3, 1), (3, 99), (3, 99)]), 30, 2), [1, 3, 3]);
    }

    #[test]
    fn a_zone_that_can_have_no_node_is_no_zone() {
        assert_eq!(spread(&zones(&[(0, 0), (0, 99), (0, 99)]), 30, 1), [0, 15, 15]);
    }
}
