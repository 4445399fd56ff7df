//! The Wasm policy: downloads an Extism plugin, and calls it within limits.

mod process;
mod runtime;

use std::time::Duration;

use fleetnode_core::policy::WasmPolicy;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::Failure;
use super::endpoint::Caller;
use process::Process;
pub(crate) use process::serve_if_wasm_process;

const MODULE_LIMIT: usize = 32 << 20;
const CALL_LIMIT: Duration = Duration::from_secs(5);
const COMPILE_LIMIT: Duration = Duration::from_secs(60);

/// The runtime gets this long to end a call itself, which saves compiling again.
const GRACE: Duration = Duration::from_secs(1);

/// A module rests this many times as long as it ran, and so takes a twentieth of a core at most.
const REST: u32 = 19;

/// Compiling takes the most memory, and a new leader has every module to compile.
static COMPILING: Semaphore = Semaphore::const_new(1);

/// Calls that may be under way at once.
static RUNNING: Semaphore = Semaphore::const_new(2);
/// The MiB that all modules together may hold between calls. One that finds no room is ended, and
/// compiled again for its next call.
static KEPT_MIB: Semaphore = Semaphore::const_new(256);

/// A module, kept for as long as its object's generation lasts.
pub(super) struct Module {
    policy: WasmPolicy,
    source: Caller,
    /// With the time that compiling took. Taken out for a call, so that one cut short ends it.
    process: Option<(Process, Duration, SemaphorePermit<'static>)>,
    rests_until: Instant,
    /// What it last failed with, which stands until it has rested.
    failure: Option<Failure>,
}

impl Module {
    pub(super) fn new(policy: &WasmPolicy) -> Result<Self, String> {
        let (source, rests_until) = (Caller::new(&policy.from.url)?, Instant::now());
        Ok(Self { policy: policy.clone(), source, process: None, rests_until, failure: None })
    }

    pub(super) async fn call(&mut self, input: String) -> Result<Vec<u8>, Failure> {
        if let Some(failure) = self.failure.clone().filter(|_| Instant::now() < self.rests_until) {
            return Err(failure);
        }
        tokio::time::sleep_until(self.rests_until).await;
        let (mut process, compiling, kept) = match self.process.take() {
            Some((process, compiling, kept)) => (process, compiling, Some(kept)),
            None => self.compile().await?,
        };
        let _running = RUNNING.acquire().await;
        let started = Instant::now();
        match process.ask(&[input.as_bytes()], CALL_LIMIT + GRACE).await {
            Ok(output) => {
                drop(kept);
                let kept = KEPT_MIB.try_acquire_many(process.memory_mib());
                self.process = kept.ok().map(|kept| (process, compiling, kept));
                let lost = if self.process.is_some() { Duration::ZERO } else { compiling };
                self.rest(lost + started.elapsed(), output)
            }
            Err(lost) => self.rest(compiling + started.elapsed(), Err(lost)),
        }
    }

    /// The permit is held until its first call has ended, when its memory is counted.
    async fn compile(
        &mut self,
    ) -> Result<(Process, Duration, Option<SemaphorePermit<'static>>), Failure> {
        let bytes = self.source.fetch(None, MODULE_LIMIT).await?;
        let alone = COMPILING.acquire().await.ok();
        let started = Instant::now();
        let compile = async {
            check_hash(&bytes, &self.policy)?;
            let policy = serde_json::to_vec(&self.policy).unwrap_or_default();
            let mut process = Process::start()?;
            process.ask(&[&policy, &bytes], COMPILE_LIMIT).await??;
            Ok((process, started.elapsed(), alone))
        };
        let compiled = compile.await;
        compiled.or_else(|failure| self.rest(started.elapsed(), Err(failure)))
    }

    fn rest<T>(&mut self, ran: Duration, result: Result<T, Failure>) -> Result<T, Failure> {
        self.rests_until = Instant::now() + ran * REST;
        self.failure = result.as_ref().err().cloned();
        result
    }
}

fn too_long() -> Failure {
    Failure::Public("the module ran too long".to_owned())
}

fn check_hash(bytes: &[u8], policy: &WasmPolicy) -> Result<(), Failure> {
    let hash: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    match policy.hash.as_deref().map(str::trim) {
        Some(wanted) if !wanted.is_empty() && !wanted.eq_ignore_ascii_case(&hash) => {
            Err(Failure::Private(format!("the module's SHA-256 is {hash}, not that of `hash`")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_process_is_charged_for_the_memory_that_it_holds() {
        let hog = "x=$(head -c 30000000 /dev/zero | tr '\\0' a); printf '\\0\\0\\0\\0\\0\\0\\0\\0\\0'; read _";
        let mut process =
            Process::spawn(tokio::process::Command::new("/bin/sh").args(["-c", hog])).unwrap();
        assert_eq!(process.ask(&[], COMPILE_LIMIT).await, Ok(Ok(Vec::new())));
        assert!((28..200).contains(&process.memory_mib()), "{}", process.memory_mib());
    }

    #[tokio::test(start_paused = true)]
    async fn a_module_that_does_not_answer_is_ended_and_not_run_again_before_it_has_rested() {
        let policy = serde_json::json!({"from": {"url": {"url": "http://unused.invalid/"}}});
        let mut module = Module::new(&serde_json::from_value(policy).unwrap()).unwrap();
        let mute = Process::spawn(tokio::process::Command::new("/bin/sleep").arg("600")).unwrap();
        let compiling = Duration::from_secs(4);
        module.process = Some((mute, compiling, KEPT_MIB.try_acquire_many(0).unwrap()));

        assert_eq!(module.call(String::new()).await, Err(too_long()));
        assert!(module.process.is_none());
        let rests_until = module.rests_until;
        assert!(rests_until - Instant::now() >= (compiling + CALL_LIMIT) * REST);
        assert_eq!(module.call(String::new()).await, Err(too_long()));
        assert_eq!(module.rests_until, rests_until, "it ran again");
    }
}
