//! The Helm chart, and its service account: fleetnode runs with no other rights.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::objects::with;
use super::process::root;
use super::{Api, Output, eventually, tool};

pub(crate) const CHART: &str = "deploy/helm/fleetnode";

/// Runs a Helm command line in the checkout, with `values` on standard input for `-f -`.
/// It knows no cluster but one that `--kubeconfig` names.
pub(crate) async fn helm(line: &str, values: &Value) -> Output {
    let (home, mut input) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
    write!(input, "{values}").and_then(|()| input.rewind()).unwrap();
    let mut command = Command::new(tool("helm"));
    command.args(line.split_whitespace()).current_dir(root()).stdin(Stdio::from(input));
    command.env_clear().env("HOME", home.path());
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let code = output.status.code().expect("an exit status, not a signal");
    Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// `values`, over the least that the chart needs.
pub(crate) fn chart_values(values: Value) -> Value {
    let image = json!({"repository": "example.test/fleetnode"});
    with(json!({"image": image, "groups": {"nodes": ["0:50:games"]}}), values)
}

/// The objects of a release named `fleetnode`. `flags` go to `helm template`.
pub(crate) async fn render(flags: &str, values: Value) -> Vec<Value> {
    let line = format!("template fleetnode {CHART} -f - {flags}");
    let output = helm(&line, &chart_values(values)).await;
    let objects = serde_saphyr::from_multiple::<Value>(output.success()).unwrap();
    objects.into_iter().filter(|object| !object.is_null()).collect()
}

impl Api {
    /// The token of a new account with the RBAC that the chart gives for these values, such as
    /// `{"mode": "standalone"}`. Its Lease and ConfigMaps are `fleetnode*` in `default`.
    pub(crate) async fn chart_account(&self, values: Value) -> String {
        self.account_from(render("-s templates/rbac.yaml", values).await).await
    }

    /// Creates the chart's RBAC objects under a new name, so that several accounts can coexist.
    pub(crate) async fn account_from(&self, objects: Vec<Value>) -> String {
        let name = format!("fleetnode-{}", fastrand::u32(..));
        let mut namespace = "default".to_owned();
        for mut object in objects {
            for at in ["/metadata/name", "/roleRef/name", "/subjects/0/name"] {
                object.pointer_mut(at).into_iter().for_each(|old| *old = json!(name));
            }
            let stored = self.apply(&object).await;
            namespace = stored["metadata"]["namespace"].as_str().map_or(namespace, str::to_owned);
        }
        self.token_of(&namespace, &name).await
    }

    /// A token of one of the chart's service accounts, once its bindings are in force.
    pub(crate) async fn token_of(&self, namespace: &str, name: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let reply = self.must("POST", &path, &json!({"spec": {"expirationSeconds": 86400}})).await;
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let asks = [
            json!({"verb": "list", "group": "batch", "resource": "jobs"}),
            json!({"verb": "get", "resource": "configmaps", "namespace": namespace, "name": "fleetnode-groups"}),
        ];
        for ask in asks {
            let review = json!({"spec": {"user": user, "resourceAttributes": ask}});
            eventually("the account's bindings", async || {
                let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
                (self.must("POST", path, &review).await["status"]["allowed"] == true).then_some(())
            })
            .await;
        }
        reply["status"]["token"].as_str().unwrap().to_owned()
    }
}
