//! The game servers by Fleet, and a Fleet as replica policies read it.

use fleetnode_core::policy::{FleetState, Server};
use rustc_hash::FxHashMap;

use super::intern::Name;
use super::objects::Objects;
use super::slim::{Fleet, GameServer, ServerState};

#[derive(Default)]
pub(crate) struct Servers<'a> {
    by_fleet: FxHashMap<(&'a Name, &'a Name), Members<'a>>,
    /// The Ready and Allocated servers on each node.
    loads: FxHashMap<&'a Name, u32>,
}

#[derive(Default)]
struct Members<'a> {
    servers: Vec<&'a GameServer>,
    allocated: u32,
}

impl<'a> Servers<'a> {
    /// Goes through every game server once. Those that are on their way out are left out.
    pub(crate) fn new(objects: &'a Objects) -> Self {
        let mut all = Self::default();
        let staying =
            |server: &&GameServer| !server.deleting && server.state != ServerState::Shutdown;
        for server in objects.game_servers.iter().map(|server| &**server).filter(staying) {
            if let Some(fleet) = &server.fleet {
                let members = all.by_fleet.entry((&server.namespace, fleet)).or_default();
                members.servers.push(server);
                members.allocated += u32::from(server.state == ServerState::Allocated);
            }
            if let (Some(node), ServerState::Ready | ServerState::Allocated) =
                (&server.node, server.state)
            {
                *all.loads.entry(node).or_default() += 1;
            }
        }
        all
    }

    fn members(&self, fleet: &'a Fleet) -> Option<&Members<'a>> {
        self.by_fleet.get(&(&fleet.meta.namespace, &fleet.meta.name))
    }

    pub(crate) fn of(&self, fleet: &'a Fleet) -> &[&'a GameServer] {
        self.members(fleet).map_or(&[], |members| &members.servers)
    }

    /// A game server as policies and the deletion order read it.
    pub(crate) fn server(&self, server: &GameServer) -> Server {
        let node = server.node.as_ref();
        Server {
            name: server.name.to_string(),
            node: node.map(Name::to_string).unwrap_or_default(),
            node_load: node.and_then(|node| self.loads.get(node)).copied().unwrap_or_default(),
            starting: server.state == ServerState::Starting,
            created: server.created,
            tallies: server.tallies(),
        }
    }

    /// The input of a policy. Only Counter and List policies need it `with_servers`.
    pub(crate) fn state(&self, fleet: &'a Fleet, with_servers: bool) -> FleetState {
        let mut state = FleetState::fresh(fleet.tallies.clone());
        state.totals.counters.extend(fleet.totals.counters.clone());
        state.totals.lists.extend(fleet.totals.lists.clone());
        state.replicas = fleet.status.replicas;
        // An allocation shows on its server before the Fleet's status has summed it up.
        let counted = self.members(fleet).map_or(0, |members| members.allocated);
        state.allocated = fleet.status.allocated_replicas.max(counted);
        state.order = fleet.order.clone();
        if with_servers {
            state.servers = self.of(fleet).iter().map(|server| self.server(server)).collect();
        }
        state
    }
}
