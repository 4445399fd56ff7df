//! Each kind of fleet, turned into `Demand`.
