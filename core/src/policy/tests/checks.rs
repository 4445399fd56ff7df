//! What is refused, and the field that is named.

use super::*;

#[test]
fn a_bad_policy_names_its_field() {
    let good = || buffer(5, 0, 10);
    let between = |start, end| {
        let between = json!({"start": start, "end": end});
        json!({"type": "Schedule", "schedule": {"between": between, "policy": good()}})
    };
    let webhook = |block| json!({"type": "Webhook", "webhook": block});
    let module = json!({"from": {"url": {"url": "http://m"}}, "hash": "abc"});
    for (policy, field) in [
        (json!({"type": "Buffer"}), "buffer"),
        (buffer(5, 11, 10), "buffer.minReplicas"),
        (buffer(5, -1, 10), "buffer.minReplicas"),
        (buffer(5, 4, 10), "buffer.minReplicas"),
        (buffer("5%", 0, 10), "buffer.minReplicas"),
        (buffer(1, 0, 0), "buffer.maxReplicas"),
        (buffer(0, 0, 10), "buffer.bufferSize"),
        (buffer(11, 0, 10), "buffer.bufferSize"),
        (buffer("0%", 1, 10), "buffer.bufferSize"),
        (buffer("100%", 1, 10), "buffer.bufferSize"),
        (buffer("5", 1, 10), "buffer.bufferSize"),
        (webhook(json!({})), "webhook"),
        (webhook(json!({"url": "http://a", "service": {"name": "a"}})), "webhook"),
        (webhook(json!({"url": "ftp://a"})), "webhook.url"),
        (webhook(json!({"service": {"name": "a", "port": 0}})), "webhook.service.port"),
        (json!({"type": "Wasm", "wasm": module}), "wasm.hash"),
        (schedule("0 14 * *", "1h", "", good()), "schedule.activePeriod.startCron"),
        (schedule("TZ=UTC 0 14 * * *", "1h", "", good()), "schedule.activePeriod.startCron"),
        (schedule("0 14 * * *", "1d", "", good()), "schedule.activePeriod.duration"),
        (schedule("0 14 * * *", "1h", "Mars/Base", good()), "schedule.activePeriod.timezone"),
        (schedule("", "", "", chain([good()])), "schedule.policy.type"),
        (schedule("", "", "", buffer("100%", 1, 9)), "schedule.policy.buffer.bufferSize"),
        (between("tomorrow", ""), "schedule.between.start"),
        (between("2030-01-02T00:00:00Z", "2030-01-01T00:00:00Z"), "schedule.between.end"),
        (chain([]), "chain"),
        (chain([good(), chain([good()])]), "chain[1].type"),
        (chain([good(), buffer(5, 11, 10)]), "chain[1].buffer.minReplicas"),
        (json!({"type": "Chain", "chain": [good(), good()]}), "chain[1].id"),
    ] {
        assert_eq!(compile(policy.clone()).unwrap_err().field, field, "{policy}");
    }

    let over = compile(chain([between("", "2030-01-01T00:00:00Z")])).unwrap();
    assert_eq!(over.check_not_over(at("2029-01-01T00:00:00Z")), Ok(()));
    let refused = over.check_not_over(at("2031-01-01T00:00:00Z")).unwrap_err();
    assert_eq!(refused.to_string(), "chain[0].schedule.between.end: is in the past");
}

#[test]
fn a_schedule_takes_the_buffers_that_agones_lets_it() {
    for (inner, expected) in [(buffer(0, 0, 9), 0), (buffer(5, 2, 9), 5), (buffer("50%", 0, 9), 0)]
    {
        let policy = schedule("", "", "", inner);
        assert_eq!(decided(policy, &allocated(0), Timestamp::UNIX_EPOCH).0, expected);
    }
}

#[test]
fn only_the_block_that_type_names_counts() {
    let mut policy = buffer(5, 0, 10);
    policy["webhook"] = json!({"url": "nonsense"});
    policy["chain"] = json!([]);
    assert_eq!(decided(policy.clone(), &allocated(1), Timestamp::UNIX_EPOCH), (6, false));

    policy["type"] = json!("Webhook");
    policy["webhook"] = json!({"url": "http://a"});
    let outcome = compile(policy).unwrap().decide(&allocated(1), Timestamp::UNIX_EPOCH);
    assert_eq!(outcome, Outcome::Remote);
}

#[test]
fn a_service_becomes_a_url() {
    let address = |block| serde_json::from_value::<Endpoint>(block).unwrap().address();
    assert_eq!(address(json!({"service": {"name": "a"}})), "http://a.default.svc:8000/");
    let service = json!({"name": "a", "namespace": "b", "port": 443, "path": "/scale"});
    assert_eq!(
        address(json!({"service": service, "caBundle": "eA=="})),
        "https://a.b.svc:443/scale"
    );
}

#[test]
fn sync_is_every_30_seconds_unless_set() {
    let seconds = |block| {
        let sync: SyncSpec = serde_json::from_value(block).unwrap();
        sync.interval().map(|interval| interval.as_secs()).map_err(|invalid| invalid.field)
    };
    assert_eq!(seconds(json!({})), Ok(30));
    assert_eq!(seconds(json!({"type": "FixedInterval", "fixedInterval": {"seconds": 2}})), Ok(2));
    assert_eq!(
        seconds(json!({"fixedInterval": {"seconds": 0}})),
        Err("fixedInterval.seconds".into())
    );
}
