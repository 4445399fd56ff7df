//! Reads the launch settings, images, instance types and managed node groups that groups share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fleetnode_core::cloud::{CloudError, InstanceId};
use tokio::time::Instant;

use super::cache::{Cache, RETRY};
use super::tags::node_group_id;
use super::{Hardware, Launch};
use crate::api::{
    Api, Asg, Choice, Image, Kind, Machine, NodeGroup, NodeGroupId, SSM, Settings, Source,
    TypeQuery,
};

/// From this many templates on, listing all of the account's takes fewer calls.
const MANY_TEMPLATES: usize = 8;

#[derive(Default)]
pub(crate) struct Catalog {
    settings: Cache<Source, Settings>,
    images: Cache<String, Image>,
    /// By the text of [`TypeQuery`], whose floats keep it from being a key.
    matches: Cache<String, Vec<String>>,
    machines: Cache<String, Machine>,
    node_groups: Cache<NodeGroupId, NodeGroup>,
    /// The region's, so there is one key.
    zone_ids: Cache<(), BTreeMap<String, String>>,
    instance_images: Cache<InstanceId, (InstanceId, String)>,
    eks_silent_since: Option<Instant>,
}

impl Catalog {
    /// Makes the next [`fill`](Self::fill) read everything again, and forgets what the last
    /// regeneration has left unused. Each answer serves until a new one has come.
    pub(crate) fn expire(&mut self) {
        self.settings.expire();
        self.images.expire();
        self.zone_ids.expire();
        self.matches.expire();
        self.machines.expire();
        self.node_groups.expire();
        self.instance_images.expire();
    }

    /// Makes the next `fill` read again what these sources stand for now, if that can change and
    /// was read longer ago than `age`.
    pub(crate) fn expire_aliases(&mut self, age: Duration, chosen: impl Fn(&Source) -> bool) {
        self.settings.expire_where(age, |source, it| chosen(source) && is_alias(source, it));
    }

    /// Whether what a source stands for cannot change, or was read since this time.
    pub(crate) fn is_settled(&self, source: &Source, since: Instant) -> bool {
        self.settings(source).is_none_or(|settings| !is_alias(source, settings))
            || self.settings.was_read_since(source, since)
    }

    pub(crate) fn settings(&self, source: &Source) -> Option<&Settings> {
        self.settings.get(source).ok()
    }

    pub(crate) fn instance_image(&self, id: &InstanceId) -> Option<&str> {
        self.instance_images.get(id).ok().map(|(_, image)| image.as_str())
    }

    /// An instance whose image cannot be read passes for current, so a failure is no error.
    pub(crate) async fn fill_instance_images(&mut self, api: &dyn Api, ids: Vec<InstanceId>) {
        let read = |ids: Vec<InstanceId>| async move { api.instance_images(&ids).await };
        let _ =
            self.instance_images.load_together(ids.into_iter(), read, |id, it| it.0 == *id).await;
    }

    /// Reads what these groups need and it lacks. The error is a passing one that left gaps.
    pub(crate) async fn fill(&mut self, api: &dyn Api, groups: &[Asg]) -> Result<(), CloudError> {
        let choices: Vec<_> = groups.iter().flat_map(|asg| &asg.choices).collect();
        let hardware = self.fill_hardware(api, &choices).await;
        let zoned = groups.iter().filter(|asg| !asg.choices.is_empty());
        let due = self.zone_ids.due(zoned.map(drop));
        let zones = self.zone_ids.load(due, |()| api.zone_ids()).await;
        hardware.and(zones).and(self.fill_node_groups(api, groups).await)
    }

