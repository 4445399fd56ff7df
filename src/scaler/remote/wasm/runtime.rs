//! Compiles and calls an Extism plugin, within the limits that its runtime can keep.

use extism::{CompiledPlugin, Manifest, PluginBuilder, Wasm};
use fleetnode_core::policy::WasmPolicy;
use wasmtime::{Config, PoolingAllocationConfig};

use super::{CALL_LIMIT, Failure, too_long};
use crate::scaler::remote::review::REPLY_LIMIT;

/// 64 MiB.
const MEMORY_PAGES: u32 = 1024;
const TABLE_ELEMENTS: usize = 100_000;
/// Instructions. It ends a module's start function, which Extism's timer does not cover, at less
/// cost than the end of its process.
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
            return Err(Failure::Private("the download is not a WebAssembly module".to_owned()));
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

    pub(super) fn call(&mut self, input: &[u8]) -> Result<Vec<u8>, Failure> {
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
        cause if cause == "oom" || cause.contains("exceeds the limit") => Failure::Public(format!(
            "the module needs more than {} MiB, or {TABLE_ELEMENTS} elements in a table",
            MEMORY_PAGES / 16
        )),
        cause if cause == "timeout" || cause.contains("fuel") => too_long(),
        cause => Failure::Private(format!("the module failed: {cause:.1024}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(body: &str) -> Result<Plugin, Failure> {
        let policy = serde_json::json!({"from": {"url": {"url": "http://unused.invalid/"}}});
        let bytes = wat::parse_str(format!("(module {body})")).unwrap();
        Plugin::compile(bytes, &serde_json::from_value(policy).unwrap())
    }

    #[test]
    fn tables_and_memories_stay_within_their_bounds() {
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
            let output = module(&body).unwrap().call(b"");
            assert_eq!(output.is_ok(), fits, "{body}: {output:?}");
        }
        for body in ["(table 100001 funcref)", "(memory 1025)", "(memory 1) (memory 1)"] {
            assert!(module(body).is_err(), "{body}");
        }
    }
}
