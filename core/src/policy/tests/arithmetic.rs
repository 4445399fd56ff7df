//! Buffer, Counter, List and the deletion order.

use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

#[test]
fn buffer_examples() {
    for (policy, busy, expected) in [
        (buffer(20, 0, 100), 40, (60, false)),
        (buffer(20, 65, 100), 40, (65, true)),
        (buffer(20, 0, 55), 40, (55, true)),
        (buffer("20%", 1, 100), 50, (63, false)),
        (buffer("10%", 1, 10), 1, (2, false)),
        (buffer("20%", 2, 100), 0, (2, true)),
        (buffer("99%", 1, i32::MAX.into()), u32::MAX, (i32::MAX.unsigned_abs(), true)),
    ] {
        assert_eq!(decided(policy.clone(), &allocated(busy), NOW), expected, "{policy}");
    }
}

#[test]
fn reserved_servers_count_as_buffer() {
    let three_reserved = FleetState { replicas: 13, allocated: 10, ..FleetState::default() };
    assert_eq!(decided(buffer(5, 0, 100), &three_reserved, NOW), (15, false));
}

fn tallies(count: i64, capacity: i64, allocated_count: i64) -> Tallies {
    let one = [("rooms".to_owned(), Tally { count, capacity, allocated_count })];
    Tallies { counters: one.clone().into(), lists: one.into() }
}

/// Servers of capacity 10 that hold `count` between them, with the empty ones first to go.
fn fleet(replicas: u32, count: i64, initial: i64) -> FleetState {
    let server = |index: u32| Server {
        name: format!("{:03}", replicas - index),
        tallies: tallies((count - 10 * i64::from(index)).clamp(0, 10), 10, 0),
        ..Server::default()
    };
    FleetState {
        replicas,
        template: tallies(initial, 10, 0),
        totals: tallies(count, 10 * i64::from(replicas), count),
        servers: (0..replicas).map(server).collect(),
        ..FleetState::default()
    }
}

fn capacity(kind: &str, size: impl Into<Value>, min: i64, max: i64) -> Value {
    let size = size.into();
    let block = json!({"key": "rooms", "bufferSize": size, "minCapacity": min, "maxCapacity": max});
    json!({"type": kind, kind.to_lowercase(): block})
}

#[test]
fn counter_and_list_examples() {
    for kind in ["Counter", "List"] {
        for (policy, fleet, expected) in [
            (capacity(kind, 5, 10, 100), fleet(5, 45, 0), (5, false)),
            (capacity(kind, 25, 0, 100), fleet(5, 48, 0), (8, false)),
            (capacity(kind, 25, 0, 75), fleet(5, 48, 0), (7, true)),
            (capacity(kind, 25, 0, 100), fleet(5, 48, 4), (9, false)),
            (capacity(kind, 30, 35, 100), fleet(2, 20, 0), (4, true)),
            (capacity(kind, 25, 0, 200), fleet(10, 30, 0), (6, false)),
            (capacity(kind, 25, 80, 200), fleet(10, 30, 0), (8, true)),
            (capacity(kind, 10, 0, 75), fleet(10, 95, 0), (7, true)),
            (capacity(kind, "30%", 10, 200), fleet(5, 45, 0), (7, false)),
            (capacity(kind, "30%", 10, 200), fleet(5, 0, 0), (1, true)),
            (capacity(kind, 25, 85, 200), fleet(10, 30, 0), (9, true)),
            (capacity(kind, 20, 0, 200), fleet(10, 30, 0), (5, false)),
            (capacity(kind, 5, 100, 200), fleet(10, 30, 0), (10, true)),
        ] {
            assert_eq!(decided(policy.clone(), &fleet, NOW), expected, "{policy}");
        }
    }
}

#[test]
fn a_server_without_the_key_is_dropped_unchecked() {
    let mut fleet = fleet(3, 0, 0);
    fleet.servers.push(Server::default());
    fleet.replicas = 4;
    assert_eq!(decided(capacity("Counter", 25, 0, 200), &fleet, NOW), (3, false));
}

