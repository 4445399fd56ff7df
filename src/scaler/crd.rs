//! Generates `deploy/crd/fleetscalers.yaml` from the types, and fails when it is stale.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::fleets::fleet_scaler::resource::{
    API_VERSION, CRD_NAME, KIND, LONGEST_NAME, ONE_MODE, Spec, Status,
};

/// Where a policy stands. A CRD's schema cannot refer to itself, so each place gets its own.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    InChain,
    InSchedule,
}

fn rule(rule: impl Into<String>, field: &str, message: impl Into<String>) -> Value {
    let mut rule = json!({"rule": rule.into(), "message": message.into()});
    if !field.is_empty() {
        rule["fieldPath"] = json!(format!(".{field}"));
    }
    rule
}

/// The rules of `Policy::compile` that CEL can state. Only the block that `type` names is judged.
fn policy_rules(place: Place, types: &[&str]) -> Vec<Value> {
    let mut rules = Vec::new();
    for kind in types {
        let block = kind.to_lowercase();
        let required = format!("self.type != '{kind}' || has(self.{block})");
        rules.push(rule(required, &block, "is required by this policy's type"));
        let mut add = |test: String, field: &str, message: String| {
            let test = test.replace('$', &format!("self.{block}"));
            let path = if field.is_empty() { block.clone() } else { format!("{block}.{field}") };
            rules.push(rule(
                format!("self.type != '{kind}' || !has(self.{block}) || {test}"),
                &path,
                message,
            ));
        };
        let either =
            |at: &str| format!("(has({at}.url) && size({at}.url) > 0) != has({at}.service)");
        match *kind {
            "Buffer" => buffer_rules("Replicas", place, add),
            "Counter" | "List" => buffer_rules("Capacity", place, add),
            "Webhook" => add(either("$"), "", "needs exactly one of url and service".into()),
            "Wasm" => {
                add(either("$.from.url"), "from.url", "needs exactly one of url and service".into())
            }
            "Chain" => {
                let id = |entry: &str| format!("(has({entry}.id) ? {entry}.id : '')");
                add("size($) > 0".into(), "", "needs at least one entry".into());
                let unique = format!("$.all(a, $.exists_one(b, {} == {}))", id("a"), id("b"));
                add(unique, "", "each entry needs an id of its own".into());
            }
            _ => {}
        }
    }
    rules
}

fn buffer_rules(unit: &str, place: Place, mut add: impl FnMut(String, &str, String)) {
    let (min, max) = (format!("min{unit}"), format!("max{unit}"));
    add(format!("$.{min} <= $.{max}"), &min, format!("must not be above {max}"));
    if place == Place::InSchedule {
        return;
    }
    let percent = "type($.bufferSize) == string";
    add(
        format!("{percent} || ($.bufferSize > 0 && $.bufferSize <= $.{max})"),
        "bufferSize",
        format!("must be from 1 to {max}"),
    );
    add(
        format!("({percent} ? $.{min} >= 1 : $.{min} == 0 || $.bufferSize <= $.{min})"),
        &min,
        "must be 0 or at least bufferSize; with a percentage, at least 1".into(),
    );
}

/// What a type's schema needs beyond what is derived, as a merge patch.
fn additions(name: &str) -> Value {
    let bounds = |unit: &str| json!({"properties": {format!("min{unit}"): {"minimum": 0}, format!("max{unit}"): {"minimum": 1}}});
    let primary = |bound: &str| {
        format!(
            "(has(self.primaryReplicas.{bound}) ? self.primaryReplicas.{bound} : self.hpa.{bound})"
        )
    };
    match name {
        "Spec" => json!({
            "properties": {"sync": {"default": {"type": "FixedInterval"}}},
            "x-kubernetes-validations": [
                rule("has(self.policy) ? !has(self.hpa) : has(self.hpa) || has(self.allocatedSelector)", "", ONE_MODE),
                rule(
                    format!("!has(self.hpa) || !has(self.primaryReplicas) || {} <= {}", primary("minReplicas"), primary("maxReplicas")),
                    "primaryReplicas.minReplicas",
                    "must not be above maxReplicas",
                ),
            ],
        }),
        "HpaSpec" => json!({"x-kubernetes-validations": [
            rule("self.minReplicas <= self.maxReplicas", "minReplicas", "must not be above maxReplicas"),
            rule("!has(self.idleReplicas) || self.idleReplicas < self.minReplicas", "idleReplicas", "must be below minReplicas"),
        ]}),
        "Policy" => json!({"properties": {"id": {"maxLength": 253}, "chain": {"maxItems": 32}}}),
        "BufferPolicy" => bounds("Replicas"),
        "CapacityPolicy" => bounds("Capacity"),
        "BufferSize" => {
            json!({"anyOf": null, "x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^[1-9][0-9]?%$"})
        }
        "Endpoint" => {
            json!({"properties": {"url": {"maxLength": 8192}, "caBundle": {"format": "byte"}}})
        }
        "Service" => json!({"properties": {"port": {"minimum": 1, "maximum": 65535}}}),
        "WasmPolicy" => json!({"properties": {"hash": {"pattern": "^[a-fA-F0-9]{64}$"}}}),
        "SyncSpec" => json!({"properties": {"fixedInterval": {"default": {"seconds": 30}}}}),
        "FixedInterval" => json!({"properties": {"seconds": {"minimum": 1}}}),
        "Status" => json!({"properties": {"conditions": {
            "default": null,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        }}}),
        // Newer than the oldest Kubernetes that the types are built for.
        "io.k8s.api.autoscaling.v2.HPAScalingRules" => {
            json!({"properties": {"tolerance": {"x-kubernetes-int-or-string": true}}})
        }
        "io.k8s.apimachinery.pkg.api.resource.Quantity" => {
            json!({"type": null, "x-kubernetes-int-or-string": true})
        }
        _ => json!({}),
    }
}

