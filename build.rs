//! Generates the gRPC server and client, with no need for `protoc`.

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    // Tests that need the real test data are reported as ignored without it.
    println!("cargo::rerun-if-env-changed=FLEETNODE_TEST_DATA");
    println!("cargo::rustc-check-cfg=cfg(test_data)");
    if std::env::var_os("FLEETNODE_TEST_DATA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=test_data");
    }

    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_file("externalgrpc.proto")?;

    // Reflection serves these descriptors.
    let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("externalgrpc.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;

    // Sorted maps make equal replies equal byte for byte.
    tonic_prost_build::configure().btree_map(".").compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
