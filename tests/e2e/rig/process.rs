//! Child processes that never outlive a test, their ports, and where their programs are.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

use super::eventually;

/// Becomes the program, and leaves a watcher that kills the process group once the test's end of
/// standard input closes. That holds even when the test itself is killed.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-"#;

/// A running program. Dropping it kills it, and shows its log if the test is failing.
pub(crate) struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    /// Starts the command's program with its arguments, and no variables but its own and `PATH`.
    pub(crate) fn spawn(command: &Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let program = Path::new(command.get_program());
        let child = Command::new("/bin/sh")
            .args(["-c", TETHER, "sh"])
            .arg(program)
            .args(command.get_args())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs(command.get_envs().filter_map(|(key, value)| Some((key, value?))))
            .current_dir(command.get_current_dir().unwrap_or(Path::new(".")))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap())
            .spawn()
            .unwrap();
        let name = program.file_name().unwrap_or(OsStr::new("")).display().to_string();
        Self { name, child: Mutex::new(child), log }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// All that it has written to standard output and standard error.
    pub(crate) fn logs(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Its exit status, once it has ended.
    pub(crate) fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub(crate) fn assert_running(&self) {
        assert_eq!(self.status(), None, "{} has ended", self.name);
    }

    /// Sends a signal by name: `TERM`, `KILL`, `STOP`, `CONT`.
    pub(crate) fn signal(&self, name: &str) {
        self.assert_running();
        let kill = format!("kill -s {name} {}", self.id());
        assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for it to end.
    pub(crate) async fn wait(&self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), async || self.status()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            let shown = if self.name == "fleetnode" { 120 } else { 6 };
            let tail = &lines[lines.len().saturating_sub(shown)..];
            eprintln!("--- the end of {}'s log\n{}", self.name, tail.join("\n"));
        }
    }
}

/// A loopback port that nothing listens on.
pub(crate) fn free_port() -> u16 {
    // The UDP port of the same number keeps other test processes away until the server is up.
    static CLAIMS: Mutex<VecDeque<UdpSocket>> = Mutex::new(VecDeque::new());
    loop {
        // Below the range from which outgoing connections take their ports.
        let address = (Ipv4Addr::LOCALHOST, fastrand::u16(12_000..32_000));
        if let (Ok(claim), Ok(_)) = (UdpSocket::bind(address), TcpListener::bind(address)) {
            let mut claims = CLAIMS.lock();
            claims.truncate(127);
            claims.push_front(claim);
            return address.1;
        }
    }
}

/// A runtime for the rig's own servers, so that a test which blocks does not stop them.
pub(crate) fn background() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
    });
    &RUNTIME
}

/// A program that `scripts/tools` installs: `etcd`, `kube-apiserver`, `kube-scheduler`,
/// `kube-controller-manager`, `helm`, `prometheus`, `moto_server` or `chromium`.
pub(crate) fn tool(name: &str) -> PathBuf {
    let tools = from_env("FLEETNODE_TOOLS").unwrap_or_else(|| root().join(".tools"));
    let own = ["kubernetes", "helpers", "checkers", "moto", "chromium"];
    let own = own.map(|set| tools.join(set).join("bin"));
    from_env("KUBEBUILDER_ASSETS")
        .into_iter()
        .chain(own)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is not in {}: run scripts/test", tools.display()))
}

/// A file of the real test data, if `FLEETNODE_TEST_DATA` names that folder.
pub(crate) fn test_data(file: &str) -> Option<PathBuf> {
    let path = from_env("FLEETNODE_TEST_DATA")?.join(file);
    assert!(path.exists(), "FLEETNODE_TEST_DATA is set, but {} is missing", path.display());
    Some(path)
}

fn from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| root().join(value))
}

/// The top of the checkout.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
