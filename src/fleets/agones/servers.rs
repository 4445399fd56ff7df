//! The game servers by Fleet, and a Fleet as replica policies read it.

use fleetnode_core::policy::{FleetState, Server};
use rustc_hash::FxHashMap;

use super::fleet::Fleet;
use super::server::{GameServer, ServerState};
use crate::kubernetes::{Name, Objects};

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
    in_use: u32,
    /// Those on their way out, which are in none of the above.
    ending: Vec<&'a GameServer>,
}

impl<'a> Servers<'a> {
    /// Goes through every game server once.
    pub(crate) fn new(objects: &'a Objects) -> Self {
        let mut all = Self::default();
        for server in objects.all::<GameServer>().iter().map(|server| &**server) {
            let members = server.fleet.as_ref().map(|fleet| (&server.namespace, fleet));
            let members = members.map(|fleet| all.by_fleet.entry(fleet).or_default());
            if server.deleting || server.state == ServerState::Shutdown {
                members.into_iter().for_each(|members| members.ending.push(server));
                continue;
            }
            if let Some(members) = members {
                members.servers.push(server);
                members.allocated += u32::from(server.state == ServerState::Allocated);
                members.in_use += u32::from(server.is_in_use());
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

    pub(super) fn ending(&self, fleet: &'a Fleet) -> &[&'a GameServer] {
        self.members(fleet).map_or(&[], |members| &members.ending)
    }

    /// Its Allocated and Reserved servers.
    pub(super) fn in_use(&self, fleet: &'a Fleet) -> u32 {
        self.corrected(fleet, fleet.status.busy(), |members| members.in_use)
    }

    /// An allocation, or a session's end, shows on its server before the status has summed it up.
    fn corrected(&self, fleet: &'a Fleet, status: u32, counted: fn(&Members<'_>) -> u32) -> u32 {
        self.members(fleet).map_or(status, |members| {
            let ending = u32::try_from(members.ending.len()).unwrap_or(u32::MAX);
            counted(members).max(status.saturating_sub(ending))
        })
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
        state.allocated = self.corrected(fleet, fleet.status.allocated_replicas, |it| it.allocated);
        state.order = fleet.order.clone();
        if with_servers {
            state.servers = self.of(fleet).iter().map(|server| self.server(server)).collect();
        }
        state
    }
}
