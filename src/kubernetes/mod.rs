//! The cluster's objects, kept slim in memory and in step with the API server.

mod api;
mod busy;
mod connect;
mod health;
mod intern;
mod json;
mod kinds;
mod kubeconfig;
mod labels;
pub(crate) mod leader;
pub(crate) mod manifests;
mod objects;
mod revisions;
mod servers;
pub(crate) mod slim;
pub(crate) mod store;
mod table;
mod watcher;
mod watches;

pub(crate) use connect::{ClusterFlags, connect};
pub(crate) use intern::{Name, pod_shape};
pub(crate) use json::Share;
pub(crate) use kinds::Kind;
pub(crate) use labels::{LabelSet, Selector, SelectorIndex};
pub(crate) use objects::{Objects, title};
pub(crate) use revisions::Revisions;
pub(crate) use servers::Servers;
pub(crate) use table::Key;
pub(crate) use watches::Watches;
