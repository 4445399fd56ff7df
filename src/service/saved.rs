//! Keeps the cycle's state in the ConfigMap `NAME-learned`, as gzipped JSON.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use fleetnode_core::cycle::State;
use fleetnode_core::gate::Permit;
use fleetnode_core::planner::{Plan, Settings};
use jiff::Timestamp;

use super::Planning;
use crate::executor::Records;
use crate::kubernetes::store::Store;

const TOPIC: &str = "learned";

/// A ConfigMap holds 1 MiB. The forecast bounds its own part to well under this.
const MAX_STORED: usize = 900_000;
const MAX_UNPACKED: u64 = 16 << 20;

pub(super) fn encode(planning: &Planning) -> std::io::Result<Vec<u8>> {
    let packed = pack(&planning.state.encode(true)?)?;
    if packed.len() <= MAX_STORED { Ok(packed) } else { pack(&planning.state.encode(false)?) }
}

fn pack(json: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(json)?;
    gzip.finish()
}

fn unpack(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut json = Vec::new();
    GzDecoder::new(packed).take(MAX_UNPACKED).read_to_end(&mut json)?;
    Ok(json)
}

fn decode(packed: &[u8], state: &mut State) -> Result<(), Box<dyn std::error::Error>> {
    Ok(state.restore(&unpack(packed)?)?)
}

/// Starts from what is stored. Whatever is wrong with that is said, and never fatal.
/// False if it may be there and could not be read for the moment, so that it must not be replaced.
pub(super) async fn restore(store: &Store, planning: &mut Planning) -> bool {
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_jitter();
    let loaded = (|| store.load(TOPIC)).retry(backoff).when(|error| error.is_transient()).await;
    let place = store.describe(TOPIC);
    match loaded.map(|packed| packed.map(|packed| decode(&packed, &mut planning.state))) {
        Ok(Some(Ok(()))) => tracing::info!("restored what was learned from {place}"),
        Ok(Some(Err(cause))) => tracing::warn!("{place} is unreadable ({cause}); learning again"),
        Ok(None) => tracing::info!("{place} does not exist; learning from the start"),
        Err(error) if error.is_transient() => {
            tracing::warn!("{error}; going on without what was learned for now");
            return false;
        }
        Err(error) => tracing::warn!("{error}; learning from the start"),
    }
    true
}

/// Takes the last leader's boot times: a standby sees launches late, and so times them too short.
pub(super) async fn adopt_boot_times(store: &Store, planning: &mut Planning) {
    let mut stored = State::default();
    if let Ok(Some(packed)) = store.load(TOPIC).await
        && decode(&packed, &mut stored).is_ok()
    {
        planning.state.adopt_boot_times(stored);
    }
}

pub(super) async fn save(permit: &Permit, store: Store, packed: Vec<u8>) -> Option<Vec<u8>> {
    let saved = store.save(permit, TOPIC, packed.clone()).await;
    saved
        .inspect_err(|error| tracing::warn!("{error}; a restart would lose what was learned"))
        .ok()?;
    Some(packed)
}

/// The plan that `run` would make now, with what it has stored in the cluster if `store` is given.
pub(crate) async fn plan_once(
    cluster: Cluster,
    mut groups: Vec<Arc<Group>>,
    settings: Settings,
    store: Option<&Store>,
    at: Timestamp,
) -> Plan {
    let mut planning = Planning::new(Settings { count_retirable: true, ..settings });
    if let Some(store) = store {
        restore(store, &mut planning).await;
        if let Ok(Some(records)) = Records::load(store).await {
            groups = groups.into_iter().map(|group| records.restore_tags(group)).collect();
        }
    }
    planning.plan(cluster, groups, at).explained()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::Value;

    use super::*;

    fn assert_opens_whole(packed: &[u8]) {
        let mut planning = Planning::new(Settings::default());
        decode(packed, &mut planning.state).unwrap();
        let json = |packed| serde_json::from_slice::<Value>(&unpack(packed).unwrap()).unwrap();
        assert_eq!(json(&encode(&planning).unwrap()), json(packed));
    }

    #[test]
    fn version_1_opens_whole() {
        let stored = br#"{"version":1,"forecast":{"version":1,"groups":[],"fleets":[]},"nodes":{"games":{
            "labels":{"pool":"games"},"taints":[{"key":"games","value":"","effect":"NoSchedule"}],
            "capacity":{"cpu":4000,"memory":17179869184,"pods":58,"other":[]},
            "allocatable":{"cpu":3920,"memory":16106127360,"pods":58,"other":[["nvidia.com/gpu",1]]}}}}"#;
        assert_opens_whole(&pack(stored).unwrap());

        // The first release's own ConfigMap, where the test data is at hand.
        if let Some(data) = std::env::var_os("FLEETNODE_TEST_DATA") {
            let text = std::fs::read(std::path::Path::new(&data).join("released/d39d340.json"));
            let mut released: Value = serde_json::from_slice(&text.unwrap()).unwrap();
            let maps: Vec<ConfigMap> =
                serde_json::from_value(released["configMaps"].take()).unwrap();
            let learned = maps.into_iter().find_map(|map| map.binary_data).unwrap();
            assert_opens_whole(&learned["document.bin"].0);
        }
    }

    #[test]
    fn what_cannot_be_read_is_an_error() {
        let later = pack(br#"{"version":2,"forecast":{},"nodes":{}}"#).unwrap();
        let endless = pack(&vec![b' '; MAX_UNPACKED as usize + 1]).unwrap();
        for stored in [&b""[..], b"junk", &later, &endless] {
            assert!(decode(stored, &mut State::default()).is_err());
        }
    }
}
