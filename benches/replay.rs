//! Speed of `simulate`.

fn main() {}
