//! Writes by FleetScalers in a steady state.

fn main() {}
