//! Stories from objects to demand, and on to a floor where the planner has a part in them.

mod agones;
mod faults;
mod scalers;
mod shapes;
mod workloads;

use std::collections::BTreeMap;

use fleetnode_core::cloud::{Bounds, Instance, InstanceState};
use fleetnode_core::cluster::{NodeShape, Role};
use fleetnode_core::demand::Demand;
use fleetnode_core::planner::{self, Memory, Plan, Settings, Snapshot};
use fleetnode_core::resources::Resources;
use serde_json::{Value, json};

use super::*;
use crate::kubernetes::Kind;

/// A Saturday.
const NOW: &str = "2031-03-08T12:00:00Z";

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// A cluster with one group, `games`, of 4-CPU nodes.
struct World {
    objects: Objects,
    decisions: Decisions,
    from_files: bool,
}

impl World {
    fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut world = Self {
            objects: Objects::default(),
            decisions: Decisions::default(),
            from_files: false,
        };
        for object in objects {
            world.put(&object);
        }
        world
    }

    /// Says whether the object would trigger a plan.
    fn put(&mut self, object: &Value) -> bool {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let target = Target::new(text("/apiVersion"), text("/kind"), text("/metadata/name"));
        let kind = Kind::known(&target.group, &target.kind).cloned();
        let kind = kind.unwrap_or_else(|| Kind::of_target(&target));
        self.objects.put(
            &kind,
            &(text("/metadata/namespace").into(), target.name),
            &object.to_string(),
        )
    }

    fn group(&self) -> Arc<Group> {
        let mut group = Group::new("games".into(), Bounds { min: 0, max: 500 });
        let allocatable = Resources::new(4000, 16 << 30, 110);
        group.template = Ok(Arc::new(NodeShape { allocatable, ..NodeShape::default() }));
        for node in self.objects.nodes.iter().filter(|node| node.name.starts_with('n')) {
            let id = (&*node.name).into();
            group.instances.push(Instance::new(id, &node.provider_id, InstanceState::Running));
            group.desired += 1;
        }
        Arc::new(group)
    }

    fn at(&self, now: &str) -> Cluster {
        let (groups, decisions) = (&[self.group()], &self.decisions);
        cluster(
            &self.objects,
            &Context { groups, now: time(now), decisions, from_files: self.from_files },
        )
    }

    fn now(&self) -> Cluster {
        self.at(NOW)
    }

    fn demand(&self, name: &str) -> Demand {
        let mut fleets = self.now().fleets.into_iter();
        fleets.find(|demand| demand.fleet.name == name).expect("it is not followed")
    }

    /// How many pods have this role.
    fn count(&self, role: Role) -> usize {
        let cluster = self.now();
        let pods = cluster.nodes.iter().flat_map(|node| &node.pods).chain(&cluster.pending);
        pods.filter(|pod| pod.role == role).count()
    }

    fn busy_nodes(&self) -> Vec<String> {
        self.now().nodes.iter().filter(|node| node.busy).map(|node| node.name.to_string()).collect()
    }

    fn plan(&self, now: &str) -> Plan {
        let snapshot = Snapshot {
            cluster: &self.at(now),
            groups: &[self.group()],
            boot_times: &BTreeMap::new(),
            settings: &Settings::default(),
        };
        planner::plan(&snapshot, Memory::default(), time(now)).0
    }

    fn floor(&self) -> u32 {
        self.plan(NOW).groups[0].floor
    }
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

fn owned(object: Value, owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "controller": true});
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": name});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// Those whose names start with `n` are in the group.
fn node(name: &str) -> Value {
    let status = json!({
        "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    let node = object("v1", "Node", name, json!({"providerID": format!("test:///{name}")}));
    with(node, json!({"metadata": {"namespace": null}, "status": status}))
}

fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]})
}

/// A pod with the label `app`, named after it.
fn pod(app: &str, number: u32, cpu: &str, node: &str) -> Value {
    let pod = object("v1", "Pod", &format!("{app}-{number}"), pod_spec(cpu));
    with(pod, json!({"metadata": {"labels": {"app": app}}, "spec": {"nodeName": node}}))
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu)});
    let selector = json!({"matchLabels": {"app": name}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template});
    object("apps/v1", "Deployment", name, spec)
}

fn followed(workload: Value) -> Value {
    annotated(workload, "fleetnode.dev/follow", "true")
}

fn fleet(name: &str, replicas: u32, cpu: &str) -> Value {
    let server = json!({"ports": [{"containerPort": 7654}], "template": {"spec": pod_spec(cpu)}});
    object(
        "agones.dev/v1",
        "Fleet",
        name,
        json!({"replicas": replicas, "template": {"spec": server}}),
    )
}

fn server_set(fleet: &Value, name: &str) -> Value {
    let set = with(fleet.clone(), json!({"kind": "GameServerSet", "metadata": {"name": name}}));
    owned(set, fleet)
}

/// A GameServer of this set and its pod, as Agones makes them.
fn server(set: &Value, number: u32, node: &str, state: &str) -> [Value; 2] {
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

fn buffer(size: u32, min: u32, max: u32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "minReplicas": min, "maxReplicas": max}})
}

fn autoscaler(fleet: &str, policy: Value) -> Value {
    let spec = json!({"fleetName": fleet, "policy": policy});
    object("autoscaling.agones.dev/v1", "FleetAutoscaler", fleet, spec)
}

fn hpa(target: &str, min: u32, max: u32) -> Value {
    let spec = json!({"scaleTargetRef": {"name": target}, "minReplicas": min, "maxReplicas": max});
    object("autoscaling/v2", "HorizontalPodAutoscaler", target, spec)
}

fn fleet_scaler(target: &str, policy: Value) -> Value {
    let allocated = json!({"matchLabels": {"busy": "true"}});
    let spec = json!({"scaleTargetRef": {"name": target}, "allocatedSelector": allocated, "policy": policy});
    object("fleetnode.dev/v1alpha1", "FleetScaler", target, spec)
}

/// The counts of a fleet's known future.
fn known(demand: &Demand) -> Vec<u32> {
    demand.known.iter().map(|known| known.replicas).collect()
}
