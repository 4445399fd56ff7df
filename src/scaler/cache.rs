//! A watched kind whose objects the controller needs whole.

use std::future::ready;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{Config, Event};
use kube::runtime::{WatchStreamExt, watcher};
use tokio::sync::watch;

pub(super) struct Cache {
    pub(super) resource: ApiResource,
    pub(super) store: Store<DynamicObject>,
    /// Whether a list has succeeded; none before the first answer.
    listed: watch::Receiver<Option<bool>>,
}

/// The objects that came, went or changed in more than their status. Polling it fills the cache.
pub(super) type Changes = BoxStream<'static, DynamicObject>;

impl Cache {
    /// Watches the objects that this label selector matches.
    pub(super) fn new(
        client: &kube::Client,
        resource: ApiResource,
        labels: &str,
    ) -> (Self, Changes) {
        let (mut writer, (answered, listed)) =
            (Writer::new(resource.clone()), watch::channel(None));
        let cache = Self { resource: resource.clone(), store: writer.as_reader(), listed };
        let api = kube::Api::<DynamicObject>::all_with(client.clone(), &resource);
        let events = watcher(api, Config::default().labels(labels)).default_backoff();
        let events = events.modify(|object| object.metadata.managed_fields = None);
        let (store, kind, mut failures) = (cache.store.clone(), resource.kind.clone(), 0_u32);
        let events = events.filter_map(move |event| {
            match &event {
                Ok(Event::Init | Event::InitApply(_)) => {}
                Ok(_) => {
                    failures = 0;
                }
                // One failure is routine: a watch expires, or a CRD is listed before it is served.
                Err(error) => {
                    failures = failures.saturating_add(1);
                    if failures == 2 {
                        tracing::warn!(kind, %error, "the FleetScaler controller cannot watch");
                    }
                }
            }
            ready((event.is_ok() || failures == 2).then(|| event.ok()))
        });
        let changes = events.flat_map(move |event| {
            let Some(event) = event else {
                answered.send_modify(|listed| *listed = listed.or(Some(false)));
                return stream::iter(Vec::new());
            };
            let mut changed = match &event {
                Event::Apply(new) => {
                    let old = store.get(&ObjectRef::from_obj_with(new, resource.clone()));
                    Vec::from_iter(old.is_none_or(|old| differs(&old, new)).then(|| new.clone()))
                }
                Event::Delete(old) => vec![old.clone()],
                Event::InitDone => all(&store),
                Event::Init | Event::InitApply(_) => Vec::new(),
            };
            writer.apply_watcher_event(&event);
            if matches!(event, Event::InitDone) {
                changed.extend(all(&store));
                answered.send_replace(Some(true));
            }
            stream::iter(changed)
        });
        (cache, changes.boxed())
    }

    /// Waits for the first list, and says whether it succeeded.
    pub(super) async fn loaded(&self) -> bool {
        self.listed.clone().wait_for(Option::is_some).await.is_ok_and(|it| *it == Some(true))
    }

    pub(super) fn reference(&self, namespace: &str, name: &str) -> ObjectRef<DynamicObject> {
        ObjectRef::new_with(name, self.resource.clone()).within(namespace)
    }

    pub(super) fn get(&self, namespace: &str, name: &str) -> Option<Arc<DynamicObject>> {
        self.store.get(&self.reference(namespace, name))
    }
}

fn all(store: &Store<DynamicObject>) -> Vec<DynamicObject> {
    store.state().into_iter().map(Arc::unwrap_or_clone).collect()
}

/// An HPA has no generation, so the spec itself is compared.
fn differs(old: &DynamicObject, new: &DynamicObject) -> bool {
    let (a, b) = (&old.metadata, &new.metadata);
    (&a.uid, a.generation, &a.labels, &a.annotations, &a.owner_references, &old.data["spec"])
        != (&b.uid, b.generation, &b.labels, &b.annotations, &b.owner_references, &new.data["spec"])
}
