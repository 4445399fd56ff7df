//! What a pod's persistent volumes ask of its node.

use std::sync::{Arc, LazyLock};

use fleetnode_core::pod::PodShape;

use crate::kubernetes::intern::Name;
use crate::kubernetes::objects::Objects;
use crate::kubernetes::slim::{
    PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeSource,
};

static UNKNOWN: LazyLock<Arc<PodShape>> = LazyLock::new(|| {
    let note = "a persistent volume that is not found, and that no known StorageClass would make";
    Arc::new(PodShape { unmodelled: vec![note.to_owned()], ..PodShape::default() })
});

pub(super) struct Volumes<'a> {
    objects: &'a Objects,
    default_class: Option<&'a Arc<StorageClass>>,
}

impl<'a> Volumes<'a> {
    pub(super) fn new(objects: &'a Objects) -> Self {
        let marked = objects.all::<StorageClass>().iter().filter(|class| class.default.is_some());
        Self { objects, default_class: marked.max_by_key(|class| &class.default) }
    }

    /// What the volume adds to the shape of its pod.
    pub(super) fn needs(&self, namespace: &Name, source: &VolumeSource) -> &'a Arc<PodShape> {
        let known = match source {
            VolumeSource::Claim(name) => self.claimed(namespace, name),
            VolumeSource::Class(class) => self.made_by(class.as_ref()),
        };
        known.unwrap_or(&UNKNOWN)
    }

    fn claimed(&self, namespace: &Name, name: &Name) -> Option<&'a Arc<PodShape>> {
        let claim = self.objects.all::<PersistentVolumeClaim>().get(namespace, name)?;
        match claim.volume_name.as_ref().filter(|name| !name.is_empty()) {
            Some(name) => {
                Some(&self.objects.all::<PersistentVolume>().get(&Name::default(), name)?.0)
            }
            None => self.made_by(claim.storage_class_name.as_ref()),
        }
    }

    fn made_by(&self, class: Option<&Name>) -> Option<&'a Arc<PodShape>> {
        let named = |name| self.objects.all::<StorageClass>().get(&Name::default(), name);
        class.map_or(self.default_class, named)?.needs.as_ref()
    }
}

/// Adds a volume's needs to its pod's.
pub(super) fn mount(pod: &mut PodShape, needs: &PodShape) {
    for claim in &needs.claims {
        match pod.claims.iter_mut().find(|own| own.name == claim.name) {
            Some(own) => own.takes = own.takes.saturating_add(claim.takes),
            None => pod.claims.push(claim.clone()),
        }
    }
    super::next_pod::extend_unique(&mut pod.volume_affinity, &needs.volume_affinity);
    super::next_pod::extend_unique(&mut pod.unmodelled, &needs.unmodelled);
}
