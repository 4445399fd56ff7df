//! A real etcd and kube-apiserver, and on request the scheduler and controllers.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{Api, Authority, Crds, Link, Process, eventually, free_port, render, tool};

/// Token, user, ID and groups.
const USERS: &str = "admin,admin,1,system:masters\nnobody,nobody,2\n";

/// The ways to install the chart that differ in RBAC. The first is the default.
pub(super) const ROLES: [&str; 4] = ["plugin", "alongside", "standalone", "dry-run"];

/// A control plane. It dereferences to an administrator's [`Api`].
pub(crate) struct Kube {
    api: Api,
    address: SocketAddr,
    etcd_port: u16,
    /// The token of the chart's service account for each of [`ROLES`].
    tokens: HashMap<&'static str, String>,
    /// Dropped before the folder that they write in.
    servers: Vec<Process>,
    folder: TempDir,
}

impl Kube {
    /// Starts a control plane with these CRDs.
    pub(crate) async fn start(crds: &[Crds]) -> Self {
        Self::start_with(crds, "").await
    }

    /// The same, with more flags for kube-apiserver.
    pub(crate) async fn start_with(crds: &[Crds], flags: &str) -> Self {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let authority = Authority::new();
        let identity = authority.server();
        let accounts = rcgen::KeyPair::generate().unwrap();
        let folder = TempDir::new().unwrap();
        for (name, text) in [
            ("ca.crt", authority.pem().as_str()),
            ("tls.crt", &identity.cert),
            ("tls.key", &identity.key),
            ("accounts.key", &accounts.serialize_pem()),
            ("accounts.pub", &accounts.public_key_pem()),
            ("tokens.csv", USERS),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let api = Api::new(format!("https://{address}"), &authority.pem(), "admin");
        let (etcd_port, tokens) = (free_port(), HashMap::new());
        let mut kube = Self { api, address, etcd_port, tokens, servers: Vec::new(), folder };
        kube.start_etcd().await;
        kube.start_api_server(flags);
        kube.wait_for("/readyz").await;
        kube.wait_for("/api/v1/namespaces/default").await;
        let accounts = ROLES.map(async |role| (role, kube.account_from(rbac(role).await).await));
        let (tokens, ()) = tokio::join!(futures::future::join_all(accounts), kube.install(crds));
        kube.tokens.extend(tokens);
        kube
    }

    fn spawn(&mut self, program: &str, flags: &str) {
        let mut command = Command::new(tool(program));
        // Collecting garbage seldom spares much of the CPU that starting takes.
        command.args(flags.split_whitespace()).env("GOGC", "300").env("GOMEMLIMIT", "6GiB");
        self.servers.push(Process::spawn(command.current_dir(self.folder.path())));
    }

    fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.etcd_port)
    }

    /// Stores objects by key behind the API server's back: at a small part of what its admission
    /// would cost, and with fields that it would not accept.
    pub(crate) async fn put_in_etcd(&self, objects: impl IntoIterator<Item = (String, Value)>) {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let url = format!("{}/v3/kv/txn", self.etcd_url());
        let puts = objects.into_iter().map(|(key, object)| {
            let [key, value] = [key, object.to_string()].map(|text| BASE64_STANDARD.encode(text));
            format!(r#"{{"requestPut":{{"key":"{key}","value":"{value}"}}}}"#)
        });
        let commit = async |puts: Vec<String>| {
            let body = format!(r#"{{"success":[{}]}}"#, puts.join(","));
            client.post(&url).body(body).send().await.unwrap().error_for_status().unwrap();
        };
        futures::stream::iter(puts).chunks(100).for_each_concurrent(2, commit).await;
    }

    async fn start_etcd(&mut self) {
        let (port, peer) = (self.etcd_port, format!("http://127.0.0.1:{}", free_port()));
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --quota-backend-bytes=8000000000
             --heartbeat-interval=20 --election-timeout=100
             --listen-client-urls=http://127.0.0.1:{port}
             --advertise-client-urls=http://127.0.0.1:{port}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}
             --initial-cluster=default={peer}"
        );
        self.spawn("etcd", &flags);
        eventually("etcd", async || {
            self.servers.iter().for_each(Process::assert_running);
            tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()
        })
        .await;
    }

    fn start_api_server(&mut self, more: &str) {
        let etcd = self.etcd_url();
        let flags = format!(
            "--etcd-servers={etcd} --service-cluster-ip-range=10.96.0.0/24
             --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={}
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-account-issuer=https://127.0.0.1 --authorization-mode=RBAC
             --endpoint-reconciler-type=none
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
             --enable-priority-and-fairness=false --profiling=false {more}",
            self.address.port()
        );
        self.spawn("kube-apiserver", &flags);
    }

    async fn wait_for(&self, path: &str) {
        eventually(path, async || {
            self.servers.iter().for_each(Process::assert_running);
            (self.request("GET", path, &Value::Null).await.0 == 200).then_some(())
        })
        .await;
    }

    /// Ends etcd, and leaves the API server running.
    pub(crate) fn kill_etcd(&mut self) {
        drop(self.servers.remove(0));
    }

    /// Starts kube-scheduler.
    pub(crate) fn start_scheduler(&mut self) {
        self.start_client("kube-scheduler", "");
    }

    /// The same, with the arguments of one plugin.
    pub(crate) fn start_scheduler_with(&mut self, plugin: Value) {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.admin_kubeconfig()},
            "profiles": [{"pluginConfig": [plugin]}],
        });
        std::fs::write(self.folder.path().join("scheduler.json"), config.to_string()).unwrap();
        self.start_client("kube-scheduler", "--config=scheduler.json");
    }

    /// Starts these controllers of kube-controller-manager, such as `deployment,replicaset`.
    pub(crate) fn start_controllers(&mut self, controllers: &str) {
        self.start_client("kube-controller-manager", &format!("--controllers={controllers}"));
    }

    fn start_client(&mut self, program: &str, flags: &str) {
        let config = self.admin_kubeconfig();
        let config = config.file_name().unwrap().display();
        let common = "--secure-port=0 --leader-elect=false --kube-api-qps=500 --kube-api-burst=500";
        self.spawn(program, &format!("--kubeconfig={config} {common} {flags}"));
    }

    /// A kubeconfig with the rights that the chart gives by default.
    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_as(ROLES[0])
    }

    /// The same for a mode, or for `dry-run`.
    pub(crate) fn kubeconfig_as(&self, role: &str) -> PathBuf {
        self.kubeconfig_for(&self.tokens[role])
    }

    pub(crate) fn admin_kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for("admin")
    }

    /// A kubeconfig with any token. `nobody` is a user of that name, with no rights.
    pub(crate) fn kubeconfig_for(&self, token: &str) -> PathBuf {
        self.write_kubeconfig(self.address, token)
    }

    /// A way to the API server that can be cut, and fleetnode's kubeconfig for that way.
    pub(crate) fn link(&self) -> (Link, PathBuf) {
        self.link_as(ROLES[0])
    }

    /// The same for a mode, or for `dry-run`.
    pub(crate) fn link_as(&self, role: &str) -> (Link, PathBuf) {
        let link = Link::to(self.address);
        let config = self.write_kubeconfig(link.address(), &self.tokens[role]);
        (link, config)
    }

    fn write_kubeconfig(&self, server: SocketAddr, token: &str) -> PathBuf {
        let authority = self.folder.path().join("ca.crt");
        let cluster =
            json!({"server": format!("https://{server}"), "certificate-authority": authority});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        let path = self.folder.path().join(format!("kubeconfig-{}", fastrand::u64(..)));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }
}

/// The chart's RBAC objects, rendered once for all tests.
async fn rbac(role: &str) -> Vec<Value> {
    static RENDERED: [OnceCell<Vec<Value>>; ROLES.len()] = [const { OnceCell::const_new() }; _];
    let at = ROLES.iter().position(|known| *known == role).unwrap();
    let values = if role == "dry-run" { json!({"dryRun": true}) } else { json!({"mode": role}) };
    RENDERED[at].get_or_init(|| render("-s templates/rbac.yaml", values)).await.clone()
}

impl Deref for Kube {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
