//! The Wasm policy: downloads an Extism plugin once, and calls it within limits.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::policy::WasmPolicy;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use super::endpoint::Caller;

const MODULE_LIMIT: usize = 32 << 20;
const CALL_LIMIT: Duration = Duration::from_secs(5);
const COMPILE_LIMIT: Duration = Duration::from_secs(60);

/// A module, kept for as long as its object's generation lasts.
pub(super) struct Module {
    policy: WasmPolicy,
    source: Caller,
    /// Locked by the thread that compiles or calls it, so that a stuck one gets no successor.
    plugin: Arc<Mutex<Option<runtime::Plugin>>>,
}

impl Module {
    pub(super) fn new(policy: &WasmPolicy) -> Result<Self, String> {
        let source = Caller::new(&policy.from.url)?;
        Ok(Self { policy: policy.clone(), source, plugin: Arc::default() })
    }

    pub(super) async fn call(&self, input: String) -> Result<Vec<u8>, String> {
        if self.plugin.try_lock().ok_or(STUCK)?.is_none() {
            let (bytes, policy) = (self.download().await?, self.policy.clone());
            self.on_thread(COMPILE_LIMIT, move |slot| {
                *slot = Some(runtime::Plugin::compile(bytes, &policy)?);
                Ok(Vec::new())
            })
            .await?;
        }
        // The runtime's own limit ends a busy call; this one is for a call that sleeps.
        self.on_thread(CALL_LIMIT * 2, move |slot| slot.as_mut().ok_or(STUCK)?.call(&input)).await
    }

    async fn download(&self) -> Result<Vec<u8>, String> {
        let bytes = self.source.get(MODULE_LIMIT).await?;
        let hash: String =
            Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        match self.policy.hash.as_deref().map(str::trim) {
            Some(wanted) if !wanted.is_empty() && !wanted.eq_ignore_ascii_case(&hash) => {
                Err(format!("the module's SHA-256 is {hash}, not that of `hash`"))
            }
            _ => Ok(bytes),
        }
    }

    /// A thread of its own, since the program's exit would wait for one of the blocking pool.
    async fn on_thread(
        &self,
        limit: Duration,
        job: impl FnOnce(&mut Option<runtime::Plugin>) -> Result<Vec<u8>, String> + Send + 'static,
    ) -> Result<Vec<u8>, String> {
        let (plugin, (done, result)) = (Arc::clone(&self.plugin), oneshot::channel());
        let work = move || {
            let output = job(&mut plugin.lock());
            drop(done.send(output));
        };
        let thread = std::thread::Builder::new().name("wasm".to_owned()).stack_size(8 << 20);
        thread.spawn(work).map_err(|error| format!("cannot start a thread: {error}"))?;
        match tokio::time::timeout(limit, result).await {
            Ok(output) => output.map_err(|_| "the module's runtime crashed")?,
            Err(_) => Err(STUCK.to_owned()),
        }
    }
}

const STUCK: &str = "the module ran too long, and has yet to return";

#[cfg(feature = "wasm")]
mod runtime {
    use extism::{CompiledPlugin, Manifest, PluginBuilder, Wasm};
    use fleetnode_core::policy::WasmPolicy;

    use super::CALL_LIMIT;
    use crate::scaler::webhook::REPLY_LIMIT;

    /// 64 MiB.
    const MEMORY_PAGES: u32 = 1024;
    /// Instructions. It ends a module's start function, which the time limit does not cover.
    const FUEL: u64 = 1_000_000_000;

    pub(super) struct Plugin {
        compiled: CompiledPlugin,
        function: String,
        /// Kept between calls, with its variables, until one fails.
        instance: Option<extism::Plugin>,
    }

    impl Plugin {
        pub(super) fn compile(bytes: Vec<u8>, policy: &WasmPolicy) -> Result<Self, String> {
            if !bytes.starts_with(b"\0asm") {
                return Err("the download is not a WebAssembly module".to_owned());
            }
            let manifest = Manifest::new([Wasm::data(bytes)])
                .with_config(policy.config.iter().flatten())
                .disallow_all_hosts()
                .with_memory_max(MEMORY_PAGES)
                .with_timeout(CALL_LIMIT);
            let builder = PluginBuilder::new(manifest).with_wasi(true).with_fuel_limit(FUEL);
            let compiled = builder.with_cache_disabled().compile().map_err(failed)?;
            Ok(Self { compiled, function: policy.function.clone(), instance: None })
        }

        pub(super) fn call(&mut self, input: &str) -> Result<Vec<u8>, String> {
            let start = || extism::Plugin::new_from_compiled(&self.compiled).map_err(failed);
            let mut instance = self.instance.take().map_or_else(start, Ok)?;
            let output: &[u8] = instance.call(&self.function, input).map_err(failed)?;
            if output.len() > REPLY_LIMIT {
                return Err(format!(
                    "the module answered with more than {} KiB",
                    REPLY_LIMIT / 1024
                ));
            }
            let output = output.to_vec();
            self.instance = Some(instance);
            Ok(output)
        }
    }

    fn failed(error: extism::Error) -> String {
        match error.root_cause().to_string() {
            cause if cause == "oom" => {
                format!("the module needs more than {} MiB", MEMORY_PAGES / 16)
            }
            cause if cause == "timeout" || cause.contains("fuel") => {
                "the module ran too long".to_owned()
            }
            cause => format!("the module failed: {cause}"),
        }
    }
}

#[cfg(not(feature = "wasm"))]
mod runtime {
    pub(super) enum Plugin {}

    impl Plugin {
        pub(super) fn compile(_: Vec<u8>, _: &super::WasmPolicy) -> Result<Self, String> {
            Err("this build of fleetnode lacks the `wasm` feature".to_owned())
        }

        pub(super) fn call(&mut self, _: &str) -> Result<Vec<u8>, String> {
            match *self {}
        }
    }
}
