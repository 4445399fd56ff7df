//! Helm against the test API server, and what a kubelet would do with the pods that it installs.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::{items, text};
use crate::rig::grpc::Grpc;
use crate::rig::{
    CHART, Fleetnode, Kube, Output, chart_values, eventually, fleetnode, helm, render,
};

/// The release `fleetnode` in the namespace `fleetnode`, as the manual has it.
pub(super) struct Release<'a> {
    kube: &'a Kube,
    volumes: TempDir,
}

impl<'a> Release<'a> {
    pub(super) async fn install(kube: &'a Kube, values: Value) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": "fleetnode", "labels": labels});
        kube.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
        let release = Self { kube, volumes: TempDir::new().unwrap() };
        release.helm(&format!("install fleetnode {CHART} -f -"), values).await.success();
        release
    }

    /// Applies what `helm template` prints, hooks last, and runs its Job.
    pub(super) async fn sync(kube: &'a Kube, values: Value) -> Self {
        let metadata = json!({"name": "fleetnode"});
        kube.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
        let release = Self { kube, volumes: TempDir::new().unwrap() };
        for object in render("-n fleetnode", values).await {
            if object["metadata"]["annotations"]["helm.sh/hook"] != "pre-delete" {
                kube.apply(&object).await;
            }
        }
        let job = kube.get("Job", "fleetnode/fleetnode-certificates").await;
        let pod = release.create_pod(&job, "certificates").await;
        let succeeds =
            async || (release.command(&pod).await.output().await.code == 0).then_some(());
        eventually("the Job, once its rights are in force", succeeds).await;
        release
    }

    /// Gives the notes.
    pub(super) async fn upgrade(&self, values: Value) -> String {
        self.helm(&format!("upgrade fleetnode {CHART} -f -"), values).await.success().to_owned()
    }

    pub(super) async fn uninstall(&self) -> Output {
        self.helm("uninstall fleetnode", json!({})).await
    }

    async fn helm(&self, command: &str, values: Value) -> Output {
        let config = self.kube.admin_kubeconfig();
        let line = format!("{command} -n fleetnode --kubeconfig {}", config.display());
        helm(&line, &chart_values(values)).await
    }

    /// Creates a pod of the Deployment or the Job, as its controller would.
    pub(super) async fn create_pod(&self, owner: &Value, name: &str) -> Value {
        let mut pod = owner["spec"]["template"].clone();
        let metadata = json!({"name": name, "namespace": "fleetnode"});
        json_patch::merge(
            &mut pod,
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}),
        );
        self.kube.apply(&pod).await
    }

    /// The command of a new pod of the Deployment.
    pub(super) async fn replica(&self, name: &str) -> Fleetnode {
        let deployment = self.kube.get("Deployment", "fleetnode/fleetnode").await;
        self.command(&self.create_pod(&deployment, name).await).await
    }

    /// `kubectl exec POD -- fleetnode COMMAND`.
    pub(super) async fn exec(&self, pod: &str, command: &str) -> Fleetnode {
        let mut pod = self.kube.get("Pod", &format!("fleetnode/{pod}")).await;
        let other = json!({"args": [command], "ports": null});
        json_patch::merge(&mut pod["spec"]["containers"][0], &other);
        self.command(&pod).await
    }

    /// The pod's container, with its variables, files and account. It listens on loopback instead.
    pub(super) async fn command(&self, pod: &Value) -> Fleetnode {
        let container = &pod["spec"]["containers"][0];
        let mut args = Vec::from_iter(items(&container["args"]).map(|arg| text(arg).to_owned()));
        for port in items(&container["ports"]) {
            let flag =
                format!("--{}-address=0.0.0.0:{}", text(&port["name"]), port["containerPort"]);
            args.remove(args.iter().position(|arg| *arg == flag).expect(&flag));
        }
        assert!(
            !args.iter().any(|arg| arg.contains("-address")),
            "a port is not declared: {args:?}"
        );
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"]).find(|each| each["name"] == mount["name"]);
            let folder = self.mount(&volume.unwrap()["secret"]).await;
            args.iter_mut().for_each(|arg| *arg = arg.replace(text(&mount["mountPath"]), folder));
        }
        let env = items(&container["env"]).map(|variable| match variable["value"].as_str() {
            Some(value) => (text(&variable["name"]), value.replace("$$", "$")),
            None => {
                assert_eq!(variable["valueFrom"]["fieldRef"]["fieldPath"], "status.podIP");
                (text(&variable["name"]), "127.0.0.1".to_owned())
            }
        });
        let token = match text(&pod["spec"]["serviceAccountName"]) {
            account @ "fleetnode" => self.kube.token_of("fleetnode", account).await,
            account => {
                let path = format!("/api/v1/namespaces/fleetnode/serviceaccounts/{account}/token");
                text(&self.kube.must("POST", &path, &json!({})).await["status"]["token"]).to_owned()
            }
        };
        fleetnode("").args(args).envs(env).env("KUBECONFIG", self.kube.kubeconfig_for(&token))
    }

    async fn mount(&self, source: &Value) -> &str {
        let secret =
            self.kube.get("Secret", &format!("fleetnode/{}", text(&source["secretName"]))).await;
        for item in items(&source["items"]) {
            let file = self.volumes.path().join(text(&item["path"]));
            std::fs::write(file, file_of(&secret, text(&item["key"]))).unwrap();
        }
        self.volumes.path().to_str().unwrap()
    }

    /// A client made of what cluster-autoscaler mounts, and nothing else, for the replica at `address`.
    pub(super) async fn autoscaler(&self, address: &str) -> Grpc {
        let map = self.kube.get("ConfigMap", "kube-system/fleetnode-cloud-config").await;
        let config: Value =
            serde_saphyr::from_str(text(&map["data"]["cloud-config.yaml"])).unwrap();
        let secret = self.kube.get("Secret", "kube-system/fleetnode-client").await;
        let [cert, key, authority] = ["cert", "key", "cacert"].map(|field| {
            let name = Path::new(text(&config[field])).strip_prefix("/etc/fleetnode").unwrap();
            file_of(&secret, name.to_str().unwrap())
        });
        let (host, port) = text(&config["address"]).split_once(':').unwrap();
        let service = self.kube.get("Service", "fleetnode/fleetnode").await;
        let grpc =
            items(&service["spec"]["ports"]).find(|port| port["targetPort"] == "grpc").unwrap();
        assert_eq!((host, port), ("fleetnode.fleetnode.svc", &*grpc["port"].to_string()));

        let tls = ClientTlsConfig::new().domain_name(host).identity(Identity::from_pem(cert, key));
        let tls = tls.ca_certificate(Certificate::from_pem(authority));
        let endpoint = Endpoint::from_shared(format!("https://{address}")).unwrap();
        Grpc(endpoint.tls_config(tls).unwrap().connect_lazy())
    }
}

fn file_of(secret: &Value, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()
}