/// Turns JSON Schema with references into the structural schema that a CRD takes.
struct Unroller(Map<String, Value>);

impl Unroller {
    fn definition(&self, name: &str, place: Place) -> Value {
        let mut schema = self.0[name].clone();
        json_patch::merge(&mut schema, &additions(name));
        if name == "Policy" {
            let mut types =
                vec!["Buffer", "Counter", "List", "Webhook", "Wasm", "Schedule", "Chain"];
            let (allowed, lacks) = match place {
                Place::Top => (7, json!({"id": null})),
                Place::InChain => (6, json!({"chain": null})),
                Place::InSchedule => (5, json!({"id": null, "schedule": null, "chain": null})),
            };
            assert_eq!(self.0["PolicyType"]["enum"], json!(types));
            types.truncate(allowed);
            json_patch::merge(&mut schema["properties"], &lacks);
            schema["properties"]["type"]["enum"] = json!(types);
            schema["x-kubernetes-validations"] = json!(policy_rules(place, &types));
        }
        self.unroll(schema, place, name.starts_with("io.k8s."))
    }

    /// Kubernetes' own types lose their descriptions, which its reference has.
    fn unroll(&self, schema: Value, place: Place, foreign: bool) -> Value {
        let Value::Object(mut schema) = schema else { return schema };
        // An optional field is one that may be left out; the API server drops a null.
        if let Some(Value::Array(mut options)) = schema.remove("anyOf") {
            schema.extend(options.swap_remove(0).as_object().cloned().unwrap_or_default());
        }
        if let Some(Value::Array(types)) = schema.get("type").cloned() {
            schema.insert("type".into(), types[0].clone());
        }
        if schema.get("format").is_some_and(|format| format == "uint32") {
            schema.insert("format".into(), json!("int32"));
        }
        match schema.remove("description") {
            Some(Value::String(text)) if !foreign => {
                drop(schema.insert("description".into(), json!(text.replace('\n', " "))))
            }
            _ => {}
        }
        for key in ["items", "additionalProperties"] {
            if let Some(inner) = schema.get_mut(key) {
                *inner = self.unroll(inner.take(), place, foreign);
            }
        }
        for (key, inner) in
            schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
        {
            let place = match &**key {
                "chain" => Place::InChain,
                "schedule" => Place::InSchedule,
                _ => place,
            };
            *inner = self.unroll(inner.take(), place, foreign);
        }
        let Some(Value::String(reference)) = schema.remove("$ref") else { return schema.into() };
        let mut whole = self.definition(reference.trim_start_matches("#/$defs/"), place);
        json_patch::merge(&mut whole, &schema.into());
        whole
    }
}

fn definition() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    generator.subschema_for::<Spec>();
    generator.subschema_for::<Status>();
    let unroller = Unroller(generator.take_definitions(true));
    let column = |name: &str, kind: &str, path: &str, priority: u8| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority});
    let condition =
        |kind: &str, field: &str| format!(".status.conditions[?(@.type==\"{kind}\")].{field}");
    let (group, version) = API_VERSION.split_once('/').unwrap();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD_NAME},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": "fleetscalers", "singular": KIND.to_lowercase(), "shortNames": ["fsc"]},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Target", "string", ".spec.scaleTargetRef.name", 0),
                    column("Policy", "string", ".status.lastAppliedPolicy", 0),
                    column("Allocated", "integer", ".status.allocatedReplicas", 0),
                    column("Desired", "integer", ".status.desiredReplicas", 0),
                    column("Current", "integer", ".status.currentReplicas", 0),
                    column("Ready", "string", &condition("Ready", "status"), 0),
                    column("Active", "string", &condition("Active", "status"), 0),
                    column("Reason", "string", &condition("Ready", "reason"), 1),
                    column("Groups", "string", ".status.nodeGroups", 1),
                    column("Age", "date", ".metadata.creationTimestamp", 0),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "Decides the replicas of one workload, and has its nodes bought in the same instant.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": LONGEST_NAME}}},
                        "spec": unroller.definition("Spec", Place::Top),
                        "status": unroller.definition("Status", Place::Top),
                    },
                }},
            }],
        },
    })
}

#[test]
fn the_generated_crd_is_up_to_date() {
    const COMMAND: &str = "FLEETNODE_REWRITE=1 cargo test --workspace generated";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/crd/fleetscalers.yaml");
    if std::env::var_os("FLEETNODE_REWRITE").is_some() {
        let yaml = serde_saphyr::to_string(&definition()).unwrap();
        std::fs::write(path, format!("# Generated from the Rust types by: {COMMAND}\n{yaml}"))
            .unwrap();
    }
    let stored: Value = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    assert!(stored == definition(), "{path} is stale; run: {COMMAND}");
}
