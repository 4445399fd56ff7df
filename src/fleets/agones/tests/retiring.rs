//! Retiring a node of game servers, against an API server that answers from a list.

use fleetnode_core::gate::Gate;
use fleetnode_core::retiring::{Cause, RETIRING_TAINT, Retiring};
use kube::client::Body;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::fleets::Watches;
use crate::fleets::tests::*;

/// Each write's method, path and body.
type Writes = Arc<Mutex<Vec<(String, Value)>>>;

/// Serves these objects, each at a version of its own. `a-1` changes before any write to it.
async fn serve(mut objects: Vec<Value>, stop: CancellationToken) -> (Watches, Writes) {
    for object in &mut objects {
        let version = format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', "");
        object["metadata"]["resourceVersion"] = version.into();
    }
    let (objects, writes) = (Arc::new(objects), Writes::default());
    let log = writes.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (objects, log) = (objects.clone(), log.clone());
        async move {
            let (head, body) = request.into_parts();
            let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
            if query.contains("watch=true") {
                std::future::pending::<()>().await;
            }
            let (mut code, mut answer) = (200, json!({"metadata": {}}));
            if path.ends_with("/customresourcedefinitions") {
                // Then every kind is tried.
                (code, answer) = (403, json!({"status": "Failure", "code": 403}));
            } else if head.method == "GET" {
                let name = query.split_once("metadata.name%3D").map(|(_, name)| name);
                let items = objects.iter().filter(|it| {
                    path.ends_with(&format!("/{}s", it["kind"].as_str().unwrap().to_lowercase()))
                        && name.is_none_or(|name| it["metadata"]["name"] == name)
                });
                answer["items"] = items.cloned().collect();
            } else {
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap();
                let tail = path.split_once("/default/").unwrap().1;
                log.lock().push((format!("{} {tail}", head.method), body));
                if tail.ends_with("a-1") {
                    (code, answer) = (409, json!({"status": "Failure", "code": 409}));
                }
            }
            http::Response::builder().status(code).body(Body::from(answer.to_string().into_bytes()))
        }
    });
    let watches = Watches::start(kube::Client::new(service, "default"), stop);
    watches.loaded().await.unwrap();
    (watches, writes)
}

fn arena(states: &[&str]) -> Vec<Value> {
    let arena = fleet("arena", 5, "100m");
    let set = server_set(&arena, "a");
    let servers = states.iter().zip(0..).flat_map(|(state, at)| server(&set, at, "n0", state));
    let web = owned(pod("web", 0, "1", "n0"), &object("apps/v1", "ReplicaSet", "web", json!({})));
    servers.chain([arena, web, node("n0")]).collect()
}

fn taken(writes: &Writes) -> Vec<String> {
    let line = |(request, body): (String, Value)| {
        let options = body.get("deleteOptions").unwrap_or(&body);
        let detail = options.pointer("/preconditions/resourceVersion").or(body.get("metadata"));
        format!("{request} {}", detail.unwrap()).replace('"', "")
    };
    writes.lock().drain(..).map(line).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_servers_go_on_the_version_that_showed_them_idle_and_sessions_are_marked() {
    let (stop, permit) = (CancellationToken::new(), Gate::sole_writer().permit().unwrap());
    let states = ["Allocated", "Ready", "Ready", "Ready", "Scheduled", "Shutdown"];
    let (watches, writes) = serve(arena(&states), stop.clone()).await;
    let fleet = watches.cluster(&[], time(NOW)).fleets.remove(0).fleet;

    let retiring = Retiring { cause: Cause::Surplus, since: Default::default(), deadline: None };
    assert_eq!(watches.mark_sessions(&permit, "n0", retiring).await, Ok(1));
    assert_eq!(
        taken(&writes),
        [
            "PATCH gameservers/a-0 {annotations:{fleetnode.dev/deadline:null},labels:{fleetnode.dev/retiring:surplus}}"
        ]
    );
    assert_eq!(watches.evict_idle(&permit, "n0", false).await, Ok(0), "it has a session");
    assert_eq!(watches.move_idle(&permit, "n0", &fleet, 4).await, Ok(0));
    assert_eq!(taken(&writes), [""; 0]);

    // The one that loses to an allocation is not made up for with another.
    assert_eq!(watches.move_idle(&permit, "n0", &fleet, 1).await, Ok(2));
    let deleted = [4, 1, 2].map(|at| format!("DELETE gameservers/a-{at} GameServer/a-{at}"));
    assert_eq!(taken(&writes), deleted);

    let (watches, writes) = serve(arena(&["Ready"]), stop.clone()).await;
    assert_eq!(watches.evict_idle(&permit, "n0", false).await, Ok(2));
    let removed = ["DELETE gameservers/a-0 GameServer/a-0", "POST pods/web-0/eviction Pod/web-0"];
    assert_eq!(taken(&writes), removed);
    stop.cancel();
}

#[test]
fn a_closed_node_says_why_since_when_and_whether_its_sessions_are_marked() {
    let mut objects = arena(&["Allocated", "Ready", "Scheduled"]);
    let taints = json!([{"key": RETIRING_TAINT, "value": "surplus", "effect": "NoSchedule"}]);
    let closed = with(node("n0"), json!({"spec": {"taints": taints}}));
    objects.push(annotated(closed, "fleetnode.dev/retiring-since", NOW));
    let mut world = World::of(objects.clone());
    let node = world.now().nodes.remove(0);
    let retiring = node.retiring.unwrap();
    assert_eq!((retiring.cause, retiring.since, node.unmarked), (Cause::Surplus, time(NOW), true));
    assert!(node.shape.taints.is_empty());
    assert_eq!(node.pods.iter().filter(|pod| pod.ready).count(), 1);

    let mark = json!({"metadata": {"labels": {"fleetnode.dev/retiring": "surplus"}}});
    world.put(&with(objects[1].clone(), mark));
    assert!(!world.now().nodes[0].unmarked);
}