#[test]
fn a_counter_that_cannot_grow_fails_and_a_chain_falls_through() {
    let policy = capacity("Counter", 25, 0, 100);
    for (fleet, cause) in [
        (fleet(5, 48, 10), "a new server adds no free capacity"),
        (FleetState { totals: Tallies::default(), ..fleet(5, 48, 0) }, "status has no counter"),
        (FleetState::default(), "template has no counter"),
    ] {
        let Outcome::Failed(error) = compile(policy.clone()).unwrap().decide(&fleet, NOW) else {
            panic!("{cause}");
        };
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(decided(chain([policy.clone(), buffer(2, 0, 9)]), &fleet, NOW), (2, false));
    }
}

#[test]
fn a_window_gives_the_count_that_a_counter_settles_at() {
    let policy = schedule("0 14 * * *", "1h", "", capacity("Counter", 30, 35, 100));
    assert_eq!(compile(policy).unwrap().windows(&fleet(2, 20, 0), NOW)[0].replicas, 5);
}

#[test]
fn extreme_numbers_neither_overflow_nor_loop() {
    let edges = [i64::MIN, -1, 0, 1, i64::MAX];
    let mut random = fastrand::Rng::with_seed(7);
    let mut pick = || edges[random.usize(..edges.len())];
    let sizes = [json!(1), json!(i64::MAX), json!("99%")];
    for round in 0..3000 {
        let counter = capacity("Counter", sizes[round % 3].clone(), pick().max(0), i64::MAX);
        let rules = compile(schedule("", "", "", counter)).unwrap();
        let fleet = FleetState {
            replicas: u32::MAX,
            template: tallies(pick(), pick(), 0),
            totals: tallies(pick(), pick(), pick()),
            servers: vec![Server { tallies: tallies(pick(), pick(), 0), ..Server::default() }; 3],
            ..FleetState::default()
        };
        for window in rules.windows(&fleet, NOW) {
            assert!(i32::try_from(window.replicas).is_ok());
        }
    }
}

#[test]
fn tallies_read_templates_and_statuses() {
    let read: Tallies = serde_json::from_value(json!({
        "counters": {"rooms": {"count": 3, "capacity": 9, "allocatedCount": 2}},
        "lists": {"players": {"values": ["a", "b"]}},
    }))
    .unwrap();
    assert_eq!(read.counters["rooms"], Tally { count: 3, capacity: 9, allocated_count: 2 });
    assert_eq!(read.lists["players"], Tally { count: 2, capacity: 1000, allocated_count: 0 });
}

#[test]
fn deletion_orders() {
    let server = |name: &str, node: &str, node_load, created, free: Option<i64>| Server {
        name: name.to_owned(),
        node: node.to_owned(),
        node_load,
        starting: name == "e",
        created: Timestamp::from_second(created).unwrap(),
        tallies: free.map(|free| tallies(0, free, 0)).unwrap_or_default(),
    };
    let mut servers = [
        server("a", "full", 9, 5, None),
        server("b", "full", 9, 4, Some(2)),
        server("c", "full", 9, 3, Some(1)),
        server("d", "thin", 1, 2, Some(3)),
        server("e", "full", 9, 1, None),
        server("f", "", 0, 0, None),
    ];
    let rooms = |order| json!([{"type": "Counter", "key": "rooms", "order": order}]);
    for (spec, expected) in [
        (json!({}), "fdeabc"),
        (json!({"priorities": rooms("Ascending")}), "fdecba"),
        (json!({"scheduling": "Distributed"}), "fedcba"),
        (json!({"scheduling": "Distributed", "priorities": rooms("Descending")}), "dbcfea"),
    ] {
        let order: DeletionOrder = serde_json::from_value(spec).unwrap();
        servers.sort_by(|a, b| order.compare(a, b));
        assert_eq!(servers.iter().map(|server| server.name.as_str()).collect::<String>(), expected);
    }
}
