//! Counts, amounts and sizes as a reason words them.

use std::fmt::{self, Display, Formatter};

use super::room::{DISK, Limit};
use super::wants::Want;
use crate::pod::PodShape;

/// A number and its noun: `1 node`, `3 nodes`.
pub(super) struct Count(pub(super) u64, pub(super) &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)?;
        f.write_str(" ")?;
        f.write_str(self.1)?;
        if self.0 == 1 { Ok(()) } else { f.write_str("s") }
    }
}

/// So much of a resource, without its name: `1130m`, `2Gi`.
pub(super) struct Amount<'a>(pub(super) &'a str, pub(super) i64);

impl Display for Amount<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let amount = self.1.max(0);
        match self.0 {
            "cpu" => write!(f, "{amount}m"),
            name if name == "memory" || name == DISK || name.starts_with("hugepages-") => {
                match (amount >> 20, amount % (1 << 30)) {
                    (0, _) => amount.fmt(f),
                    (_, 0) => write!(f, "{}Gi", amount >> 30),
                    (mebibytes, _) => write!(f, "{mebibytes}Mi"),
                }
            }
            _ => amount.fmt(f),
        }
    }
}

/// What a pod takes of one resource: `1130m CPU`, `1 nvidia.com/gpu`.
pub(super) struct Takes<'a>(pub(super) Limit<'a>);

impl Display for Takes<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Limit { name, takes, .. } = self.0;
        match name {
            "cpu" => write!(f, "{takes}m CPU"),
            "pods" => f.write_str("1 pod slot"),
            _ => write!(f, "{} {name}", Amount(name, takes)),
        }
    }
}

/// A want's name: `default/arena`, or what tells pods of no fleet apart.
pub(super) struct Name<'w, 'a>(pub(super) &'w Want<'a>);

impl Display for Name<'_, '_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let PodShape { requests, .. } = &**self.0.shape;
        match self.0.demand {
            Some(demand) => demand.fleet.fmt(f),
            None => write!(
                f,
                "unschedulable pods ({} CPU, {} memory)",
                Amount("cpu", requests.cpu),
                Amount("memory", requests.memory)
            ),
        }
    }
}

/// Formats a line of a plan. Starting at a line's usual length saves growing it several times.
macro_rules! line_of {
    ($($words:tt)*) => {{
        let mut line = String::with_capacity(128);
        let _ = std::fmt::Write::write_fmt(&mut line, format_args!($($words)*));
        line
    }};
}
pub(super) use line_of;
