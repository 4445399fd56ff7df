//! The fleets of some manifests, for `plan -f`.

use std::path::PathBuf;
use std::sync::Arc;

use fleetnode_core::cloud::Group;
use fleetnode_core::cluster::Cluster;
use jiff::Timestamp;

use super::draft::{Context, Decisions};
use super::{WATCHED, scalers};
use crate::failure::Failure;
use crate::kubernetes::Samples;
use crate::kubernetes::manifests::{self, Check, Files};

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
        if cluster.fleets.is_empty() {
            let remedy = "a plain Deployment needs the annotation fleetnode.dev/follow: \"true\"";
            cluster.problems.push(format!("the files hold no fleet to follow; {remedy}"));
        }
        cluster
    }
}
