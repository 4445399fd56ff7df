//! Counts, amounts and names as a sentence gives them.

use std::fmt::{self, Display, Formatter};

use crate::planner::demand::pod_set::PodSet;
use crate::planner::survey::room::DISK;

/// A number and its noun: `1 node`, `3 nodes`.
pub struct Count(pub u64, pub &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

/// So much of a resource: `1130m CPU`, `2Gi memory`, `1 nvidia.com/gpu`.
pub(crate) struct Amount<'a>(pub(crate) &'a str, pub(crate) i64);

impl Display for Amount<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (name, amount) = (self.0, self.1.max(0));
        let bytes = name == "memory" || name == DISK || name.starts_with("hugepages-");
        match name {
            "cpu" => write!(f, "{amount}m CPU"),
            "pods" => Count(amount.unsigned_abs(), "pod slot").fmt(f),
            _ if !bytes || amount >> 20 == 0 => write!(f, "{amount} {name}"),
            _ if amount % (1 << 30) == 0 => write!(f, "{}Gi {name}", amount >> 30),
            _ => write!(f, "{}Mi {name}", amount >> 20),
        }
    }
}

/// A pod set's name: `default/arena`, or what tells pods of no fleet apart.
pub(crate) struct Name<'s, 'a>(pub(crate) &'s PodSet<'a>);

impl Display for Name<'_, '_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let requests = &self.0.shape.requests;
        let (cpu, memory) = (Amount("cpu", requests.cpu), Amount("memory", requests.memory));
        match self.0.demand {
            Some(demand) => demand.fleet.fmt(f),
            None => write!(f, "unschedulable pods ({cpu}, {memory})"),
        }
    }
}
