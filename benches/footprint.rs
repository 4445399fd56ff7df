//! Memory and idle CPU on a large cluster.

fn main() {}
