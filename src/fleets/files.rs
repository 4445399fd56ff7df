//! The fleets of some manifests, for `plan -f`.

use std::path::PathBuf;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::draft::{Context, Decisions};
use super::{WATCHED, scalers};
use crate::failure::Failure;
use crate::kubernetes::manifests::{self, Check, Files};
use crate::kubernetes::{Samples, title};

pub(crate) struct Manifests(Files);

impl Manifests {
    /// Reads files, folders and `-`. The first fault is an error that names its file and field.
    pub(crate) fn read(paths: &[PathBuf]) -> Result<Self, Failure> {
        manifests::load(paths).and_then(Self::parse).map_err(Failure::Input)
    }

    /// From each file's name and bytes.
    pub(super) fn parse(files: Vec<(String, Vec<u8>)>) -> Result<Self, String> {
        let check: Check =
            |objects, kind, key| scalers().try_for_each(|scaler| scaler.check(objects, kind, key));
        Files::parse(files, &WATCHED, check).map(Self)
    }

    /// The cluster at `now`, once its scalers have had their say.
    pub(crate) fn cluster(&self, groups: &[Arc<Group>], now: Timestamp) -> Cluster {
        let context = Context {
            groups,
            now,
            decisions: &Decisions::default(),
            samples: &Samples::default(),
            from_files: true,
        };
        let mut cluster = super::cluster(&self.0.objects, &context);
        cluster.problems.extend(self.0.warnings.iter().cloned());
        cluster.problems.extend(self.unfollowed(&cluster));
        if cluster.fleets.is_empty() {
            cluster.problems.push("the files hold no fleet to follow".to_owned());
        }
        cluster
    }

    /// A line for each workload that no node is bought for, with the way to opt in.
    fn unfollowed(&self, cluster: &Cluster) -> Vec<String> {
        let fleets = cluster.fleets.iter().map(|demand| &demand.fleet);
        let followed: FxHashSet<_> =
            fleets.map(|it| (&*it.kind, &*it.namespace, &*it.name)).collect();
        let mut lines = Vec::new();
        for ((kind, key), group) in &self.0.workloads {
            if followed.contains(&(&**kind, &*key.0, &*key.1)) {
                continue;
            }
            let is_read = WATCHED.iter().any(|it| it.is(group, kind) && !it.wraps_pod);
            let remedy = match is_read && kind != "ReplicaSet" {
                true => "give it the annotation fleetnode.dev/follow: \"true\"",
                false => "if it has /scale, point an HPA, a ScaledObject or a FleetScaler at it",
            };
            lines.push(format!("{} is not followed; to opt in, {remedy}", title(kind, key)));
        }
        lines
    }
}
