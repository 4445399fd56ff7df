//! What a cluster's admission adds to pods: LimitRange defaults and RuntimeClass settings.

use std::collections::BTreeMap;

use fleetnode_core::resources::parse_units;
use serde_json::{Map, Value, json};

use super::Document;

/// Where the kinds that fleetnode reads keep a pod's spec. Pods themselves have been admitted.
const POD_SPECS: [&str; 3] = [
    "/spec/template/spec",
    "/spec/template/spec/template/spec",
    "/spec/jobTargetRef/template/spec",
];

#[derive(Default)]
pub(super) struct Admission {
    /// By namespace, what a container requests if it names neither a request nor a limit.
    requests: BTreeMap<String, Map<String, Value>>,
    runtime_classes: BTreeMap<String, Value>,
}

impl Admission {
    /// Takes note of a LimitRange or a RuntimeClass.
    pub(super) fn learn(&mut self, document: &Document) -> Result<(), String> {
        let object = &document.object;
        match (document.group(), document.kind()) {
            ("", "LimitRange") => {
                let limits = object["spec"]["limits"].as_array().into_iter().flatten();
                for (at, limit) in limits.enumerate().filter(|(_, one)| one["type"] == "Container")
                {
                    let requests =
                        self.requests.entry(document.namespace().to_owned()).or_default();
                    // Each of these defaults to the next.
                    for field in ["defaultRequest", "default", "max", "min"] {
                        for (name, amount) in
                            amounts(&limit[field], &format!("spec.limits[{at}].{field}"))?
                        {
                            requests.entry(name).or_insert(amount);
                        }
                    }
                }
            }
            ("node.k8s.io", "RuntimeClass") => {
                amounts(&object["overhead"]["podFixed"], "overhead.podFixed")?;
                self.runtime_classes.insert(document.name().to_owned(), object.clone());
            }
            _ => {}
        }
        Ok(())
    }

    /// Changes the object's pod template as admission would change its pods.
    pub(super) fn admit(&self, document: &mut Document) {
        let requests = self.requests.get(document.namespace());
        let object = &mut document.object;
        let is_pod_spec =
            |at: &&str| object.pointer(at).is_some_and(|spec| spec["containers"].is_array());
        let Some(spec) =
            POD_SPECS.into_iter().find(is_pod_spec).and_then(|at| object.pointer_mut(at))
        else {
            return;
        };
        if let Some(requests) = requests {
            for list in ["containers", "initContainers"] {
                let containers = spec[list].as_array_mut().into_iter().flatten();
                containers.for_each(|container| default_requests(container, requests));
            }
        }
        let class =
            spec["runtimeClassName"].as_str().and_then(|name| self.runtime_classes.get(name));
        if let Some(class) = class {
            spec["overhead"] = class["overhead"]["podFixed"].clone();
            if let selector @ Value::Object(_) = &class["scheduling"]["nodeSelector"] {
                json_patch::merge(&mut spec["nodeSelector"], selector);
            }
            append(&mut spec["tolerations"], &class["scheduling"]["tolerations"]);
        }
    }
}

/// A map of quantities, checked.
fn amounts(written: &Value, field: &str) -> Result<Map<String, Value>, String> {
    let amounts = written.as_object().cloned().unwrap_or_default();
    for (name, amount) in &amounts {
        let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        parse_units(&text).map_err(|error| format!("{field}.{name}: {error}"))?;
    }
    Ok(amounts)
}

fn default_requests(container: &mut Value, defaults: &Map<String, Value>) {
    // What is malformed is left as it is, for the reader to name.
    let mergeable = |value: &Value| value.is_object() || value.is_null();
    let resources = &container["resources"];
    if !(container.is_object() && mergeable(resources) && mergeable(&resources["requests"])) {
        return;
    }
    let mut missing = defaults.clone();
    missing
        .retain(|name, _| ["requests", "limits"].iter().all(|set| resources[set][name].is_null()));
    json_patch::merge(container, &json!({"resources": {"requests": missing}}));
}

fn append(list: &mut Value, more: &Value) {
    match (list, more) {
        (Value::Array(list), Value::Array(more)) => list.extend(more.iter().cloned()),
        (list @ Value::Null, _) => *list = more.clone(),
        _ => {}
    }
}
