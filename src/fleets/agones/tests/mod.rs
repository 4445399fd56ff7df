//! Fleets, their servers and their autoscalers.

mod files;
mod retiring;
mod sessions;

use crate::fleets::tests::*;

pub(in crate::fleets) fn fleet(name: &str, replicas: u32, cpu: &str) -> Value {
    let server = json!({"ports": [{"containerPort": 7654}], "template": {"spec": pod_spec(cpu)}});
    object(
        "agones.dev/v1",
        "Fleet",
        name,
        json!({"replicas": replicas, "template": {"spec": server}}),
    )
}

pub(in crate::fleets) fn server_set(fleet: &Value, name: &str) -> Value {
    let set = with(fleet.clone(), json!({"kind": "GameServerSet", "metadata": {"name": name}}));
    owned(set, fleet)
}

/// A GameServer of this set and its pod, as Agones makes them.
pub(in crate::fleets) fn server(set: &Value, number: u32, node: &str, state: &str) -> [Value; 2] {
    let name = format!("{}-{number}", set["metadata"]["name"].as_str().unwrap());
    let spec = &set["spec"]["template"]["spec"];
    let labels = json!({
        "agones.dev/fleet": set["metadata"]["ownerReferences"][0]["name"],
        "agones.dev/gameserverset": set["metadata"]["name"],
    });
    let status = json!({"state": state, "nodeName": node});
    let server = object("agones.dev/v1", "GameServer", &name, spec.clone());
    let server = with(server, json!({"metadata": {"labels": labels}, "status": status}));

    let mut pod = with(spec["template"]["spec"].clone(), json!({"nodeName": node}));
    pod["containers"][0]["ports"] = json!([{"hostPort": 7000 + number, "protocol": "UDP"}]);
    pod["containers"].as_array_mut().unwrap().push(pod_spec("30m")["containers"][0].take());
    [owned(object("v1", "Pod", &name, pod), &server), server]
}

pub(in crate::fleets) fn autoscaler(fleet: &str, policy: Value) -> Value {
    let spec = json!({"fleetName": fleet, "policy": policy});
    object("autoscaling.agones.dev/v1", "FleetAutoscaler", fleet, spec)
}

fn allocated(fleet: Value, count: u32) -> Value {
    with(fleet, json!({"status": {"replicas": count, "allocatedReplicas": count}}))
}

#[test]
fn servers_take_whole_nodes_after_daemon_sets() {
    let mut world = World::of([fleet("arena", 30, "1100m")]);
    assert_eq!((world.demand("arena").shape.requests.cpu, world.floor()), (1130, 10));
    world.put(&with(deployment("logs", 0, "700m"), json!({"kind": "DaemonSet"})));
    assert_eq!(world.floor(), 15);
}

#[test]
fn two_billion_replicas_stop_at_max() {
    let plan = World::of([fleet("arena", 2_000_000_000, "1100m")]).plan(NOW);
    assert_eq!((plan.groups[0].floor, plan.unplaced[0].replicas), (500, 2_000_000_000 - 1500));
}

#[test]
fn scattered_busy_servers_keep_their_nodes() {
    let arena = fleet("arena", 5, "100m");
    let set = server_set(&arena, "a");
    let states = ["Allocated", "Reserved", "Allocated", "Ready", "Shutdown"];
    let placed = states.into_iter().zip(0..).flat_map(|(state, at)| {
        let name = format!("n{at}");
        server(&set, at, &name, state).into_iter().chain([node(&name)])
    });
    let world = World::of(placed.chain([arena]));
    assert_eq!(world.busy_nodes(), ["n0", "n1", "n2"]);
    assert_eq!((world.count(Role::Replica), world.count(Role::Terminating)), (4, 1));
    assert!(world.floor() >= 3);
    // Each pod has another host port, and all draw on the one range.
    let cluster = world.now();
    assert!(
        cluster.nodes[..4]
            .iter()
            .all(|node| Arc::ptr_eq(&node.pods[0].shape, &cluster.fleets[0].shape))
    );
}

