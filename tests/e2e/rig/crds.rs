//! Other projects' CRDs: the real ones from `FLEETNODE_TEST_DATA`, else minimal stand-ins.

use serde_json::{Value, json};

use super::api::plural;
use super::{Api, eventually, test_data};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Crds {
    Agones,
    Keda,
    Flagger,
    Runners,
    CapacityBuffers,
    /// Always minimal.
    ArgoRollouts,
}

impl Crds {
    /// Each definition, as YAML.
    fn documents(self) -> Vec<String> {
        let real = match self {
            Self::Agones => test_data("crds/agones.yaml"),
            Self::Keda => test_data("crds/keda.yaml"),
            Self::Flagger => test_data("crds/flagger.yaml"),
            Self::Runners => test_data("crds/arc.yaml"),
            Self::CapacityBuffers => test_data("crds/capacitybuffer.yaml"),
            Self::ArgoRollouts => None,
        };
        let Some(path) = real else { return self.minimal().iter().map(Value::to_string).collect() };
        let text = std::fs::read_to_string(path).unwrap();
        text.split("\n---\n").filter(|part| part.contains("\nkind:")).map(str::to_owned).collect()
    }

    fn minimal(self) -> Vec<Value> {
        let status = json!({"status": {}});
        let scale = |replicas: &str, selector: &str| {
            json!({"status": {}, "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": format!(".status.{replicas}"),
                "labelSelectorPath": format!(".status.{selector}"),
            }})
        };
        match self {
            Self::Agones => vec![
                minimal("agones.dev", "v1", "Fleet", &scale("replicas", "labelSelector")),
                minimal("agones.dev", "v1", "GameServerSet", &scale("replicas", "labelSelector")),
                minimal("agones.dev", "v1", "GameServer", &json!({})),
                minimal("autoscaling.agones.dev", "v1", "FleetAutoscaler", &status),
            ],
            Self::Keda => vec![
                minimal("keda.sh", "v1alpha1", "ScaledObject", &status),
                minimal("keda.sh", "v1alpha1", "ScaledJob", &status),
            ],
            Self::Flagger => vec![minimal("flagger.app", "v1beta1", "Canary", &status)],
            Self::Runners => ["AutoscalingRunnerSet", "EphemeralRunnerSet", "EphemeralRunner"]
                .map(|kind| minimal("actions.github.com", "v1alpha1", kind, &status))
                .into(),
            // As in cluster-autoscaler 1.34, which has no later version.
            Self::CapacityBuffers => {
                vec![minimal("autoscaling.x-k8s.io", "v1alpha1", "CapacityBuffer", &status)]
            }
            Self::ArgoRollouts => {
                vec![minimal(
                    "argoproj.io",
                    "v1alpha1",
                    "Rollout",
                    &scale("HPAReplicas", "selector"),
                )]
            }
        }
    }
}

/// A definition that keeps whatever fields it is given.
fn minimal(group: &str, version: &str, kind: &str, subresources: &Value) -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", plural(kind))},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": open},
                "subresources": subresources,
            }],
        },
    })
}

impl Api {
    /// Installs these CRDs, and waits until they are served.
    pub(crate) async fn install(&self, sets: &[Crds]) {
        self.define(sets.iter().flat_map(|set| set.documents()).collect()).await;
    }

    /// Installs one CRD from its YAML or JSON, and waits until it is served.
    pub(crate) async fn install_crd(&self, definition: &str) {
        self.define(vec![definition.to_owned()]).await;
    }

    async fn define(&self, documents: Vec<String>) {
        let mut collections = Vec::new();
        for document in documents {
            let (status, made) = self.send("POST", DEFINITIONS, "yaml", document).await;
            assert_eq!(status, 201, "{}", made["message"]);
            let parts = ["/spec/group", "/spec/versions/0/name", "/spec/names/plural"];
            let parts = parts.map(|part| made.pointer(part).and_then(Value::as_str).unwrap());
            collections.push(format!("/apis/{}", parts.join("/")));
        }
        for path in collections {
            let served =
                async || (self.request("GET", &path, &Value::Null).await.0 == 200).then_some(());
            eventually(&path, served).await;
        }
    }
}
