//! Plain Kubernetes objects in the `default` namespace. Change one with [`with`].

use serde_json::{Value, json};

/// `object` with a merge patch applied.
pub(crate) fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// An object with a name and a spec.
pub(crate) fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The Ready node of an instance, with 4 CPUs and 16Gi. It is named after the instance ID.
pub(crate) fn node(provider_id: &str) -> Value {
    let mut parts = provider_id.rsplit('/');
    let (name, zone) = (parts.next().unwrap(), parts.next().unwrap_or("us-east-1a"));
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "m5.xlarge",
            "topology.kubernetes.io/zone": zone,
        }},
        "spec": {"providerID": provider_id},
        "status": {
            "capacity": {"cpu": "4", "memory": "16Gi", "pods": "58"},
            "allocatable": {"cpu": "3920m", "memory": "15Gi", "pods": "58"},
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        },
    })
}

/// The spec of a pod with one container that asks for this much CPU.
pub(crate) fn pod_spec(cpu: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu, "memory": "128Mi"}});
    json!({"containers": [{"name": "main", "image": "example.test/main", "resources": resources}]})
}

/// A pod that the scheduler has not seen yet.
pub(crate) fn pod(name: &str, cpu: &str) -> Value {
    object("v1", "Pod", name, pod_spec(cpu))
}

/// A pod that runs on this node.
pub(crate) fn running_pod(name: &str, cpu: &str, node: &str) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    with(pod(name, cpu), json!({"spec": {"nodeName": node}, "status": status}))
}

/// A pod for which the scheduler found no node.
pub(crate) fn unschedulable_pod(name: &str, cpu: &str) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    with(pod(name, cpu), json!({"status": {"phase": "Pending", "conditions": [condition]}}))
}

/// A DaemonSet whose pods have the label `app: NAME`.
pub(crate) fn daemon_set(name: &str, cpu: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu)});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "DaemonSet", name, spec)
}

/// A Deployment whose pods have the label `app: NAME`. Nothing follows it yet.
pub(crate) fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    with(daemon_set(name, cpu), json!({"kind": "Deployment", "spec": {"replicas": replicas}}))
}

/// An Agones Fleet whose servers have one dynamic port. `cpu` is without the sidecar.
pub(crate) fn fleet(name: &str, replicas: u32, cpu: &str) -> Value {
    let port = json!({"name": "game", "portPolicy": "Dynamic", "containerPort": 7654});
    let server = json!({"ports": [port], "template": {"spec": pod_spec(cpu)}});
    object(
        "agones.dev/v1",
        "Fleet",
        name,
        json!({"replicas": replicas, "template": {"spec": server}}),
    )
}

/// The `ownerReferences` of an object that `owner`, as stored, controls.
pub(crate) fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }])
}