    async fn fill_node_groups(&mut self, api: &dyn Api, groups: &[Asg]) -> Result<(), CloudError> {
        let ids = groups.iter().filter_map(|asg| node_group_id(&asg.group.tags));
        let mut due = self.node_groups.due(ids);
        // A private cluster may have no way to EKS at all, which is as lasting as a denial.
        let given_up = self.eks_silent_since.is_some_and(|since| since.elapsed() >= RETRY);
        let answered = &AtomicBool::new(false);
        let read = |id| async move {
            let answer = api.node_group(&id).await;
            answered.fetch_or(!matches!(answer, Err(CloudError::Unavailable(_))), Relaxed);
            match answer {
                Err(CloudError::Unavailable(cause)) if given_up => {
                    Err(CloudError::Denied(format!("{cause}; is there a route to the EKS API?")))
                }
                answer => answer,
            }
        };
        // IAM allows this call cluster by cluster, so one's denial says nothing of another.
        due.sort_by(|one, other| one.cluster.cmp(&other.cluster));
        let mut result = Ok(());
        for ids in due.chunk_by(|one, other| one.cluster == other.cluster) {
            result = result.and(self.node_groups.load(ids.to_vec(), read).await);
        }
        if answered.load(Relaxed) {
            self.eks_silent_since = None;
        } else if result.is_err() {
            self.eks_silent_since.get_or_insert_with(Instant::now);
        }
        result
    }

    async fn fill_hardware(&mut self, api: &dyn Api, of: &[&Choice]) -> Result<(), CloudError> {
        let settings = self.fill_settings(api, of).await;

        let ids = of.iter().filter_map(|choice| self.image_id(choice));
        let ids: BTreeSet<_> = ids.filter(|id| !id.starts_with(SSM)).cloned().collect();
        let read = |ids: Vec<String>| async move { api.images(&ids).await };
        let images = self.images.load_together(ids.into_iter(), read, |id, it| it.id == *id).await;

        let queries = of.iter().filter_map(|choice| self.query(choice).ok().flatten());
        let queries: BTreeMap<_, _> = queries.collect();
        let due = self.matches.due(queries.keys().cloned());
        let matches = self.matches.load(due, |key| api.matching(&queries[&key])).await;

        let names = of.iter().filter_map(|choice| self.types(choice).ok()).flatten();
        let names: BTreeSet<_> = names.cloned().collect();
        let read = |names: Vec<String>| async move { api.machines(&names).await };
        let machines =
            self.machines.load_together(names.into_iter(), read, |name, it| it.name == *name);
        settings.and(images).and(matches).and(machines.await)
    }

