//! The Wasm policy: downloads an Extism plugin once, and calls it within limits.

use std::sync::Arc;
use std::time::Duration;

use fleetnode_core::policy::WasmPolicy;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Failure;
use super::endpoint::Caller;

const MODULE_LIMIT: usize = 32 << 20;
const CALL_LIMIT: Duration = Duration::from_secs(5);
const COMPILE_LIMIT: Duration = Duration::from_secs(60);

/// A module rests this many times as long as it ran, and so takes a twentieth of a core at most.
const REST: u32 = 19;

/// A module, kept for as long as its object's generation lasts.
pub(super) struct Module {
    policy: WasmPolicy,
    source: Caller,
    /// Locked by the thread that compiles or calls it, so that a stuck one gets no successor.
    plugin: Arc<Mutex<Option<runtime::Plugin>>>,
    rests_until: Instant,
    /// What it last failed with, which stands until it has rested.
    failure: Option<Failure>,
}

impl Module {
    pub(super) fn new(policy: &WasmPolicy) -> Result<Self, String> {
        let (source, rests_until) = (Caller::new(&policy.from.url)?, Instant::now());
        Ok(Self {
            policy: policy.clone(),
            source,
            plugin: Arc::default(),
            rests_until,
            failure: None,
        })
    }

    pub(super) async fn call(&mut self, input: String) -> Result<Vec<u8>, Failure> {
        if let Some(failure) = self.failure.clone().filter(|_| Instant::now() < self.rests_until) {
            return Err(failure);
        }
        tokio::time::sleep_until(self.rests_until).await;
        let (mut started, mut output) = (Instant::now(), Ok(Vec::new()));
        if self.plugin.try_lock().ok_or_else(stuck)?.is_none() {
            let (bytes, policy) =
                (self.source.fetch(None, MODULE_LIMIT).await?, self.policy.clone());
            started = Instant::now();
            let compile = self.on_thread(COMPILE_LIMIT, move |slot| {
                check_hash(&bytes, &policy)?;
                *slot = Some(runtime::Plugin::compile(bytes, &policy)?);
                Ok(Vec::new())
            });
            output = compile.await;
        }
        if output.is_ok() {
            started = Instant::now();
            // The runtime's own limit ends a busy call; this one is for a call that sleeps.
            let call = self.on_thread(CALL_LIMIT * 2, move |slot| {
                slot.as_mut().ok_or_else(stuck)?.call(&input)
            });
            output = call.await;
        }
        self.rests_until = Instant::now() + started.elapsed() * REST;
        self.failure = output.as_ref().err().cloned();
        output
    }

    /// A thread of its own, since the program's exit would wait for one of the blocking pool.
    async fn on_thread(
        &self,
        limit: Duration,
        job: impl FnOnce(&mut Option<runtime::Plugin>) -> Result<Vec<u8>, Failure> + Send + 'static,
    ) -> Result<Vec<u8>, Failure> {
        let (plugin, (done, result)) = (Arc::clone(&self.plugin), oneshot::channel());
        let work = move || {
            let output = job(&mut plugin.lock());
            drop(done.send(output));
        };
        let thread = std::thread::Builder::new().name("wasm".to_owned()).stack_size(8 << 20);
        thread
            .spawn(work)
            .map_err(|error| Failure::Public(format!("cannot start a thread: {error}")))?;
        let output = tokio::time::timeout(limit, result).await.map_err(|_| stuck())?;
        output.map_err(|_| Failure::Public("the module's runtime crashed".to_owned()))?
    }
}

