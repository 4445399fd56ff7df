//! The Counter and List policies: spare capacity across a Fleet's servers.

use super::buffer::{Buffer, Size};
use super::rules::{Bound, Decision, PolicyError};
use super::state::{FleetState, Server, Tally, TallyKind};
use super::{div_ceil, to_replicas};

/// A checked Counter or List policy.
#[derive(Debug, Clone)]
pub(super) struct Capacity {
    pub(super) kind: TallyKind,
    pub(super) key: String,
    pub(super) buffer: Buffer,
}

/// A Fleet's sums, as servers are added or dropped in thought.
#[derive(Debug, Clone, Copy)]
struct Sums {
    replicas: i128,
    capacity: i128,
    free: i128,
}

impl Sums {
    fn with(self, servers: i128, each: Tally) -> Self {
        Self {
            replicas: self.replicas + servers,
            capacity: self.capacity.saturating_add(servers.saturating_mul(each.capacity.into())),
            free: self.free.saturating_add(servers.saturating_mul(each.free())),
        }
    }
}

/// A replica count, and the bound that held it.
type Step = (i128, Option<Bound>);

impl Capacity {
    /// One sync's decision. If `settle`, the count that later syncs lead to: a Fleet below
    /// `minCapacity` is raised to it first, and gets its buffer only at the next sync.
    pub(super) fn decide(&self, fleet: &FleetState, settle: bool) -> Result<Decision, PolicyError> {
        let missing =
            |place| PolicyError::MissingKey { kind: self.kind, key: self.key.clone(), place };
        let each = fleet.template.get(self.kind, &self.key).ok_or_else(|| missing("template"))?;
        let total = fleet.totals.get(self.kind, &self.key).ok_or_else(|| missing("status"))?;
        let used = i128::from(total.allocated_count);
        let sums = Sums {
            replicas: fleet.replicas.into(),
            capacity: total.capacity.into(),
            free: total.free(),
        };

        let mut step = self.step(fleet, sums, each, used)?;
        if settle && fleet.servers.is_empty() && step.0 == sums.replicas {
            step = self.drop_unlisted(fleet, sums, each, used).unwrap_or(step);
        }
        if settle && sums.capacity < self.buffer.min && step.0 > sums.replicas {
            let raised = sums.with(i128::from(to_replicas(step.0)) - sums.replicas, each);
            step = self
                .step(fleet, raised, each, used)
                .ok()
                .filter(|next| next.0 > step.0)
                .unwrap_or(step);
        }

        let (replicas, limited) = step;
        let bound = match limited {
            Some(Bound::Min) => format!(", held up by minCapacity {}", self.buffer.min),
            Some(Bound::Max) => format!(", limited by maxCapacity {}", self.buffer.max),
            None => String::new(),
        };
        let reason = format!(
            "{} {} at {} of {} + buffer {}{bound}",
            self.kind, self.key, total.count, total.capacity, self.buffer.size
        );
        Ok(Decision { replicas: to_replicas(replicas), limited, reason })
    }

    /// The most servers of the template's size that the bounds allow.
    pub(super) fn max_replicas(&self, fleet: &FleetState) -> Option<u32> {
        let each = fleet.template.get(self.kind, &self.key).filter(|each| each.capacity > 0)?;
        let size = i128::from(each.capacity);
        Some(to_replicas((self.buffer.max / size).max(div_ceil(self.buffer.min, size)).max(1)))
    }

    fn step(
        &self,
        fleet: &FleetState,
        sums: Sums,
        each: Tally,
        used: i128,
    ) -> Result<Step, PolicyError> {
        let Buffer { size, min, max } = self.buffer;
        let buffer = size.beside(used);
        let server = i128::from(each.capacity);
        let no_room = || PolicyError::NoRoom { kind: self.kind, key: self.key.clone() };

        if matches!(size, Size::Percent(_)) && used <= 0 && server >= min {
            Ok((1, Some(Bound::Min)))
        } else if sums.capacity < min {
            if server <= 0 {
                return Err(no_room());
            }
            Ok((sums.replicas + div_ceil(min - sums.capacity, server), Some(Bound::Min)))
        } else if sums.capacity > max && sums.free <= buffer {
            Ok(self.shrink_to_max(fleet, sums))
        } else if sums.free == buffer {
            Ok((sums.replicas, None))
        } else if sums.free < buffer {
            if server <= 0 || each.free() <= 0 {
                return Err(no_room());
            }
            let wanted = div_ceil(buffer.saturating_sub(sums.free), each.free());
            let allowed = (max - sums.capacity) / server;
            Ok((sums.replicas + wanted.min(allowed), (wanted > allowed).then_some(Bound::Max)))
        } else {
            Ok(self.shrink_to_buffer(fleet, sums, buffer))
        }
    }

    /// A Fleet may be exported without its servers. The idle ones are then taken to be as new.
    fn drop_unlisted(
        &self,
        fleet: &FleetState,
        sums: Sums,
        each: Tally,
        used: i128,
    ) -> Option<Step> {
        let Buffer { size, min, max } = self.buffer;
        let server = i128::from(each.capacity);
        let to_buffer = (sums.free - size.beside(used)).checked_div(each.free())?;
        let to_min = (sums.capacity - min).checked_div(server)?;
        let to_max = if sums.capacity > max { div_ceil(sums.capacity - max, server) } else { 0 };
        let idle = sums.replicas - i128::from(fleet.allocated.max(1));
        let dropped = to_buffer.max(to_max).min(to_min).min(idle);
        let bound = (to_min < to_buffer).then_some(Bound::Min);
        (dropped > 0).then(|| {
            (sums.replicas - dropped, bound.or((to_max > to_buffer).then_some(Bound::Max)))
        })
    }

    fn shrink_to_max(&self, fleet: &FleetState, mut sums: Sums) -> Step {
        for server in self.in_deletion_order(fleet) {
            if sums.capacity <= self.buffer.max {
                break;
            }
            sums = sums.with(-1, server.unwrap_or_default());
        }
        (sums.replicas.max(1), Some(Bound::Max))
    }

    fn shrink_to_buffer(&self, fleet: &FleetState, mut sums: Sums, buffer: i128) -> Step {
        let min = self.buffer.min;
        if sums.capacity == min {
            return (sums.replicas, Some(Bound::Min));
        }
        for server in self.in_deletion_order(fleet) {
            let before = sums.replicas;
            sums = sums.with(-1, server.unwrap_or_default());
            if server.is_none() {
                continue;
            } else if sums.free < buffer {
                return (before, None);
            } else if sums.capacity < min {
                return (before, Some(Bound::Min));
            } else if sums.free == buffer {
                return (sums.replicas, None);
            } else if sums.capacity == min {
                return (sums.replicas, Some(Bound::Min));
            }
        }
        (sums.replicas.max(1), None)
    }

    fn in_deletion_order(&self, fleet: &FleetState) -> Vec<Option<Tally>> {
        let mut servers: Vec<&Server> = fleet.servers.iter().collect();
        servers.sort_unstable_by(|a, b| fleet.order.compare(a, b));
        servers.iter().map(|server| server.tallies.get(self.kind, &self.key)).collect()
    }
}
