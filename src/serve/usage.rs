//! How much of a node its sessions fill.

use fleetnode_core::cluster::{Pod, PodKind, Role};
use fleetnode_core::resources::Resources;

/// From 0 to 1. A session takes one part in as many as would fit beside the node's DaemonSets, so
/// a node with room for no more counts as full.
pub(super) fn filled(allocatable: &Resources, pods: &[Pod]) -> f64 {
    let mut room = allocatable.clone();
    let daemons = pods.iter().filter(|pod| pod.role == Role::Daemon);
    daemons.for_each(|pod| room.subtract(&pod.shape.requests));
    let share = |pod: &Pod| {
        let asks = &pod.shape.requests;
        let usual = [(room.cpu, asks.cpu), (room.memory, asks.memory), (room.pods, 1)];
        let others = asks.others().map(|(name, amount)| (room.get(name), amount));
        let fit = usual.into_iter().chain(others).filter_map(|(has, asks)| has.checked_div(asks));
        1.0 / fit.min().unwrap_or(1).max(1) as f64
    };
    let sessions = pods.iter().filter(|pod| pod.kind == PodKind::Session);
    sessions.fold(0.0, |sum, pod| sum + share(pod)).min(1.0)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fleetnode_core::pod::PodShape;

    use super::*;

    fn pod(cpu: i64, role: Role, kind: PodKind) -> Pod {
        let shape = PodShape { requests: Resources::new(cpu, 0, 1), ..PodShape::default() };
        Pod { shape: Arc::new(shape), role, kind, ..Pod::default() }
    }

    #[test]
    fn sessions_fill_the_room_that_daemon_sets_leave() {
        let node = Resources::new(3920, 16 << 30, 58);
        let session = pod(1100, Role::Replica, PodKind::Session);
        let idle = pod(1100, Role::Replica, PodKind::Idle);
        assert_eq!(filled(&node, &[idle.clone(), idle.clone()]), 0.0);
        assert_eq!(filled(&node, &[session.clone(), idle]), 1.0 / 3.0);
        assert_eq!(filled(&node, &[session.clone(), pod(900, Role::Daemon, PodKind::Idle)]), 0.5);
        assert_eq!(filled(&node, &vec![session; 3]), 1.0);
    }
}
