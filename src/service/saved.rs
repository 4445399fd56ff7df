//! Keeps what was learned in the cluster: the forecast, boot times, and each group's last real node.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fleetnode_core::cloud::{Group, GroupName};
use fleetnode_core::cluster::{Cluster, NodeShape};
use fleetnode_core::forecast::Learned;
use fleetnode_core::planner::Plan;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Planning, Tuning};
use crate::executor::Records;
use crate::kubernetes::store::Store;

const TOPIC: &str = "learned";
const VERSION: u32 = 1;

/// A ConfigMap holds 1 MiB. The forecast bounds its own part to well under this.
const MAX_STORED: usize = 900_000;
const MAX_UNPACKED: u64 = 16 << 20;

/// The stored document, which is gzipped JSON.
#[derive(Serialize, Deserialize)]
struct Document {
    version: u32,
    forecast: Box<RawValue>,
    nodes: BTreeMap<GroupName, Arc<NodeShape>>,
}

pub(super) fn encode(planning: &Planning) -> std::io::Result<Vec<u8>> {
    let forecast = serde_json::from_slice(&planning.learned.encode())?;
    let mut document = Document { version: VERSION, forecast, nodes: planning.memory.real_nodes() };
    loop {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(&serde_json::to_vec(&document)?)?;
        let packed = gzip.finish()?;
        if packed.len() <= MAX_STORED || document.nodes.is_empty() {
            return Ok(packed);
        }
        document.nodes.clear();
    }
}

fn decode(packed: &[u8], planning: &mut Planning) -> Result<(), Box<dyn std::error::Error>> {
    let mut json = Vec::new();
    GzDecoder::new(packed).take(MAX_UNPACKED).read_to_end(&mut json)?;
    let document: Document = serde_json::from_slice(&json)?;
    if document.version != VERSION {
        return Err(format!("it has version {}, not {VERSION}", document.version).into());
    }
    planning.learned = Learned::decode(document.forecast.get().as_bytes())?;
    planning.memory.restore_real_nodes(document.nodes);
    Ok(())
}

/// Starts from what is stored. Whatever is wrong with that is said, and never fatal.
/// False if it may be there and could not be read for the moment, so that it must not be replaced.
pub(super) async fn restore(store: &Store, planning: &mut Planning) -> bool {
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_jitter();
    let loaded = (|| store.load(TOPIC)).retry(backoff).when(|error| error.transient).await;
    let place = store.describe(TOPIC);
    match loaded.map(|packed| packed.map(|packed| decode(&packed, planning))) {
        Ok(Some(Ok(()))) => tracing::info!("restored what was learned from {place}"),
        Ok(Some(Err(cause))) => tracing::warn!("{place} is unreadable ({cause}); learning again"),
        Ok(None) => tracing::info!("{place} does not exist; learning from the start"),
        Err(error) if error.transient => {
            tracing::warn!("{error}; going on without what was learned for now");
            return false;
        }
        Err(error) => tracing::warn!("{error}; learning from the start"),
    }
    true
}

/// Takes the last leader's boot times: a standby sees launches late, and so times them too short.
pub(super) async fn adopt_boot_times(store: &Store, planning: &mut Planning) {
    let mut stored = Planning::new(Tuning::default());
    if let Ok(Some(packed)) = store.load(TOPIC).await
        && decode(&packed, &mut stored).is_ok()
    {
        planning.learned.adopt_boot_times(stored.learned);
    }
}

pub(super) async fn save(store: Store, packed: Vec<u8>) -> Option<Vec<u8>> {
    let saved = store.save(TOPIC, packed.clone()).await;
    saved
        .inspect_err(|error| tracing::warn!("{error}; a restart would lose what was learned"))
        .ok()?;
    Some(packed)
}

/// The plan that `run` would make now, with what it has stored in the cluster if `store` is given.
pub(crate) async fn plan_once(
    cluster: Cluster,
    mut groups: Vec<Arc<Group>>,
    tuning: Tuning,
    store: Option<&Store>,
    at: Timestamp,
) -> Plan {
    let mut planning = Planning::new(tuning);
    if let Some(store) = store {
        restore(store, &mut planning).await;
        if let Ok(Some(records)) = Records::load(store).await {
            groups = groups.into_iter().map(|group| records.restore_tags(group)).collect();
        }
    }
    Plan::clone(&planning.plan(cluster, groups, at).plan)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(json: &[u8]) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(json).unwrap();
        gzip.finish().unwrap()
    }

    #[test]
    fn version_1_stays_readable() {
        let stored = br#"{"version":1,"forecast":{"version":1,"groups":[],"fleets":[]},"nodes":{"games":{
            "labels":{"pool":"games"},"taints":[{"key":"games","value":"","effect":"NoSchedule"}],
            "capacity":{"cpu":4000,"memory":17179869184,"pods":58,"other":[]},
            "allocatable":{"cpu":3920,"memory":16106127360,"pods":58,"other":[["nvidia.com/gpu",1]]}}}}"#;
        let [mut first, mut second] = [(); 2].map(|()| Planning::new(Tuning::default()));
        decode(&packed(stored), &mut first).unwrap();
        decode(&encode(&first).unwrap(), &mut second).unwrap();
        let node = &second.memory.real_nodes()["games"];
        assert_eq!((node.allocatable.cpu, node.allocatable.get("nvidia.com/gpu")), (3920, 1));
        assert_eq!((node.labels["pool"].as_str(), node.taints.len()), ("games", 1));
    }

    #[test]
    fn what_cannot_be_read_is_an_error() {
        let later = packed(br#"{"version":2,"forecast":{},"nodes":{}}"#);
        let endless = packed(&vec![b' '; MAX_UNPACKED as usize + 1]);
        for stored in [&b""[..], b"junk", &later, &endless] {
            assert!(decode(stored, &mut Planning::new(Tuning::default())).is_err());
        }
    }
}
