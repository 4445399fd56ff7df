//! A cluster full of game servers, each object about as large as on EKS and under its key in etcd.

use std::ops::Range;

use serde_json::{Map, Value, json};

use crate::rig::objects::{daemon_set, fleet, node, object, owned_by, with};

pub(crate) const PODS_PER_NODE: u32 = SERVERS_PER_NODE + DAEMONS.len() as u32;
pub(crate) const SERVERS_PER_NODE: u32 = 28;
pub(crate) const NODES_PER_FLEET: u32 = 5;
const DAEMONS: [&str; 2] = ["aws-node", "kube-proxy"];
const TIME: &str = "2025-01-01T00:00:00Z";

type Stored = (String, Value);

/// The objects that go with these nodes.
pub(crate) fn cluster(nodes: Range<u32>) -> impl Iterator<Item = Stored> {
    let daemons = DAEMONS.map(|name| stored("daemonsets", daemon_set(name, "25m")));
    let fleets = nodes.step_by(NODES_PER_FLEET as usize);
    daemons.clone().into_iter().chain(fleets.flat_map(move |first| with_fleet(first, &daemons)))
}

pub(crate) fn instance(node: u32) -> String {
    format!("i-{node:017x}")
}

/// One Fleet, and the nodes from `first` on that it fills.
fn with_fleet(first: u32, daemons: &[Stored]) -> Vec<Stored> {
    let name = format!("arena-region-{first}");
    let replicas = NODES_PER_FLEET * SERVERS_PER_NODE;
    let status = json!({"replicas": replicas, "allocatedReplicas": replicas / 2});
    let rooms = json!({"counters": {"players": {"count": 0, "capacity": 64}}});
    let patch = json!({"spec": {"template": {"spec": rooms}}, "status": status});
    let owner = stored("agones.dev/fleets", with(fleet(&name, replicas, "100m"), patch));
    let metadata = json!({"name": format!("{name}-x7k2p"), "labels": {"agones.dev/fleet": name}, "ownerReferences": owned_by(&owner.1)});
    let set = with(owner.1.clone(), json!({"kind": "GameServerSet", "metadata": metadata}));
    let set = stored("agones.dev/gameserversets", set);
    let buffer = json!({"bufferSize": replicas / 2, "maxReplicas": 1000});
    let spec = json!({"fleetName": name, "policy": {"type": "Buffer", "buffer": buffer}});
    let scaler = object("autoscaling.agones.dev/v1", "FleetAutoscaler", &name, spec);

    let mut all = vec![owner, stored("autoscaling.agones.dev/fleetautoscalers", scaler)];
    for number in first..first + NODES_PER_FLEET {
        let machine = machine(number);
        let host = machine.1["metadata"]["name"].as_str().unwrap();
        for (_, daemon) in daemons {
            let name = format!("{}-{number:05}", daemon["metadata"]["name"].as_str().unwrap());
            all.push(pod(
                &name,
                daemon,
                host,
                json!({"controller-revision-hash": "6d4b75cb6d"}),
                &[("25m", 0)],
            ));
        }
        for slot in 0..SERVERS_PER_NODE {
            all.extend(game_server(&set.1, host, number * SERVERS_PER_NODE + slot));
        }
        all.push(machine);
    }
    all.push(set);
    all
}

fn stored(resource: &str, object: Value) -> Stored {
    let name = object["metadata"]["name"].as_str().unwrap();
    let namespace = (object["kind"] != "Node").then_some("default");
    let key = ["/registry", resource].into_iter().chain(namespace).chain([name]);
    let metadata = json!({"namespace": namespace, "uid": uuid::Uuid::new_v4().to_string(), "creationTimestamp": TIME});
    (key.collect::<Vec<_>>().join("/"), with(object.clone(), json!({"metadata": metadata})))
}

fn machine(number: u32) -> Stored {
    let name = format!("ip-10-0-{}-{}.ec2.internal", number / 250, number % 250);
    let image =
        |at| json!({"names": [format!("example.test/image-{at}@sha256:{at:064}")], "sizeBytes": 1});
    let patch = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"images": (0..25).map(image).collect::<Vec<_>>()},
    });
    stored("minions", with(node(&format!("aws:///us-east-1a/{}", instance(number))), patch))
}

fn game_server(set: &Value, host: &str, number: u32) -> [Stored; 2] {
    let set_name = set["metadata"]["name"].as_str().unwrap();
    let (name, port) = (format!("{set_name}-{number:06}"), 7000 + number % 1001);
    let metadata = json!({
        "labels": with(set["metadata"]["labels"].clone(), json!({"agones.dev/gameserverset": set_name})),
        "annotations": {"agones.dev/sdk-version": "1.54.0", "agones.dev/ready-container-id": format!("containerd://{number:064}")},
        "ownerReferences": owned_by(set),
    });
    let status = json!({
        "state": if number.is_multiple_of(2) { "Allocated" } else { "Ready" },
        "nodeName": host,
        "address": "192.0.2.1",
        "ports": [{"name": "game", "port": port}],
        "counters": {"players": {"count": number % 64, "capacity": 64}},
    });
    let server =
        object("agones.dev/v1", "GameServer", &name, set["spec"]["template"]["spec"].clone());
    let server = stored(
        "agones.dev/gameservers",
        with(server, json!({"metadata": metadata, "status": status})),
    );
    let labels = json!({"agones.dev/role": "gameserver", "agones.dev/gameserver": name, "agones.dev/safe-to-evict": "false"});
    [pod(&name, &server.1, host, labels, &[("100m", port), ("30m", 0)]), server]
}

/// A running pod with one container for each CPU request and host port.
fn pod(name: &str, owner: &Value, host: &str, labels: Value, containers: &[(&str, u32)]) -> Stored {
    let variable = |at| json!({"name": format!("SETTING_{at}"), "value": format!("{name}-{at}")});
    let container = |((cpu, port), at): (&(&str, u32), u32)| {
        json!({
            "name": format!("container-{at}"),
            "image": "example.test/games/arena:1.4.2",
            "env": (0..6).map(variable).collect::<Vec<_>>(),
            "ports": [{"containerPort": 7654 + at, "hostPort": port, "protocol": "UDP"}],
            "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}},
            "livenessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
            "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        })
    };
    let running = |at| {
        let id = format!("containerd://{:064x}", fastrand::u128(..));
        json!({"name": format!("container-{at}"), "containerID": id, "ready": true, "state": {"running": {"startedAt": TIME}}})
    };
    let holds = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": TIME});
    let tolerates = |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute"});
    let fields: Map<_, _> = (0..100).map(|at| (format!("f:field{at}"), json!({}))).collect();
    let managed = json!({"manager": "kubelet", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": with(labels, json!({"app.kubernetes.io/name": "arena", "app.kubernetes.io/version": "1.4.2"})),
            "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "example.test/session": name},
            "ownerReferences": owned_by(owner),
            "managedFields": [managed],
        },
        "spec": {
            "nodeName": host,
            "containers": containers.iter().zip(0..).map(container).collect::<Vec<_>>(),
            "tolerations": (["not-ready", "unreachable"].map(tolerates)),
            "volumes": [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
        },
        "status": {
            "phase": "Running",
            "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(holds)),
            "containerStatuses": (0..containers.len()).map(running).collect::<Vec<_>>(),
        },
    });
    stored("pods", pod)
}
