//! The process of its own in which a module is compiled and called.
//!
//! Nothing can stop a thread that compiles, or that runs a module's start-up code, and nothing
//! bounds the compiler's memory. A process can be killed, and the kernel bounds it.
//!
//! It is sent the policy, the module, and then each input. It answers the module and each input
//! with a byte for the outcome, and the output or the cause. Each of these has its length first.

use std::io::{self, Read, Write};
use std::process::{ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::runtime::Plugin;
use super::{Failure, too_long};
use crate::scaler::remote::review::REPLY_LIMIT;

/// The name under which this program is such a process.
const NAME: &str = "fleetnode-wasm";
const MEMORY_MIB: u64 = 512;

const DONE: u8 = 0;
const PUBLIC: u8 = 1;
const PRIVATE: u8 = 2;

type Answer = Result<Vec<u8>, Failure>;

/// Dropping it kills the process.
pub(super) struct Process(Child);

impl Process {
    pub(super) fn start() -> Result<Self, Failure> {
        // Linux's name for the program holds even if its file has been replaced.
        let program = match cfg!(target_os = "linux") {
            true => Ok("/proc/self/exe".into()),
            false => std::env::current_exe(),
        };
        program
            .and_then(|program| Self::spawn(Command::new(program).arg0(NAME)))
            .map_err(|error| Failure::Public(format!("cannot start the module's process: {error}")))
    }

    pub(super) fn spawn(command: &mut Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.env_clear().kill_on_drop(true).spawn().map(Self)
    }

    /// The memory that it holds of its own. Only Linux says; elsewhere it counts as one.
    pub(super) fn memory_mib(&self) -> u32 {
        let status =
            self.0.id().and_then(|id| std::fs::read_to_string(format!("/proc/{id}/status")).ok());
        let kib = |status: String| {
            let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
            line.split_whitespace().next()?.parse::<u32>().ok()
        };
        status.and_then(kib).map_or(1, |kib| kib.div_ceil(1024))
    }

    /// Sends these messages and gives the answer. After the outer error it is of no more use.
    pub(super) async fn ask(
        &mut self,
        messages: &[&[u8]],
        limit: Duration,
    ) -> Result<Answer, Failure> {
        let answer = tokio::time::timeout(limit, self.exchange(messages)).await;
        answer.map_err(|_| too_long())?.ok_or_else(|| {
            Failure::Public(format!(
                "the module's process ended; it may take {MEMORY_MIB} MiB, compiling included"
            ))
        })
    }

    async fn exchange(&mut self, messages: &[&[u8]]) -> Option<Answer> {
        let (to, from) = (self.0.stdin.as_mut()?, self.0.stdout.as_mut()?);
        for message in messages {
            to.write_u64(message.len() as u64).await.ok()?;
            to.write_all(message).await.ok()?;
        }
        let (outcome, length) = (from.read_u8().await.ok()?, from.read_u64().await.ok()?);
        let mut body = vec![0; usize::try_from(length).ok().filter(|it| *it <= REPLY_LIMIT)?];
        from.read_exact(&mut body).await.ok()?;
        Some(match outcome {
            DONE => Ok(body),
            PUBLIC => Err(Failure::Public(String::from_utf8(body).ok()?)),
            _ => Err(Failure::Private(String::from_utf8(body).ok()?)),
        })
    }
}

/// If this is a module's process, serves the service until that hangs up or dies.
pub(crate) fn serve_if_wasm_process() -> Option<ExitCode> {
    std::env::args_os().next().filter(|name| name == NAME)?;
    Some(if serve().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve() -> io::Result<()> {
    for (resource, most) in [(Resource::Data, MEMORY_MIB << 20), (Resource::Core, 0)] {
        let most = Some(getrlimit(resource).current.map_or(most, |given| given.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    // This thread only reads, so it sees the service go whatever the module is doing.
    let (messages, received) = mpsc::channel();
    std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let _ = std::panic::catch_unwind(move || run(received.into_iter()));
        std::process::exit(1)
    })?;
    let (mut input, mut length) = (io::stdin().lock(), [0; 8]);
    while input.read_exact(&mut length).is_ok() {
        let mut message = Vec::new();
        input.by_ref().take(u64::from_be_bytes(length)).read_to_end(&mut message)?;
        messages.send(message).map_err(io::Error::other)?;
    }
    Ok(())
}

fn run(mut messages: impl Iterator<Item = Vec<u8>>) -> Option<()> {
    let policy = serde_json::from_slice(&messages.next()?).ok()?;
    let mut plugin = match Plugin::compile(messages.next()?, &policy) {
        Ok(plugin) => plugin,
        Err(failure) => return answer(Err(failure)),
    };
    answer(Ok(Vec::new()))?;
    messages.try_for_each(|input| answer(plugin.call(&input)))
}

fn answer(answer: Answer) -> Option<()> {
    let (outcome, body) = match answer {
        Ok(output) => (DONE, output),
        Err(Failure::Public(cause)) => (PUBLIC, cause.into_bytes()),
        Err(Failure::Private(cause)) => (PRIVATE, cause.into_bytes()),
    };
    let (mut output, length) = (io::stdout().lock(), (body.len() as u64).to_be_bytes());
    output.write_all(&[&[outcome][..], &length, &body].concat()).and_then(|()| output.flush()).ok()
}
