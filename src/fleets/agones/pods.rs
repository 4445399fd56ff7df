//! What a GameServer says of its pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetnode_core::pod::PodShape;
use rustc_hash::FxHashMap;

use super::controller::{self, Controller};
use super::fleet::Fleet;
use super::revisions::Revisions;
use super::server::{GameServer, ServerState};
use super::{GROUP, game_servers};
use crate::fleets::kind::{Judge, Member, Session, View, Wrapper};
use crate::kubernetes::slim::Pod;
use crate::kubernetes::{Name, pod_shape};

/// Whether it is the pod of the GameServer of the same name.
fn is_server(pod: &Pod) -> bool {
    match &pod.owner {
        Some(owner) => owner.is(GROUP, "GameServer"),
        None => pod.labels.get("agones.dev/gameserver") == Some(&pod.name),
    }
}

pub(super) fn judge(view: View<'_>) -> Judge<'_> {
    let (servers, fleets) = (view.objects.all::<GameServer>(), view.cached.all::<Fleet>());
    let revisions = Revisions::new(view.cached, view.from_files);
    let controller = Controller::of(view.cached);
    let nothing = pod_shape(&PodShape::default());
    // A server's whole shape, by the addresses of its pod's and its spec's.
    let mut with_ports = FxHashMap::default();
    Box::new(move |pod, verdict| {
        if !is_server(pod) {
            return;
        }
        verdict.member = Member::OfNone;
        let Some(server) = servers.get(&pod.namespace, &pod.name) else {
            verdict.session = (!pod.deleting).then(|| Session::on(pod, Session::UNREADABLE));
            verdict.idle = pod.deleting;
            return;
        };
        if let Some(fleet) = server.fleet.as_ref().and_then(|name| fleets.get(&pod.namespace, name))
        {
            let outdated = revisions.is_outdated(server);
            verdict.member = Member::Of { fleet: &fleet.target, outdated };
        }
        verdict.session = server.session();
        verdict.ready = server.state == ServerState::Ready;
        // Agones' disruption budget covers idle servers too. One in use is idle only by its owner's
        // word that it may be evicted.
        let deletable = server.fleet.is_some() && !server.is_in_use();
        verdict.wrapper = Some(Wrapper { kind: game_servers, labels: &server.labels, deletable });
        verdict.ending = server.is_ending();
        // Nothing would replace a server that is in no Fleet.
        verdict.idle = server.fleet.is_some() || server.evictable || verdict.ending;
        verdict.allocatable = !verdict.ending && !server.evictable && verdict.session.is_none();
        // A rollout spares a server that is in use, and makes one new server fewer.
        verdict.spared = server.is_in_use();

        let whole = || {
            let mut shape = PodShape::clone(&pod.shape);
            shape.claims.extend(server.shape.claims.iter().cloned());
            shape.claims.sort();
            shape.claims.dedup();
            controller::with_ranges(controller, &pod_shape(&shape))
        };
        let key = (Arc::as_ptr(&pod.shape), Arc::as_ptr(&server.shape));
        // Its replacement waits seconds for its room, and a new node would come minutes later.
        let gone = server.fleet.is_some()
            && verdict.ending
            && verdict.session.is_none()
            && server.overdue_at().is_none_or(|overdue| view.now < overdue);
        let shape = if gone { &nothing } else { &*with_ports.entry(key).or_insert_with(whole) };
        verdict.shape = Some(Arc::clone(shape));
    })
}

/// The game servers that may be on the node, by namespace and name.
pub(super) fn servers_on<'a>(view: View<'a>, node: &Name) -> BTreeSet<(&'a Name, &'a Name)> {
    let pods = view.objects.pods.iter().filter(|pod| is_server(pod));
    let placed = view.cached.all::<GameServer>().iter().filter(|it| it.node.as_ref() == Some(node));
    let of_pods = pods.map(|pod| (&pod.namespace, &pod.name));
    of_pods.chain(placed.map(|server| (&server.namespace, &server.name))).collect()
}
