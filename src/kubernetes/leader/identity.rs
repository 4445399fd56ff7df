//! A process's name in the Lease, and proof that an earlier holder is dead.
//!
//! On Linux a candidate holds an abstract socket named after itself, which the kernel frees only
//! when the process ends. A restarted container shares its pod's network namespace, so it can tell
//! a dead predecessor from a suspended one, and need not wait for the Lease to expire.

use std::os::unix::net::UnixDatagram;

use sha2::{Digest, Sha256};

pub(super) struct Identity {
    /// `HOST_NAMESPACE_UUID`.
    pub(super) name: String,
    /// `HOST_NAMESPACE_`, which processes that see the same sockets share, and this one's socket.
    presence: Option<(String, UnixDatagram)>,
}

impl Identity {
    pub(super) fn new() -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "fleetnode".to_owned());
        let id = uuid::Uuid::new_v4().to_string();
        let presence = network_namespace().map(|place| format!("{host}_{place}_")).zip(bind(&id));
        let name = match &presence {
            Some((prefix, _)) => format!("{prefix}{id}"),
            None => format!("{host}_{id}"),
        };
        Self { name, presence }
    }

    /// Whether the process of this name has certainly ended.
    pub(super) fn outlived(&self, holder: &str) -> bool {
        let id = self.presence.as_ref().and_then(|(prefix, _)| holder.strip_prefix(prefix));
        id.and_then(bind).is_some()
    }
}

/// A name for this network namespace that no other machine or boot shares.
fn network_namespace() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/net").ok()?;
    let digest = Sha256::digest(format!("{boot}{}", namespace.display()));
    Some(digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect())
}

#[cfg(target_os = "linux")]
fn bind(id: &str) -> Option<UnixDatagram> {
    use std::os::linux::net::SocketAddrExt;
    let address = std::os::unix::net::SocketAddr::from_abstract_name(format!("fleetnode/{id}"));
    UnixDatagram::bind_addr(&address.ok()?).ok()
}

#[cfg(not(target_os = "linux"))]
fn bind(_: &str) -> Option<UnixDatagram> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_a_dead_process_of_the_same_network_namespace_is_outlived() {
        let (first, second) = (Identity::new(), Identity::new());
        let name = first.name.clone();
        assert!(!second.outlived(&name));
        drop(first);
        assert!(second.outlived(&name));
        assert!(!second.outlived(&format!("elsewhere-{name}")));
    }
}