#[test]
fn busy_goes_by_eviction_and_not_by_being_followed() {
    let out = annotated(fleet("out", 1, "1"), "fleetnode.dev/follow", "false");
    let safe = json!({"spec": {"template": {"spec": {"eviction": {"safe": "Always"}}}}});
    let safe = with(fleet("safe", 1, "1"), safe);
    let servers = [
        server(&server_set(&out, "a"), 0, "n0", "Allocated"),
        server(&server_set(&safe, "b"), 0, "n1", "Allocated"),
    ];
    let world = World::of(servers.into_iter().flatten().chain([out, safe, node("n0"), node("n1")]));
    assert_eq!(world.busy_nodes(), ["n0"]);
    assert_eq!((world.now().fleets.len(), world.count(Role::Other)), (1, 1));
}

#[test]
fn a_policy_answers_to_allocations_before_agones_does() {
    let arena = fleet("arena", 5, "1");
    let set = server_set(&arena, "a");
    let mut world = World::of([arena.clone(), autoscaler("arena", buffer(5, 0, 50)), node("n0")]);
    for object in server(&set, 0, "n0", "Allocated") {
        world.put(&object);
    }
    assert_eq!((world.demand("arena").replicas, world.demand("arena").buffered), (6, true));

    world.put(&allocated(arena, 25));
    let demand = world.demand("arena");
    assert_eq!((demand.replicas, demand.max_replicas), (30, Some(50)));
    assert_eq!(demand.decided_by, "FleetAutoscaler arena, 25 allocated + buffer 5");
}

#[test]
fn a_lower_count_waits_for_agones_in_a_cluster_and_not_in_files() {
    let mut world = World::of([fleet("arena", 40, "1"), autoscaler("arena", buffer(5, 0, 50))]);
    assert_eq!(world.demand("arena").replicas, 40);
    world.from_files = true;
    assert_eq!(world.demand("arena").replicas, 5);
}

#[test]
fn only_the_block_that_the_type_names_counts() {
    let webhook = json!({"type": "Webhook", "webhook": {"url": "http://example.test/scale"}});
    let scaler = autoscaler("arena", with(buffer(50, 0, 90), webhook));
    let status =
        |able, desired| json!({"status": {"ableToScale": able, "desiredReplicas": desired}});
    let mut world = World::of([fleet("arena", 4, "1"), with(scaler.clone(), status(true, 9))]);
    assert_eq!((world.demand("arena").replicas, world.demand("arena").max_replicas), (9, None));
    // The 0 of an autoscaler that is unable to scale is no decision.
    world.put(&with(scaler, status(false, 0)));
    assert_eq!(world.demand("arena").replicas, 4);
}

#[test]
fn a_counter_reads_the_template_and_the_status() {
    let rooms =
        |count, capacity| json!({"counters": {"rooms": {"count": count, "capacity": capacity}}});
    let arena = with(fleet("arena", 5, "1"), json!({"spec": {"template": {"spec": rooms(0, 10)}}}));
    let counter = json!({"key": "rooms", "bufferSize": 25, "maxCapacity": 100});
    let mut world = World::of([
        with(arena, json!({"status": with(rooms(48, 50), json!({"replicas": 5}))})),
        autoscaler("arena", json!({"type": "Counter", "counter": counter})),
    ]);
    assert_eq!(world.demand("arena").replicas, 8);

    world.put(&fleet("arena", 5, "1"));
    assert_eq!(world.demand("arena").replicas, 5);
    assert!(world.now().problems[0].starts_with("FleetAutoscaler default/arena: spec.policy: "));
}

#[test]
fn a_schedule_is_bought_for_one_boot_time_and_the_lead_ahead() {
    let period = json!({"startCron": "0 14 * * *", "duration": "1h"});
    let schedule = json!({"activePeriod": period, "policy": buffer(20, 400, 500)});
    let chain = [
        json!({"id": "peak", "type": "Schedule", "schedule": schedule}),
        with(buffer(20, 20, 500), json!({"id": "usual"})),
    ];
    let arena = fleet("arena", 20, "1100m");
    let mut world =
        World::of([arena.clone(), autoscaler("arena", json!({"type": "Chain", "chain": chain}))]);
    let floor = |world: &World, at| world.plan(&format!("2031-03-08T{at}Z")).groups[0].floor;
    assert_eq!(
        ["13:56:29", "13:56:31", "14:59:59", "15:00:00"].map(|at| floor(&world, at)),
        [7, 134, 134, 7]
    );
    assert_eq!(world.now().expires.unwrap().as_second(), time("2031-03-08T13:58:30Z").as_second());

    world.put(&annotated(arena, "fleetnode.dev/lead", "20m"));
    assert_eq!(["13:36:29", "13:36:31"].map(|at| floor(&world, at)), [7, 134]);
}