    async fn fill_settings(&mut self, api: &dyn Api, of: &[&Choice]) -> Result<(), CloudError> {
        let due = self.settings.due(of.iter().map(|choice| choice.source.clone()));
        let (configurations, mut templates): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|source| matches!(source, Source::Configuration(_)));
        if templates.len() >= MANY_TEMPLATES {
            // What this call misses, for whatever reason, is asked for by name below.
            for (source, settings) in api.current_settings().await.unwrap_or_default() {
                if let Some(at) = templates.iter().position(|due| *due == source) {
                    self.settings.put(templates.swap_remove(at), Ok(settings));
                }
            }
        }
        let read = |source| async move { api.settings(&source).await };
        let templates = self.settings.load(templates, read).await;
        templates.and(self.settings.load(configurations, read).await)
    }

    fn kind<'a>(&'a self, choice: &'a Choice) -> Result<(&'a Kind, &'a Settings), String> {
        let source = &choice.source;
        let settings = self.settings.get(source);
        let settings = settings.map_err(|cause| format!("cannot read {source}: {cause}"))?;
        let kind = choice.kind.as_ref().or(settings.kind.as_ref());
        Ok((kind.ok_or_else(|| format!("{source} names no instance type; give it one"))?, settings))
    }

    fn image_id<'a>(&'a self, choice: &'a Choice) -> Option<&'a String> {
        choice.image.as_ref().or_else(|| self.settings.get(&choice.source).ok()?.image.as_ref())
    }

    fn image(&self, choice: &Choice) -> Result<Image, CloudError> {
        let unnamed = || CloudError::NotFound("its launch template names none".to_owned());
        let id = self.image_id(choice).ok_or_else(unnamed)?;
        if !id.starts_with(SSM) {
            return self.images.get(id).cloned();
        }
        // The names of AWS's own parameters say what their images are.
        let name = id.to_lowercase();
        let (arm, windows) =
            (name.contains("arm64") || name.contains("aarch64"), name.contains("windows"));
        Ok(Image { id: id.clone(), name, arm, windows })
    }

    /// What to ask AWS for if the choice has requirements, and its key.
    fn query(&self, choice: &Choice) -> Result<Option<(String, TypeQuery)>, String> {
        let (Kind::Requirements(requirements), _) = self.kind(choice)? else { return Ok(None) };
        let image =
            self.image(choice).map_err(|cause| format!("cannot read its image: {cause}"))?;
        let query = TypeQuery { requirements: *requirements.clone(), arm: image.arm };
        Ok(Some((format!("{query:?}"), query)))
    }

    fn types<'a>(&'a self, choice: &'a Choice) -> Result<&'a [String], String> {
        if let (Kind::Type(name), _) = self.kind(choice)? {
            return Ok(std::slice::from_ref(name));
        }
        let key = self.query(choice)?.map(|(key, _)| key).unwrap_or_default();
        let names = self.matches.get(&key).map(Vec::as_slice);
        names.map_err(|cause| format!("cannot match its instance requirements: {cause}"))
    }

    /// What is known of a group's nodes. AWS launches those choices that work, so they suffice.
    pub(crate) fn hardware(&self, asg: &Asg) -> Hardware {
        let (mut launches, mut faults) = (Vec::new(), Vec::new());
        for choice in &asg.choices {
            if let Err(fault) = self.add_launches(choice, &mut launches, &mut faults) {
                faults.push(fault);
            }
        }
        faults.dedup();
        let mut launches = match faults.first() {
            Some(fault) if launches.is_empty() => Err(fault.clone()),
            None if asg.choices.is_empty() => Err("it has no launch template; give it one".into()),
            _ => Ok(launches),
        };
        let mut warnings = if launches.is_ok() { faults } else { Vec::new() };
        let managed = node_group_id(&asg.group.tags).and_then(|id| {
            let fault = |cause| format!("cannot read its EKS node group {}: {cause}", id.name);
            match self.node_groups.get(&id) {
                Ok(managed) => return Some(managed.clone()),
                // Without its taints, nodes would be bought for pods that cannot use them.
                Err(cause) if cause.is_transient() => launches = Err(fault(cause)),
                Err(cause) => warnings.push(fault(cause)),
            }
            None
        });
        let zone_ids = self.zone_ids.get(&()).cloned().unwrap_or_default();
        Hardware { launches, managed, zone_ids, warnings }
    }

    fn add_launches(
        &self,
        choice: &Choice,
        launches: &mut Vec<Launch>,
        faults: &mut Vec<String>,
    ) -> Result<(), String> {
        let (kind, settings) = self.kind(choice)?;
        let image = match self.image(choice) {
            // Until it is read, a Windows group would pass for Linux.
            Err(cause) if cause.is_transient() => {
                return Err(format!("cannot read its image: {cause}"));
            }
            image => image.ok(),
        };
        if matches!(kind, Kind::Requirements(_))
            && let Some(Image { id, arm: false, .. }) = &image
            && id.strip_prefix(SSM).is_some_and(|name| !name.starts_with("/aws/service/"))
        {
            faults.push(format!(
                "its image {id} cannot be resolved, and is taken for x86_64; allow \
                 ssm:GetParameters on that parameter"
            ));
        }
        for name in self.types(choice)? {
            match self.machines.get(name) {
                Ok(machine) => launches.push(Launch {
                    machine: machine.clone(),
                    settings: settings.clone(),
                    image: image.clone(),
                }),
                Err(cause) => faults.push(format!("cannot read instance type {name}: {cause}")),
            }
        }
        Ok(())
    }
}

/// Whether it names `$Latest`, `$Default` or an image by its parameter.
fn is_alias(source: &Source, settings: &Settings) -> bool {
    match source {
        Source::Configuration(_) => false,
        Source::TemplateId { version, .. } | Source::TemplateName { version, .. } => {
            version.starts_with('$') || settings.image_resolved
        }
    }
}
