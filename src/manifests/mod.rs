//! Manifests read from files, in place of a cluster.
