//! Runs the `fleetnode` binary, with none of the developer's settings or credentials.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::grpc::Grpc;
use super::kube::ROLES;
use super::process::root;
use super::{Kube, Process, eventually, free_port};

/// A command line, such as `groups -o json`, split at white space. It runs in the checkout.
pub(crate) fn fleetnode(line: &str) -> Fleetnode {
    let home = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fleetnode"));
    command.env_clear().current_dir(root()).args(line.split_whitespace());
    command.env("HOME", home.path()).env("AWS_EC2_METADATA_DISABLED", "true");
    // A test that names no endpoint must not reach the real AWS.
    command.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", free_port()));
    Fleetnode { command, input: Vec::new(), kubeconfigs: Vec::new(), home }
}

pub(crate) struct Fleetnode {
    command: Command,
    input: Vec<u8>,
    /// One for each of the chart's roles, if it has a cluster.
    kubeconfigs: Vec<(&'static str, PathBuf)>,
    home: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// A running `fleetnode run`.
pub(crate) struct Service {
    pub(crate) process: Process,
    /// `127.0.0.1:PORT`.
    pub(crate) grpc_address: String,
    pub(crate) http_address: String,
    http: reqwest::Client,
    _home: TempDir,
}

impl Fleetnode {
    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub(crate) fn env(self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(key, value)])
    }

    pub(crate) fn envs<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub(crate) fn without_env(mut self, key: &str) -> Self {
        self.command.env_remove(key);
        self
    }

    /// Points it at this cluster, with just the rights that the chart gives for its command line.
    pub(crate) fn kube(mut self, kube: &Kube) -> Self {
        self.kubeconfigs = ROLES.map(|role| (role, kube.kubeconfig_as(role))).into();
        self
    }

    /// Called once the command line is whole. A `KUBECONFIG` that the test set stands.
    fn choose_account(&mut self) {
        let words = self.command.get_args().filter_map(OsStr::to_str);
        let words: Vec<_> = words.map(|word| word.trim_start_matches("--mode=")).collect();
        let has = |word| words.contains(&word);
        let role = if has("--dry-run") || matches!(words.first(), Some(&("plan" | "owner"))) {
            "dry-run"
        } else {
            ROLES.into_iter().find(|mode| has(mode)).unwrap_or(ROLES[0])
        };
        let given = self.command.get_envs().any(|(key, _)| key == "KUBECONFIG");
        let chosen = self.kubeconfigs.iter().find(|(each, _)| *each == role && !given);
        self.command.envs(chosen.map(|(_, path)| ("KUBECONFIG", path)));
    }

    pub(crate) fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Runs a command to its end.
    pub(crate) async fn output(mut self) -> Output {
        self.choose_account();
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(&self.input).and_then(|()| input.rewind()).unwrap();
        self.command.stdin(input);
        let mut command = tokio::process::Command::from(self.command);
        let run =
            tokio::time::timeout(Duration::from_secs(600), command.kill_on_drop(true).output());
        let output = run.await.expect("the command to end").unwrap();
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8 output");
        let code = output.status.code().expect("an exit status, not a signal");
        Output { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Starts `run` on free ports, and does not wait for it.
    pub(crate) fn spawn(mut self) -> Service {
        self.choose_account();
        let [grpc_address, http_address] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        self.command.env("FLEETNODE_GRPC_ADDRESS", &grpc_address);
        self.command.env("FLEETNODE_HTTP_ADDRESS", &http_address);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.timeout(Duration::from_secs(60)).build().unwrap();
        let process = Process::spawn(&self.command);
        Service { process, grpc_address, http_address, http, _home: self.home }
    }

    /// Starts `run` on free ports, and waits until it is ready.
    pub(crate) async fn serve(self) -> Service {
        let service = self.spawn();
        service.ready().await;
        service
    }
}

impl Output {
    /// Standard output of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn success(&self) -> &str {
        assert_eq!(self.code, 0, "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.success()).expect("JSON on standard output")
    }

    /// Checks the exit status, and that standard error has these words.
    #[track_caller]
    pub(crate) fn assert_failure(&self, code: i32, words: &str) {
        assert!(
            self.code == code && self.stderr.contains(words),
            "not {code}, {words:?}: {self:?}"
        );
    }
}

impl Service {
    /// The HTTP status and body; status 0 if nothing answers.
    pub(crate) async fn get(&self, path: &str) -> (u16, String) {
        self.process.assert_running();
        match self.http.get(format!("http://{}{path}", self.http_address)).send().await {
            Ok(reply) => (reply.status().as_u16(), reply.text().await.unwrap_or_default()),
            Err(error) => (0, error.to_string()),
        }
    }

    pub(crate) async fn ready(&self) {
        eventually("/readyz", async || (self.get("/readyz").await.0 == 200).then_some(())).await;
    }

    pub(crate) async fn plan(&self) -> Value {
        let (status, body) = self.get("/plan").await;
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// One group's part of the plan, or null.
    pub(crate) async fn group(&self, name: &str) -> Value {
        let plan = self.plan().await;
        let group = plan["groups"].as_array().unwrap().iter().find(|group| group["name"] == name);
        group.cloned().unwrap_or_default()
    }

    pub(crate) async fn metrics(&self) -> String {
        self.get("/metrics").await.1
    }

    /// The value of one series, written as served: `fleetnode_group_floor_nodes{group="games"}`.
    pub(crate) async fn metric(&self, series: &str) -> Option<f64> {
        let metrics = self.metrics().await;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub(crate) fn logs(&self) -> String {
        self.process.logs()
    }

    /// Waits until the log has these words.
    pub(crate) async fn logged(&self, words: &str) {
        let what = format!("{words:?} in the log");
        eventually(&what, async || self.logs().contains(words).then_some(())).await;
    }

    /// A plaintext client, as cluster-autoscaler would be.
    pub(crate) fn grpc(&self) -> Grpc {
        Grpc::plain(&self.grpc_address)
    }

    /// Sends SIGTERM and waits for the end.
    pub(crate) async fn terminate(&self) -> ExitStatus {
        self.process.signal("TERM");
        self.process.wait().await
    }

    /// `kill -9`.
    pub(crate) async fn kill(&self) {
        self.process.signal("KILL");
        self.process.wait().await;
    }
}
