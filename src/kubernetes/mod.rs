//! The cluster's objects, kept slim in memory and in step with the API server.

pub(crate) mod api;
mod cache;
pub(crate) mod changes;
mod connect;
mod health;
mod intern;
pub(crate) mod json;
mod kinds;
mod kubeconfig;
mod labels;
pub(crate) mod leader;
mod list;
mod lookup;
pub(crate) mod manifests;
mod objects;
mod revisions;
mod shapes;
pub(crate) mod slim;
pub(crate) mod store;
mod table;
pub(crate) mod tunnel;
mod watcher;

pub(crate) use cache::Cache;
pub(crate) use connect::{ClusterFlags, connect};
pub(crate) use intern::{Name, pod_shape};
pub(crate) use json::Share;
pub(crate) use kinds::{Kind, Origin, PREPULL_LABEL, built_in};
pub(crate) use labels::{Fingerprints, LabelSet, Selector, SelectorIndex};
pub(crate) use lookup::{Lookup, Versions};
pub(crate) use objects::{Objects, title};
pub(crate) use revisions::{Outdated, Revisions, outdated};
pub(crate) use shapes::{Samples, Shapes, Template};
pub(crate) use table::{Key, Scales, Slim};
