//! Latency of the gRPC calls that read.

fn main() {}
