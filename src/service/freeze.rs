//! Holds the view of the cluster still while watches are lost.
//!
//! Watches come back one by one. In between, a new pod may show without its GameServer or
//! ReplicaSet, and would count twice: as a stranger's pod, and as a replica that is still to come.

use std::time::Duration;

use fleetnode_core::cluster::Cluster;
use fleetnode_core::time::{Monotonic, Now};

/// How long the other watches get to follow that of the pods. One kind that stays broken must not
/// keep every fleet from growing.
const CATCH_UP: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Freeze {
    /// When the catching up ends, once it has begun.
    thaws: Option<Monotonic>,
}

impl Freeze {
    /// The cluster to plan from: `fresh`, or else the one of the `last` plan, marked stale.
    pub(super) fn view(
        &mut self,
        fresh: Cluster,
        pods_are_live: bool,
        last: Option<&Cluster>,
        now: Now,
    ) -> Cluster {
        let catching_up = fresh.stale && pods_are_live;
        self.thaws = catching_up.then(|| self.thaws.unwrap_or(now.monotonic.after(CATCH_UP)));
        match last {
            Some(last) if fresh.stale && self.thaws.is_none_or(|thaws| now.monotonic < thaws) => {
                Cluster {
                    stale: true,
                    problems: fresh.problems,
                    expires: self.thaws.map(|thaws| now.wall_at(thaws)),
                    ..last.clone()
                }
            }
            _ => fresh,
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetnode_core::cluster::Pod;

    use super::*;

    #[test]
    fn a_mixed_view_is_used_only_once_the_others_have_had_time_to_catch_up() {
        let (mut freeze, last) = (Freeze::default(), Cluster::default());
        let mut sees_the_new_pod = |second, stale, pods_are_live| {
            let fresh = Cluster { pending: vec![Pod::default()], stale, ..Cluster::default() };
            let now = Now::default().after(Duration::from_secs(second));
            let view = freeze.view(fresh, pods_are_live, Some(&last), now);
            assert_eq!(view.stale, stale);
            !view.pending.is_empty()
        };
        assert!(!sees_the_new_pod(0, true, false));
        assert!(!sees_the_new_pod(900, true, false));
        assert!(!sees_the_new_pod(901, true, true));
        assert!(!sees_the_new_pod(960, true, true));
        assert!(sees_the_new_pod(961, true, true));
        assert!(sees_the_new_pod(962, false, true));
        assert!(!sees_the_new_pod(963, true, true), "the next outage gets its own minute");
    }
}
