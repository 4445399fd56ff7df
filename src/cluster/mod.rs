//! Watches of the cluster, kept slim in memory.
