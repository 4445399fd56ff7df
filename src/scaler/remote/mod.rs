//! Policies that ask someone else for the count: a webhook, or a Wasm module.

mod endpoint;
mod review;
mod tls;
#[cfg(feature = "wasm")]
mod wasm;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use endpoint::Caller;
pub(super) use endpoint::check;
pub(crate) use endpoint::refuse_policies;
use fleetnode_core::policy::Remote;
use kube::api::ObjectMeta;
use serde_json::Value;
#[cfg(feature = "wasm")]
pub(crate) use wasm::serve_if_wasm_process;

use super::record::Identity;

/// Why there is no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Failure {
    /// Fit for the status and for Events.
    Public(String),
    /// Made from a reply's code or body, so only for the log. The reply may come from a server
    /// that the FleetScaler's author could not read otherwise.
    Private(String),
}

enum Source {
    Webhook(Caller),
    #[cfg(feature = "wasm")]
    Wasm(Box<wasm::Module>),
}

/// The webhook clients and modules of one generation by entry, each with what was last logged of it.
#[derive(Default)]
pub(super) struct Remotes(HashMap<String, (Source, String)>);

impl Remotes {
    /// The count that an entry wants for a target with this `status`; none for no change.
    pub(super) async fn ask(
        &mut self,
        scaler: &Identity,
        (entry, remote): (&str, &Remote),
        target: &ObjectMeta,
        status: &Value,
    ) -> Result<Option<u32>, String> {
        let (source, logged) = match self.0.entry(entry.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let source = match remote {
                    Remote::Webhook(endpoint) => Source::Webhook(Caller::new(endpoint)?),
                    #[cfg(feature = "wasm")]
                    Remote::Wasm(policy) => Source::Wasm(Box::new(wasm::Module::new(policy)?)),
                    #[cfg(not(feature = "wasm"))]
                    Remote::Wasm(_) => {
                        return Err("this build of fleetnode lacks the `wasm` feature".to_owned());
                    }
                };
                slot.insert((source, String::new()))
            }
        };
        let question = review::question(target, status);
        let reply = match source {
            Source::Webhook(caller) => caller.fetch(Some(&question), review::REPLY_LIMIT).await,
            #[cfg(feature = "wasm")]
            Source::Wasm(module) => module.call(question.to_string()).await,
        };
        match reply
            .and_then(|reply| review::answer(&reply).map_err(|it| Failure::Private(it.into())))
        {
            Ok(count) => {
                logged.clear();
                Ok(count)
            }
            Err(Failure::Public(cause)) => Err(cause),
            Err(Failure::Private(cause)) => {
                if *logged != cause {
                    tracing::warn!(%scaler, entry, cause, "a policy got no usable answer");
                    *logged = cause;
                }
                Err("there is no usable answer; fleetnode's log has the cause".to_owned())
            }
        }
    }
}
