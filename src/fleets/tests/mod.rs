//! Stories from objects to demand, and on to a floor where the planner has a part in them.

mod faults;
pub(super) mod files;
mod limits;
mod next_pod;
mod scheduling;
mod sessions;
mod shapes;

use std::collections::BTreeMap;
pub(crate) use std::sync::Arc;

use fleetnode_core::cloud::{Bounds, Group, Instance, InstanceState};
use fleetnode_core::cluster::NodeShape;
pub(crate) use fleetnode_core::cluster::{Cluster, Role};
use fleetnode_core::demand::Demand;
use fleetnode_core::planner::{self, Memory, Plan, Settings, Snapshot};
use fleetnode_core::resources::Resources;
pub(crate) use jiff::Timestamp;
pub(crate) use serde_json::{Value, json};

pub(super) use super::agones::tests::{autoscaler, fleet, server, server_set};
use super::draft::{Context, Decisions};
use super::{WATCHED, cluster};
pub(crate) use crate::kubernetes::slim::Target;
use crate::kubernetes::{Kind, Objects, Samples};

/// A Saturday.
pub(crate) const NOW: &str = "2031-03-08T12:00:00Z";

pub(crate) fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// A cluster with one group, `games`, of 4-CPU nodes.
pub(crate) struct World {
    pub(crate) objects: Objects,
    pub(super) decisions: Decisions,
    samples: Samples,
    pub(crate) from_files: bool,
}

impl World {
    pub(crate) fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut world = Self {
            objects: Objects::new(&WATCHED),
            decisions: Decisions::default(),
            samples: Samples::default(),
            from_files: false,
        };
        for object in objects {
            world.put(&object);
        }
        world
    }

    /// Says whether the object would trigger a plan.
    pub(crate) fn put(&mut self, object: &Value) -> bool {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let target = Target::new(text("/apiVersion"), text("/kind"), text("/metadata/name"));
        let mut kinds = WATCHED.clone();
        kinds.retain(|kind| kind.is(&target.group, &target.kind));
        if kinds.is_empty() {
            kinds.push(Kind::of_target(&target));
        }
        kinds.retain(|kind| kind.only_name().is_none_or(|name| *name == *target.name));
        let (key, json) = ((text("/metadata/namespace").into(), target.name), object.to_string());
        kinds.iter().filter(|kind| self.objects.put(kind, &key, &json)).count() > 0
    }

    pub(crate) fn group(&self) -> Arc<Group> {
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

    pub(crate) fn at(&self, now: &str) -> Cluster {
        let (groups, decisions) = (&[self.group()], &self.decisions);
        cluster(
            &self.objects,
            &Context {
                groups,
                now: time(now),
                decisions,
                samples: &self.samples,
                from_files: self.from_files,
            },
        )
    }

    pub(crate) fn now(&self) -> Cluster {
        self.at(NOW)
    }

    pub(crate) fn demand(&self, name: &str) -> Demand {
        let mut fleets = self.now().fleets.into_iter();
        fleets.find(|demand| demand.fleet.name == name).expect("it is not followed")
    }

    /// How many pods have this role.
    pub(crate) fn count(&self, role: Role) -> usize {
        let cluster = self.now();
        let pods = cluster.nodes.iter().flat_map(|node| &node.pods).chain(&cluster.pending);
        pods.filter(|pod| pod.role == role).count()
    }

    pub(crate) fn busy_nodes(&self) -> Vec<String> {
        self.now().nodes.iter().filter(|node| node.busy).map(|node| node.name.to_string()).collect()
    }

    pub(crate) fn plan(&self, now: &str) -> Plan {
        let snapshot = Snapshot {
            cluster: &self.at(now),
            groups: &[self.group()],
            boot_times: &BTreeMap::new(),
            settings: &Settings { max_growth: Some(0), ..Settings::default() },
        };
        planner::plan(&snapshot, Memory::default(), time(now)).0
    }

    pub(crate) fn floor(&self) -> u32 {
        self.plan(NOW).groups[0].floor
    }
}

pub(crate) fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub(crate) fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub(crate) fn owned(object: Value, owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "controller": true});
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub(crate) fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "default", "name": name});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// Those whose names start with `n` are in the group.
pub(crate) fn node(name: &str) -> Value {
    let status = json!({
        "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    let node = object("v1", "Node", name, json!({"providerID": format!("test:///{name}")}));
    with(node, json!({"metadata": {"namespace": null}, "status": status}))
}

pub(crate) fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]})
}

/// A pod with the label `app`, named after it.
pub(crate) fn pod(app: &str, number: u32, cpu: &str, node: &str) -> Value {
    let pod = object("v1", "Pod", &format!("{app}-{number}"), pod_spec(cpu));
    with(pod, json!({"metadata": {"labels": {"app": app}}, "spec": {"nodeName": node}}))
}

pub(crate) fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu)});
    let selector = json!({"matchLabels": {"app": name}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template});
    object("apps/v1", "Deployment", name, spec)
}

pub(crate) fn followed(workload: Value) -> Value {
    annotated(workload, "fleetnode.dev/follow", "true")
}

pub(crate) fn buffer(size: u32, min: u32, max: u32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "minReplicas": min, "maxReplicas": max}})
}

pub(crate) fn hpa(target: &str, min: u32, max: u32) -> Value {
    let spec = json!({"scaleTargetRef": {"name": target}, "minReplicas": min, "maxReplicas": max});
    object("autoscaling/v2", "HorizontalPodAutoscaler", target, spec)
}

pub(crate) fn fleet_scaler(target: &str, policy: Value) -> Value {
    let allocated = json!({"matchLabels": {"busy": "true"}});
    let spec = json!({"scaleTargetRef": {"name": target}, "allocatedSelector": allocated, "policy": policy});
    object("fleetnode.dev/v1alpha1", "FleetScaler", target, spec)
}

/// The counts of a fleet's known future.
pub(crate) fn known(demand: &Demand) -> Vec<u32> {
    demand.known.iter().map(|known| known.replicas).collect()
}