#[test]
fn a_rollout_counts_old_new_and_surge_each_at_its_own_size() {
    let old = server_set(&fleet("arena", 8, "970m"), "old");
    let arena = fleet("arena", 8, "1970m");
    let state = |at| if at < 3 { "Allocated" } else { "Ready" };
    let servers = (0..8).flat_map(|at| server(&old, at, &format!("n{}", at / 4), state(at)));
    let mut world = World::of(servers.chain([node("n0"), node("n1"), old.clone(), arena.clone()]));
    let demand = world.demand("arena");
    assert_eq!((demand.shape.requests.cpu, demand.replicas, demand.surge), (2000, 8, 2));
    assert_eq!((world.count(Role::Replica), world.count(Role::Outgoing)), (3, 5));
    // Three old servers of 1 CPU stay, and five new ones of 2 come.
    assert_eq!(world.floor(), 4);

    world.put(&with(arena, json!({"spec": {"strategy": {"type": "Recreate"}}})));
    assert_eq!(world.demand("arena").surge, 0);
}

#[test]
fn a_rollback_makes_the_older_set_current_again() {
    let version = |image: &str| {
        let mut arena = fleet("arena", 3, "1");
        arena["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["image"] =
            image.into();
        arena
    };
    // Agones fills in empty fields as it copies a template.
    let filled = json!({"spec": {"template": {"metadata": {}, "spec": {"health": {}}}}});
    let first = with(server_set(&version("v1"), "first"), filled);
    let created = json!({"metadata": {"creationTimestamp": NOW}});
    let second = with(server_set(&version("v2"), "second"), created);
    let servers = [
        server(&first, 0, "n0", "Ready"),
        server(&second, 1, "n0", "Ready"),
        server(&second, 2, "n0", "Ready"),
    ];
    let mut world =
        World::of(servers.into_iter().flatten().chain([node("n0"), first, second, version("v2")]));
    assert_eq!(world.count(Role::Outgoing), 1);
    world.put(&version("v1"));
    assert_eq!(world.count(Role::Outgoing), 2);
}

#[test]
fn a_fleet_keeps_its_busy_servers_when_it_is_scaled_down() {
    assert_eq!(World::of([allocated(fleet("arena", 2, "1"), 7)]).demand("arena").replicas, 7);
}

#[test]
fn a_fleet_that_runs_elsewhere_is_left_alone_unless_it_names_groups() {
    let arena = fleet("arena", 30, "1100m");
    let running = server(&server_set(&arena, "a"), 0, "fargate", "Ready");
    let mut world = World::of(running.into_iter().chain([node("fargate"), arena.clone()]));
    assert_eq!(world.floor(), 0);
    world.put(&annotated(arena, "fleetnode.dev/groups", " spot, games"));
    assert_eq!(world.demand("arena").groups, ["spot".into(), "games".into()]);
    assert_eq!(world.floor(), 10);
}

#[test]
fn a_counter_fleet_in_files_has_the_servers_that_it_settles_at() {
    let rooms = json!({"spec": {"template": {"spec": {"counters": {"rooms": {"count": 8, "capacity": 10}}}}}});
    let counter = json!({"key": "rooms", "bufferSize": 20, "minCapacity": 20, "maxCapacity": 900});
    let policy = json!({"type": "Counter", "counter": counter});
    let mut world = World::of([with(fleet("arena", 0, "1"), rooms), autoscaler("arena", policy)]);
    assert_eq!(world.demand("arena").replicas, 2);
    world.from_files = true;
    assert_eq!(world.demand("arena").replicas, 10);
}

#[test]
fn a_quota_on_game_servers_holds_fleets_only() {
    let spec = json!({"hard": {"count/gameservers.agones.dev": 6, "count/secrets": 0}});
    let limit = object("v1", "ResourceQuota", "limit", spec);
    let world = World::of([limit, fleet("arena", 30, "1"), followed(deployment("web", 30, "1"))]);
    assert_eq!((world.demand("arena").quota, world.demand("web").quota), (Some(6), None));
}