fn stuck() -> Failure {
    Failure::Public("the module ran too long, and has yet to return".to_owned())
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

#[cfg(feature = "wasm")]
mod runtime {
    use extism::{CompiledPlugin, Manifest, PluginBuilder, Wasm};
    use fleetnode_core::policy::WasmPolicy;
    use wasmtime::{Config, PoolingAllocationConfig};

    use super::{CALL_LIMIT, Failure};
    use crate::scaler::remote::review::REPLY_LIMIT;

    /// 64 MiB.
    const MEMORY_PAGES: u32 = 1024;
    const TABLE_ELEMENTS: usize = 100_000;
    /// Instructions. It ends a module's start function, which the time limit does not cover.
    const FUEL: u64 = 1_000_000_000;

    pub(super) struct Plugin {
        compiled: CompiledPlugin,
        function: String,
        /// Kept between calls, with its variables, until one fails.
        instance: Option<extism::Plugin>,
    }

    /// Extism's own limit leaves tables out, and all that a module takes while it is linked. Nothing
    /// can outgrow a pool.
    fn limits() -> Config {
        let bytes = u64::from(MEMORY_PAGES) << 16;
        let mut pool = PoolingAllocationConfig::new();
        // Extism's kernel, the module twice, and the heap of references.
        pool.total_memories(4).total_gc_heaps(1).max_memory_size(bytes as usize);
        pool.total_tables(12).max_tables_per_module(4).table_elements(TABLE_ELEMENTS);
        pool.total_core_instances(4).max_core_instance_size(8 << 20).total_stacks(1);
        let mut config = Config::new();
        config.allocation_strategy(pool).memory_reservation(bytes);
        config.wasm_threads(false).parallel_compilation(false);
        config
    }

    impl Plugin {
        pub(super) fn compile(bytes: Vec<u8>, policy: &WasmPolicy) -> Result<Self, Failure> {
            if !bytes.starts_with(b"\0asm") {
                return Err(Failure::Private(
                    "the download is not a WebAssembly module".to_owned(),
                ));
            }
            let manifest = Manifest::new([Wasm::data(bytes)])
                .with_config(policy.config.iter().flatten())
                .disallow_all_hosts()
                .with_memory_max(MEMORY_PAGES)
                .with_timeout(CALL_LIMIT);
            let builder = PluginBuilder::new(manifest).with_wasi(true).with_fuel_limit(FUEL);
            let compiled = builder
                .with_wasmtime_config(limits())
                .with_cache_disabled()
                .compile()
                .map_err(failed)?;
            Ok(Self { compiled, function: policy.function.clone(), instance: None })
        }

        pub(super) fn call(&mut self, input: &str) -> Result<Vec<u8>, Failure> {
            let start = || extism::Plugin::new_from_compiled(&self.compiled).map_err(failed);
            let mut instance = self.instance.take().map_or_else(start, Ok)?;
            let output: &[u8] = instance.call(&self.function, input).map_err(failed)?;
            if output.len() > REPLY_LIMIT {
                let limit = REPLY_LIMIT / 1024;
                return Err(Failure::Private(format!(
                    "the module answered with more than {limit} KiB"
                )));
            }
            let output = output.to_vec();
            self.instance = Some(instance);
            Ok(output)
        }
    }

    /// Extism tells its failures apart only by their text.
    fn failed(error: extism::Error) -> Failure {
        match error.root_cause().to_string() {
            cause if cause == "oom" || cause.contains("exceeds the limit") => {
                Failure::Public(format!(
                    "the module needs more than {} MiB, or {TABLE_ELEMENTS} elements in a table",
                    MEMORY_PAGES / 16
                ))
            }
            cause if cause == "timeout" || cause.contains("fuel") => {
                Failure::Public("the module ran too long".to_owned())
            }
            cause => Failure::Private(format!("the module failed: {cause:.1024}")),
        }
    }
}

#[cfg(not(feature = "wasm"))]
mod runtime {
    use super::Failure;

    pub(super) enum Plugin {}

    impl Plugin {
        pub(super) fn compile(_: Vec<u8>, _: &super::WasmPolicy) -> Result<Self, Failure> {
            Err(Failure::Public("this build of fleetnode lacks the `wasm` feature".to_owned()))
        }

        pub(super) fn call(&mut self, _: &str) -> Result<Vec<u8>, Failure> {
            match *self {}
        }
    }
}

#[cfg(test)]
#[cfg(feature = "wasm")]
mod tests {
    use serde_json::json;

    use super::*;

    /// A module that is compiled already, so that its address is never called.
    fn module(body: &str) -> Result<Module, Failure> {
        let policy = json!({"from": {"url": {"url": "http://unused.invalid/"}}});
        let module = Module::new(&serde_json::from_value(policy).unwrap()).unwrap();
        let bytes = wat::parse_str(format!("(module {body})")).unwrap();
        *module.plugin.lock() = Some(runtime::Plugin::compile(bytes, &module.policy)?);
        Ok(module)
    }

    #[tokio::test]
    async fn tables_and_memories_stay_within_their_bounds() {
        // Each traps if it was refused what it asked for.
        let refused =
            |grow: &str| format!("(if (i32.lt_s {grow} (i32.const 0)) (then unreachable))");
        let table = |by: u32| refused(&format!("(table.grow (ref.null func) (i32.const {by}))"));
        let memory = |by: u32| refused(&format!("(memory.grow (i32.const {by}))"));
        for (in_start, in_call, fits) in [
            (table(40_000), table(40_000), true),
            (String::new(), table(100_001), false),
            (table(100_001), String::new(), false),
            (memory(100), memory(100), true),
            (memory(1024), String::new(), false),
            (memory(600), memory(600), false),
        ] {
            let body = format!(
                r#"(table 0 funcref) (memory 1) (func $start {in_start}) (start $start)
                (func (export "scale") {in_call})"#
            );
            let output = module(&body).unwrap().call(String::new()).await;
            assert_eq!(output.is_ok(), fits, "{body}: {output:?}");
        }
        for body in ["(table 100001 funcref)", "(memory 1025)", "(memory 1) (memory 1)"] {
            assert!(module(body).is_err(), "{body}");
        }
    }

    #[tokio::test]
    async fn a_module_that_failed_is_not_run_again_before_it_has_rested() {
        let mut module = module(r#"(func (export "scale") (loop $ever (br $ever)))"#).unwrap();
        let too_long = Err(Failure::Public("the module ran too long".to_owned()));
        assert_eq!(module.call(String::new()).await, too_long);
        let rests_until = module.rests_until;
        assert_eq!(module.call(String::new()).await, too_long);
        assert_eq!(module.rests_until, rests_until, "it ran again");

        module.rests_until = Instant::now();
        assert_eq!(module.call(String::new()).await, too_long);
        assert!(module.rests_until > Instant::now());
    }
}
