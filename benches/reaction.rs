//! Time from a Fleet update to SetDesiredCapacity.

fn main() {}
