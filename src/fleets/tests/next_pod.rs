//! What a fleet's next pod will be.

use super::*;

/// `web`'s pod, whose spec has been changed to `asks` while its container holds `holds`.
fn resized(number: u32, asks: &str, holds: &str) -> Value {
    let mut pod = pod("web", number, asks, "n0");
    let name = pod["spec"]["containers"][0]["name"].clone();
    pod["status"]["containerStatuses"] =
        json!([{"name": name, "resources": {"requests": {"cpu": holds}}}]);
    with(pod, json!({"metadata": {"generation": 2}}))
}

fn with_proxy(mut pod: Value) -> Value {
    let proxy = json!({"name": "proxy", "resources": {"requests": {"cpu": "100m"}}});
    pod["spec"]["containers"].as_array_mut().unwrap().push(proxy);
    pod
}

#[test]
fn a_fleet_at_zero_gets_the_defaults_of_its_limit_range() {
    let bare = json!({"spec": {"template": {"spec": {"containers": [{"name": "main"}]}}}});
    let limits = json!({"limits": [{"type": "Container", "default": {"cpu": "1100m"}}]});
    let web = with(followed(deployment("web", 30, "1")), bare);
    assert_eq!(World::of([web, object("v1", "LimitRange", "defaults", limits)]).floor(), 10);
}

#[test]
fn a_fleet_at_zero_keeps_what_was_injected_into_its_last_pod_until_its_template_changes() {
    let last = with_proxy(pod("web", 0, "1", "n0"));
    let mut world = World::of([followed(deployment("web", 1, "1")), node("n0"), last.clone()]);
    assert_eq!(world.demand("web").shape.requests.cpu, 1100);
    world.put(&with(last, json!({"status": {"phase": "Succeeded"}})));
    assert_eq!(world.demand("web").shape.requests.cpu, 1100);
    world.put(&followed(deployment("web", 1, "2")));
    assert_eq!(world.demand("web").shape.requests.cpu, 2000);
}

#[test]
fn a_resize_in_place_changes_one_pod_and_not_the_next() {
    let web = followed(deployment("web", 22, "1900m"));
    let world = World::of([
        web.clone(),
        node("n0"),
        resized(0, "300m", "300m"),
        resized(1, "300m", "300m"),
    ]);
    assert_eq!(world.floor(), 11);
    let world = World::of([web, node("n0"), with_proxy(resized(0, "3", "3"))]);
    assert_eq!(world.demand("web").shape.requests.cpu, 2000);
}

#[test]
fn a_running_pods_room_comes_from_its_status_too() {
    let infeasible = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible"});
    for (asks, status, takes) in [
        ("300m", json!({}), 1100),
        ("2", json!({}), 2000),
        ("6", json!({"conditions": [infeasible]}), 1100),
        ("6", json!({"resize": "Infeasible"}), 1100),
    ] {
        let pod = with(resized(0, asks, "1100m"), json!({"status": status}));
        let world = World::of([followed(deployment("web", 30, "1100m")), node("n0"), pod]);
        assert_eq!(world.now().nodes[0].pods[0].shape.requests.cpu, takes, "{status}");
        assert_eq!(world.demand("web").shape.requests.cpu, 1100);
    }
}
