//! Each kind of fleet, from a cluster and from files.
